"""Noticing the files that a user's code reads without the study naming them, so that a change in one is not missed."""

import glob
import importlib.util
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from gpmpc.data.files import Scratch
from gpmpc.study.provenance import PACKAGES, digest

_ROOTS = (sys.prefix, sys.base_prefix, *PACKAGES, Path.home() / ".cache", "/dev", "/proc", "/sys")
_NOT_THE_USERS = (*(f"{root}{os.sep}" for root in _ROOTS), Scratch.PREFIX)
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
ABSENT = "absent"


class Reads:
    """What this process has opened or searched for. A module is read only once, so nothing is ever forgotten."""

    def __init__(self) -> None:
        self._hashes: dict[str, str] = {}
        self._written: set[str] = set()
        self._hashing = False
        sys.addaudithook(self._hear)

    def beside(self, named: Mapping[str, str]) -> dict[str, str]:
        """The hash of each by its path, apart from the files that are as `named`, and those that it also wrote."""
        return {path: own for path, own in self._hashes.items() if path not in self._written and named.get(path) != own}

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("os.rename", "os.remove"):
            self._written.add(str(Path(os.fsdecode(arguments[event == "os.rename"])).absolute()))
        if event not in ("open", "glob.glob", "pathlib.Path.glob") or self._hashing or isinstance(arguments[0], int):
            return
        path = str(Path(os.fsdecode(arguments[0]), *arguments[1 : 1 + event.startswith("pathlib")]).absolute())
        with suppress(ValueError):
            path = importlib.util.source_from_cache(path)
        if event == "open" and arguments[2] & _WRITING:
            self._written.add(path)
        elif not (path.startswith(_NOT_THE_USERS) or "site-packages" in path or path in self._hashes):
            self._hashing = True
            self._hashes[path] = present_digest(path)
            self._hashing = False


@cache
def reads() -> Reads:
    """This process's record, which begins with the first call."""
    return Reads()


def present_digest(path: str) -> str:
    """That of a file's content, or of the names that a pattern matches."""
    with suppress(OSError):
        if (file := Path(path)).is_file():
            return _digest(file, (status := file.stat()).st_ino, status.st_ctime_ns, status.st_size)
    return digest(sorted(glob.glob(path, recursive=True))) if glob.has_magic(path) else ABSENT  # noqa: PTH207


@lru_cache(maxsize=1024)
def _digest(file: Path, *_version: int) -> str:
    return digest(file.read_bytes())
