"""How `bench summarize` grows with a video's length, in time and in memory.

    python perf/long_video.py [OPTIONS OF bench summarize]

It generates a video of 12 minutes and one of two hours, and summarizes each in a new process with
an empty store. Linux only.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import count
from pathlib import Path

import av
import numpy as np
from PIL import Image

MINUTES = (12, 120)
WIDTH, HEIGHT, RATE = 320, 180, 5
SAMPLE_RATE = 16_000


def generate(path: Path, seconds: int) -> None:
    """Scenes of 2 to 20 s, each a pan across its own blotches, with its own tone."""
    rng, numbers = np.random.default_rng(0), count()
    with av.open(str(path), "w") as output:
        video = output.add_stream("libx264", RATE, {"preset": "ultrafast"})
        video.width, video.height = WIDTH, HEIGHT
        audio = output.add_stream("libmp3lame", SAMPLE_RATE, layout="mono")
        done = 0
        while done < seconds:
            length = min(int(rng.integers(2, 21)), seconds - done)
            blotches = Image.fromarray(rng.integers(0, 256, (*rng.integers(2, 20, 2), 3), np.uint8))
            scene = np.asarray(blotches.resize((WIDTH + 100, HEIGHT)))
            for shift in range(length * RATE):
                frame = av.VideoFrame.from_ndarray(scene[:, shift : shift + WIDTH].copy(), "rgb24")
                frame.pts = next(numbers)
                output.mux(video.encode(frame))
            tone = 0.3 * np.sin(np.arange(length * SAMPLE_RATE) * rng.uniform(0.05, 0.4))
            sound = av.AudioFrame.from_ndarray(tone[None].astype(np.float32), "fltp", "mono")
            sound.sample_rate, sound.pts = SAMPLE_RATE, done * SAMPLE_RATE
            output.mux(audio.encode(sound))
            done += length
        output.mux(video.encode() + audio.encode())


def measure(minutes: int, options: list[str]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        source, out = Path(folder, "long.mkv"), Path(folder, "short.mp4")
        generate(source, minutes * 60)
        command = [sys.executable, "-m", "sumbench.cli", "summarize", source, "--out", out]
        started = time.perf_counter()
        with subprocess.Popen(
            [*command, "--json", *options],
            env=os.environ | {"BENCH_HOME": folder},
            stdout=subprocess.PIPE,
        ) as process:
            shots = json.load(process.stdout)["shots"]
            usage = os.wait4(process.pid, 0)[2]
        wall = time.perf_counter() - started
        with av.open(str(out)) as summary:
            kept = summary.duration / av.time_base
    return (
        f"{minutes} min: {usage.ru_utime + usage.ru_stime:.0f} s of CPU, {wall:.0f} s in all, "
        f"{usage.ru_maxrss / 1024:.0f} MB at most; kept {kept:.1f} s in {len(shots)} shots"
    )


if __name__ == "__main__":
    for minutes in MINUTES:
        print(measure(minutes, sys.argv[1:]), flush=True)
