"""What the requests of one sweep share, so that plugins and data are each loaded once."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

from sumbench.api.errors import BenchError
from sumbench.api.plugin import Plugin
from sumbench.core.data_folder import LocalData

T = TypeVar("T")


class Workspace:
    def __init__(self, device: str | None = None, classes: Iterable[type[Plugin]] = ()) -> None:
        #: The device of the machines that compute cells, if that is not this one.
        self.device = device
        #: Plugins that come from no file or entry point.
        self.classes = tuple(classes)
        self._made: dict[Hashable, Any] = {}

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` gave the first time. A failure is kept too: a dead link is tried once."""
        if key not in self._made:
            try:
                self._made[key] = make()
            except BenchError as error:
                self._made[key] = error
        if isinstance(made := self._made[key], BenchError):
            raise made.with_traceback(None)
        return made

    def load(self, key: Hashable, folder: LocalData, read: Callable[[LocalData], T]) -> T:
        """As `once`, for data. Each request's `folder` gets the notes that reading it gave."""

        def make() -> tuple[T, list[str]]:
            own = LocalData(folder.path)
            return read(own), own.notes

        data, notes = self.once((key, folder.path), make)
        folder.notes += [note for note in notes if note not in folder.notes]
        return data
