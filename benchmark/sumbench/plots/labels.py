"""Names for the results in a figure, no longer than it takes to tell them apart."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sumbench.core.results import Result, short_key

TRAITS = ("dataset", "setting", "protocol", "epoch", "features", "shots", "ratio", "f_rule")
#: Their values speak for themselves.
UNNAMED = ("dataset", "setting", "protocol", "features")


def labels_of(results: Sequence[Result], *, ignoring: str | None = None) -> list[str]:
    """Each has its method, and what sets it apart other than `ignoring`."""
    everyone = [traits_of(result) for result in results]
    labels = []
    for result, conditions in zip(results, everyone, strict=True):
        siblings = [_choices(other) for other in results if other["method"] == result["method"]]
        traits = [*_apart(conditions, everyone), *_apart(_choices(result), siblings)]
        words = [f"{v}" if n in UNNAMED else f"{n} {v}" for n, v in traits if n != ignoring]
        labels.append(", ".join([result["method"], *words]))
    counts = Counter(labels)
    return [
        label if counts[label] == 1 else f"{label} ({short_key(result)})"
        for label, result in zip(labels, results, strict=True)
    ]


def traits_of(result: Result) -> dict[str, Any]:
    return {name: result.get(name) for name in TRAITS}


def _choices(result: Result) -> dict[str, Any]:
    return result["params"] | {"seeds": len(result["seeds"])}


def _apart(own: Mapping[str, Any], group: Sequence[Mapping[str, Any]]) -> Iterator[tuple[str, Any]]:
    for name, value in own.items():
        if value is not None and any(other.get(name) != value for other in group):
            yield name, value
