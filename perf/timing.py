"""Time our code against a peer's, the same way in every benchmark."""

from __future__ import annotations

import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

DEFAULT_DATA_DIR = Path(__file__).resolve().parents[2] / "shared" / "data" / "video"

Result = TypeVar("Result")
PeerResult = TypeVar("PeerResult")

_SETTLE_SECONDS = 0.3  # idle thread pools spin for a while, and would slow the other side


@dataclass(frozen=True)
class Timing(Generic[Result]):
    """The seconds that each round took, and the last round's result."""

    seconds: list[float]
    result: Result

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def __str__(self) -> str:
        spread = f"{min(self.seconds):.3f} to {max(self.seconds):.3f}"
        return f"{self.median:.3f} s (median of {len(self.seconds)}, {spread})"


def race(
    ours: Callable[[], Result], peer: Callable[[], PeerResult], *, rounds: int
) -> tuple[Timing[Result], Timing[PeerResult]]:
    """Run the two alternately, so that a change in the machine's load reaches both."""
    if rounds < 1:
        raise ValueError(f"rounds must be at least 1, got {rounds}")
    our_seconds, peer_seconds = [], []
    for _ in range(rounds):
        seconds, our_result = _timed(ours)
        our_seconds.append(seconds)
        seconds, peer_result = _timed(peer)
        peer_seconds.append(seconds)
    return Timing(our_seconds, our_result), Timing(peer_seconds, peer_result)


def report(ours: Timing[Result], peer: Timing[PeerResult], *, peer_name: str) -> None:
    """Print both times and, as the last word, how many times faster ours is."""
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    print(f"sumbench: {ours}")
    print(f"{peer_name}: {peer}")
    print(f"speed ratio {peer.median / ours.median:.2f}")


def _timed(work: Callable[[], Result]) -> tuple[float, Result]:
    time.sleep(_SETTLE_SECONDS)
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result
