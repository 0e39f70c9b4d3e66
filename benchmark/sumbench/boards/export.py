"""Turns a run into a file for a pull request."""

import json
import re
import shlex
from pathlib import Path
from typing import Any

from sumbench.api.errors import BenchError
from sumbench.boards.validation import validated
from sumbench.core.files import atomically
from sumbench.core.results import Result, short_key

#: The folders of a path that starts at a root, a home or a parent. `timm/resnet18` is a name.
FOLDERS = re.compile(r"(?:^|(?<==))(?:[A-Za-z]:|~\w*|\.\.?)?[/\\](?:.*[/\\](?=.))?")
PATH_FLAGS = ("--dataset", "--extra", "--unlabelled", "--splits", "--plugin")


def exportable(result: Result, name: str) -> Result:
    """The result without what is private to this machine."""
    if result["synthetic"]:
        raise BenchError(f"{name} is on synthetic data, which is never ranked.")
    validated(result, name)
    # Warnings quote files in free text, so those that may do so are dropped whole.
    notes = [note for note in result.get("notes", []) if not re.search(r"[/\\]", note)]
    public = result | {"notes": notes}
    public |= {part: _nameless(result[part]) for part in ("method", "params", "plugins")}
    if command := result.get("command"):
        public["command"] = _portable(command)
    return public


def write_result(result: Result, folder: Path) -> Path:
    """One field to a line, so that a reviewer can read what the result is."""
    path = folder / _slug(result["dataset"]) / f"{_slug(result['method'])}-{short_key(result)}.json"
    lines = [
        f"{json.dumps(name)}: {json.dumps(value, separators=(',', ':'), allow_nan=False)}"
        for name, value in result.items()
    ]
    with atomically(path) as temporary:
        temporary.write_text("{\n" + ",\n".join(lines) + "\n}\n", newline="\n")
    return path


def _portable(command: str) -> str:
    words = shlex.split(command)
    return shlex.join(
        re.split(r"[/\\]", word.rstrip("/\\"))[-1] if flag in PATH_FLAGS else _nameless(word)
        for flag, word in zip(["", *words], words, strict=False)
    )


def _nameless(value: Any) -> Any:
    """The same value, with each path cut down to its file's name."""
    if isinstance(value, dict):
        return {name: _nameless(part) for name, part in value.items()}
    return FOLDERS.sub("", value) if isinstance(value, str) else value


def _slug(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:60] or "unnamed"
