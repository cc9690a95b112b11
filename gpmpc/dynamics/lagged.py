"""A dynamic model made of one GP per output, on the recent values of the signals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import casadi as ca
import numpy as np

from gpmpc.data.archive import Tree
from gpmpc.data.signals import freeze_arrays
from gpmpc.dynamics.learned import LearnedModel
from gpmpc.dynamics.memory import Memory, Tap
from gpmpc.dynamics.rest import Rest, Start
from gpmpc.dynamics.stages import Causes, Term
from gpmpc.gp.belief import Belief
from gpmpc.gp.kernels import Linear
from gpmpc.gp.regression import GP
from gpmpc.symbolic import Array

PLAUSIBLE = 4.0
"""A resting state beyond this many spreads is an extrapolation, or an integrator's."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LaggedModel(LearnedModel):
    """s[k+1] = s[k] + g(recent s, u and d) + bias + process noise, and y[k] = s[k] + sensor noise.

    The state holds the past values that the GPs look at. The biases act on the update, where they can be detected
    even if an output integrates.

    Attributes:
        taps: For each output, the (signal, age) of each input of its GP.
        changes: g, as one GP per output, in physical units.
        differenced: If false, g gives s[k+1] itself.
        process_noise: Its variance for each output, in internal units.
        sensor_noise: Likewise.
        drift: Likewise, for one step of the bias's random walk.
    """

    stored_as = "lagged"

    taps: tuple[tuple[Tap, ...], ...]
    changes: tuple[GP, ...]
    differenced: bool = True
    process_noise: Array
    sensor_noise: Array
    drift: Array

    def __post_init__(self) -> None:
        freeze_arrays(self, "process_noise", "sensor_noise", "drift")

    @property
    def kind(self) -> str:
        return "arx" if all(isinstance(gp.posterior.kernel, Linear) for gp in self.changes) else "lagged"

    @property
    def lags(self) -> int:
        """How many values of an output the GPs look at."""
        return max(self._memory.depths[: len(self.outputs)])

    @property
    def state_size(self) -> int:
        return len(self._memory)

    @property
    def lead(self) -> int:
        return self._memory.lead

    @property
    def process_variances(self) -> Array:
        return self.process_noise

    @property
    def sensor_variances(self) -> Array:
        return self.sensor_noise

    @property
    def bias_drift(self) -> Array:
        return self.drift

    @cached_property
    def weights(self) -> Array:
        return np.concatenate([gp.posterior.weights for gp in self.changes])

    @property
    def beliefs(self) -> tuple[Belief, ...]:
        return tuple(gp.posterior.belief for gp in self.changes)

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        terms, first = [], 0
        for gp, taps in zip(self.changes, self.taps, strict=True):
            posterior, signals = gp.posterior, [signal for signal, _ in taps]
            center, spread = self.signals.center[signals], self.signals.spread[signals]
            terms.append(
                Term(
                    posterior.kernel,
                    posterior.basis,
                    used=self._memory.positions(taps),
                    weights=first + np.arange(len(posterior.basis))[None],
                    amplitudes=np.ones(1),
                    center=(gp.inputs.center - center) / spread,
                    spread=gp.inputs.spread / spread,
                    factor=posterior.factor,
                )
            )
            first += len(posterior.basis)
        return tuple(terms)

    def advance(self, state: ca.SX, inputs: ca.SX, disturbances: ca.SX, causes: Causes) -> ca.SX:
        predicted = ca.vcat([gp.target.unscale_columns(own) for gp, own in zip(self.changes, causes.gps, strict=True)])
        if self.differenced:
            outputs = state[: len(self.outputs)] + predicted / ca.DM(self.outputs.spread)
        else:
            outputs = self.outputs.scale_columns(predicted)
        return self._memory.shifted(state, ca.vertcat(inputs, disturbances), outputs + causes.biases + causes.noises)

    def read(self, state: ca.SX, inputs: ca.SX, disturbances: ca.SX, causes: Causes) -> ca.SX:
        return state[: len(self.outputs)]

    def place_biases(self, a: Array, b: Array, c: Array) -> Array:
        """None has to move, since `advance` puts them on the update."""
        return np.zeros(c.T.shape)

    def initial_state(self, rows: Array) -> Start:
        cells = self._memory.cells(rows)
        variances = np.zeros(rows.shape)
        variances[:, : len(self.outputs)] = self.sensor_noise
        unread = ~np.isfinite(rows)
        variances[unread] = 1.0
        # Entries that are filled from one cell share its error.
        covariance = (cells[:, None] == cells) * variances.flat[cells]
        mean = np.where(unread, 0.0, rows).flat[cells]
        if unread.all(axis=0).any():
            never_read = np.broadcast_to(unread.all(axis=0), rows.shape).flat[cells]
            # A plant at rest is a better guess than the log's mean.
            resting = Rest(self, never_read.astype(float), np.ones(len(cells))).state(rows[-1], mean).mean
            mean = resting if np.abs(resting[never_read]).max() < PLAUSIBLE else mean
        return Start(mean, covariance, np.zeros((len(self.weights), len(cells))))

    def with_weights(self, weights: Sequence[Array], beliefs: Sequence[Belief]) -> Self:
        groups = zip(self.changes, weights, beliefs, strict=True)
        changes = (replace(gp, posterior=gp.posterior.revised(own, belief)) for gp, own, belief in groups)
        return replace(self, changes=tuple(changes))

    def describe(self) -> list[str]:
        plain = (f"{gp.target.names[0]}: one-step error {gp.noise_std:.3g}" for gp in self.changes)
        return [f"lags {self.lags}", *(plain if self.kind == "arx" else map(GP.summary, self.changes))]

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        """The inverse of `dataclasses.asdict`."""
        changes = tuple(map(GP.from_tree, tree["changes"]))
        return cls._restored(tree, changes=changes, taps=tuple(tuple(map(tuple, own)) for own in tree["taps"]))

    def _delays(self) -> list[list[int]]:
        given = range(len(self.outputs), len(self.signals))
        return [[min((age for signal, age in own if signal == each), default=0) for each in given] for own in self.taps]

    @cached_property
    def draw_roots(self) -> list[Array]:
        """A step is linear in the weights, so they are drawn as they are."""
        return [belief.root for belief in self.beliefs]

    @cached_property
    def _memory(self) -> Memory:
        taps = [(output, 0) for output in range(len(self.outputs))] + [tap for own in self.taps for tap in own]
        return Memory.holding(taps, len(self.outputs), len(self.signals))
