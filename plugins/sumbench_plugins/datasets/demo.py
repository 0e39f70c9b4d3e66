import numpy as np

import sumbench

VIDEOS = 20
RATERS = 5
WIDTH = 32
STRIDE = 15


class Demo(sumbench.VideoDataset):
    """20 generated videos, in which one direction of the features carries importance.

    It shows that a method runs and learns, and needs no download.
    """

    name = "demo"
    synthetic = True
    f_rule = "mean"

    def load(self, folder: sumbench.DataFolder, features: str | None) -> sumbench.VideoSet:
        if features not in (None, "synthetic"):
            raise sumbench.BenchError("demo has only its own features. Leave --features out.")
        rng = np.random.default_rng(0)
        direction = rng.choice([-1.0, 1.0], WIDTH)
        videos = {f"video_{n}": self._video(direction, rng) for n in range(1, VIDEOS + 1)}
        return sumbench.VideoSet(videos=videos, features="synthetic")

    def _video(self, direction: np.ndarray, rng: np.random.Generator) -> sumbench.Video:
        steps_per_shot = rng.integers(2, 5, rng.integers(20, 31))
        frames_per_shot = steps_per_shot * STRIDE
        n_frames = int(frames_per_shot.sum())
        shots = sumbench.shots_from_starts(frames_per_shot.cumsum(), n_frames)

        appeal = rng.normal(size=len(shots))
        scenes = rng.normal(size=(len(shots), WIDTH)) + 0.6 * np.outer(appeal, direction)
        features = scenes.repeat(steps_per_shot, axis=0)
        features += 0.3 * rng.normal(size=features.shape)

        opinions = 2.5 + appeal + 0.6 * rng.normal(size=(RATERS, len(shots)))
        ratings = opinions.round().clip(1, 5).repeat(frames_per_shot, axis=1)
        capacity = int(float(self.budget) * n_frames)
        return sumbench.make_video(
            features / np.linalg.norm(features, axis=1, keepdims=True),
            shots=shots,
            importance=(ratings[:, ::STRIDE].mean(axis=0) - 1) / 4,
            references=sumbench.references_from_ratings(ratings, shots, capacity),
            ratings=ratings,
        )


@sumbench.hookimpl
def sumbench_datasets() -> list[type[sumbench.VideoDataset]]:
    return [Demo]
