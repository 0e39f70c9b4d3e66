"""How a video summary overlaps each user's."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

import sumbench


class Overlap(NamedTuple):
    f_score: float
    precision: float
    recall: float


@lru_cache(maxsize=1)  # four metrics ask about each summary in turn
def overlap(summary: sumbench.VideoSummary) -> Overlap:
    """In percent: the mean over users, or the first best user's, by the dataset's rule."""
    references, frames = np.packbits(summary.references, axis=1), np.packbits(summary.frames)
    shared = np.bitwise_count(references & frames).sum(axis=1)
    theirs, ours = np.bitwise_count(references).sum(axis=1), np.count_nonzero(summary.frames)
    sizes = np.array([(theirs + ours) / 2, np.full(len(theirs), ours), theirs])
    by_user = 100 * shared / np.maximum(sizes, 0.5)  # a size of 0 shares nothing
    if summary.f_rule == "max":
        return Overlap(*by_user[:, by_user[0].argmax()])
    return Overlap(*by_user.mean(axis=1))


class FScore(sumbench.VideoMetric):
    """The harmonic mean of precision and recall, over frames."""

    name = "f_score"

    def measure(self, summary: sumbench.VideoSummary) -> float:
        return overlap(summary).f_score


class Precision(sumbench.VideoMetric):
    """The percentage of the summary that a user chose too."""

    name = "precision"

    def measure(self, summary: sumbench.VideoSummary) -> float:
        return overlap(summary).precision


class Recall(sumbench.VideoMetric):
    """The percentage of a user's summary that this one holds."""

    name = "recall"

    def measure(self, summary: sumbench.VideoSummary) -> float:
        return overlap(summary).recall


class PerformanceOverRandom(FScore):
    """F as a percentage of what a random score per frame gets on the same fold."""

    name = "por"

    def rescale(self, value: float, random_level: float) -> float:
        if not random_level > 0:
            raise sumbench.Undefined("random scores have an F of 0")
        return 100 * value / random_level


class BudgetFill(sumbench.VideoMetric):
    """The percentage of the budget that the summary uses. Long shots leave it low."""

    name = "budget_fill"

    def measure(self, summary: sumbench.VideoSummary) -> float:
        if not summary.capacity:
            raise sumbench.Undefined("the budget is under one frame")
        return 100 * np.count_nonzero(summary.frames) / summary.capacity


@sumbench.hookimpl
def sumbench_metrics() -> list[type[sumbench.VideoMetric]]:
    return [FScore, Precision, Recall, PerformanceOverRandom, BudgetFill]
