"""Rank correlation at the picks, with each user's ratings or else with `importance`.

Opinions take few distinct values, so counting by value handles all users at once, where the usual
routines sort once for each.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

import sumbench

#: Beyond this many distinct opinions, SciPy's sort is quicker than counting.
MAX_LEVELS = 32


class Ranked(NamedTuple):
    #: (rows, T): each value's place among the distinct values.
    levels: np.ndarray
    #: (rows, distinct values): how often each occurs.
    counts: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> "Ranked":
        distinct = np.unique(rows)
        levels = np.searchsorted(distinct, rows)
        return cls(levels, np.array([np.bincount(row, minlength=len(distinct)) for row in levels]))

    def untied_pairs(self) -> np.ndarray:
        return (self.levels.shape[1] ** 2 - (self.counts**2).sum(axis=1)) / 2

    def centred_ranks(self) -> np.ndarray:
        """Ties share the mean of their ranks."""
        by_level = self.counts.cumsum(axis=1) - self.counts / 2 - self.levels.shape[1] / 2
        return np.take_along_axis(by_level, self.levels, axis=1)


@lru_cache(maxsize=1)  # the random level asks about one video a hundred times
def _opinions(video: sumbench.Video, rated: bool) -> Ranked:
    labels = video.require_labels()
    if not rated:
        rows = labels.importance[None]
    elif labels.ratings is not None:
        rows = labels.ratings[:, video.picks]
    else:
        raise sumbench.Undefined("the users' ratings are missing")
    rows = rows[np.ptp(rows, axis=1) > 0]
    if not len(rows):
        raise sumbench.Undefined("the labels are constant")
    return Ranked.of(rows)


@lru_cache(maxsize=1)
def _ranked(summary: sumbench.VideoSummary) -> tuple[Ranked, Ranked]:
    opinions = _opinions(summary.video, summary.rated)
    if np.ptp(summary.scores) == 0:
        raise sumbench.Undefined("the scores are constant")
    return Ranked.of(summary.scores[None]), opinions


class KendallTau(sumbench.VideoMetric):
    """Kendall's tau-b between the scores and each user's ratings, averaged over users.

    Where users made summaries instead, as in SumMe, it is taken against the share of users who
    chose each step.
    """

    name = "kendall_tau"
    decimals = 3

    def measure(self, summary: sumbench.VideoSummary) -> float:
        scores, opinions = _ranked(summary)
        if opinions.counts.shape[1] > MAX_LEVELS:
            from scipy.stats import kendalltau

            return float(np.mean([kendalltau(summary.scores, row)[0] for row in opinions.levels]))
        pairs = np.sqrt(scores.untied_pairs() * opinions.untied_pairs())
        return float(np.mean(_concordant_minus_discordant(scores, opinions) / pairs))


def _concordant_minus_discordant(scores: Ranked, opinions: Ranked) -> np.ndarray:
    """For each user. Every step is compared with those that score strictly lower."""
    order = np.argsort(scores.levels[0])
    levels = opinions.levels[:, order]
    users, steps = levels.shape
    ties = scores.counts[0]
    lower = np.repeat(ties.cumsum() - ties, ties)

    # below[level, user, n]: how many of the n lowest-scoring steps are rated under that level.
    below = np.zeros((opinions.counts.shape[1] + 1, users, steps + 1), np.int32)
    thresholds = np.arange(1, len(below))[:, None, None]
    np.cumsum(levels < thresholds, axis=2, dtype=np.int32, out=below[1:, :, 1:])
    user = np.arange(users)[:, None]
    rated_lower, rated_higher = below[levels, user, lower], lower - below[levels + 1, user, lower]
    return (rated_lower - rated_higher).sum(axis=1)


class SpearmanRho(sumbench.VideoMetric):
    """Spearman's rho, against the same opinions as kendall_tau."""

    name = "spearman_rho"
    decimals = 3

    def measure(self, summary: sumbench.VideoSummary) -> float:
        scores, opinions = (ranked.centred_ranks() for ranked in _ranked(summary))
        spreads = np.linalg.norm(scores) * np.linalg.norm(opinions, axis=1)
        return float(np.mean(opinions @ scores[0] / spreads))


@sumbench.hookimpl
def sumbench_metrics() -> list[type[sumbench.VideoMetric]]:
    return [KendallTau, SpearmanRho]
