"""A user's own equations."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import casadi as ca
import numpy as np

from gpmpc.data.signals import distinct_names
from gpmpc.errors import SettingsError, require_count, require_finite, require_known, unknown
from gpmpc.symbolic import Array

Named = Mapping[str, ca.SX]
Equations = Callable[[Named], Named]
"""From the states, inputs, disturbances and parameters by name, to expressions by name."""


USE_CASADI = "Use casadi.sqrt, casadi.fmax, casadi.if_else and the like, not the math module, max or if."


def smooth_positive(value: ca.SX, width: float) -> ca.SX:
    """max(value, 0) with its corner rounded over `width`, so that it can be differentiated."""
    return (value + ca.sqrt(value**2 + width**2)) / 2


def runge_kutta(rates: Equations, dt: float, substeps: int = 1) -> Equations:
    """The update that integrates `rates` over `dt` with the classical fourth-order method."""
    require_count(substeps, "substeps")
    return _RungeKutta(rates, dt, substeps)


@dataclass(frozen=True)
class _RungeKutta:
    rates: Equations
    dt: float
    substeps: int

    def __call__(self, values: Named) -> Named:
        h = self.dt / self.substeps

        def moved(slopes: Named, time: float) -> Named:
            return {**values, **{name: values[name] + time * slope for name, slope in slopes.items()}}

        for _ in range(self.substeps):
            k1 = _by_name(self.rates(values))
            k2 = self.rates(moved(k1, h / 2))
            k3 = self.rates(moved(k2, h / 2))
            k4 = self.rates(moved(k3, h))
            values = moved({name: k1[name] + 2 * (k2[name] + k3[name]) + k4[name] for name in k1}, h / 6)
        return values


def _by_name(results: Named) -> Named:
    if not isinstance(results, Mapping):
        raise SettingsError(f"The equations returned {type(results).__name__}. Return a dict of expressions by name.")
    return results


@dataclass(frozen=True, eq=False)
class Physics:
    """x[k+1] = update(x[k], u[k], d[k], p) and y[k] = readings(x[k], u[k−1], d[k], p), in physical units.

    `states`, `inputs`, `disturbances` and `parameters` map each name to its nominal value.
    """

    states: Mapping[str, float]
    inputs: Mapping[str, float]
    disturbances: Mapping[str, float]
    parameters: Mapping[str, float]
    outputs: tuple[str, ...]
    dt: float
    update: ca.Function = field(repr=False)
    readings: ca.Function = field(repr=False)

    @classmethod
    def from_equations(
        cls,
        update: Equations,
        outputs: Equations,
        *,
        states: Mapping[str, float],
        inputs: Mapping[str, float],
        disturbances: Mapping[str, float] | None = None,
        parameters: Mapping[str, float] | None = None,
        dt: float,
    ) -> "Physics":
        """Compile equations written with CasADi. For an ODE, pass `runge_kutta(rates, dt)` as `update`.

        `parameters` are constants that are only guessed. `fit_dynamics(..., physics=)` fits them.
        """
        require_finite(dt, "dt")
        if dt <= 0 or (isinstance(update, _RungeKutta) and not np.isclose(update.dt, dt)):
            raise SettingsError(f"dt is {dt}. It must be positive, and the same as that given to runge_kutta.")
        roles = {"states": states, "inputs": inputs, "disturbances": disturbances or {}, "parameters": parameters or {}}
        symbols = {name: ca.SX.sym(name) for group in distinct_names(**roles) for name in group}
        for name, value in (item for group in roles.values() for item in group.items()):
            require_finite(value, f"The nominal value of {name!r}")
        nominal = [{name: float(value) for name, value in group.items()} for group in roles.values()]
        try:
            following, read = _by_name(update(symbols)), _by_name(outputs(symbols))
        except KeyError as error:
            raise SettingsError(unknown(error.args[0], symbols, "signal in the equations")) from error
        except RuntimeError as error:
            raise SettingsError(f"The equations cannot be compiled. {USE_CASADI}") from error
        updated = update.rates(symbols) if isinstance(update, _RungeKutta) else following
        if missing := [name for name in states if name not in updated]:
            raise SettingsError(f"The update gives no next value for {missing}. Return one for every state.")
        distinct_names(outputs=read, inputs=inputs, disturbances=roles["disturbances"])
        arguments = [ca.vertcat(ca.SX(0, 1), *(symbols[name] for name in group)) for group in nominal]
        physics = cls(
            nominal[0],
            nominal[1],
            nominal[2],
            nominal[3],
            tuple(read),
            dt,
            ca.Function("update", arguments, [ca.vcat([following[name] for name in states])], {"cse": True}),
            ca.Function("readings", arguments, [ca.vcat(list(read.values()))]),
        )
        if not all(function(*physics.arguments({})).is_regular() for function in (physics.update, physics.readings)):
            raise SettingsError(f"The equations are not finite at the nominal values. Check those. {USE_CASADI}")
        return physics

    @property
    def names(self) -> list[list[str]]:
        """Those of the states, inputs, disturbances, parameters and outputs."""
        return [*map(list, self._groups), list(self.outputs)]

    @cached_property
    def advance(self) -> ca.Function:
        """`update` of (x, u, d), with the parameters' values."""
        return self._bound(self.update)

    @cached_property
    def observe(self) -> ca.Function:
        """`readings` of (x, u, d), with the parameters' values."""
        return self._bound(self.readings)

    def arguments(self, values: Named) -> list[ca.SX]:
        """(x, u, d, p) from values by name. What is not named keeps its nominal value."""
        return [ca.vertcat(ca.DM(0, 1), *(values.get(*item) for item in group.items())) for group in self._groups]

    def with_parameters(self, **values: float) -> "Physics":
        """The same equations with other values of some parameters."""
        require_known(values, self.parameters, "parameter")
        return replace(self, parameters={**self.parameters, **values})

    def with_outputs_for_states(self, names: Sequence[str]) -> "Physics":
        """The same equations, with each state also an output under the corresponding name."""
        arguments = self.readings.sx_in()
        readings = ca.Function("readings", arguments, [ca.vertcat(self.readings(*arguments), arguments[0])])
        return replace(self, outputs=(*self.outputs, *names), readings=readings)

    def fingerprint(self) -> Array:
        """The equations' values at some fixed points about the nominal one, by which a saved model knows them."""
        nominal = {name: value for group in self._groups for name, value in group.items()}
        points = [
            {
                name: value + 0.05 * point * np.sin(point + at) * (abs(value) or 1)
                for at, (name, value) in enumerate(nominal.items())
            }
            for point in range(8)
        ]
        values = [
            function(*self.arguments(point)).full().ravel()
            for point in points
            for function in (self.update, self.readings)
        ]
        return np.nan_to_num(np.concatenate([[self.dt], *values]), posinf=0, neginf=0)

    @property
    def _groups(self) -> tuple[Mapping[str, float], ...]:
        return self.states, self.inputs, self.disturbances, self.parameters

    def _bound(self, function: ca.Function) -> ca.Function:
        signals = function.sx_in()[:3]
        return ca.Function(function.name(), signals, [function(*signals, self.arguments({})[3])])
