"""A user's own equations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import casadi as ca
import numpy as np

from gpmpc.arguments import checked
from gpmpc.data.signals import distinct_names
from gpmpc.dynamics.integration import ODE, Ranges, RungeKutta, integrating_about
from gpmpc.dynamics.tracing import Equations, Named, returned_by_name, tracing
from gpmpc.errors import SettingsError, require_count, require_finite, require_known, unknown
from gpmpc.symbolic import Array


def smooth_positive(value: ca.SX, width: float) -> ca.SX:
    """max(value, 0) with its corner rounded over `width`, so that it can be differentiated."""
    return (value + ca.sqrt(value**2 + width**2)) / 2


@checked
def runge_kutta(rates: Equations, dt: float, substeps: int | None = None) -> Equations:
    """The update that integrates `rates` over `dt` with the classical fourth-order method.

    By default, `Physics.from_equations` takes as many `substeps` as accuracy needs. A number that you give is kept,
    or refused if the method is unstable with it.
    """
    require_finite(dt, "dt")
    if substeps is not None:
        require_count(substeps, "substeps")
    return RungeKutta(rates, dt, substeps)


@checked
@dataclass(frozen=True, eq=False)
class Physics:
    """x[k+1] = update(x[k], u[k], d[k], p) and y[k] = readings(x[k], u[k−1], d[k], p), in physical units.

    `states`, `inputs`, `disturbances` and `parameters` map each name to its nominal value. `odes` are those that
    `update` integrates with `runge_kutta`.
    """

    states: Mapping[str, float]
    inputs: Mapping[str, float]
    disturbances: Mapping[str, float]
    parameters: Mapping[str, float]
    outputs: tuple[str, ...]
    dt: float
    update: ca.Function = field(repr=False)
    readings: ca.Function = field(repr=False)
    odes: tuple[ODE, ...] = field(default=(), repr=False)

    @classmethod
    @checked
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
        if dt <= 0 or (isinstance(update, RungeKutta) and not np.isclose(update.dt, dt)):
            raise SettingsError(f"dt is {dt}. It must be positive, and the same as that given to runge_kutta.")
        roles = {"states": states, "inputs": inputs, "disturbances": disturbances or {}, "parameters": parameters or {}}
        symbols = {name: ca.SX.sym(name) for group in distinct_names(**roles) for name in group}
        for name, value in (item for group in roles.values() for item in group.items()):
            require_finite(value, f"The nominal value of {name!r}")
        nominal = [{name: float(value) for name, value in group.items()} for group in roles.values()]
        point = {name: value for group in nominal for name, value in group.items()}
        try:
            with tracing("The equations"), integrating_about(symbols, point, update) as odes:
                following = _expressions(update(symbols))
                read = _expressions(outputs(symbols))
                updated = update.rates(symbols) if isinstance(update, RungeKutta) else following
        except KeyError as error:
            raise SettingsError(unknown(error.args[0], symbols, "signal in the equations")) from error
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
            tuple(odes),
        )
        if not all(
            _values(function, physics.arguments({})).is_regular() for function in (physics.update, physics.readings)
        ):
            raise SettingsError("The equations fail or are not finite at the nominal values. Check those.")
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

    def accurate_within(self, ranges: Ranges) -> "Physics":
        """The same equations, in enough substeps wherever inputs and disturbances in these ranges take the states."""
        physics = self
        ranges = {name: ends for name, ends in ranges.items() if name in self.inputs or name in self.disturbances}
        for ode in self.odes:
            substeps = ode.substeps_needed(self._nominal, ranges)
            if substeps == ode.substeps:
                continue
            if not ode.is_whole_update:
                raise SettingsError(
                    f"The equations are stiff within the ranges of {', '.join(ranges)}. "
                    f"Give runge_kutta substeps={substeps}."
                )
            finer = replace(ode, substeps=substeps)
            physics = replace(self, update=self._update_by(finer), odes=(finer,))
        return physics

    @checked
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
        update = self.update
        # How finely they are integrated does not make them other equations.
        if self.odes and self.odes[0].is_whole_update and not self.odes[0].is_fixed:
            update = self._update_by(replace(self.odes[0], substeps=1))
        points = [
            {
                name: value + 0.05 * point * np.sin(point + at) * (abs(value) or 1)
                for at, (name, value) in enumerate(self._nominal.items())
            }
            for point in range(8)
        ]
        values = [
            _values(function, self.arguments(point)).full().ravel()
            for point in points
            for function in (update, self.readings)
        ]
        return np.nan_to_num(np.concatenate([[self.dt], *values]), posinf=0, neginf=0)

    @property
    def _groups(self) -> tuple[Mapping[str, float], ...]:
        return self.states, self.inputs, self.disturbances, self.parameters

    @property
    def _nominal(self) -> dict[str, float]:
        return {name: value for group in self._groups for name, value in group.items()}

    def _update_by(self, ode: ODE) -> ca.Function:
        arguments = self.update.sx_in()
        following = ode.integrated(ca.vcat(arguments))
        return ca.Function("update", arguments, [ca.vcat([following[name] for name in self.states])], {"cse": True})

    def _bound(self, function: ca.Function) -> ca.Function:
        signals = function.sx_in()[:3]
        return ca.Function(function.name(), signals, [function(*signals, self.arguments({})[3])])


def _expressions(results: Named) -> Named:
    return {name: ca.SX(value) for name, value in returned_by_name(results).items()}


def _values(function: ca.Function, arguments: list[ca.DM]) -> ca.DM:
    """NaN where an integrator or a rootfinder within the function fails."""
    try:
        return function(*arguments)
    except RuntimeError:
        return ca.DM.nan(function.size1_out(0))
