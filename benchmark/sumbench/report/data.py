"""The data folder as `bench data` shows it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Group
from rich.filesize import decimal
from rich.table import Table

from sumbench.core.data_folder import LocalData


def data_table(folder: LocalData, datasets: Sequence[Any]) -> Group:
    table = Table("dataset", box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column("file", overflow="fold")
    table.add_column("state")
    sources = folder.sources()
    for dataset in datasets:
        names = [name for download in dataset.downloads for name in download.provides]
        names += sorted(path.name for path in folder.path.glob(f"{dataset.name}_*"))
        for name in dict.fromkeys(names):
            digest = sources.get(name, {}).get("sha256")
            table.add_row(dataset.name, name, _state(folder.path / name, digest))
    return Group(f"Data folder: {folder.path}", table)


def _state(path: Path, digest: str | None) -> str:
    if not path.exists():
        return "missing"
    size = f", {decimal(path.stat().st_size)}" if path.is_file() else ""
    return f"present{size}" + (f"\nsha256 {digest[:12]}" if digest else "")
