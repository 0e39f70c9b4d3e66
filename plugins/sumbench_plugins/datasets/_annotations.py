"""Reads the small text and XML files that come with image datasets."""

from pathlib import Path
from xml.etree import ElementTree

import sumbench

MAX_MB = 256


def read_lines(path: Path) -> list[str]:
    """Those that are not blank. Only ASCII ids and numbers are used, so any byte may pass."""
    if not (path.is_file() and path.stat().st_size == 0):  # an empty list is a list
        sumbench.check_user_file(path, MAX_MB)
    lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    return [line.strip() for line in lines if line.strip()]


def read_xml(path: Path) -> ElementTree.Element:
    sumbench.check_user_file(path, MAX_MB)
    try:
        return ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise sumbench.BenchError(f"{path} is not valid XML ({error}). Get it again.") from None
