"""Checks where results will go, before the slow work starts."""

import os
from collections.abc import Iterable
from pathlib import Path

from sumbench.api.errors import BenchError


def claim(path: Path, *, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse a file that may not, or cannot, be written."""
    if path.exists():
        if any(path.samefile(source) for source in inputs):
            raise BenchError(f"{path} is an input, and is never overwritten. Choose another name.")
        if not path.is_file():
            raise BenchError(f"{path} is there already, and is not a file. Choose another name.")
        if not overwrite:
            raise BenchError(f"{path} is there already. Choose another name, or pass --overwrite.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise BenchError(f"Cannot write {path}: {folder} is not a writable folder. Choose another.")
