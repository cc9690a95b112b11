"""A dynamic model made of one GP per output, on the recent values of every signal."""

from dataclasses import asdict, dataclass, replace

import casadi as ca
import numpy as np

from gpmpc.data.archive import Tree, write_archive
from gpmpc.data.files import PathLike
from gpmpc.data.signals import Signals, freeze_arrays
from gpmpc.dynamics.model import Model, Stages
from gpmpc.gp.regression import GP
from gpmpc.symbolic import Array, columns, dot, sparse


def regressor_layout(outputs: int, inputs: int, disturbances: int, lags: int) -> list[tuple[int, int]]:
    """For each entry of (x, u, d): which signal it holds, counting outputs first, and how many steps old."""
    read, given = range(outputs), range(outputs, outputs + inputs + disturbances)
    return [
        *((signal, age) for age in range(lags) for signal in read),
        *((signal, age) for age in range(1, lags) for signal in given),
        *((signal, 0) for signal in given),
    ]


@dataclass(frozen=True, eq=False, repr=False)
class LaggedModel(Model):
    """s[k+1] = s[k] + g(x[k], u[k], d[k]) + bias + process noise, and y[k] = s[k] + sensor noise.

    The state x holds the last `lags` rows of s, u and d. The biases act on the update, where they can be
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
    lags: int
    changes: tuple[GP, ...]
    process_noise: Array
    sensor_noise: Array
    drift: Array
    rows: int
    gaps: int

    def __post_init__(self) -> None:
        freeze_arrays(self, "process_noise", "sensor_noise", "drift")

    @property
    def state_size(self) -> int:
        return len(self._layout) - len(self.inputs) - len(self.disturbances)

    @property
    def bias_drift(self) -> Array:
        return self.drift

    def initial_state(self, outputs: Array, inputs: Array, disturbances: Array) -> tuple[Array, Array]:
        signals = [signal for signal, _ in self._layout[: self.state_size]]
        read = np.isfinite(outputs)
        resting = np.r_[np.where(read, outputs, 0.0), inputs, disturbances]
        variances = np.r_[np.where(read, self.sensor_noise, 1.0), 0 * inputs, 0 * disturbances]
        return resting[signals], np.diag(variances)[np.ix_(signals, signals)]

    def stages(self, states: ca.MX, inputs: ca.MX, disturbances: ca.MX, biases: ca.MX) -> Stages:
        count, decided = states.shape[1], self.state_size + len(self.inputs)
        regressors = ca.vertcat(states, inputs, disturbances[:, :count])
        means, variances, slopes = self._changes(regressors)
        shift, entry = self._structure()
        gradients = columns(shift[:, :decided].ravel(), count) + ca.mtimes(
            sparse(np.kron(entry, np.eye(decided, len(self._layout)))), slopes
        )
        return Stages(
            results=dot(shift, regressors) + dot(entry, means + columns(biases, count)),
            gradients=ca.horzsplit(ca.reshape(gradients, decided, -1), len(shift)),
            error_gains=[ca.MX(ca.DM(np.vstack([entry.T, np.eye(len(shift))[self.state_size :]])))] * count,
            error_variances=ca.vertcat(
                variances + columns(self.process_noise, count), columns(self.sensor_noise, count)
            ),
        )

    def error_loadings(self, state: ca.MX, inputs: ca.MX, disturbances: ca.MX) -> ca.MX:
        regressors = ca.vertcat(state, inputs, disturbances)
        loadings = [
            float(gp.target.spread.item() / spread) * gp.posterior.loadings(gp.inputs.scale_columns(regressors))
            for gp, spread in zip(self.changes, self.outputs.spread, strict=True)
        ]
        return ca.diagcat(*loadings, ca.MX(0, len(self.outputs)))

    def draw(self, seed: int) -> "LaggedModel":
        """One model that the data allow: each GP's mean is replaced by a draw from its posterior."""
        rng = np.random.default_rng(seed)
        return replace(self, changes=tuple(replace(gp, posterior=gp.posterior.draw(rng)) for gp in self.changes))

    def summary(self) -> str:
        """The structure, the data used, and each GP's fit."""
        heading = f"Lagged GP model: lags {self.lags}, step {self.dt:.4g}, {self.rows} rows, {self.gaps} gaps"
        return "\n  ".join([heading, *(gp.summary() for gp in self.changes)])

    __repr__ = summary

    def save(self, path: PathLike) -> None:
        """Write the model to a file that `gpmpc.load` opens."""
        write_archive(path, "lagged", asdict(self))

    @classmethod
    def from_tree(cls, tree: Tree) -> "LaggedModel":
        """The inverse of `dataclasses.asdict`."""
        parts: Tree = {role: Signals(**tree[role]) for role in ("outputs", "inputs", "disturbances")}
        parts["changes"] = tuple(map(GP.from_tree, tree["changes"]))
        model = cls(**tree | parts)
        if [len(gp.inputs) for gp in model.changes] != [len(model._layout)] * len(model.outputs):
            raise ValueError("its GPs do not match its signals and lags")
        return model

    @property
    def _layout(self) -> list[tuple[int, int]]:
        return regressor_layout(len(self.outputs), len(self.inputs), len(self.disturbances), self.lags)

    def _structure(self) -> tuple[Array, Array]:
        """The matrices in: result = shift × regressors + entry × changes."""
        layout, outputs = self._layout, len(self.outputs)
        results = layout[: self.state_size] + layout[:outputs]
        shift, entry = np.zeros((len(results), len(layout))), np.zeros((len(results), outputs))
        for row, (signal, age) in enumerate(results):
            shift[row, layout.index((signal, max(age - 1, 0)))] = 1
            if age == 0:
                entry[row, signal] = 1
        return shift, entry

    def _changes(self, regressors: ca.MX) -> tuple[ca.MX, ca.MX, ca.MX]:
        """Each output's change, its variance and its gradient, stacked, with one column per step."""
        means, variances, slopes = [], [], []
        for gp, spread in zip(self.changes, self.outputs.spread, strict=True):
            mean, variance, slope = gp.posterior.linearised(gp.inputs.scale_columns(regressors))
            ratio = float(gp.target.spread.item() / spread)
            means.append(float(gp.target.center.item() / spread) + ratio * mean)
            variances.append(ratio**2 * variance)
            slopes.append(columns(ratio / gp.inputs.spread, regressors.shape[1]) * slope)
        return ca.vcat(means), ca.vcat(variances), ca.vcat(slopes)
