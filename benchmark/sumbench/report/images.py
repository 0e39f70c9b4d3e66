"""What an image result's table has beside its metrics."""

from collections.abc import Iterator, Mapping, Sequence

from rich import box
from rich.console import Console, ConsoleOptions, RenderableType
from rich.table import Table

from sumbench.core.results import Result

MAX_CLASSES = 20
MAX_CLASSES_ACROSS = 10
LABELS = {True: " (sees labels)", False: " (no labels)", None: ""}


def image_heading(result: Result) -> list[str]:
    (data,) = result["data"].values()
    facts = {name: result[name] for name in ("ratio", "topics", "features", "image_size")}
    lines = [
        f"{result['method']}{LABELS[result['supervised']]} on {result['dataset']}"
        + (" (SYNTHETIC data: not a result, and never ranked)" if result["synthetic"] else ""),
        _listed(result["params"]),
        _listed(facts | {"seeds": len(result["seeds"])}),
        f"images: {len(result['selected']):,} selected of {data['train']:,}"
        + (f", {data['test']:,} to test on" if data["test"] else "")
        + (f", {data['skipped']:,} skipped" if data["skipped"] else ""),
    ]
    return [line for line in lines if line]


def _listed(facts: Mapping[str, object]) -> str:
    return ", ".join(f"{name} {value}" for name, value in facts.items() if value not in (None, ""))


class Composition:
    """Counts and shares by class, in blocks as wide as the terminal (image paper, Table 3)."""

    def __init__(self, result: Result) -> None:
        composition = result["composition"] or {"classes": [], "counts": {}}
        self.classes: Sequence[str] = composition["classes"]
        self.rows: list[tuple[str, list[str]]] = []
        for name, counts in sorted(composition["counts"].items()):
            total = sum(counts)
            self.rows.append((f"{name} ({total:,})", [f"{count:,}" for count in counts]))
            self.rows.append(("  ratio", [f"{count / max(total, 1):.4f}" for count in counts]))

    def __rich_console__(self, _: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        if len(self.classes) > MAX_CLASSES:
            yield f"--json has the counts for each of the {len(self.classes)} classes."
            return
        for block in self._blocks(options.max_width):
            table = Table("class", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
            for at in block:
                table.add_column(self.classes[at], justify="right", overflow="fold")
            for label, cells in self.rows:
                table.add_row(label, *(cells[at] for at in block))
            yield table

    def _blocks(self, width: int) -> list[list[int]]:
        blocks: list[list[int]] = []
        room = 0
        for at, name in enumerate(self.classes):
            needed = 2 + max(len(name), *(len(cells[at]) for _, cells in self.rows))
            if needed > room or len(blocks[-1]) == MAX_CLASSES_ACROSS:
                blocks.append([])
                room = width - 3 - max(len(label) for label, _ in self.rows)
            blocks[-1].append(at)
            room -= needed
        return blocks
