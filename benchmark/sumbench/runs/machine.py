"""What a run used: versions, hardware and memory."""

import platform
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import psutil

from sumbench.core.files import MEGABYTE

PACKAGES = ("sumbench", "torch", "torchvision", "numpy", "scipy", "scikit-learn", "h5py")
SAMPLE_SECONDS = 0.05


def provenance(device: str = "cpu") -> dict[str, Any]:
    hardware = {
        "system": f"{platform.system()} {platform.machine()}",
        "cpu": _cpu_name(),
        "cores": psutil.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 2**30),
        "device": device,
    }
    if torch := sys.modules.get("torch"):
        hardware["threads"] = torch.get_num_threads()
        if device != "cpu":
            hardware["gpu"] = torch.cuda.get_device_name()
    created = datetime.now(UTC).isoformat(timespec="seconds")
    return {"created": created, "versions": _versions(), "hardware": hardware}


@cache
def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in PACKAGES:
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions


def _cpu_name() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor()


@contextmanager
def watching_memory(device: str) -> Iterator[Callable[[], float]]:
    """Give a function for the peak so far, in MB: of the GPU's tensors, or of the process."""
    if device != "cpu":
        import torch

        torch.cuda.reset_peak_memory_stats()
        yield lambda: torch.cuda.max_memory_allocated() / MEGABYTE
        return

    # Sampled, as the system's own high-water mark would carry over from earlier cells.
    process, done = psutil.Process(), threading.Event()
    peak = process.memory_info().rss

    def watch() -> None:
        nonlocal peak
        while not done.wait(SAMPLE_SECONDS):
            peak = max(peak, process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield lambda: max(peak, process.memory_info().rss) / MEGABYTE
    finally:
        done.set()
