"""Warnings that go with a method's name, wherever results meet."""

from collections.abc import Sequence

from sumbench.core.results import Result

FEW_EPOCHS = 5
#: What each mark after a method's name means.
MARKS = {
    "(small)": "fewer epochs or a narrower network than the method's default, its paper's.",
    "(barely trained)": f"small, and under {FEW_EPOCHS} epochs. Draw no conclusion from it.",
    "(external)": "made outside sumbench, so its training and its choice of epoch are unknown.",
}


def mark_of(result: Result) -> str:
    """One of `MARKS`, or nothing."""
    if result["external"]:
        return "(external)"
    if not _is_small(result):
        return ""
    epochs = result["params"].get("epochs")
    return "(barely trained)" if isinstance(epochs, int) and epochs < FEW_EPOCHS else "(small)"


def _is_small(result: Result) -> bool:
    full_size = (result["plugins"]["method"] or {}).get("full_size", {})
    sizes = ((result["params"].get(name), full) for name, full in full_size.items())
    return any(isinstance(a, int) and isinstance(b, int) and a < b for a, b in sizes)


def meanings_of_marks(results: Sequence[Result]) -> list[str]:
    used = set(map(mark_of, results))
    return [f"{mark}: {meaning}" for mark, meaning in MARKS.items() if mark in used]
