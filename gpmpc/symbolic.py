"""Fast evaluation of CasADi expressions on named NumPy arrays."""

import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any, SupportsIndex

import casadi as ca
import numpy as np
import threadpoolctl
from numpy.typing import ArrayLike, NDArray

from gpmpc.errors import SettingsError

Array = NDArray[np.floating]

ITERATIVE = ("CvodesInterface", "IdasInterface", "KinsolInterface", "Newton", "FastNewton", "IpoptInterface")
"""CasADi's classes of integrators and solvers that a user's equations may call."""


def dot(left: ca.MX | Array, right: ca.MX | Array) -> ca.MX:
    """The matrix product through BLAS, several times faster than CasADi's own loop unless it is tiny."""
    left, right = _as_expression(left), _as_expression(right)
    return ca.mtimes(left, right, "reference" if left.numel() * right.shape[1] < 500 else "classic")


class _CasadiBlas(threadpoolctl.OpenBLASController):
    filename_prefixes = ("libcasadi-tp-openblas",)


@cache
def _use_one_thread() -> None:
    """Threads gain nothing on products this small, and stall a step for milliseconds when the cores are busy."""
    ca.has_blas("classic")  # Loads the library, so that threadpoolctl finds it.
    threadpoolctl.register(_CasadiBlas)
    threadpoolctl.threadpool_limits(dict.fromkeys(_CasadiBlas.filename_prefixes, 1))


def columns(column: ca.MX | ArrayLike, count: int) -> ca.MX:
    """`count` copies of a column, side by side."""
    return ca.repmat(_as_expression(column), 1, count)


def gather(column: ca.MX, positions: np.ndarray) -> ca.MX:
    """The entries of a column at these positions, in their shape. A vector of positions gives a column."""
    return ca.reshape(column[positions.ravel(order="F").tolist(), :], *np.atleast_2d(positions.T).T.shape)


def sparse(matrix: Array) -> ca.DM:
    """A constant matrix whose zeros cost nothing."""
    rows, cols = np.nonzero(matrix)
    return ca.DM.triplet(rows.tolist(), cols.tolist(), matrix[rows, cols].astype(float), *matrix.shape)


def slope(linear: ca.MX, symbol: ca.MX) -> ca.DM:
    """The constant Jacobian of an expression that is linear in `symbol`."""
    jacobian = ca.jacobian(linear, symbol)
    symbols = ca.symvar(jacobian)
    (value,) = ca.Function("slope", symbols, [jacobian]).call([ca.DM.zeros(each.shape) for each in symbols])
    return value


def _as_expression(value: Any) -> Any:
    return value if isinstance(value, ca.MX | ca.SX | ca.DM) else ca.DM(np.asarray(value, dtype=float))


@contextmanager
def interruptible() -> Iterator[None]:
    """Let Ctrl-C through. CasADi's solvers and integrators catch its exception, and only report a failure."""
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    raised: list[BaseException] = []

    def remembering(number: int, frame: Any) -> None:
        try:
            handler(number, frame)
        except BaseException as error:
            raised.append(error)
            raise

    try:
        signal.signal(signal.SIGINT, remembering)
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if raised:
            raise raised[0] from None


class _Shared(np.ndarray):
    """A workspace's array, or a view of one. Whatever shares its memory still does so in a pickle or a deep copy.

    joblib stores a plain array anew at each reference to it, and every pickler turns a plain view into a copy.
    """

    # Without it, `copy.deepcopy` goes through `__reduce_ex__` too.
    __deepcopy__ = None  # type: ignore[assignment]

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        # The results of arithmetic share nothing, so they are plain.
        return array[()] if return_scalar else array

    def copy(self, order: Any = "C") -> Any:
        """A plain array."""
        return np.array(self, order=order)

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        owner = self.base
        if isinstance(owner, _Shared):
            offset = self.ctypes.data - owner.ctypes.data
            return _Shared, (self.shape, self.dtype, owner, offset, self.strides)
        return _shared_copy, (np.asarray(self),)


def _shared_copy(values: np.ndarray) -> _Shared:
    array = _Shared(values.shape, values.dtype, order="F" if values.flags.f_contiguous else "C")
    array[...] = values
    return array


class Workspace:
    """Named arrays, and compiled routines that read and write them in place.

    An ordinary CasADi call converts every argument, which costs more than a small problem's arithmetic.
    A routine is bound to the arrays' memory once. The workspace keeps no symbol, so it pickles.
    """

    def __init__(self) -> None:
        self._arrays: dict[str, Array] = {}

    def __getstate__(self) -> tuple[dict[str, Array], Array]:
        # The second array shows how plain ones were loaded. It is too small for joblib.Parallel to map unasked.
        return self._arrays, np.zeros(1)

    def __setstate__(self, state: tuple[dict[str, Array], Array]) -> None:
        self._arrays, plain = state
        if isinstance(plain, np.memmap):
            raise SettingsError("Controllers and models write to their arrays. Load this one without mmap_mode.")

    def __getitem__(self, name: str) -> Array:
        return self._arrays[name]

    def add(self, name: str, value: ArrayLike) -> Array:
        """Store a copy of `value`, and return the array to write new values into."""
        self._arrays[name] = _shared_copy(np.array(value, dtype=float, order="F", ndmin=1))
        return self._arrays[name]

    def put(self, name: str, value: ArrayLike) -> None:
        """Write `value` into the array of this name, which is added if there is none."""
        if name in self._arrays:
            self._arrays[name][...] = value
        else:
            self.add(name, value)

    def symbol(self, name: str) -> ca.MX:
        """An expression that stands for the array of this name."""
        return ca.MX.sym(name, *self._arrays[name].shape)

    def routine(self, **results: ca.MX) -> "Routine":
        """Compile `results`. Each goes to the array of its name, which none of them may read."""
        expressions = [ca.densify(result) for result in results.values()]
        symbols = ca.symvar(ca.veccat(*expressions))
        for name, expression in zip(results, expressions, strict=True):
            if name not in self._arrays:
                self.add(name, np.zeros(expression.shape[0] if expression.is_column() else expression.shape))
        function = ca.Function("routine", symbols, expressions)
        return Routine(function, [symbol.name() for symbol in symbols], list(results), self._arrays)


class Routine:
    """A CasADi function bound to arrays."""

    def __init__(self, function: ca.Function, reads: list[str], writes: list[str], arrays: Mapping[str, Array]) -> None:
        _use_one_thread()
        self._parts = function, reads, writes, arrays
        self._results = [arrays[name] for name in writes]
        self._buffer, self._evaluate = function.buffer()
        # Only these look for Ctrl-C, and the guard would cost the others more than their arithmetic.
        if any(part.class_name() in ITERATIVE for part in function.find_functions()):
            self._evaluate = interruptible()(self._evaluate)
        for index, name in enumerate(reads):
            self._buffer.set_arg(index, arrays[name].ravel(order="F").data)
        for index, name in enumerate(writes):
            self._buffer.set_res(index, arrays[name].ravel(order="F").data)

    def run(self) -> None:
        """Evaluate it. If an integrator or a rootfinder within it fails, all results are NaN, as for sqrt(−1)."""
        try:
            self._evaluate()
        except RuntimeError:
            for result in self._results:
                result.fill(np.nan)

    def __reduce__(self) -> tuple[Any, ...]:
        return Routine, self._parts
