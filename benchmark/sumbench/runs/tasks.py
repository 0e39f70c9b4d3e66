"""Sends a request to the task that its dataset belongs to."""

from pathlib import Path

from sumbench.api.errors import BenchError
from sumbench.api.plugin import Task
from sumbench.core.experiment import Experiment
from sumbench.core.request import Plugins, Request
from sumbench.core.results import Result
from sumbench.core.workspace import Workspace
from sumbench.images import experiment as image_experiment
from sumbench.images import external as image_external
from sumbench.images.library import names_a_folder
from sumbench.runs.machine import provenance
from sumbench.video import experiment as video_experiment
from sumbench.video import external as video_external
from sumbench.video.library import names_a_file

PLAN = {"video": video_experiment.plan, "images": image_experiment.plan}
EVALUATE = {"video": video_external.evaluate, "images": image_external.evaluate}


def plan(request: Request, workspace: Workspace | None = None) -> list[Experiment]:
    """The experiments that a request stands for, one for each ratio."""
    plugins = Plugins(request, workspace)
    return PLAN[task_of(plugins)](plugins)


def evaluate_file(path: Path, request: Request, workspace: Workspace | None = None) -> list[Result]:
    """Results for a file of predictions. The request's `method` is only their name."""
    plugins = Plugins(request, workspace)
    results = EVALUATE[task_of(plugins)](path, plugins)
    return [result | {"provenance": provenance()} for result in results]


def task_of(plugins: Plugins) -> Task:
    dataset = plugins.request.dataset
    if names_a_file(dataset):
        return "video"
    if names_a_folder(plugins):
        return "images"
    if Path(dataset).name != dataset:
        raise BenchError(f"--dataset {dataset} is neither a folder of images nor an h5 file.")
    return plugins.registry.get("dataset", dataset).task
