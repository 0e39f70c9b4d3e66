"""The data folder: downloads and imports, each checked before it takes its place."""

import json
import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from filelock import FileLock
from rich.progress import Progress

from sumbench.api.data import DataFolder, Download
from sumbench.api.errors import BenchError, MissingData
from sumbench.core.archives import is_archive, matching, unpack
from sumbench.core.console import progress_bar
from sumbench.core.files import check_user_file, default_data_dir, remove, write_json
from sumbench.core.keys import fingerprint_file

log = logging.getLogger(__name__)

RETRIES = 2
MANIFEST = "sources.json"
Checks = Mapping[str, Callable[[Path], object]]


class LocalData(DataFolder):
    def __init__(self, path: Path | None = None) -> None:
        self.path = Path(path).expanduser() if path else default_data_dir()
        self.notes: list[str] = []

    def note(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)
            log.warning("%s", message)

    def fetch(self, name: str, download: Download) -> Path:
        target = self.path / name
        if target.exists():
            return target
        url = mirrored(download.url)
        try:
            with self._staging() as staging:
                if not target.exists():  # another process may have fetched it meanwhile
                    file = _download(url, download.checksum, staging / "download")
                    found = _gather(file, download.provides, staging / "found")
                    self._install(found, download.provides, file, source=url, overwrite=False)
            if not target.exists():
                raise BenchError("the download does not hold it.")
        except (BenchError, OSError, ValueError) as error:
            raise MissingData(
                f"{target} is missing, and could not be fetched from {url}: {_cause(error)}\n"
                "To get it by hand:\n"
                f"  1. Download {download.url} in a browser, or find a copy of {name}.\n"
                f"  2. Run: bench data import FILE --data-dir {self.path}"
            ) from None
        return target

    def add(
        self, given: Path, checks: Checks, *, name: str | None = None, overwrite: bool = False
    ) -> list[str]:
        """Copy in a file, a folder or an archive's contents. Returns the names that were added."""
        with self._staging() as staging:
            found = _gather(given, checks, staging / "found", name)
            return self._install(found, checks, given, source=given.name, overwrite=overwrite)

    def sources(self) -> dict[str, Any]:
        """Where each fetched or imported name came from, and its fingerprint."""
        try:
            return json.loads((self.path / MANIFEST).read_bytes())
        except (FileNotFoundError, ValueError):
            return {}

    @contextmanager
    def _staging(self) -> Iterator[Path]:
        self.path.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path / ".lock"):
            for abandoned in self.path.glob(".staging-*"):
                remove(abandoned)
            with tempfile.TemporaryDirectory(prefix=".staging-", dir=self.path) as staging:
                yield Path(staging)

    def _install(
        self, found: list[Path], checks: Checks, given: Path, *, source: str, overwrite: bool
    ) -> list[str]:
        for path in found:
            try:
                checks[matching(path.name, checks) or ""](path)
            except BenchError as error:
                shown = given if given.name == path.name else f"{path.name} in {source}"
                raise BenchError(str(error).replace(str(path), str(shown))) from None
        added = []
        for path in found:
            target = self.path / path.name
            if target.exists() and not overwrite:
                log.warning("%s is there already, and was left as it is.", target)
                continue
            # A folder is known by the archive that it came in.
            digest = next((fingerprint_file(p) for p in (path, given) if p.is_file()), None)
            if target.is_dir():
                target.replace(path.with_name(f"replaced-{path.name}"))
            path.replace(target)
            entry = {path.name: {"source": source, "sha256": digest}}
            write_json(self.path / MANIFEST, self.sources() | entry)
            added.append(path.name)
        return added


def _gather(given: Path, checks: Checks, folder: Path, name: str | None = None) -> list[Path]:
    """Put whatever `given` is or holds of the known names into `folder`."""
    folder.mkdir()
    if given.is_dir():
        for path in (given, *given.rglob("*")):
            if matching(path.name, checks) and not (folder / path.name).exists():
                copy = shutil.copytree if path.is_dir() else shutil.copyfile
                copy(path, folder / path.name)
    else:
        check_user_file(given)
        if is_archive(given):
            unpack(given, checks, folder)
        elif matching(name := Path(name or given.name).name, checks):
            shutil.copyfile(given, folder / name)
    if found := sorted(folder.iterdir()):
        return found
    raise BenchError(
        f"{given} neither is nor holds any of: {', '.join(checks)}. "
        "To import a file under one of those names, use --as NAME."
    )


def mirrored(url: str) -> str:
    mirror = os.environ.get("BENCH_MIRROR")
    return f"{mirror.rstrip('/')}/{_file_name(url)}" if mirror else url


def _file_name(url: str) -> str:
    return PurePosixPath(urlsplit(url).path).name


def _download(url: str, checksum: str | None, folder: Path) -> Path:
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    name = _file_name(url)
    log.info("Downloading %s", url)
    # A mirror is the user's own choice and may hold other copies: only their structure is checked.
    registry = {name: None if os.environ.get("BENCH_MIRROR") else checksum}
    fetcher = pooch.create(folder, "", registry=registry, urls={name: url}, retry_if_failed=RETRIES)
    with progress_bar() as bar:
        downloader = pooch.HTTPDownloader(progressbar=_PoochBar(bar, name), chunk_size=2**20)
        path = Path(fetcher.fetch(name, downloader=downloader))
    try:
        check_user_file(path)
    except BenchError:
        raise BenchError("the link gave a web page or a placeholder, not the data.") from None
    return path


def _cause(error: Exception) -> str:
    unreachable = type(error).__name__ in ("ConnectionError", "ConnectTimeout", "ReadTimeout")
    return "the server did not answer." if unreachable else str(error)


class _PoochBar:
    """A rich bar with the interface that pooch expects of tqdm."""

    total = 0

    def __init__(self, bar: Progress, name: str) -> None:
        self._bar, self._task = bar, bar.add_task(name)

    def update(self, size: int) -> None:
        self._bar.update(self._task, advance=size, total=self.total or None)

    def reset(self) -> None:
        self._bar.reset(self._task)

    def close(self) -> None:
        pass
