"""What is slow to work out about images, kept under BENCH_HOME. Deleting it loses only time."""

import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any, TypeVar

from sumbench.api.errors import BenchError
from sumbench.core.experiment import HARNESS_VERSION
from sumbench.core.files import home
from sumbench.core.keys import key_of
from sumbench.core.state import Damaged, load_state, save_state

T = TypeVar("T")

WAIT_SECONDS = 600


class Table:
    """Bytes for each image. Several processes may share it, and a kill loses only the last put."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB)")

    def get(self, key: str) -> bytes | None:
        row = self._database.execute("SELECT value FROM entries WHERE key = ?", [key]).fetchone()
        return row and row[0]

    def put(self, entries: Mapping[str, bytes]) -> None:
        with self._database:
            self._database.executemany("REPLACE INTO entries VALUES (?, ?)", entries.items())


@contextmanager
def open_table(name: str) -> Iterator[Table]:
    path = home() / "images" / f"{name}.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=WAIT_SECONDS)) as database:
            yield Table(database)
    except sqlite3.DatabaseError as error:
        raise BenchError(f"The cache {path} cannot be used ({error}). Delete it.") from None


def remembered(identity: Any, compute: Callable[[], T]) -> T:
    """What `compute` gives, which must be arrays or plain values, computed once for an identity."""
    path = home() / "levels" / f"{key_of([HARNESS_VERSION, identity])}.safetensors"
    try:
        return load_state(path)["value"]
    except Damaged:
        pass
    value = compute()
    if value is not None:
        save_state(path, {"value": value})
    return value
