"""Writing results into a folder that may also hold the user's own files.

A manifest lists the files that gpmpc wrote there. No other file is moved, replaced or deleted.
"""

import hashlib
import json
import logging
import os
import platform
import re
import shutil
import uuid
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import psutil

from gpmpc.data.documents import read_document
from gpmpc.errors import SettingsError

MANIFEST = "gpmpc-files.json"
MANIFEST_FORMAT = "gpmpc files"
RECORD = "record.json"
FORMAT = "gpmpc results"
VERSION = 1
INSIDE = re.compile(r"(\w+/)?[\w-]+\.\w+")
"""The names that gpmpc gives. None of them leads out of the folder."""

BESIDE_REPORT = {
    b"<title>A model of ": ["model.gpmpc"],
    b"<title>What moves the outputs of ": ["guidance.json", "model.gpmpc"],
    b"<title>Rules for ": ["rules.csv", "rules.json"],
}
"""What `fit`, `explain` and `rules` wrote before there were manifests, by their report's title."""


@dataclass
class Delivery:
    """Where to write the files, and afterwards where those that they replace have gone.

    Attributes:
        ours: The files that gpmpc has written in the `folder` before.
    """

    folder: Path
    draft: Path
    ours: set[str]
    earlier: Path | None = None

    def names(self) -> dict[str, str]:
        """For each file in the draft, its name in the folder. A table gives way to a user's of the same name."""
        drafted = sorted(path.relative_to(self.draft).as_posix() for path in self.draft.rglob("*") if path.is_file())
        return {name: second_name(name) if name.endswith(".csv") and self.is_taken(name) else name for name in drafted}

    def files(self) -> list[str]:
        """The names that the draft's files will have in the folder."""
        return list(self.names().values())

    def is_taken(self, name: str) -> bool:
        """Whether something of the user's is in the way."""
        path = self.folder / name
        return path.parent.is_file() or (os.path.lexists(path) and name not in self.ours)


def second_name(table: str) -> str:
    """The name of a CSV file whose usual one is taken."""
    return f"{table.removesuffix('.csv')}-gpmpc.csv"


def written_in(folder: Path) -> list[str]:
    """The files that a study left in a folder, by its record."""
    listed = _listed(folder / RECORD, FORMAT)
    return [*listed, RECORD] if listed else []


@contextmanager
def delivered(folder: Path, superseded: Collection[str] = ()) -> Iterator[Delivery]:
    """Files reach the folder only once all are complete.

    gpmpc's earlier files of the same names move to `earlier/<number>`. So do the `superseded` ones, which must not pass
    for new.
    """
    with _draft_in(folder) as draft:
        delivery = Delivery(folder, draft, _ours(folder))
        yield delivery
        names = delivery.names()
        if taken := [name for name in [*names.values(), MANIFEST] if delivery.is_taken(name)]:
            instead = _unused(folder, "gpmpc-results-")
            _move(names, draft, instead)
            raise SettingsError(
                f"gpmpc did not write {folder / taken[0]}, and will not replace it. The new results are in {instead} "
                "instead. Move that file, or choose another folder."
            )
        for usual, name in names.items():
            if name != usual:
                logging.getLogger(__name__).warning("%s is your own file, so gpmpc's is %s.", folder / usual, name)
        outdated = delivery.ours & {*names.values(), *superseded}
        if outdated:
            delivery.earlier = _unused(folder / "earlier", "")
            _move({name: name for name in sorted(outdated)}, folder, delivery.earlier)
        # The manifest goes first, so that an interruption leaves no file of ours unlisted.
        written = sorted({*(delivery.ours - outdated), *names.values()} - {MANIFEST})
        manifest = {"format": MANIFEST_FORMAT, "version": VERSION, "written": written}
        (draft / MANIFEST).write_text(json.dumps(manifest, indent=2), encoding="utf-8")
        _move({MANIFEST: MANIFEST} | names, draft, folder)


def _ours(folder: Path) -> set[str]:
    listed = _listed(folder / MANIFEST, MANIFEST_FORMAT)
    names = [*listed, MANIFEST] if listed else _report_and_companions(folder)
    return {name for name in [*names, *written_in(folder)] if (folder / name).is_file()}


def _listed(path: Path, format_name: str) -> list[str]:
    """Nothing if the file is absent, or is not of this format."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        return [name for name in read_document(path, format_name, VERSION)["written"] if INSIDE.fullmatch(name)]
    return []


def _report_and_companions(folder: Path) -> list[str]:
    report = folder / "report.html"
    if not report.is_file() or b"<footer>gpmpc " not in (page := report.read_bytes()):
        return []
    return [report.name, *(name for title, names in BESIDE_REPORT.items() if title in page for name in names)]


@contextmanager
def _draft_in(folder: Path) -> Iterator[Path]:
    """A temporary subfolder. Those that killed processes have left behind are deleted."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in folder.glob(".draft-*"):
        parts = re.match(r"\.draft-(\d+)-(\w+)-", path.name)
        if parts and path.name == _draft_name(parts[1], parts[2]) and not psutil.pid_exists(int(parts[1])):
            shutil.rmtree(path, ignore_errors=True)
    draft = folder / _draft_name(str(os.getpid()), uuid.uuid4().hex[:8])
    draft.mkdir()
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _draft_name(pid: str, nonce: str) -> str:
    """Its checksum tells a draft of this machine from a user's folder, and from another machine's draft."""
    checksum = hashlib.sha256(f"gpmpc {platform.node()} {pid} {nonce}".encode()).hexdigest()[:12]
    return f".draft-{pid}-{nonce}-{checksum}"


def _unused(parent: Path, prefix: str) -> Path:
    paths = (parent / f"{prefix}{number}" for number in count(1))
    return next(path for path in paths if not os.path.lexists(path))


def _move(names: Mapping[str, str], source: Path, target: Path) -> None:
    """One by one, since a folder such as `figures` may also hold the user's own."""
    for old, new in names.items():
        (target / new).parent.mkdir(parents=True, exist_ok=True)
        (source / old).replace(target / new)
