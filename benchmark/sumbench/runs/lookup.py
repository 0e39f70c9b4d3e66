"""Finds the result that a user names."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from sumbench.api.errors import BenchError, suggest
from sumbench.core.files import check_format, read_user_json
from sumbench.core.results import FORMAT, Result, short_key
from sumbench.runs.store import Store

MAX_FILE_MB = 256
MAX_LISTED = 20
#: A shorter word is more likely a mistyped method than the start of a key.
MIN_PREFIX = 4
FIELDS = {
    "format": int,
    "task": str,
    "method": str,
    "dataset": str,
    "comparison_key": str,
    "params": dict,
    "plugins": dict,
    "data": dict,
    "metrics": dict,
    "seeds": list,
    "folds": list,
    "records": list,
}


def find_result(given: str, dataset: str | None = None) -> Result:
    """The one result that a JSON file, a method's name, a key or a key's start stands for."""
    found = find_results(given, dataset)
    if len(found) > 1:
        raise BenchError(f"'{given}' fits {len(found)} results. Give one key:\n{listing(found)}")
    return found[0]


def find_results(given: str, dataset: str | None = None) -> list[Result]:
    """All that fit, and at least one. `dataset` narrows those of a method."""
    if given.lower().endswith(".json") or Path(given).name != given:
        return [read_result(Path(given).expanduser())]
    store, word = Store(), given.lower()
    keys = sorted(path.stem for path in store.result("*").parent.glob("[!.]*.json"))
    if len(word) >= MIN_PREFIX and (fitting := [key for key in keys if key.startswith(word)]):
        if found := list(_load(store, fitting)):
            return found
        raise BenchError(f"{store.result(fitting[0])} is damaged. Run its command again.")

    found, methods = [], set()
    for result in _load(store, keys):
        methods.add(result["method"])
        if result["method"].lower() == word:
            found.append(result)
    if not methods:
        raise BenchError(f"{store.root} has no results. Use `bench run`, or give a JSON file.")
    if not found:
        hint = suggest(word, methods)
        raise BenchError(f"No result in {store.root} has the key or method '{given}'. {hint}")
    if narrowed := [r for r in found if not dataset or r["dataset"].lower() == dataset.lower()]:
        return narrowed
    hint = suggest(str(dataset), {result["dataset"] for result in found})
    raise BenchError(f"{given} has no result on '{dataset}'. {hint}")


def read_result(path: Path) -> Result:
    document = read_user_json(path, MAX_FILE_MB)
    fields = document if isinstance(document, dict) else {}
    check_format(path, fields.get("format"), FORMAT)
    for name, kind in FIELDS.items():
        if not isinstance(fields.get(name), kind):
            raise BenchError(
                f"{path} is not a result: it lacks '{name}'. Save one with `bench run --json`."
            )
    document.pop("checksum", None)
    return document


def listing(results: Sequence[Result]) -> str:
    """A line for each, with its key and command."""
    ordered = sorted(results, key=lambda result: result.get("command", ""))
    lines = [f"  {short_key(r)}  {r.get('command', r['method'])}" for r in ordered[:MAX_LISTED]]
    if more := len(ordered) - len(lines):
        lines.append(f"  and {more:,} more")
    return "\n".join(lines)


def _load(store: Store, keys: Sequence[str]) -> Iterator[Result]:
    return filter(None, map(store.load_result, keys))
