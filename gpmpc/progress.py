"""Showing how far a long job has come."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Progress = Callable[[str, int, int], None]
"""Is told what is going on, how many parts are done, and how many there are, or 0 if that is unknown."""


@contextmanager
def progress_bar(*, lines: bool = False) -> Iterator[Progress]:
    """A bar on the error stream, in a terminal or a notebook. Elsewhere it prints `lines`, or nothing."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    live = console.is_terminal or console.is_jupyter
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=console, transient=True, disable=not live) as bar:
        task = bar.add_task("", total=None)

        def show(activity: str, done: int, total: int) -> None:
            bar.update(task, description=activity, completed=done, total=total or None)
            if lines and not live:
                console.out(f"{activity} ({done}/{total})" if done else activity, highlight=False)

        yield show
