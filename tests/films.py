"""Generated videos in which any frame, and any moment of the sound, tells where it came from."""

from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np

#: A tiny timm model with fixed random weights, so that tests need no download.
TINY = "test_resnet.random"
BITS = 10
#: The sound is a tone that rises steadily: Hz at the start, and Hz per second.
PITCH, RISE = 400, 600
CODECS = {
    ".mp4": ("libx264", "aac", 44100),
    ".mov": ("libx264", "pcm_s16le", 22050),
    ".mkv": ("libx264", "flac", 32000),
    ".webm": ("libvpx", "libopus", 48000),
    ".avi": ("mpeg4", "pcm_s16le", 44100),
    ".mpg": ("mpeg2video", "mp2", 44100),
    ".ts": ("libx264", "mp2", 44100),
    ".h264": ("libx264", None, None),
}


def picture(number, size=(160, 96)):
    """The frame's number as stripes above, and below a colour that changes every 50 frames."""
    width, height = size
    pixels = np.empty((height, width, 3), np.uint8)
    pixels[:] = np.random.default_rng(number // 50).integers(30, 226, 3)
    pixels[: height // 2] = (255 * (number >> (np.arange(width) * BITS // width) & 1))[:, None]
    return pixels


def number_of(pixels):
    height, width, _ = pixels.shape
    stripes = pixels[height // 4, ((np.arange(BITS) + 0.5) * width / BITS).astype(int), 1]
    return int(((stripes > 128) << np.arange(BITS)).sum())


def write_film(
    path,
    frames=250,
    *,
    rate=25,
    times=None,
    size=(160, 96),
    sound=True,
    silent=(0, 0),
    codec=None,
    pix_fmt="yuv420p",
    draw=picture,
    prepare=lambda stream: None,
    options=None,
):
    """`times` gives a variable rate, and `silent` a stretch for which there are no packets."""
    path.parent.mkdir(parents=True, exist_ok=True)
    video_codec, audio_codec, sample_rate = CODECS[path.suffix]
    with av.open(str(path), "w", container_options=options or {}) as output:
        video = output.add_stream(codec or video_codec, rate)
        video.width, video.height = size
        video.pix_fmt, video.bit_rate = pix_fmt, 800_000
        base = Fraction(1, 1000) if times is not None else 1 / Fraction(rate)
        video.codec_context.time_base = base
        prepare(video)
        audio = sound and audio_codec and output.add_stream(audio_codec, sample_rate, layout="mono")
        times = np.arange(frames) / float(rate) if times is None else times
        packets = []
        for number, time in enumerate(times):
            frame = av.VideoFrame.from_ndarray(draw(number, size), "rgb24")
            frame.pts, frame.time_base = round(time / base), base
            packets += video.encode(frame)
        packets += video.encode()
        if audio:
            tone = _tone(audio, times[0], times[-1] + 1 / rate)
            packets += [p for p in tone if not silent[0] < p.pts * p.time_base < silent[1]]
        output.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path


def _tone(stream, start, end):
    time = np.arange(round((end - start) * stream.rate)) / stream.rate
    wave = 0.5 * np.sin(2 * np.pi * (PITCH * time + RISE * time**2 / 2))
    frame = av.AudioFrame.from_ndarray(wave[None].astype(np.float32), "fltp", "mono")
    frame.sample_rate, frame.time_base = stream.rate, Fraction(1, stream.rate)
    frame.pts = round(start * stream.rate)
    return stream.encode(frame) + stream.encode()


def write_sound(path):
    with av.open(str(path), "w") as output:
        output.mux(_tone(output.add_stream("aac", 44100, layout="mono"), 0, 1))
    return path


class Watched(NamedTuple):
    times: np.ndarray
    pictures: list
    seconds: float
    #: One channel at 48 kHz, from time 0, or None.
    sound: np.ndarray | None

    def excerpt_of_sound(self, time):
        return self.sound[round((time - 0.02) * 48000) : round((time + 0.02) * 48000)]

    def heard_at(self, time):
        """The moment of the source that is heard, going by its pitch."""
        samples = self.excerpt_of_sound(time)
        pitch = np.abs(np.fft.rfft(samples * np.hanning(len(samples)), 48000)).argmax()
        return (pitch - PITCH) / RISE


def watch(path):
    with av.open(str(path)) as container:
        frames = list(container.decode(video=0))
        seconds, has_sound = container.duration / av.time_base, bool(container.streams.audio)
    sound = None
    if has_sound:
        with av.open(str(path)) as container:
            blocks = list(container.decode(audio=0))
        sound = np.concatenate([block.to_ndarray()[0] for block in blocks])
        sound = np.roll(sound, round(blocks[0].time * 48000))
    pictures = [frame.to_ndarray(format="rgb24") for frame in frames]
    return Watched(np.array([frame.time for frame in frames]), pictures, seconds, sound)
