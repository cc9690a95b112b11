"""A model's steps with their derivatives, for a whole horizon at once.

The GPs are evaluated as matrix products over all steps. Their values and slopes then enter the model's own
equations, which are scalar expressions that CasADi differentiates.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import casadi as ca
import numpy as np

from gpmpc.gp.belief import whitening
from gpmpc.gp.kernels import Kernel
from gpmpc.gp.posterior import latent_variance
from gpmpc.symbolic import Array, Workspace, columns, dot, gather, sparse

if TYPE_CHECKING:
    from gpmpc.dynamics.model import Model


@dataclass(frozen=True, eq=False)
class Term:
    """GPs that share a kernel and a basis, as a model uses them.

    Attributes:
        used: The entries of (x, u, d) that they look at, once `center` and `spread` have scaled them.
        weights: Where theirs lie among the model's, with a row for each GP.
        amplitudes: Each one's standard deviation, over the kernel's.
        factor: R in the variance k(z, z) − |R k(Z, z)|². By default that is what the basis cannot express.
    """

    kernel: Kernel
    basis: Array
    used: Sequence[int]
    weights: np.ndarray
    amplitudes: Array
    center: Array | float = 0.0
    spread: Array | float = 1.0
    factor: Array | None = None

    @cached_property
    def beyond_basis(self) -> Array:
        """The default `factor`."""
        white, _ = whitening(self.kernel(self.basis, self.basis.T))
        return np.pad(white, [(0, len(self.basis) - len(white)), (0, 0)])

    def points(self, values: ca.MX) -> ca.MX:
        """The kernel's arguments, from columns of (x, u, d)."""
        chosen = values[list(self.used), :]
        center, spread = (
            columns(each + np.zeros(len(self.used)), values.shape[1]) for each in (self.center, self.spread)
        )
        return (chosen - center) / spread


class Causes(NamedTuple):
    """What a model's equations take besides the signals. `gps` has the values of each term."""

    weights: ca.SX
    biases: ca.SX
    gps: list[ca.SX]
    noises: ca.SX


class Stages(NamedTuple):
    """Steps of a model, linearised, in internal units.

    A step maps the state x[k], the inputs u[k] and independent errors e to the result (x[k+1], y[k+1]), where y is
    what the sensors read. The errors are those of the biases, the GPs, the process and the sensors, in this order.

    Attributes:
        results: One column per step.
        gradients: For each step, ∂resultᵀ/∂(x, u): a row per state and input, a column per result.
        error_gains: For each step, ∂resultᵀ/∂e.
        error_variances: One column per step.
        features: Each term's kernel functions, likewise.
        gps: The means of all GPs, likewise.
    """

    results: ca.MX
    gradients: list[ca.MX]
    error_gains: list[ca.MX]
    error_variances: ca.MX
    features: list[ca.MX]
    gps: ca.MX


def load_arrays(model: "Model", space: Workspace, *, lasting_apart: bool = False) -> None:
    """Write the arrays that learning changes into a workspace, where compiled routines read them.

    With `lasting_apart`, the GPs' variances leave out what the weights' own uncertainty accounts for.
    """
    space.put("weights", model.weights)
    for index, term in enumerate(model.terms):
        space.put(f"factor {index}", term.beyond_basis if lasting_apart or term.factor is None else term.factor)


def constants(model: "Model") -> Callable[[str], ca.MX]:
    """What stands in for a workspace's `symbol`, where the model's arrays will not change."""
    space = Workspace()
    load_arrays(model, space)
    return lambda name: ca.MX(ca.DM(space[name]))


class Stepper:
    """A model's equations, compiled. Expressions read the arrays of `load_arrays` through a workspace's `symbol`.

    A bias with a nonzero column in `bias_entry` adds that to the next state, and is kept out of the model's equations.
    """

    def __init__(self, model: "Model", bias_entry: Array) -> None:
        self._terms, self._noise = model.terms, np.r_[model.process_variances, model.sensor_variances]
        in_terms = np.concatenate([np.zeros(0, dtype=int), *(term.weights.ravel() for term in self._terms)])
        self._coefficients = np.setdiff1d(np.arange(len(model.weights)), in_terms).tolist()
        self._weight_order = np.argsort(np.r_[self._coefficients, in_terms]).tolist()

        sizes = model.state_size, len(model.inputs), len(model.disturbances), len(model.disturbances)
        state, inputs, disturbances, next_disturbances = (ca.SX.sym("signals", size) for size in sizes)
        biases = ca.SX.sym("biases", len(model.outputs))
        causes = Causes(
            weights=ca.SX.sym("weights", len(model.weights)),
            biases=biases * ca.DM(1.0 * ~bias_entry.any(axis=0)),
            gps=[ca.SX.sym("gps", len(term.weights)) for term in self._terms],
            noises=ca.SX.sym("noises", len(model.process_variances)),
        )
        coefficients, gps = causes.weights[self._coefficients, :], ca.vertcat(ca.SX(0, 1), *causes.gps)
        following = model.advance(state, inputs, disturbances, causes) + sparse(bias_entry) @ biases
        # With a symbol for the next state, the readings are differentiated once, and not again for every cause.
        next_state = ca.SX.sym("next_state", model.state_size)
        read = model.read(next_state, inputs, next_disturbances, causes)
        to_results = ca.vertcat(ca.SX.eye(model.state_size), ca.jacobian(read, next_state))

        def derivative(by: ca.SX) -> ca.SX:
            direct = ca.vertcat(ca.SX(model.state_size, by.numel()), ca.jacobian(read, by))
            return to_results @ ca.jacobian(following, by) + direct

        slopes, decided = self._slope_symbols(sum(sizes[:3])), ca.vertcat(state, inputs)
        gradient = derivative(decided) + derivative(gps) @ slopes.matrix[:, : decided.numel()]
        sensors = ca.SX.eye(to_results.shape[0])[:, model.state_size :]
        gains = ca.horzcat(derivative(biases), derivative(gps), derivative(causes.noises), sensors)
        arguments = [state, inputs, disturbances, next_disturbances, biases, coefficients, gps]

        def function(arguments: list[ca.SX], *results: ca.SX) -> ca.Function:
            stepped = ca.substitute(list(results), [next_state], [following])
            quiet = ca.substitute(stepped, [causes.noises], [ca.SX.zeros(causes.noises.shape)])
            return ca.Function("step", arguments, quiet, {"cse": True})

        self._step = function([*arguments, slopes.symbols], ca.vertcat(following, read), gradient.T, gains.T)
        self._by_weights = function(arguments, derivative(coefficients), derivative(gps))
        self._read = ca.Function("read", [next_state, inputs, next_disturbances, biases, coefficients], [read])

    def at_center(self, symbol: Callable[[str], ca.MX]) -> list[Array]:
        """The linearisation A, B and C about zero in internal units. A slope that is not finite counts as zero."""
        size = self._read.size1_in(0)
        state = ca.MX.sym("state", size)
        inputs, disturbances, biases = (ca.MX.zeros(self._read.size1_in(at)) for at in (1, 2, 3))
        stage = self.stages(symbol, state, inputs, ca.horzcat(disturbances, disturbances), biases, errors=False)
        update = stage.gradients[0][:, :size].T
        sensors = ca.jacobian(self.readings(symbol, state, inputs, disturbances), state)
        slopes = ca.Function("slopes", [state], [update[:, :size], update[:, size:], sensors])(0)
        return [np.nan_to_num(each.full(), posinf=0, neginf=0) for each in slopes]

    def stages(
        self,
        symbol: Callable[[str], ca.MX],
        states: ca.MX,
        inputs: ca.MX,
        disturbances: ca.MX,
        biases: ca.MX,
        *,
        errors: bool = True,
    ) -> Stages:
        """One step from each column of `states` and `inputs`.

        `disturbances` has one column more, for the time that the last step ends. `biases` is one column.
        Without `errors`, all that concerns them is left empty, which saves their time.
        """
        count, weights, features = states.shape[1], symbol("weights"), []
        values = ca.vertcat(states, inputs, disturbances[:, :count])
        means, variances, slopes = ([ca.MX(0, count)] for _ in range(3))
        for index, term in enumerate(self._terms):
            points = term.points(values)
            if errors:
                covariances, gradient = term.kernel.with_gradient(term.basis, points)
                features.append(covariances)
                means.append(dot(gather(weights, term.weights), covariances))
                slopes += [gradient(weights[own.tolist(), :]) for own in term.weights]
                variance = latent_variance(term.kernel, symbol(f"factor {index}"), points, covariances)
                variances.append(dot(term.amplitudes[:, None] ** 2, variance))
            else:
                mean, gradients = term.kernel.weighted(term.basis, gather(weights, term.weights), points)
                means.append(mean)
                slopes += gradients
        stepped = (self._step if errors else self._step_without_errors).map(count)(
            states,
            inputs,
            disturbances[:, :count],
            disturbances[:, 1:],
            biases,
            weights[self._coefficients, :],
            ca.vcat(means),
            ca.vcat(slopes),
        )
        results, gradients, gains = map(ca.densify, stepped)
        variances = [ca.DM.zeros(biases.shape[0], count), *variances, columns(self._noise, count)]
        size = results.shape[0]
        return Stages(
            results,
            ca.horzsplit(gradients, size),
            ca.horzsplit(gains, size),
            ca.vcat(variances),
            features,
            ca.vcat(means),
        )

    def results(
        self, symbol: Callable[[str], ca.MX], states: ca.MX, inputs: ca.MX, disturbances: ca.MX, biases: ca.MX
    ) -> ca.MX:
        """Only the results of a step from each column, with the disturbances held."""
        weights, arguments = symbol("weights"), self._step.sx_in()
        values = ca.vertcat(states, inputs, disturbances)
        gps = (
            term.kernel.weighted(term.basis, gather(weights, term.weights), term.points(values)) for term in self._terms
        )
        means = ca.vertcat(ca.MX(0, states.shape[1]), *(mean for mean, _ in gps))
        step = ca.Function("step", arguments[:-1], [self._step(*arguments)[0]]).map(states.shape[1])
        return step(states, inputs, disturbances, disturbances, biases, weights[self._coefficients, :], means)

    def readings(
        self, symbol: Callable[[str], ca.MX], state: ca.MX, inputs: ca.MX, disturbances: ca.MX, biases: ca.MX | int = 0
    ) -> ca.MX:
        """What the sensors would read in this state, without noise."""
        return self._read(state, inputs, disturbances, biases, symbol("weights")[self._coefficients, :])

    def weight_gains(
        self,
        symbol: Callable[[str], ca.MX],
        state: ca.MX,
        inputs: ca.MX,
        disturbances: ca.MX,
        biases: ca.MX,
        stage: Stages,
    ) -> ca.MX:
        """∂resultᵀ/∂weights for one step, which these arguments made the `stage` of."""
        weights = symbol("weights")
        arguments = state, inputs, disturbances[:, 0], disturbances[:, 1], biases, weights[self._coefficients, :]
        by_coefficients, by_gps = map(ca.densify, self._by_weights(*arguments, stage.gps))
        features = [own for term, own in zip(self._terms, stage.features, strict=True) for _ in term.weights]
        # CasADi joins columns without copying them twice, as it does rows.
        by_terms = [dot(by_gps[:, index], own.T) for index, own in enumerate(features)]
        return ca.horzcat(by_coefficients, *by_terms)[:, self._weight_order].T

    @cached_property
    def _step_without_errors(self) -> ca.Function:
        arguments = self._step.sx_in()
        results, gradient, gains = self._step(*arguments)
        return ca.Function("step", arguments, [results, gradient, gains[:0, :]])

    def _slope_symbols(self, width: int) -> "_Slopes":
        symbols, rows = [ca.SX(0, 1)], [ca.SX(0, width)]
        for term in self._terms:
            for _ in term.weights:
                symbols.append(ca.SX.sym("slopes", len(term.used)))
                rows.append(ca.SX(1, width))
                rows[-1][0, list(term.used)] = (symbols[-1] / ca.DM(term.spread)).T
        return _Slopes(ca.vcat(symbols), ca.vcat(rows))


class _Slopes(NamedTuple):
    """Each GP's gradient by its own arguments, and the same as a row by (x, u, d)."""

    symbols: ca.SX
    matrix: ca.SX
