"""What random scores, constant scores and people measure on each video."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from sumbench.api.video import Video, VideoMetric, VideoSummary
from sumbench.core.cache import remembered
from sumbench.core.console import progress_bar
from sumbench.core.params import identity_of
from sumbench.core.results import Value, attempt, mean_of
from sumbench.video.judge import Judge

#: Not "random": the method of that name scores steps, not frames, and comes out lower.
RANDOM = "random_frames"
LEVELS = (RANDOM, "constant", "human")
MAX_DRAWS = 100
#: A large test set averages over its videos instead, and gets fewer draws for each.
MAX_DRAWS_IN_ALL = 5000

#: By level, then by metric.
Levels = dict[str, dict[str, Value]]


def levels_of(
    names: Sequence[str], judge: Judge, metrics: Sequence[VideoMetric]
) -> dict[str, Levels]:
    """The levels of each video. They take seconds and no method changes them, so they are kept."""
    draws = max(1, min(MAX_DRAWS, MAX_DRAWS_IN_ALL // len(names)))
    content = {name: judge.collection.entries[name] for name in names}
    budget = judge.collection.dataset.budget
    identity = [content, draws, judge.rules(), budget, [identity_of(metric) for metric in metrics]]
    return remembered("levels", identity, lambda: _measure(names, judge, metrics, draws))


def _measure(
    names: Sequence[str], judge: Judge, metrics: Sequence[VideoMetric], draws: int
) -> dict[str, Levels]:
    levels = {}
    with progress_bar() as bar:
        for name in bar.track(names, description="Measuring random and human levels"):
            rng = np.random.default_rng(int(judge.collection.entries[name].footage, 16))
            video = judge.video(name)
            noise = (rng.random(video.n_frames, np.float32) for _ in range(draws))
            flat = np.full(len(video.picks), 0.5, np.float32)
            summaries = (
                (judge.summary(video, scores) for scores in noise),
                [judge.summary(video, flat)],
                _each_user_against_the_rest(video, judge),
            )
            means = (_mean_values(level, metrics) for level in summaries)
            levels[name] = dict(zip(LEVELS, means, strict=True))
            if judge.budget != judge.collection.dataset.budget:
                reason = "people summarized to another budget"
                levels[name]["human"] = {metric.name: reason for metric in metrics}
    return levels


def _mean_values(
    summaries: Iterable[VideoSummary], metrics: Sequence[VideoMetric]
) -> dict[str, Value]:
    rows = [[attempt(metric.measure, summary) for metric in metrics] for summary in summaries]
    return {
        metric.name: mean_of([row[column] for row in rows]) if rows else "there is only one user"
        for column, metric in enumerate(metrics)
    }


def _each_user_against_the_rest(video: Video, judge: Judge) -> Iterator[VideoSummary]:
    labels = video.require_labels()
    assert labels.references is not None
    if len(labels.references) < 2:
        return
    opinions = (labels.references if labels.ratings is None else labels.ratings)[:, video.picks]
    for user, frames in enumerate(labels.references):
        rest = replace(
            labels,
            references=np.delete(labels.references, user, axis=0),
            ratings=None if labels.ratings is None else np.delete(labels.ratings, user, axis=0),
            importance=np.delete(opinions, user, axis=0).mean(axis=0, dtype=np.float32),
        )
        scores = opinions[user].astype(np.float32)
        yield judge.given_summary(replace(video, labels=rest), scores, frames)
