"""What a run used: versions, hardware and memory."""

import ctypes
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


@cache
def warm_up(device: str) -> None:
    """Pay torch's start-up, seconds at a first optimiser step, before any cell is timed."""
    import torch

    weight = torch.ones(2, 2, device=device, requires_grad=True)
    (weight @ weight).sum().backward()
    torch.optim.Adam([weight]).step()


@contextmanager
def watching_memory(device: str) -> Iterator[Callable[[], float]]:
    """Give a function for the peak growth so far, in MB: of a GPU's tensors, or of the process."""
    if device != "cpu":
        import torch

        torch.cuda.reset_peak_memory_stats()
        held = torch.cuda.memory_allocated()
        yield lambda: (torch.cuda.max_memory_allocated() - held) / MEGABYTE
        return

    # Memory that earlier cells freed would be used again unseen, so glibc hands it back first.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
    process, done = psutil.Process(), threading.Event()
    peak = start = process.memory_info().rss

    def watch() -> None:  # the system's own high-water mark would carry over from earlier cells
        nonlocal peak
        while not done.wait(SAMPLE_SECONDS):
            peak = max(peak, process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield lambda: (max(peak, process.memory_info().rss) - start) / MEGABYTE
    finally:
        done.set()
