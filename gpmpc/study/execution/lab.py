"""Getting the results of tasks: from the cache if they are there, and otherwise by having them done.

A result's file is named by a hash of its settings and data, so a change leads to other files. Where a user's own code
takes part, the hash also has the token of the study's `Attempt`.
"""

import io
import uuid
from collections.abc import Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import cloudpickle

from gpmpc.data.files import write_atomically
from gpmpc.errors import GpmpcError, SettingsError
from gpmpc.progress import Progress
from gpmpc.study.execution.isolation import Call, Stopped
from gpmpc.study.execution.pools import Pool
from gpmpc.study.execution.tasks import Job, Task
from gpmpc.study.provenance import versions

QUEUED = 3
"""Tasks are sent ahead for each process, up to this many, so that memory does not grow with their number."""

REPORTS = 20
"""How often a stage tells of its progress, at most."""


class Lab:
    """A pool and a cache. Several threads may use it.

    Attributes:
        done: The files of the runs that were made now.
        reused: Those of the runs that were found in the cache.
    """

    def __init__(self, pool: Pool, cache: Path, progress: Progress, *, retry_failed: bool = False) -> None:
        self.cache, self._pool, self._tell, self._retry = cache, pool, progress, retry_failed
        self._owner, self._lock = uuid.uuid4().hex, Lock()
        self.done: set[str] = set()
        self.reused: set[str] = set()
        self._pickled = lru_cache(maxsize=16)(lambda held: pickled(held.value))

    def results(self, tasks: Iterable[Task], activity: str = "") -> list[Any]:
        """In the tasks' order. Tasks that are the same are done once."""
        named = [(task.name(), task) for task in tasks]
        distinct = dict(named)
        found = {name: result for name, task in distinct.items() if (result := self._cached(name, task)) is not None}
        waiting, running = iter([name for name in distinct if name not in found]), dict[Future[bytes], str]()
        self._report(activity, len(found), len(distinct), first=True)
        while len(found) < len(distinct):
            room = QUEUED * max(self._pool.slots(), 1) - len(running)
            running |= {self._submit(distinct[name]): name for _, name in zip(range(room), waiting, strict=False)}
            if not (finished := wait(running, 5.0, FIRST_COMPLETED).done) and not self._pool.slots():
                self._tell("Waiting for a worker to join the cluster", 0, 0)
            for future in finished:
                name = running.pop(future)
                found[name] = self._keep(name, distinct[name], future)
                self._report(activity, len(found), len(distinct))
        return [found[name] for name, _ in named]

    def _cached(self, name: str, task: Task) -> Any:
        # A file that is absent, or that something else has damaged, is made again.
        with suppress(OSError, ValueError, LookupError, TypeError):
            result: Any = task.read(self.cache / name)
            if isinstance(task, Job) and result is not None and name not in self.done:
                if self._retry and result.failure:
                    return None
                self.reused.add(name)
            return result
        return None

    def _submit(self, task: Task) -> Future[bytes]:
        with self._lock:
            shared = self._pickled(_ByIdentity(task.shared))
        work = pickled((_work, replace(task, shared=None), versions()))  # type: ignore[arg-type]
        return self._pool.submit(Call(self._owner, shared, work))

    def _keep(self, name: str, task: Task, future: Future[bytes]) -> Any:
        try:
            content = future.result()
        except Stopped as stop:
            content = task.stopped(stop)
        except GpmpcError:
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise GpmpcError(f"A worker could not do its task: {cause}. The finished runs are kept.") from error
        write_atomically(self.cache / name, content)
        if isinstance(task, Job):
            self.done.add(name)
        return task.read(self.cache / name)

    def _report(self, activity: str, done: int, total: int, *, first: bool = False) -> None:
        if activity and (done < total if first else done == total or not done % (1 + total // REPORTS)):
            self._tell(activity, done, total)


def pickled(content: object) -> bytes:
    """A pickle that another operating system can load."""
    buffer = io.BytesIO()
    _PortablePickler(buffer).dump(content)
    return buffer.getvalue()


class _PortablePickler(cloudpickle.Pickler):
    """Linux cannot load a `WindowsPath`, nor Windows a `PosixPath`, so a path arrives as the worker's own kind."""

    def reducer_override(self, value: object) -> Any:
        return (Path, (value.as_posix(),)) if isinstance(value, Path) else super().reducer_override(value)


class _ByIdentity:
    """Lets a table be a cache's key."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByIdentity) and other.value is self.value


def _work(shared: Any, task: Task, expected: dict[str, str]) -> bytes:
    if others := [f"{name} {own}, not {expected[name]}" for name, own in versions().items() if own != expected[name]]:
        raise SettingsError(f"A worker has {'; '.join(others)}. Install the same everywhere, and run again.")
    return replace(task, shared=shared).do()
