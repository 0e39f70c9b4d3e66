"""One training of a video method, and its predictions for the test videos."""

import copy
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import numpy as np

from sumbench.api.video import Prediction, Video, VideoMethod, VideoMetric
from sumbench.core.experiment import Cell, Outcome
from sumbench.core.keys import key_of
from sumbench.core.params import identity_of
from sumbench.core.training import Training
from sumbench.video.collection import Collection, Item, TrainingVideos
from sumbench.video.folds import Fold
from sumbench.video.judge import Judge, checked_scores


def predict(method: VideoMethod, video: Video, training: Training, salt: str = "") -> Prediction:
    """A method's checked prediction. `salt` seeds it, so that no other video affects it."""
    training.reseed("score", salt)
    with training.predicting():
        given = method.score(replace(video, labels=None), training)
    prediction = given if isinstance(given, Prediction) else Prediction(given)
    extras = {
        name: np.array(extra.numpy(force=True) if hasattr(extra, "numpy") else extra)
        for name, extra in prediction.extras.items()
    }
    return Prediction(checked_scores(prediction.scores, video, method.name), extras)


@dataclass(frozen=True)
class EpochChoice:
    """Keep the epoch with the best mean of `metric` on `videos`."""

    videos: Sequence[Item]
    metric: VideoMetric
    judges: Mapping[Collection, Judge]

    def identity(self) -> list[Any]:
        rules = [(self.judges[item.collection].rules(), item.entry) for item in self.videos]
        return [key_of(rules), identity_of(self.metric)]

    def measure(self, scores_of: Callable[[Item], np.ndarray]) -> float:
        def value(item: Item) -> float:
            judge = self.judges[item.collection]
            return self.metric.measure(judge.summary(judge.video(item.name), scores_of(item)))

        return fmean(map(value, self.videos))


@dataclass(frozen=True, kw_only=True, eq=False)
class VideoCell(Cell):
    method: VideoMethod
    videos: Fold
    #: None keeps the last epoch.
    choice: EpochChoice | None = None

    def inputs(self) -> dict[str, Any]:
        labelled, unlabelled = self._training_items()
        return {
            "labelled": key_of([(i.id, i.entry.inputs, i.entry.labels) for i in labelled]),
            "unlabelled": key_of([(item.id, item.entry.inputs) for item in unlabelled]),
            "test": key_of([(item.id, item.entry.inputs) for item in self.videos.test]),
            "epoch": self.choice.identity() if self.choice else "last",
        }

    def compute(self, training: Training, parent_weights: Mapping[str, Any] | None) -> Outcome:
        method = replace(self.method)
        collection = (self.videos.test or self.videos.train)[0].collection
        training.set_up(method, collection.width)
        best: dict[str, Any] = training.keep("sumbench.best_epoch", {})

        def predict_item(item: Item) -> Prediction:
            return predict(method, item.read(labels=False), training, item.entry.footage)

        def predict_test() -> dict[str, Any]:
            predictions = {item.name: predict_item(item) for item in self.videos.test}
            return {
                "scores": {name: p.scores for name, p in predictions.items()},
                "extras": {name: p.extras for name, p in predictions.items() if p.extras},
            }

        def keep_if_best(epochs: int) -> None:
            assert self.choice is not None
            value = self.choice.measure(lambda item: predict_item(item).scores)
            part = "validation" if self.videos.validation else "test"
            training.log(**{f"{part}_{self.choice.metric.name}": value})
            if not best or value > best["value"]:
                weights = copy.deepcopy(training.weights)
                best.update(value=value, epoch=epochs, weights=weights, test=predict_test())

        if self.choice:
            training.after_epoch = keep_if_best
        method.fit(TrainingVideos(*self._training_items()), training)
        train_seconds, trained = training.seconds, time.perf_counter()
        last = predict_test()
        return Outcome(
            predictions=(best["test"] if best else last)
            | ({"last_epoch": last["scores"]} if self.choice else {}),
            weights=best["weights"] if best else training.weights,
            train_seconds=train_seconds,
            test_seconds=time.perf_counter() - trained,
            facts={
                "epoch": best["epoch"] if best else training.epoch,
                "features": collection.feature_space(),
            },
        )

    def _training_items(self) -> tuple[Sequence[Item], Sequence[Item]]:
        """Those with labels, and those without."""
        if self.method.supervised:
            return self.videos.train, self.videos.unlabelled
        return (), [*self.videos.train, *self.videos.unlabelled]
