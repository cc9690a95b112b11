"""The two places where work can be done: this machine, and a Dask cluster."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from queue import LifoQueue
from typing import NamedTuple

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
        yield Pool(partial(executor.submit, on_worker), lambda: sum(client.nthreads().values()))
