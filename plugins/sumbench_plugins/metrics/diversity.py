from functools import lru_cache

import numpy as np

import sumbench


class Diversity(sumbench.VideoMetric):
    """The mean distance from each shot to the nearest chosen one (SUM-GDA paper, Eq. 14).

    A shot is the mean of its frames' features, so values compare only within one feature space.
    """

    name = "diversity"
    higher_is_better = False
    decimals = 3

    def measure(self, summary: sumbench.VideoSummary) -> float:
        first, last = summary.shots.T
        # A person's summary may cut through shots. Those that it mostly covers count as chosen.
        chosen = 2 * np.add.reduceat(summary.frames, first, dtype=int) > last - first + 1
        if not chosen.any():
            raise sumbench.Undefined("the summary holds no shot")
        shots = _shot_features(summary.video)
        norms = (shots**2).sum(axis=1)
        squared = norms[~chosen, None] + norms[chosen] - 2 * shots[~chosen] @ shots[chosen].T
        return float(np.sqrt(squared.min(axis=1).clip(0)).sum() / len(shots))


@lru_cache(maxsize=1)
def _shot_features(video: sumbench.Video) -> np.ndarray:
    """Each frame has the features of its pick, as it has the pick's score."""
    assert video.shots is not None
    step_of_frame = np.searchsorted(video.picks[1:], np.arange(video.n_frames), side="right")
    means = []
    for first, last in video.shots:
        steps = step_of_frame[first : last + 1]
        frames = np.bincount(steps - steps[0])
        means.append(frames @ video.features[steps[0] : steps[-1] + 1] / len(steps))
    return np.array(means)


@sumbench.hookimpl
def sumbench_metrics() -> list[type[sumbench.VideoMetric]]:
    return [Diversity]
