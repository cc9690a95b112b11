"""A user's own equations, with fitted parameters and a GP on what they miss."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Self

import casadi as ca
import numpy as np
import pandas as pd

from gpmpc.data.archive import Tree
from gpmpc.data.signals import Signals, freeze_arrays
from gpmpc.dynamics.learned import LearnedModel
from gpmpc.dynamics.physics import Physics
from gpmpc.dynamics.rest import Rest, Start
from gpmpc.dynamics.stages import Causes, Term
from gpmpc.errors import SettingsError
from gpmpc.gp.belief import Belief
from gpmpc.gp.kernels import Stationary
from gpmpc.symbolic import Array, gather

REACH = 10.0
"""The linear part follows a state for about this many spreads. Since it then levels off, it cannot outgrow the
physics' own damping."""


def linear_features(state: ca.SX, inputs: ca.SX, disturbances: ca.SX) -> ca.SX:
    """What the linear part of the correction is linear in."""
    return ca.vertcat(REACH * ca.tanh(state / REACH), inputs, disturbances, 1)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class HybridModel(LearnedModel):
    """x[k+1] = physics(x, u, d; parameters) + g(x, u, d), and y = the physics' own outputs.

    g is a GP with a linear and a squared exponential part. The weights hold g's, state by state, and then each
    parameter's distance from its guess, in units of `parameter_spreads`.

    Attributes:
        physics: The equations, with the guesses as their parameters' values.
        states: The scaling of its states.
        step_sizes: Each state's typical change in a step, in internal units.
        basis: The points of g, one per row.
        amplitudes: Of g's squared exponential part, for each state.
    """

    stored_as = "hybrid"

    physics: Physics
    states: Signals
    step_sizes: Array
    basis: Array
    lengthscale: float
    amplitudes: Array
    fitted: Array
    belief: Belief
    process_noise: Array
    sensor_noise: Array

    def __post_init__(self) -> None:
        freeze_arrays(self, "step_sizes", "basis", "amplitudes", "fitted", "process_noise", "sensor_noise")

    @property
    def kind(self) -> str:
        return "hybrid"

    @property
    def parameter_spreads(self) -> Array:
        """The prior's standard deviation of each parameter: half its guess, or 1 if that is zero."""
        guesses = np.array(list(self.physics.parameters.values()), dtype=float)
        return np.where(guesses == 0, 1.0, np.abs(guesses) / 2)

    @property
    def parameters(self) -> pd.DataFrame:
        """Each physical parameter's `guess`, fitted `value` and `std`."""
        guesses, own = pd.Series(self.physics.parameters, dtype=float), self._parameter_weights
        value = guesses + self.parameter_spreads * self.fitted[own]
        std = self.parameter_spreads * np.linalg.norm(self.belief.root[:, own], axis=0)
        return pd.DataFrame({"guess": guesses, "value": value, "std": std})

    @property
    def kernel(self) -> Stationary:
        """The squared exponential part's."""
        return Stationary("se", np.full(self.basis.shape[1], self.lengthscale))

    @property
    def state_size(self) -> int:
        return len(self.states)

    @property
    def process_variances(self) -> Array:
        return self.process_noise

    @property
    def sensor_variances(self) -> Array:
        return self.sensor_noise

    @property
    def weights(self) -> Array:
        return self.fitted

    @property
    def beliefs(self) -> tuple[Belief, ...]:
        return (self.belief,)

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        weights, used = self.update_weights[:, self.basis.shape[1] + 1 :], range(self.basis.shape[1])
        return (Term(self.kernel, self.basis, used, weights, self.amplitudes),)

    @property
    def update_weights(self) -> np.ndarray:
        """Where g's weights lie, with a row per state: those of (x, u, d, 1), and then those of the basis."""
        width = self.basis.shape[1] + 1 + len(self.basis)
        return np.arange(len(self.states) * width).reshape(-1, width)

    def advance(self, state: ca.SX, inputs: ca.SX, disturbances: ca.SX, causes: Causes) -> ca.SX:
        physical = self.physics.update(*self._physical(state, inputs, disturbances, causes))
        values = linear_features(state, inputs, disturbances)
        missed = gather(causes.weights, self.update_weights[:, : values.numel()]) @ values + causes.gps[0]
        return self.states.scale_columns(physical) + missed + causes.noises

    def read(self, state: ca.SX, inputs: ca.SX, disturbances: ca.SX, causes: Causes) -> ca.SX:
        physical = self.physics.readings(*self._physical(state, inputs, disturbances, causes))
        outputs = self.outputs.scale_columns(
            physical[[self.physics.outputs.index(name) for name in self.outputs.names]]
        )
        return outputs + causes.biases

    def initial_state(self, rows: Array) -> Start:
        return self._rest.state(rows[-1], np.zeros(self.state_size))

    def with_weights(self, weights: Sequence[Array], beliefs: Sequence[Belief]) -> Self:
        return replace(self, fitted=weights[0], belief=beliefs[0])

    def describe(self) -> list[str]:
        parameters, named = self.parameters.itertuples(), self.inputs.names + self.disturbances.names
        own = {**self.physics.inputs, **self.physics.disturbances}
        return [
            f"{len(self.states)} physical states, and a GP with {len(self.basis)} basis points on their update",
            *(f"{name} = {value:.4g} ± {std:.2g} (guessed {guess:.4g})" for name, guess, value, std in parameters),
            *(
                f"{name} is not in the fit, and stays at {value:.4g}"
                for name, value in own.items()
                if name not in named
            ),
            *(f"{name} is not in the equations, so only the GP sees it" for name in named if name not in own),
        ]

    @classmethod
    def from_tree(cls, tree: Tree, physics: Physics | None) -> Self:
        """The stored model, on the equations that it was fitted with."""
        if not isinstance(physics, Physics):
            raise SettingsError(
                "This is a hybrid model, and a file holds no code. Pass its equations: load(path, physics=...)."
            )
        stored = tree["physics"]
        if stored["names"] != physics.names:
            raise SettingsError(
                f"The model was fitted with the signals {stored['names']}, but the physics has {physics.names}."
            )
        # The stored guesses are what the weights count from, whatever values the given equations now hold.
        physics = physics.with_parameters(**stored["parameters"])
        if not np.allclose(physics.fingerprint(), stored["fingerprint"], rtol=1e-7, atol=0):
            raise SettingsError(
                "These are not the equations that the model was fitted with: their values differ. "
                "Pass the same equations, nominal values and step, or fit again."
            )
        # Older files say where the biases act, which now follows from the equations.
        tree = {name: value for name, value in tree.items() if name != "bias_entry"}
        model = cls._restored(tree, physics=physics, states=Signals(**tree["states"]), belief=Belief(**tree["belief"]))
        # As finely as when it was fitted.
        return replace(model, physics=physics.accurate_within(model.signals.ranges({})))

    def _tree(self) -> Tree:
        physics = self.physics
        stored = {"names": physics.names, "parameters": physics.parameters, "fingerprint": physics.fingerprint()}
        return asdict(self) | {"physics": stored}

    @property
    def _parameter_weights(self) -> np.ndarray:
        return self.update_weights.size + np.arange(len(self.physics.parameters))

    @cached_property
    def _rest(self) -> Rest:
        return Rest(self, np.ones(self.state_size), self.step_sizes)

    def _physical(self, state: ca.SX, inputs: ca.SX, disturbances: ca.SX, causes: Causes) -> list[ca.SX]:
        """The equations' arguments. A signal that the model does not have keeps its nominal value."""
        known: dict[str, ca.SX] = {}
        for signals, values in (self.states, state), (self.inputs, inputs), (self.disturbances, disturbances):
            known |= dict(zip(signals.names, ca.vertsplit(signals.unscale_columns(values)), strict=False))
        distances = gather(causes.weights, self._parameter_weights)
        for at, (name, guess) in enumerate(self.physics.parameters.items()):
            known[name] = guess + float(self.parameter_spreads[at]) * distances[at]
        return self.physics.arguments(known)
