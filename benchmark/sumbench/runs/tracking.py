"""Copies stored results to MLflow. The store comes first, so a failure here loses nothing."""

from __future__ import annotations

import logging
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from statistics import fmean
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from sumbench.core.files import atomically
from sumbench.core.results import Result
from sumbench.runs.store import Store

if TYPE_CHECKING:
    from mlflow import MlflowClient

log = logging.getLogger(__name__)

EXPERIMENT = "sumbench"
#: Has MLflow's pages open on training runs, not on traces of language models.
EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}
KEY_TAG, COMPLETE_TAG = "sumbench.key", "sumbench.complete"
MLFLOW_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # MLflow's own defaults wait for minutes on a server that is down.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
}


def enqueue(key: str, store: Store) -> None:
    (store.root / "outbox").mkdir(exist_ok=True)
    (store.root / "outbox" / key).touch()


def flush(store: Store) -> None:
    """Log every result that waits. One that cannot be logged now waits for the next time."""
    with store.lock("outbox"):
        failure = None
        for marker in sorted(store.root.glob("outbox/*")):
            client = None
            try:
                client, experiment = _connect(store)
                if result := store.load_result(marker.name):
                    _log(client, experiment, result, store)
                marker.unlink()
            except Exception as error:  # MLflow's, SQLAlchemy's, or any artifact store's
                failure = " ".join(str(error).split())[:200]
                if client is None:
                    break
    if failure is not None:
        log.warning(
            "Could not log to MLflow (%s). The result is safe in %s, and the next run or "
            "`bench ui` will log it.",
            failure,
            store.root / "results",
        )


def tracking_uri(store: Store) -> str:
    """The user's server, or else the store's own database, which is created if need be."""
    for name, value in MLFLOW_DEFAULTS.items():
        os.environ.setdefault(name, value)
    if server := os.environ.get("MLFLOW_TRACKING_URI"):
        return server
    database = store.root / "mlflow.db"
    with store.lock("database"):
        if not database.exists():
            from mlflow import MlflowClient

            # A kill while MLflow creates its tables would leave the database broken for good.
            with atomically(database) as temporary:
                MlflowClient(_sqlite_uri(str(temporary))).search_experiments()
    return _sqlite_uri(str(database))


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://", "databricks"))


def _sqlite_uri(path: str) -> str:
    return f"sqlite:///{quote(path, safe='/: ')}"


def _connect(store: Store) -> tuple[MlflowClient, str]:
    uri = tracking_uri(store)
    from mlflow import MlflowClient

    client = MlflowClient(uri)
    if experiment := client.get_experiment_by_name(EXPERIMENT):
        if experiment.lifecycle_stage == "deleted":
            client.restore_experiment(experiment.experiment_id)
        return client, experiment.experiment_id
    # Without a server, artifacts would otherwise land in the current folder.
    location = None if is_server(uri) else (store.root / "artifacts").as_uri()
    return client, client.create_experiment(EXPERIMENT, location, EXPERIMENT_TAGS)


def _log(client: MlflowClient, experiment: str, result: Result, store: Store) -> None:
    from mlflow.entities import Metric, Param

    # A killed run stays RUNNING and a crashed one can read FINISHED, so our own tag decides.
    for earlier in client.search_runs([experiment], f"tags.`{KEY_TAG}` = '{result['key']}'"):
        if COMPLETE_TAG in earlier.data.tags:
            return
        client.delete_run(earlier.info.run_id)

    tags = {KEY_TAG: result["key"], "sumbench.command": result["command"]}
    tags |= _flattened(result["provenance"])
    name = " ".join(filter(None, (result["method"], result["dataset"], result.get("setting"))))
    run = client.create_run(experiment, tags=tags, run_name=name).info.run_id
    now = int(time.time() * 1000)
    client.log_batch(
        run,
        metrics=[
            Metric(_legal(name), value, now, step) for name, step, value in _series(result, store)
        ],
        params=[Param(_legal(name), value) for name, value in _parameters(result).items()],
    )
    client.log_dict(run, result, "result.json")
    for cell in _stored_cells(result, store):
        folder = f"seed{cell['seed']}/fold{cell['fold']}/{cell['key']}"
        client.log_artifacts(run, str(store.cell(cell["key"])), folder)
    client.set_terminated(run)
    client.set_tag(run, COMPLETE_TAG, "true")
    log.info("Logged to MLflow as run %s. See it with `bench ui`.", run)


def _stored_cells(result: Result, store: Store) -> list[dict[str, Any]]:
    """The user may have deleted some to make room."""
    return [cell for cell in result["cells"] if store.holds(cell["key"])]


def _parameters(result: Result) -> dict[str, str]:
    plain = {name: value for name, value in result.items() if isinstance(value, str | int | float)}
    del plain["command"]
    nested = {name: result[name] for name in ("params", "data") if name in result}
    return _flattened(plain | nested | {"seeds": len(result["seeds"])})


def _series(result: Result, store: Store) -> Iterator[tuple[str, int, float]]:
    """Each metric's name, step and value. Per-fold metrics have the fold as their step."""
    groups = {"": result["metrics"]}
    groups |= {f"level/{level}/": found for level, found in result.get("levels", {}).items()}
    groups["gain/"] = {name: gain for name, gain in result.get("gain", {}).items() if gain}
    for prefix, metrics in groups.items():
        for name, estimate in metrics.items():
            if estimate["mean"] is not None:
                yield prefix + name, 0, estimate["mean"]
                if not prefix:
                    yield from ((f"{name}/{end}", 0, estimate[end]) for end in ("low", "high"))
    yield from ((name, 0, value) for name, value in result["cost"].items())

    by_fold = defaultdict(list)
    for record in result["records"]:
        for name, value in record["values"].items():
            if value is not None:
                by_fold[f"fold/{name}", record["fold"]].append(value)
    yield from ((name, fold, fmean(values)) for (name, fold), values in by_fold.items())

    for cell in _stored_cells(result, store):
        for name, curve in store.report(cell["key"])["curves"].items():
            label = f"curve/{name}/seed{cell['seed']}_fold{cell['fold']}"
            yield from ((label, epoch, value) for epoch, value in curve)


def _flattened(nested: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for name, value in nested.items():
        if isinstance(value, Mapping):
            flat |= _flattened(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = str(value)
    return flat


def _legal(name: str) -> str:
    """MLflow takes only some characters in a name."""
    return re.sub(r"[^\w./ -]", "_", name)
