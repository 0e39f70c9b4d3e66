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
    #: (T, users): small whole numbers, in the same order as the values.
    levels: np.ndarray
    #: (T, users): where that user and level are in the flattened `counts`.
    bins: np.ndarray
    #: (users, levels): how often each occurs.
    counts: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> "Ranked":
        if rows.min() >= 0 and rows.max() < MAX_LEVELS and (rows == rows.round()).all():
            levels = rows.T.astype(np.intp, order="C")  # ratings need no sorting
        else:
            levels = np.searchsorted(np.unique(rows), rows.T)
        distinct = levels.max() + 1
        bins = levels + distinct * np.arange(len(rows))
        counts = np.bincount(bins.ravel(), minlength=len(rows) * distinct)
        return cls(levels, bins, counts.reshape(len(rows), -1))

    def untied_pairs(self) -> np.ndarray:
        return (len(self.levels) ** 2 - (self.counts**2).sum(axis=1)) / 2

    def unit_ranks(self) -> np.ndarray:
        """(T, users): ranks with mean 0 and norm 1. Ties share the mean of theirs."""
        ranks = self.counts.cumsum(axis=1) - (self.counts + len(self.levels)) / 2
        ranks /= np.sqrt((self.counts * ranks**2).sum(axis=1, keepdims=True))
        return ranks.take(self.bins)


@lru_cache(maxsize=1)  # the random level asks about one video a hundred times
def _opinions(video: sumbench.Video, rated: bool) -> Ranked:
    labels = video.require_labels()
    if not rated:
        rows = labels.importance[None]
    elif labels.ratings is not None:
        rows = labels.ratings.take(video.picks, axis=1)
    else:
        raise sumbench.Undefined("the users' ratings are missing")
    rows = rows[(rows != rows[:, :1]).any(axis=1)]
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

            return float(np.mean([kendalltau(summary.scores, row)[0] for row in opinions.levels.T]))
        pairs = np.sqrt(scores.untied_pairs() * opinions.untied_pairs())
        return float(np.mean(_concordant_minus_discordant(scores, opinions) / pairs))


def _concordant_minus_discordant(scores: Ranked, opinions: Ranked) -> np.ndarray:
    """For each user. Every step is compared with those that score strictly lower."""
    order, ties = np.argsort(scores.levels[:, 0]), scores.counts[0]
    lower = np.repeat(ties.cumsum() - ties, ties)
    levels = opinions.levels.take(order, axis=0)
    (steps, users), counter = levels.shape, np.min_scalar_type(2 * len(order))

    # A step votes on each level: 2 if it is rated under that level, 1 at it, and 0 over it.
    # No total overflows its counter, so several counters are added at once, as one 64-bit word.
    span = np.arange(-(-opinions.counts.shape[1] // 8) * 8)
    votes = (1 + np.sign(span - span[:, None])).astype(counter).view(np.uint64)
    totals = np.zeros((steps + 1, users, votes.shape[1]), np.uint64)
    np.cumsum(votes.take(levels, axis=0), axis=0, out=totals[1:])

    own_level = (lower[:, None] * users + np.arange(users)) * len(span) + levels
    return totals.view(counter).take(own_level).sum(axis=0, dtype=np.int64) - lower.sum()


class SpearmanRho(sumbench.VideoMetric):
    """Spearman's rho, against the same opinions as kendall_tau."""

    name = "spearman_rho"
    decimals = 3

    def measure(self, summary: sumbench.VideoSummary) -> float:
        scores, opinions = _ranked(summary)
        return float(np.mean(scores.unit_ranks().T @ opinions.unit_ranks()))


@sumbench.hookimpl
def sumbench_metrics() -> list[type[sumbench.VideoMetric]]:
    return [KendallTau, SpearmanRho]
