"""A run's scores and chosen shots along each video, small enough to commit. No label is in them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sumbench.core.results import Result
from sumbench.runs.store import Store
from sumbench.video.judge import Judge

POINTS = 100


def timelines(result: Result, store: Store, judge: Judge | None = None) -> dict[str, Any]:
    """By video, for the first seed. The chosen shots need a `judge`, which needs the data.

    Raises `Damaged` if the store lacks the scores.
    """
    found: dict[str, Any] = {}
    for name, scores in _scores(result, store):
        if name not in found:  # where folds overlap, the first stands for a video
            found[name] = {"scores": _coarse(scores)}
            if judge:
                found[name]["chosen"] = _spans(judge.summary(judge.video(name), scores).frames)
    return found


def _scores(result: Result, store: Store) -> Iterator[tuple[str, np.ndarray]]:
    for cell in result["cells"]:
        if cell["seed"] == result["seeds"][0]:
            yield from store.predictions(cell["key"])["scores"].items()


def _coarse(scores: np.ndarray) -> list[int]:
    """Means over equal parts of the video, from 0 for the lowest to 100 for the highest."""
    edges = np.linspace(0, len(scores), min(POINTS, len(scores)) + 1).round().astype(int)
    means = np.add.reduceat(scores.astype(float), edges[:-1]) / np.diff(edges)
    if not np.ptp(means):
        return [50] * len(means)
    return (100 * (means - means.min()) / np.ptp(means)).round().astype(int).tolist()


def _spans(chosen: np.ndarray) -> list[list[float]]:
    """Where each run of chosen frames starts and ends, in percent of the video."""
    edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False))
    return (100 * edges / len(chosen)).round(1).reshape(-1, 2).tolist()
