"""Sends a request to the task that its dataset belongs to."""

from pathlib import Path

from sumbench.core.experiment import Experiment
from sumbench.core.request import Plugins, Request
from sumbench.core.results import Result
from sumbench.runs.machine import provenance
from sumbench.video import experiment as video_experiment
from sumbench.video import external as video_external


def plan(request: Request) -> list[Experiment]:
    """The experiments that a request stands for, one for each ratio."""
    return video_experiment.plan(Plugins(request))


def evaluate_file(path: Path, request: Request) -> list[Result]:
    """Results for a file of predictions. The request's `method` is only their name."""
    results = video_external.evaluate(path, Plugins(request))
    return [result | {"provenance": provenance()} for result in results]
