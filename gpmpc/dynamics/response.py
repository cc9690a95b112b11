"""How one output responds to the given signals, through hidden states.

    v = u + g_in(u)        x[k+1] = A x + B v + c + g(x, u)        s = C x + e        y = clip(s + g_out(s))

Here u holds the inputs and the measured disturbances, each after its dead time. Every g is a GP, and optional.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpmpc.data.signals import freeze_arrays
from gpmpc.gp.kernels import Stationary
from gpmpc.symbolic import Array

CURVE = Stationary("matern32", np.array([3.0]))
"""The kernel of g_in and g_out. It is rough enough for the kink of a saturation."""

CURVE_RATE = math.sqrt(3) / float(CURVE.lengthscales[0])

CORNER = 0.05
"""The width over which the clip is rounded."""

NO_LIMIT = 1e4
"""A limit this far out clips nothing."""

FLAT = 1e12
"""Along a length scale this long, a GP does not vary."""


class Parts(NamedTuple):
    """Where each part lies in a response's weights.

    Attributes:
        linear: (A, B, c), with a row per state.
        state_gp: A row per state.
        input_gps: A row per given signal.
        readout: (C, e).
    """

    linear: np.ndarray
    state_gp: np.ndarray
    input_gps: np.ndarray
    readout: np.ndarray
    output_gp: np.ndarray


@dataclass(frozen=True, eq=False)
class Response:
    """All that is fixed while the weights are fitted.

    Attributes:
        delays: Each given signal's dead time, in steps.
        step_sizes: Each state's typical change in a step. The states themselves are white.
        basis: The points of g, one per row, on x alone or on (x, u).
        lengthscale: That of g.
        input_knots: The points of g_in, with a row per given signal.
        output_knots: The points of g_out.
        limits: Where the output is clipped.
        ignored: The given signals that have no effect: g does not look at them, and their columns of B are zero.
    """

    delays: tuple[int, ...]
    step_sizes: Array
    basis: Array
    lengthscale: float
    input_knots: Array
    output_knots: Array
    limits: tuple[float, float] = (-NO_LIMIT, NO_LIMIT)
    ignored: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        freeze_arrays(self, "step_sizes", "basis", "input_knots", "output_knots")
        object.__setattr__(self, "delays", tuple(map(int, self.delays)))
        object.__setattr__(self, "ignored", tuple(self.ignored))

    @classmethod
    def linear(cls, delays: tuple[int, ...], step_sizes: Array) -> "Response":
        """A response without GPs."""
        return cls(delays, step_sizes, np.zeros((0, len(step_sizes))), 1.0, np.zeros((len(delays), 0)), np.zeros(0))

    @property
    def order(self) -> int:
        """The number of hidden states."""
        return len(self.step_sizes)

    @property
    def kernel(self) -> Stationary:
        """That of g."""
        unseen = np.isin(np.arange(self.basis.shape[1]) - self.order, self.ignored)
        return Stationary("se", np.where(unseen, FLAT, self.lengthscale))

    @property
    def is_linear(self) -> bool:
        """Whether it has no GP."""
        return not (self.basis.size or self.input_knots.size or self.output_knots.size)

    @property
    def parts(self) -> Parts:
        """The positions of its weights."""
        columns = self.order + len(self.delays) + 1
        sizes = [self.order * (columns + len(self.basis)), self.input_knots.size, self.order + 1]
        update, inputs, readout, output = np.split(np.arange(sum(sizes) + len(self.output_knots)), np.cumsum(sizes))
        linear, state_gp = np.hsplit(update.reshape(self.order, -1), [columns])
        return Parts(linear, state_gp, inputs.reshape(self.input_knots.shape), readout, output)

    def __str__(self) -> str:
        places = {
            "inputs": self.input_knots.size,
            "state" if self.basis.shape[1] == self.order else "state with inputs": self.basis.size,
            "output": self.output_knots.size,
        }
        gps = "linear" if self.is_linear else f"GPs on {' + '.join(place for place, size in places.items() if size)}"
        clipped = ", clipped" if min(map(abs, self.limits)) < NO_LIMIT else ""
        return f"order {self.order}, {gps}{clipped}"
