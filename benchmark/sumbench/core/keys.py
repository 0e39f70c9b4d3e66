"""Fingerprints of data and code, from which the keys of cells and results are made."""

import ast
import hashlib
import inspect
import json
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

KEY_LENGTH = 24


def key_of(identity: Any) -> str:
    """A key for a JSON value, whatever the order of its mappings."""
    text = json.dumps(identity, sort_keys=True, allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()[:KEY_LENGTH]


def fingerprint_arrays(*arrays: np.ndarray | None) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        if array is None:
            digest.update(b"none")
        else:
            digest.update(f"{array.dtype.str}{array.shape}".encode())
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:KEY_LENGTH]


def fingerprint_file(path: Path) -> str:
    """The file's SHA-256, as `sha256sum` prints it."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def fingerprint_code(plugin: type) -> str:
    """Changes with the code of a plugin, of its bases and of their package's modules that they use.

    Comments and layout do not count. Neither does the harness, which has format versions.
    """
    pending = [sys.modules.get(base.__module__) for base in plugin.__mro__]
    sources: dict[ModuleType, str] = {}
    while pending:
        module = pending.pop()
        if module is None or module in sources or _is_framework(module):
            continue
        sources[module] = _normalised_source(module)
        used = (inspect.getmodule(value) for value in list(vars(module).values()))
        pending += [other for other in used if other and _package(other) == _package(module)]
    # A class from a notebook has no file to read, so its bytecode stands in.
    inline = [] if sources.get(sys.modules[plugin.__module__]) else _bytecode(plugin)
    return key_of([sorted(sources.values()), inline])


def _package(module: ModuleType) -> str:
    return module.__name__.partition(".")[0]


def _is_framework(module: ModuleType) -> bool:
    return _package(module) in {"sumbench", *sys.stdlib_module_names}


def _normalised_source(module: ModuleType) -> str:
    path = getattr(module, "__file__", None) or ""
    return ast.unparse(ast.parse(Path(path).read_bytes())) if path.endswith(".py") else ""


def _bytecode(plugin: type) -> list[str]:
    functions = [value.__code__ for value in vars(plugin).values() if inspect.isfunction(value)]
    return [f"{code.co_code.hex()}{code.co_consts}{code.co_names}" for code in functions]
