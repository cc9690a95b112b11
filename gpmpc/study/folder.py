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
        files = [file.name for file in delivery.draft.iterdir()]
        delivery.earlier = _set_aside(
            folder, list({*files, *(kin if any((folder / file).exists() for file in files) else ())})
        )
        for file in files:
            (delivery.draft / file).rename(folder / file)


def _set_aside(folder: Path, files: list[str]) -> Path | None:
    existing = [file for file in files if (folder / file).exists()]
    if not existing:
        return None
    shelves = (folder / "earlier" / str(number) for number in count(1))
    shelf = next(shelf for shelf in shelves if not shelf.exists())
    shelf.mkdir(parents=True)
    for file in existing:
        (folder / file).rename(shelf / file)
    return shelf
