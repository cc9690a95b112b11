"""Doing each piece of work in a child process, so that a crash or a hang in a user's code takes nothing else down.

This module is all that a cluster's worker imports itself.
"""

import faulthandler
import functools
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from loky import BrokenProcessPool, ProcessPoolExecutor

from gpmpc.data.files import Scratch

IDLE_SECONDS = 60
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")

_own = threading.local()
_last_words: TextIO | None = None


class Stopped(Exception):
    """The child ended before its work did. The arguments are whether it hung, and where it was."""


class Call(NamedTuple):
    """Pickles of what many calls share, and of a function with its other arguments.

    Attributes:
        owner: Names the study's present run. A child serves one, so that no old module lingers in it.
    """

    owner: str
    shared: bytes
    work: bytes


class Child:
    """One process, which is started when it is needed and again after it has died."""

    def __init__(self, owner: str) -> None:
        self.owner, self._folder = owner, Scratch()
        self._pool: ProcessPoolExecutor | None = None
        self._lock, self._closed = threading.Lock(), False
        # Nothing is sent. The system closes the writing end when this process dies, which tells the child to end.
        self._reading, self._writing = multiprocessing.Pipe(duplex=False)

    def do(self, call: Call) -> bytes:
        """A death may have come from outside, so the work is tried twice, unless it hung."""
        words = self._folder.path / "last words"
        for _ in range(2):
            with self._lock:
                if self._closed:
                    raise InterruptedError("The study was stopped.")
                self._pool = self._pool or self._start(words)
                pool = self._pool
            try:
                return pool.submit(_do, call).result()
            except BrokenProcessPool:
                self._pool, where = None, words.read_text(errors="replace") if words.exists() else ""
                if where.startswith("Timeout"):
                    break
        raise Stopped(where.startswith("Timeout"), where)

    def close(self) -> None:
        """End the process, whatever it is doing."""
        with self._lock:
            self._closed = True
            if self._pool:
                self._pool.shutdown(kill_workers=True)

    def _start(self, words: Path) -> ProcessPoolExecutor:
        # A Dask worker is a daemon, which may have no children lest they be orphaned. These follow their parent.
        multiprocessing.current_process().daemon = False
        settle = {"initializer": _settle, "initargs": (str(words), self._reading)}
        return ProcessPoolExecutor(1, timeout=IDLE_SECONDS, env=ONE_THREAD, **settle)


def on_worker(call: Call) -> bytes:
    """Do the work in the child of this thread of a cluster's worker."""
    if (child := getattr(_own, "child", None)) is None or child.owner != call.owner:
        if child:
            child.close()
        child = _own.child = Child(call.owner)
    return child.do(call)


class Watchdog:
    """Ends the child, and notes where it was, unless `beat` is called in time. It works even inside compiled code."""

    def __init__(self, first: float, later: float) -> None:
        self._first, self._later, self._last = first, later, -float("inf")

    def __enter__(self) -> "Watchdog":
        self._arm(self._first)
        return self

    def __exit__(self, *_: object) -> None:
        faulthandler.cancel_dump_traceback_later()

    def beat(self) -> None:
        """Arming starts a thread, so it is done only now and then."""
        if (now := time.monotonic()) - self._last > self._later / 20:
            self._last = now
            self._arm(1.05 * self._later)

    @staticmethod
    def _arm(seconds: float) -> None:
        faulthandler.dump_traceback_later(seconds, exit=True, file=_last_words or sys.stderr)


def _settle(words: str, parent: Connection) -> None:
    global _last_words
    _last_words = Path(words).open("w")  # noqa: SIM115 - it must be open when the process dies
    faulthandler.enable(_last_words, all_threads=False)
    # Ctrl-C reaches every process of a terminal. It is for the parent to act on, and no failure of a controller.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_follow, args=[parent], daemon=True).start()


def _follow(parent: Connection) -> None:
    with suppress(EOFError, OSError):
        parent.recv_bytes()
    os._exit(1)


@functools.lru_cache(maxsize=8)
def _unpickled(shared: bytes) -> Any:
    return pickle.loads(shared)


def _do(call: Call) -> bytes:
    function, *arguments = pickle.loads(call.work)
    return function(_unpickled(call.shared), *arguments)
