"""The two places where work can be done: this machine, and a Dask cluster."""

import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from queue import LifoQueue
from typing import Any, NamedTuple

from gpmpc.errors import SettingsError
from gpmpc.study.execution.isolation import Call, Child, on_worker


class Pool(NamedTuple):
    """`slots` tells how many calls it can now work on at once."""

    submit: Callable[[Call], Future[bytes]]
    slots: Callable[[], int]


@contextmanager
def local_pool(jobs: int) -> Iterator[Pool]:
    """With up to this many processes."""
    children, idle = [Child("") for _ in range(jobs)], LifoQueue[Child]()
    for child in children:
        idle.put(child)

    def do(call: Call) -> bytes:
        try:
            return (child := idle.get()).do(call)
        finally:
            idle.put(child)

    threads = ThreadPoolExecutor(jobs)
    try:
        yield Pool(lambda call: threads.submit(do, call), lambda: jobs)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for child in children:
            child.close()


@contextmanager
def cluster_pool(address: str) -> Iterator[Pool]:
    """Each thread of each worker has a process. Workers may come and go, and a lost one's work is done again."""
    from distributed import Client

    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SettingsError(
            f"No Dask scheduler answers at {address}: {error}. Start one with `dask scheduler`."
        ) from None
    with client:
        executor = client.get_executor(pure=False)

        def submit(call: Call) -> Future[bytes]:
            return executor.submit(pickle.loads, pickle.dumps(_OnWorker(call)))

        yield Pool(submit, lambda: sum(client.nthreads().values()))


class _OnWorker:
    """Unpickling this does the call, and gives its result.

    Dask's scheduler unpickles each task. It then finds only `pickle.loads` and bytes, and so needs no gpmpc.
    """

    def __init__(self, call: Call) -> None:
        self._call = call

    def __reduce__(self) -> tuple[Any, ...]:
        return on_worker, (self._call,)
