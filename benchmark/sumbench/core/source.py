"""A fingerprint of a plugin's source, so that editing it never serves an old result."""

import ast
import inspect
import re
import site
import sys
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec, resolve_name
from pathlib import Path, PurePath
from types import CodeType, NoneType
from typing import Any

import numpy as np

from sumbench.api.errors import BenchError
from sumbench.core.keys import fingerprint_arrays, key_of

PLAIN = (int, float, str, bytes, PurePath, np.generic, NoneType)

#: The time stamp and the code of each file, when a plugin first used it.
_first_seen: dict[Path, tuple[int, str]] = {}


def fingerprint_source(plugin: type) -> str:
    """Covers the modules of the plugin and its bases, and those that they import, at any depth.

    Libraries are left out: the harness, the standard library, and any other package that is in
    site-packages. Comments and layout do not count.
    """
    return key_of([sorted(filter(None, _sources(plugin).values())), _live(plugin)])


def imports_torch(plugin: type) -> bool:
    """Anywhere in its code, even inside a function."""
    written = (re.search(r"\b(import|from) torch\b", code) for code in _sources(plugin).values())
    return any(written) or repr("torch") in _live(plugin)


def refuse_stale_code(plugin: type) -> None:
    """Python goes on running a module as it was imported, whatever its file says now."""
    for path, code in _sources(plugin).items():
        stamp = path.is_file() and path.stat().st_mtime_ns
        first_stamp, first_code = _first_seen.setdefault(path, (stamp, code))
        if stamp and stamp != first_stamp and _is_held(path) and _read(path)[0] != first_code:
            raise BenchError(f"{path} has changed since it was imported. Restart Python.")


def _is_held(path: Path) -> bool:
    """A script or a --plugin file is run, not imported, and so has no spec."""
    specs = (vars(module).get("__spec__") for module in [*sys.modules.values()] if module)
    return any(spec and spec.origin == str(path) for spec in specs)


def _live(plugin: type) -> list[str]:
    """In a notebook, a script or a function, the same source may define different classes."""
    module = plugin.__module__
    has_file = hasattr(sys.modules.get(module), "__file__")
    is_fixed = has_file and module != "__main__" and "<locals>" not in plugin.__qualname__
    return [] if is_fixed or _is_ours(module) else _live_code(plugin, module, set())


@cache
def _sources(plugin: type) -> dict[Path, str]:
    modules = [sys.modules.get(base.__module__) for base in plugin.__mro__]
    pending = [
        (Path(file), module.__package__ or "")
        for module in modules
        if module and (file := getattr(module, "__file__", None)) and not _is_ours(module.__name__)
    ]
    own_packages = {package.partition(".")[0] for _, package in pending}
    sources: dict[Path, str] = {}
    while pending:
        path, package = pending.pop()
        if path not in sources and path.suffix == ".py":
            sources[path], imports = _read(path, package)
            pending += [found for name in imports for found in _locate(name, own_packages)]
    return sources


def _is_ours(name: str) -> bool:
    return name.partition(".")[0] in {"sumbench", *sys.stdlib_module_names}


def _read(path: Path, package: str = "") -> tuple[str, list[str]]:
    """A module's code in a standard form, and the names that it may import."""
    try:
        tree = ast.parse(path.read_bytes())
    except SyntaxError:  # imported only in a branch that is never taken
        return "", []
    only_a_docstring = len(tree.body) == 1 and ast.get_docstring(tree) is not None
    return "" if only_a_docstring else ast.unparse(tree), list(_imports(tree, package))


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= package.count(".") + bool(package):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (module, *(f"{module}.{alias.name}" for alias in node.names))


def _locate(name: str, own_packages: set[str]) -> Iterator[tuple[Path, str]]:
    """A module's file and package, found without importing it. Nothing for a library's."""
    top = name.partition(".")[0]
    if _is_ours(top) or top == "__main__":
        return
    spec = getattr(sys.modules[top], "__spec__", None) if top in sys.modules else find_spec(top)
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    libraries = [*site.getsitepackages(), site.getusersitepackages()]
    for place in map(Path, places):
        if top in own_packages or not any(place.is_relative_to(each) for each in libraries):
            stem = place.parent.joinpath(*name.split("."))
            files = {stem / "__init__.py": name, stem.with_suffix(".py"): name.rpartition(".")[0]}
            yield from ((file, package) for file, package in files.items() if file.is_file())


def _live_code(value: Any, notebook: str, seen: set[int]) -> list[str]:
    """What stands in for a notebook's source: a class's bytecode, and the globals that it names."""
    value = getattr(value, "__func__", getattr(value, "fget", value))
    if hasattr(value, "cache_info"):
        value = inspect.unwrap(value)
    if isinstance(value, np.ndarray):
        return [fingerprint_arrays(value)]
    if isinstance(value, PLAIN):
        return [repr(value)]
    if id(value) in seen:
        return []
    seen.add(id(value))

    parts: list[Any] = []
    if isinstance(value, tuple | list):
        parts = [*value]
    elif isinstance(value, dict):
        parts = [*value, *value.values()]
    elif isinstance(value, set | frozenset):
        parts = sorted(value, key=repr)
    elif isinstance(value, CodeType):
        parts = [value.co_code, *value.co_names, *value.co_consts]
    elif inspect.isfunction(value) and value.__module__ == notebook:
        visible = value.__globals__ | dict(inspect.getclosurevars(value).nonlocals)
        named = [visible[name] for name in _names(value.__code__) if name in visible]
        parts = [value.__code__, value.__defaults__, value.__kwdefaults__, *named]
    elif inspect.isclass(value) and value.__module__ == notebook:
        parts = [*value.__bases__, *vars(value).values()]
    return [text for part in parts for text in _live_code(part, notebook, seen)]


def _names(code: CodeType) -> list[str]:
    inner = [name for part in code.co_consts if isinstance(part, CodeType) for name in _names(part)]
    return [*code.co_names, *code.co_freevars, *inner]
