"""Writing results into a folder without losing what was there."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil


@dataclass
class Delivery:
    """Where to write the files, and afterwards where those that they replace have gone."""

    draft: Path
    earlier: Path | None = None

    def files(self) -> list[str]:
        """Those in the draft, by their paths from it."""
        return sorted(path.relative_to(self.draft).as_posix() for path in self.draft.rglob("*") if path.is_file())


@contextmanager
def delivered(folder: Path, kin: Sequence[str] = ()) -> Iterator[Delivery]:
    """Files reach the folder only once all are complete.

    Those of the same names move to `earlier/<number>`, with any of their `kin`, which must not pass for new ones.
    """
    folder.mkdir(parents=True, exist_ok=True)
    # A draft is left behind only by a process that was killed.
    for draft in folder.glob(".draft-*"):
        if not psutil.pid_exists(int(re.sub(r"\D.*", "", draft.name.removeprefix(".draft-")) or os.getpid())):
            shutil.rmtree(draft, ignore_errors=True)
    with TemporaryDirectory(dir=folder, prefix=f".draft-{os.getpid()}-") as name:
        yield (delivery := Delivery(Path(name)))
        files = delivery.files()
        delivery.earlier = _set_aside(folder, sorted({*files, *kin}))
        _move(files, delivery.draft, folder)


def _move(files: list[str], source: Path, target: Path) -> None:
    """One by one, since a folder such as `figures` may also hold the user's own."""
    for file in files:
        (target / file).parent.mkdir(parents=True, exist_ok=True)
        (source / file).rename(target / file)


def _set_aside(folder: Path, files: list[str]) -> Path | None:
    existing = [file for file in files if (folder / file).exists()]
    if not existing:
        return None
    shelves = (folder / "earlier" / str(number) for number in count(1))
    shelf = next(shelf for shelf in shelves if not shelf.exists())
    _move(existing, folder, shelf)
    return shelf
