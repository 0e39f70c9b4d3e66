import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from safetensors.numpy import load_file

import sumbench
from sumbench.runs import tracking
from sumbench.runs.store import Store
from synthetic import write_h5

RUN = "run --method sumgda --dataset demo --param epochs=2 --track"


def logged_runs():
    uri = tracking.tracking_uri(Store())
    from mlflow import MlflowClient

    client = MlflowClient(uri)
    return client, client.search_runs([client.get_experiment_by_name("sumbench").experiment_id])


def test_a_run_is_logged_whole_and_once(bench, tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_HOME", str(tmp_path / "my runs #1 50% é"))
    monkeypatch.chdir(tmp_path)
    result = bench.result(RUN)
    bench(RUN)
    client, (run,) = logged_runs()
    assert run.info.status == "FINISHED"
    assert run.data.params["params.epochs"] == "2"
    assert run.data.metrics["f_score"] == result["metrics"]["f_score"]["mean"]
    assert {cost: run.data.metrics[cost] for cost in result["cost"]} == result["cost"]
    assert {"versions.torch", "hardware.cpu"} <= set(run.data.tags)

    def steps(metric):
        return sorted(point.step for point in client.get_metric_history(run.info.run_id, metric))

    assert steps("fold/kendall_tau") == [0, 1, 2, 3, 4]
    assert steps("curve/keyframe/seed0_fold4") == [1, 2]
    artifacts = Path(client.download_artifacts(run.info.run_id, ""))
    assert json.loads((artifacts / "result.json").read_text()) == result
    cell = artifacts / "seed0/fold0" / result["cells"][0]["key"]
    assert "network.embedding.weight" in load_file(cell / "weights.safetensors")
    video = result["records"][0]["item"]
    assert {f"scores.{video}", f"extras.{video}.attention"} <= set(
        load_file(cell / "predictions.safetensors")
    )
    assert [path.name for path in tmp_path.iterdir()] == ["my runs #1 50% é"]


@contextmanager
def ui(port, home):
    """`bench ui`, which is a real MLflow server."""
    environment = os.environ | {"BENCH_HOME": str(home), "MLFLOW_TRACKING_URI": ""}
    command = [sys.executable, "-m", "sumbench.cli", "ui", "--port", str(port)]
    server = psutil.Popen(command, env=environment, stderr=subprocess.DEVNULL)
    try:
        for _ in range(600):
            assert server.poll() is None
            with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
                break
            time.sleep(0.3)
        yield [server, *server.children(recursive=True)]
    finally:
        if server.poll() is None:
            stop([server, *server.children(recursive=True)])
        server.wait()


def stop(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def test_a_server_that_stops_and_comes_back_has_each_result_once(bench, tmp_path, monkeypatch):
    from mlflow import MlflowClient

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
    run = "run --track --dataset", write_h5(tmp_path / "own.h5"), "--method"

    with ui(port, tmp_path / "server") as processes, monkeypatch.context() as patch:
        sockets = [found for process in processes for found in process.net_connections()]
        assert {found.laddr.ip for found in sockets if found.status == "LISTEN"} == {"127.0.0.1"}
        bench(*run, "constant")
        upload = MlflowClient.log_artifacts

        def stop_and_upload(*arguments):
            stop(processes)
            upload(*arguments)

        patch.setattr(MlflowClient, "log_artifacts", stop_and_upload)
        assert "Could not log to MLflow" in bench(*run, "ridge").stderr
    while_down = bench(*run, "position --json")
    assert "Could not log to MLflow" in while_down.stderr

    with ui(port, tmp_path / "server"):
        with monkeypatch.context() as patch:
            patch.setenv("BENCH_HOME", str(tmp_path / "a teammate"))
            assert [result["method"] for result in sumbench.load_results()] == ["constant"]
        bench(*run, "constant")
        logged = sorted(logged_runs()[1], key=lambda run: run.data.params["method"])
    assert [run.data.params["method"] for run in logged] == ["constant", "position", "ridge"]
    assert all(tracking.COMPLETE_TAG in run.data.tags for run in logged)
    expected = json.loads(while_down.stdout)["metrics"]["f_score"]["mean"]
    assert logged[1].data.metrics["f_score"] == pytest.approx(expected)


def test_a_result_whose_cells_were_deleted_is_still_logged(bench):
    result, store = bench.result("run --method ridge --dataset demo"), Store()
    shutil.rmtree(store.root / "cells")
    tracking.enqueue(result["key"], store)
    tracking.flush(store)
    (run,) = logged_runs()[1]
    assert tracking.COMPLETE_TAG in run.data.tags
