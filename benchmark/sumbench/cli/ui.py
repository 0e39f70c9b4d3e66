import os
import sys

import click

LOOPBACK = "127.0.0.1"


@click.command("ui")
@click.option("--port", type=click.IntRange(1, 65535), default=5000, show_default=True)
def command(port: int) -> None:
    """Browse your runs in MLflow, on this machine only."""
    from sumbench.runs import tracking
    from sumbench.runs.store import Store

    store = Store()
    tracking.flush(store)
    uri = tracking.tracking_uri(store)
    if tracking.is_server(uri):
        click.echo(f"Your runs are on the tracking server: {uri}")
        return
    click.echo(f"Open http://{LOOPBACK}:{port} in a browser. Ctrl-C stops the server.")
    sys.stdout.flush()
    # MLflow's job runner starts several more processes, which browsing has no use for.
    os.environ.setdefault("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    server = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri", uri]
    server += ["--host", LOOPBACK, "--port", str(port), "--workers", "1"]
    server += ["--artifacts-destination", (store.root / "artifacts").as_uri()]
    os.execv(sys.executable, server)
