"""What dataset plugins share: finding an official folder, and reading a plain one."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from sumbench.api.data import DataFolder
from sumbench.api.errors import BenchError
from sumbench.api.images import Image, ImageSet
from sumbench.core.keys import key_of
from sumbench.images.decode import SUFFIXES, list_images

TRAIN = "train"
#: The first of these that is there is the test split.
TESTS = ("test", "val", "valid", "validation")


def find_folder(folder: DataFolder, name: str, marker: str) -> Path | None:
    """The data folder, if it holds `marker`, or else the nearest folder `name` below it that does.

    Both may be glob patterns.
    """
    if any(folder.path.glob(marker)):
        return folder.path
    for depth in range(3):
        candidates = sorted(folder.path.glob("[!.]*/" * depth + name))
        found = [path for path in candidates if path.is_dir() and any(path.glob(marker))]
        if len(found) > 1:
            raise BenchError(f"Both {found[0]} and {found[1]} would do. Pass one as --data-dir.")
        if found:
            return found[0]
    return None


def read_folder(path: Path, test_share: float = 0.0) -> ImageSet:
    """Any folder of images. An id is a path within it, and subfolders are classes.

    Where all images lie under `train/` and `test/` or `val/`, those are the splits.
    """
    names = [file.relative_to(path) for file in list_images(path)]
    if not names:
        raise BenchError(f"{path} holds no images. These are read: {' '.join(SUFFIXES)}.")
    tops = {name.parts[0] for name in names}
    is_split = TRAIN in tops and tops <= {TRAIN, *TESTS}
    depth = int(is_split)
    labelled = all(len(name.parts) > depth + 1 for name in names)

    def images(top: str | None) -> list[Image]:
        return [
            Image(
                id=name.as_posix(),
                source=path / name,
                label=name.parts[depth] if labelled else None,
            )
            for name in names
            if not is_split or name.parts[0] == top
        ]

    train, test = images(TRAIN), images(next((t for t in TESTS if t in tops), None)) * is_split
    classes = sorted({image.label for image in (*train, *test) if image.label})
    if not test:
        train, test = hold_out(train, test_share)
    return ImageSet(train=train, test=test, classes=classes)


def hold_out(images: Sequence[Image], share: float) -> tuple[list[Image], list[Image]]:
    """Training and test images: `share` of each class, rounded down, is held out.

    The draw goes by a hash of the ids, so it is the same on every machine and for every seed.
    """
    by_class = defaultdict(list)
    for image in images:
        by_class[image.label].append(image.id)
    held = {
        id for ids in by_class.values() for id in sorted(ids, key=key_of)[: int(share * len(ids))]
    }
    return [i for i in images if i.id not in held], [i for i in images if i.id in held]
