"""Noticing the files that a user's code reads without the study naming them, so that a change in one is not missed."""

import importlib.util
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from gpmpc.study.provenance import PACKAGES, digest

_NOT_THE_USERS = tuple(
    f"{root}{os.sep}"
    for root in (sys.prefix, sys.base_prefix, *PACKAGES, Path.home() / ".cache", "/dev", "/proc", "/sys")
)


class Reads:
    """What this process has opened. A module is read only once, so nothing is forgotten between runs."""

    def __init__(self) -> None:
        self._hashes: dict[str, str] = {}
        self._written: set[str] = set()
        self._hashing = False
        sys.addaudithook(self._hear)

    def beside(self, named: Mapping[str, str]) -> dict[str, str]:
        """The hash of each file by its path, apart from those that are as `named`, and those that it also wrote."""
        return {path: own for path, own in self._hashes.items() if path not in self._written and named.get(path) != own}

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or self._hashing or isinstance(arguments[0], int):
            return
        path = os.path.realpath(os.fsdecode(arguments[0]))
        with suppress(ValueError):
            path = importlib.util.source_from_cache(path)
        if arguments[2] & (os.O_WRONLY | os.O_RDWR):
            self._written.add(path)
        elif not (path.startswith(_NOT_THE_USERS) or "site-packages" in path or path in self._hashes):
            self._hashing = True
            if own := present_digest(path):
                self._hashes[path] = own
            self._hashing = False


@cache
def reads() -> Reads:
    """This process's record, which begins with the first call."""
    return Reads()


def present_digest(path: str) -> str | None:
    """That of a file's content, if it can be read here."""
    with suppress(OSError):
        if (file := Path(path)).is_file():
            return _digest(file, (status := file.stat()).st_ctime_ns, status.st_size)
    return None


@lru_cache(maxsize=1024)
def _digest(file: Path, *_version: int) -> str:
    return digest(file.read_bytes())
