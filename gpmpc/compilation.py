"""Compiling loops with numba."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba


def cached_njit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit(cache=True)`, except that where no folder can be written, each process compiles anew."""

    def decorate(function: Callable[..., Any]) -> Any:
        compiled = numba.njit(**options)(function)
        with suppress(RuntimeError):
            compiled.enable_caching()
        return compiled

    return decorate
