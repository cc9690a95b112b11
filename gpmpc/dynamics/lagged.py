"""A dynamic model made of one GP per output, on the recent values of every signal."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace

import casadi as ca
import numpy as np
import pandas as pd

from gpmpc.data.archive import Tree, write_archive
from gpmpc.data.files import PathLike
from gpmpc.data.signals import Signals, freeze_arrays
from gpmpc.dynamics.memory import Memory
from gpmpc.dynamics.model import Model, Stages
from gpmpc.gp.regression import GP
from gpmpc.symbolic import Array, columns, dot, sparse


@dataclass(frozen=True, eq=False, repr=False)
class LaggedModel(Model):
    """s[k+1] = s[k] + g(x[k], u[k], d[k]) + bias + process noise, and y[k] = s[k] + sensor noise.

    The state x holds the past values of s, u and d that `memory` needs. The biases act on the update, where they can be
    detected even if an output integrates.

    Attributes:
        changes: g, as one GP per output. Its inputs are in internal units, and its target is physical.
        process_noise: Its variance for each output, in internal units.
        sensor_noise: Likewise.
        drift: Likewise, for one step of the bias's random walk.
        rows: How many rows it was fitted on.
        gaps: How many gaps in time the logs had. No lag spans one.
    """

    outputs: Signals
    inputs: Signals
    disturbances: Signals
    dt: float
    memory: Memory
    changes: tuple[GP, ...]
    process_noise: Array
    sensor_noise: Array
    drift: Array
    rows: int
    gaps: int

    def __post_init__(self) -> None:
        freeze_arrays(self, "process_noise", "sensor_noise", "drift")

    @property
    def lags(self) -> int:
        """How many values of each signal a GP looks at."""
        return self.memory.lags

    @property
    def delays(self) -> pd.DataFrame:
        """The dead time in steps, from each input and disturbance (columns) to each output (rows)."""
        return pd.DataFrame(
            self.memory.delays, list(self.outputs.names), [*self.inputs.names, *self.disturbances.names]
        )

    @property
    def state_size(self) -> int:
        return len(self.memory.layout) - len(self.inputs) - len(self.disturbances)

    @property
    def bias_drift(self) -> Array:
        return self.drift

    def initial_state(self, outputs: Array, inputs: Array, disturbances: Array) -> tuple[Array, Array]:
        signals = [signal for signal, _ in self.memory.layout[: self.state_size]]
        read = np.isfinite(outputs)
        resting = np.r_[np.where(read, outputs, 0.0), inputs, disturbances]
        variances = np.r_[np.where(read, self.sensor_noise, 1.0), 0 * inputs, 0 * disturbances]
        return resting[signals], np.diag(variances)[np.ix_(signals, signals)]

    def stages(self, states: ca.MX, inputs: ca.MX, disturbances: ca.MX, biases: ca.MX) -> Stages:
        count, decided = states.shape[1], self.state_size + len(self.inputs)
        values = ca.vertcat(states, inputs, disturbances[:, :count])
        means, variances, slopes, to_jacobian = [], [], [], []
        shift, entry = self._structure()
        for output, (gp, used, points, ratio) in enumerate(self._gps(values)):
            mean, variance, slope = gp.posterior.linearised(points)
            means.append(float(gp.target.center.item() / self.outputs.spread[output]) + ratio * mean)
            variances.append(ratio**2 * variance)
            slopes.append(slope)
            to_values = np.eye(decided, values.shape[0])[:, used] * ratio / gp.inputs.spread
            to_jacobian.append(np.kron(entry[:, [output]], to_values))
        gradients = columns(shift[:, :decided].ravel(), count) + sparse(np.hstack(to_jacobian)) @ ca.vcat(slopes)
        return Stages(
            results=dot(shift, values) + dot(entry, ca.vcat(means) + columns(biases, count)),
            gradients=ca.horzsplit(ca.reshape(gradients, decided, -1), len(shift)),
            error_gains=[ca.MX(ca.DM(np.vstack([entry.T, np.eye(len(shift))[self.state_size :]])))] * count,
            error_variances=ca.vertcat(
                ca.vcat(variances) + columns(self.process_noise, count), columns(self.sensor_noise, count)
            ),
        )

    def error_loadings(self, state: ca.MX, inputs: ca.MX, disturbances: ca.MX) -> ca.MX:
        gps = self._gps(ca.vertcat(state, inputs, disturbances))
        loadings = [ratio * gp.posterior.loadings(points) for gp, _, points, ratio in gps]
        return ca.diagcat(*loadings, ca.MX(0, len(self.outputs)))

    def draw(self, seed: int) -> "LaggedModel":
        """One model that the data allow: each GP's mean is replaced by a draw from its posterior."""
        rng = np.random.default_rng(seed)
        return replace(self, changes=tuple(replace(gp, posterior=gp.posterior.draw(rng)) for gp in self.changes))

    def summary(self) -> str:
        """The structure, the data used, and each GP's fit."""
        heading = f"Lagged GP model: lags {self.lags}, step {self.dt:.4g}, {self.rows} rows, {self.gaps} gaps"
        delays = [
            f"dead time from {given} to {output}: {steps} steps"
            for output, row in self.delays.iterrows()
            for given, steps in row.items()
            if steps
        ]
        return "\n  ".join([heading, *delays, *(gp.summary() for gp in self.changes)])

    __repr__ = summary

    def save(self, path: PathLike) -> None:
        """Write the model to a file that `gpmpc.load` opens."""
        write_archive(path, "lagged", asdict(self))

    @classmethod
    def from_tree(cls, tree: Tree) -> "LaggedModel":
        """The inverse of `dataclasses.asdict`."""
        parts: Tree = {role: Signals(**tree[role]) for role in ("outputs", "inputs", "disturbances")}
        parts["changes"] = tuple(map(GP.from_tree, tree["changes"]))
        parts["memory"] = Memory(tree["memory"]["lags"], tuple(map(tuple, tree["memory"]["delays"])))
        model = cls(**tree | parts)
        signals = len(model.outputs) + model.delays.shape[1]
        if [len(gp.inputs) for gp in model.changes] != [signals * model.lags] * len(model.outputs) or not model.dt > 0:
            raise ValueError("its parts do not match")
        return model

    def _structure(self) -> tuple[Array, Array]:
        """The matrices in: result = shift × (x, u, d) + entry × changes."""
        layout, outputs = self.memory.layout, len(self.outputs)
        results = layout[: self.state_size] + layout[:outputs]
        shift, entry = np.zeros((len(results), len(layout))), np.zeros((len(results), outputs))
        for row, (signal, age) in enumerate(results):
            shift[row, layout.index((signal, max(age - 1, 0)))] = 1
            if age == 0:
                entry[row, signal] = 1
        return shift, entry

    def _gps(self, values: ca.MX) -> Iterator[tuple[GP, list[int], ca.MX, float]]:
        """Each output's GP, the rows of (x, u, d) that it uses, its points, and the scale of its target."""
        for output, gp in enumerate(self.changes):
            used = [self.memory.layout.index(tap) for tap in self.memory.taps(output)]
            ratio = float(gp.target.spread.item() / self.outputs.spread[output])
            yield gp, used, gp.inputs.scale_columns(values[used, :]), ratio
