"""Fitting a user's physical parameters, together with a GP on what the equations miss."""

from dataclasses import replace
from functools import cached_property

import casadi as ca
import numpy as np
from scipy.linalg import LinAlgError, block_diag

from gpmpc.data.preparation import Roles
from gpmpc.data.signals import Signals
from gpmpc.dynamics.fitting.noise import fit_noise
from gpmpc.dynamics.fitting.series import Series
from gpmpc.dynamics.fitting.task import Task
from gpmpc.dynamics.fitting.training import Prior, Rollout, Training
from gpmpc.dynamics.hybrid import HybridModel, linear_features
from gpmpc.dynamics.physics import Physics
from gpmpc.dynamics.stages import Causes
from gpmpc.errors import SettingsError, require_known
from gpmpc.gp.belief import Belief
from gpmpc.gp.conditioning import choose_basis, spread_rows
from gpmpc.symbolic import Array, Workspace

LENGTHSCALES = (3.0, 1.2)
MOST_WEIGHTS = 200
FIRST_AMPLITUDE = 0.5
OFFSET_SPREAD = 30.0
"""In typical steps. At rest a state's flows cancel, so an error in one can be far larger than its net change."""

STRENGTHS = (0.3, 0.003)
"""The observers that a fit may end with. The weaker suits sensor noise, and the stronger a disturbed plant."""


def require_matching(physics: Physics, roles: Roles) -> None:
    """Refuse signals that the equations do not have."""
    if not isinstance(physics, Physics):
        raise SettingsError(f"physics is a {type(physics).__name__}. Make it with Physics.from_equations.")
    require_known(roles.outputs, physics.outputs, "output of the physics")
    require_known(roles.inputs, physics.inputs, "input of the physics")
    if left_out := [name for name in physics.inputs if name not in roles.inputs + roles.disturbances]:
        raise SettingsError(
            f"The physics has the inputs {left_out} too. Name them among the inputs or the disturbances."
        )


class HybridTraining(Training):
    """The weights of a hybrid `model` whose scaling and basis are fixed. Unless `corrected`, its GP stays at zero."""

    def __init__(self, model: HybridModel, series: Series, first_states: Array, *, corrected: bool = True) -> None:
        self.model = model
        prior = _prior(model, corrected)
        super().__init__(series, model.fitted, first_states, prior, dict.fromkeys(prior.groups, FIRST_AMPLITUDE))
        self._space = space = Workspace()
        starting = np.isin(np.arange(len(series)), series.edges)
        inputs = series.given[:, : len(model.inputs)]
        earlier_inputs = np.where(starting[:, None], inputs, np.roll(inputs, 1, axis=0))
        space.add("rows", np.column_stack([starting, earlier_inputs, series.given]).T)
        shapes = {
            "first_states": (len(series), model.state_size),
            "readings": series.readings.shape,
            "gains": self.gains.shape,
        }
        for name, shape in shapes.items():
            space.add(name, np.zeros(shape).reshape(len(series), -1).T)
        space.add("weights", model.fitted)
        run = _observer_step(model).mapaccum(len(series))
        _, *results = run(0, *map(space.symbol, ["rows", *shapes, "weights"]))
        self._roll = space.routine(**dict(zip(Rollout._fields, results, strict=True)))

    def roll_out(self, weights: Array, first_states: Array) -> Rollout:
        space, rows = self._space, len(self.series)
        space["first_states"].T[self.series.edges[:-1]], space["weights"][:] = first_states, weights
        space["readings"].T[:], space["gains"].T[:] = self.series.readings, self.gains.reshape(rows, -1)
        self._roll.run()
        (_, order, outputs), parameters = self.gains.shape, len(self.model.physics.parameters)
        shapes = [outputs], [order], [order, order], [outputs, order], [-1], [order, parameters], [outputs, parameters]
        return Rollout(
            *(space[name].T.reshape(rows, *shape).copy() for name, shape in zip(Rollout._fields, shapes, strict=True))
        )


class HybridFit:
    """First the parameters alone, which gives the states' path. The GP is laid along that, and both are fitted."""

    def __init__(self, task: Task, training: HybridTraining) -> None:
        self._task, self._training = task, training

    @classmethod
    def start(cls, task: Task, physics: Physics) -> "HybridFit":
        """From the guessed parameters."""
        physics = physics.accurate_within(task.signals.ranges({}))
        try:
            states, path, parameters = _plain_fit(task, physics)
            starts = (_blank_model(task, physics, states, parameters, path, own) for own in LENGTHSCALES)
            trainings = (HybridTraining(model, task.smoothed, path[task.series.edges[:-1]]) for model in starts)
            strong = [training.observed(1.0).observed(1.0).train(2, 5) for training in trainings]
            ends = [training.observed(strength).train(4, 5) for training in strong for strength in STRENGTHS]
            return cls(task, min(ends, key=lambda training: sum(training.evidence())))
        except LinAlgError as error:
            raise SettingsError(
                "The equations diverge, or are not finite, along the log. Check their units, step and nominal states, "
                "and guard square roots and divisions."
            ) from error

    @cached_property
    def model(self) -> HybridModel:
        training = self._training
        noise = fit_noise(self._unsmoothed, training.model.step_sizes, may_wander=False)
        amplitudes = [training.amplitudes[f"se {state}"] for state in range(training.model.state_size)]
        return replace(
            training.model,
            amplitudes=amplitudes * training.model.step_sizes,
            fitted=training.weights,
            belief=self._unsmoothed.belief(),
            process_noise=noise.process,
            sensor_noise=noise.sensor,
        )

    @property
    def fitted_rows(self) -> int:
        return len(self._task.series)

    def without(self, fold: int) -> HybridModel:
        blind = self._unsmoothed.without(self._task.series.folds()[fold].hidden)
        return self.model.with_weights([blind.weights], [blind.belief()])

    def on(self, task: Task) -> "HybridFit":
        first_states = np.zeros((len(task.series.edges) - 1, self._training.model.state_size))
        return HybridFit(task, self._moved(task.smoothed, first_states).train(2, 3))

    @cached_property
    def _unsmoothed(self) -> HybridTraining:
        return self._moved(self._task.series, self._training.first_states).measure_noise()

    def _moved(self, series: Series, first_states: Array) -> HybridTraining:
        old = self._training
        new = HybridTraining(replace(old.model, fitted=old.weights), series, first_states)
        new.amplitudes = old.amplitudes
        return new.observed(1.0).observed(old.strength)


def _plain_fit(task: Task, physics: Physics) -> tuple[Signals, Array, Array]:
    """With the parameters alone: the states' scaling, their path in it, and the parameters' weights."""
    nominal, records = Signals.about(physics.states), len(task.series.edges) - 1
    blank = _blank_model(task, physics, nominal, np.zeros(len(physics.parameters)))
    training = HybridTraining(blank, task.smoothed, np.zeros((records, len(nominal))), corrected=False)
    # The first gains come from a rollout without any, which may have strayed far.
    training = training.observed(1.0).observed(1.0).train(2, 6).observed(STRENGTHS[0]).train(1, 6)
    path = nominal.unscale(training.run().states)
    spread = np.maximum(path.std(axis=0), 0.01 * nominal.spread)
    states = Signals(nominal.names, path.mean(axis=0), spread, path.min(axis=0), path.max(axis=0))
    return states, states.scale(path), training.weights[blank.update_weights.size :]


def _blank_model(
    task: Task,
    physics: Physics,
    states: Signals,
    parameters: Array,
    path: Array | None = None,
    lengthscale: float = 1.0,
) -> HybridModel:
    """A model whose GP is zero, with a basis along the states' `path` if that is known. It has no noise yet."""
    order, outputs = len(states), task.series.readings.shape[1]
    model = HybridModel(
        **task.common,
        physics=physics,
        states=states,
        step_sizes=np.ones(order),
        basis=np.zeros((1, order + task.series.given.shape[1])),
        lengthscale=lengthscale,
        amplitudes=np.zeros(order),
        fitted=np.zeros(0),
        belief=Belief(np.eye(0), np.eye(0)),
        process_noise=np.zeros(order),
        sensor_noise=np.zeros(outputs),
    )
    if path is not None:
        points = np.hstack([path, task.smoothed.given])[spread_rows(len(path), 2000)]
        basis = choose_basis(model.kernel, 1e-4, points, int(np.clip(MOST_WEIGHTS // order, 10, 50)))
        step_sizes = np.sqrt(np.mean(task.series.steps(path) ** 2, axis=0) + 1e-5)
        model = replace(model, basis=basis, step_sizes=step_sizes)
    return replace(model, fitted=np.r_[np.zeros(model.update_weights.size), parameters])


def _prior(model: HybridModel, corrected: bool) -> Prior:
    linear = model.basis.shape[1] + 1
    gram = model.kernel(model.basis, model.basis.T) + 1e-8 * np.eye(len(model.basis))
    update = np.kron(np.diag(model.step_sizes**-2), block_diag(np.eye(linear - 1), OFFSET_SPREAD**-2, gram))
    precision = block_diag(update if corrected else 1e16 * update, np.eye(len(model.physics.parameters)))
    groups: dict[str, np.ndarray] = {}
    for state, weights in enumerate(model.update_weights if corrected else ()):
        # Equations are mostly wrong in a few terms, so each slope may fade by itself.
        groups |= {f"slope {state} {at}": weights[[at]] for at in range(linear - 1)} | {f"se {state}": weights[linear:]}
    return Prior(np.zeros(len(precision)), precision, groups)


def _observer_step(model: HybridModel) -> ca.Function:
    """One row of a rollout: from the state to the next one, and then that row of each field of `Rollout`."""
    order, outputs, inputs = model.state_size, len(model.outputs), len(model.inputs)
    sizes = order, 1 + 2 * inputs + len(model.disturbances), order, outputs, order * outputs, len(model.fitted)
    carried, row, first_state, readings, gains, weights = arguments = [ca.SX.sym("argument", size) for size in sizes]
    starting, earlier, now, disturbances = ca.vertsplit(row, [0, 1, 1 + inputs, 1 + 2 * inputs, row.numel()])

    state = ca.SX.sym("state", order)
    values = ca.vertcat(state, now, disturbances)
    covariances = model.kernel(model.basis, values)
    gp = ca.reshape(weights[: model.update_weights.size], -1, order)[values.numel() + 1 :, :].T @ covariances
    causes = Causes(weights, ca.SX.zeros(outputs), [gp], ca.SX.zeros(order))
    following, predictions = (
        model.advance(state, now, disturbances, causes),
        model.read(state, earlier, disturbances, causes),
    )
    errors = ca.if_else(readings == readings, readings - predictions, 0)
    parameters = weights[model.update_weights.size :, :]
    derivatives = [ca.vec(ca.jacobian(of, by).T) for by in (state, parameters) for of in (following, predictions)]
    corrected = ca.fmin(ca.fmax(following + ca.reshape(gains, outputs, order).T @ errors, -1e6), 1e6)
    results = [
        corrected,
        predictions,
        state,
        *derivatives[:2],
        ca.vertcat(linear_features(state, now, disturbances), covariances),
        *derivatives[2:],
    ]
    started = ca.substitute(list(map(ca.densify, results)), [state], [ca.if_else(starting, first_state, carried)])
    return ca.Function("observer", arguments, started, {"cse": True})
