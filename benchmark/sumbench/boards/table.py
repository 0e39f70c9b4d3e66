"""A table of plain text and numbers, which each format escapes in its own way."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sumbench.core.results import Result
from sumbench.report.table import UNDEFINED, format_number


class Cell(NamedTuple):
    text: str = ""
    #: For sorting, and for CSV.
    value: float | None = None
    low: float | None = None
    high: float | None = None
    interval: str = ""

    def __str__(self) -> str:
        return f"{self.text} {self.interval}".strip()


class Row(NamedTuple):
    name: str
    cells: Sequence[Cell]
    #: None for a level or a published figure.
    result: Result | None = None
    is_level: bool = False


class Table(NamedTuple):
    title: str
    caption: str
    #: Those after the rows' names.
    columns: Sequence[str]
    rows: Sequence[Row]
    notes: Sequence[str] = ()
    #: The metric that ranks the rows, if any does.
    metric: str | None = None


class Section(NamedTuple):
    title: str
    introduction: str
    tables: Sequence[Table]


def estimate_cell(estimate: Mapping[str, Any] | None, style: Mapping[str, Any]) -> Cell:
    if not estimate or estimate["mean"] is None:
        return Cell(UNDEFINED)
    mean, low, high = (estimate[end] for end in ("mean", "low", "high"))
    ends = [format_number(end, style) for end in (low, high)]
    interval = "" if ends[0] == ends[1] else f"[{', '.join(ends)}]"
    return Cell(format_number(mean, style), mean, low, high, interval)
