"""The classical Runge-Kutta method, with its number of substeps found by step doubling."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace

import casadi as ca
import numpy as np

from gpmpc.dynamics.tracing import Equations, Named, returned_by_name
from gpmpc.errors import SettingsError
from gpmpc.symbolic import Array, Workspace

Ranges = Mapping[str, tuple[float, float]]

MOST_SUBSTEPS = 128
TRIAL_STEPS = 40
"""The length of a trial run: twice the NMPC's default horizon."""

ACCURATE, UNSTABLE = 0.01, 0.3
"""Errors of one step, as shares of how far the state moves in a trial run."""


def integrate(rates: Equations, values: Named, dt: float, substeps: int) -> Named:
    """x ← x + h (k₁ + 2k₂ + 2k₃ + k₄) / 6, `substeps` times, with h = dt / substeps."""
    h = dt / substeps

    def moved(slopes: Named, time: float) -> Named:
        return {**values, **{name: values[name] + time * slope for name, slope in slopes.items()}}

    for _ in range(substeps):
        k1 = returned_by_name(rates(values))
        k2 = rates(moved(k1, h / 2))
        k3 = rates(moved(k2, h / 2))
        k4 = rates(moved(k3, h))
        values = moved({name: k1[name] + 2 * (k2[name] + k3[name]) + k4[name] for name in k1}, h / 6)
    return values


@dataclass(frozen=True, eq=False)
class RungeKutta:
    """What `runge_kutta` returns."""

    rates: Equations
    dt: float
    substeps: int | None

    def __call__(self, values: Named) -> Named:
        compilation = _COMPILATION.get()
        substeps = compilation.substeps(self, values) if compilation else self.substeps or 1
        return integrate(self.rates, values, self.dt, substeps)


@dataclass(frozen=True, eq=False)
class ODE:
    """dx/dt = rates(x, s) from x = start(s), where s holds all of a `Physics`' signals and parameters.

    Attributes:
        is_fixed: Whether the user gave the number of substeps.
        is_whole_update: Whether the `Physics` does nothing else in a step, so that its update can be built anew.
    """

    states: tuple[str, ...]
    start: ca.Function
    rates: ca.Function
    dt: float
    substeps: int
    is_fixed: bool
    is_whole_update: bool

    def integrated(self, signals: ca.SX) -> Named:
        """The states after `dt`."""
        return self._integrated(self.start(signals), signals, self.dt, self.substeps)

    def substeps_needed(self, nominal: Mapping[str, float], ranges: Ranges) -> int:
        """Double the substeps until each trial run is accurate.

        A run that no number makes accurate has usually left the equations' domain, as when a volume passes zero.
        It is ignored, unless its very first step is unstable. A fixed number is only checked for stability.
        """
        states, signals = self._trials(nominal, ranges)
        if self.is_fixed:
            self._require_stable(signals)
            return self.substeps
        needed = substeps = self.substeps
        # A first step that is never finite may be outside the domain, but one that was finite and wrong is not.
        unstable = np.zeros(states.shape[1], dtype=bool)
        while substeps <= MOST_SUBSTEPS:
            errors = self._errors(states, signals, substeps)
            inaccurate = (errors > ACCURATE).any(axis=0) | np.isnan(errors[0])
            if not inaccurate.all():
                needed = substeps
            if not inaccurate.any():
                return needed
            unstable = np.where(np.isnan(errors[0]), unstable, errors[0] > UNSTABLE)[inaccurate]
            states = states[:, inaccurate]
            signals = signals[:, inaccurate]
            substeps *= 2
        if unstable.any():
            raise SettingsError(
                f"The equations are too stiff for runge_kutta, even in {MOST_SUBSTEPS} substeps. Replace the fastest "
                "state by its steady value, give substeps a larger number, or integrate with casadi.integrator."
            )
        return needed

    def _require_stable(self, points: Array) -> None:
        """Refuse the substeps if a mode grows faster than it should, at the first states with these signals (columns).

        A substep multiplies the mode with eigenvalue λ by 1 + z + z²/2 + z³/6 + z⁴/24, where z = λh.
        """
        state, signals = self.rates.sx_in()
        slopes = ca.Function("slopes", [state, signals], [ca.jacobian(self.rates(state, signals), state)])
        count = points.shape[1]
        size = len(self.states)
        jacobians = _evaluated(slopes.map(count), _evaluated(self.start.map(count), points), points)
        # An infinite slope, as of a square root at zero, says nothing about any other point.
        eigenvalues = np.linalg.eigvals(np.nan_to_num(jacobians.T.reshape(count, size, size), posinf=0, neginf=0))
        z = eigenvalues * self.dt / self.substeps
        growth = np.abs(1 + z + z**2 / 2 + z**3 / 6 + z**4 / 24)
        if (growth > 1.001 * np.exp(np.clip(z.real, 0, 100))).any():
            raise SettingsError(
                f"The equations are stiff: runge_kutta is unstable with substeps={self.substeps}. "
                f"Give {math.ceil(np.abs(eigenvalues).max() * self.dt / 2)} or more, or leave substeps out."
            )

    def _integrated(self, state: ca.SX, signals: ca.SX, dt: float, substeps: int) -> Named:
        def named(column: ca.SX) -> Named:
            return dict(zip(self.states, ca.vertsplit(column), strict=True))

        def rates(values: Named) -> Named:
            return named(self.rates(ca.vcat(list(values.values())), signals))

        return integrate(rates, named(state), dt, substeps)

    def _trials(self, nominal: Mapping[str, float], ranges: Ranges) -> tuple[Array, Array]:
        """First states and held signals, a column for each run: at the nominal values, and at the ranges' ends."""
        rng = np.random.default_rng(0)
        ends = {name: [end for end in pair if np.isfinite(end)] or [nominal[name]] for name, pair in ranges.items()}
        changes: list[dict[str, float]] = [{}] * 6
        changes += [{name: end} for name in ends for end in ends[name]]
        if len(ends) > 1:
            changes += [{name: rng.choice(ends[name]) for name in ends} for _ in range(8)]
        signals = np.array([list({**nominal, **change}.values()) for change in changes], dtype=float).T
        states = _evaluated(self.start.map(len(changes)), signals)
        # An unstable mode that starts exactly at rest would stay there. A state at zero may have no meaning below it.
        signs = np.where(states == 0, 1, rng.choice([-1, 1], states.shape))
        return states + signs * _least_move(states) * rng.uniform(0.5, 1, states.shape), signals

    def _errors(self, states: Array, signals: Array, substeps: int) -> Array:
        """Each step's (rows) difference from the same step in twice the substeps, for each run (columns).

        It is NaN once the run has left the equations' domain.
        """
        coarse = self._step(substeps).mapaccum(TRIAL_STEPS)
        fine = self._step(2 * substeps)
        count = states.shape[1]
        held = np.repeat(signals, TRIAL_STEPS, axis=1)
        shape = (len(states), count, TRIAL_STEPS)
        after = _evaluated(coarse.map(count), states, held).reshape(shape)
        first = states[:, :, None]
        before = np.concatenate([first, after[:, :, :-1]], axis=2)
        wanted = _evaluated(fine.map(count * TRIAL_STEPS), before.reshape(len(states), -1), held).reshape(shape)
        with np.errstate(invalid="ignore", over="ignore"):
            finite = np.isfinite(after - wanted).all(axis=0)
            moved = np.where(finite, np.abs(wanted - first), 0).max(axis=2, keepdims=True)
            errors = (np.abs(after - wanted) / np.maximum(moved, _least_move(first))).max(axis=0).T
        ended = ~np.isfinite(after[:, :, -1]).all(axis=0)
        if ended.any():
            # A run that lasts in finer steps did not end by leaving the domain.
            last = _evaluated(_repeated(fine, TRIAL_STEPS).map(count), states, signals).reshape(states.shape)
            errors[-1, ended & np.isfinite(last).all(axis=0)] = np.inf
        return errors

    def _step(self, substeps: int) -> ca.Function:
        """One substep called in a loop, which costs nothing to build."""
        state, signals = self.rates.sx_in()
        following = self._integrated(state, signals, self.dt / substeps, 1)
        substep = ca.Function("substep", [state, signals], [ca.vcat(list(following.values()))])
        return _repeated(substep, substeps)


def _repeated(step: ca.Function, times: int) -> ca.Function:
    """The state after so many steps, with the signals held."""
    arguments = step.mx_in()
    return ca.Function("repeated", arguments, [step.fold(times)(*arguments)])


def _least_move(states: Array) -> Array:
    return np.where(states == 0, 0.1, 0.01 * np.abs(states))


def _evaluated(function: Callable[..., ca.MX], *arguments: Array) -> Array:
    space = Workspace()
    for index, argument in enumerate(arguments):
        space.add(str(index), argument)
    space.routine(result=function(*(space.symbol(str(index)) for index in range(len(arguments))))).run()
    return np.array(space["result"])


@dataclass
class _Compilation:
    symbols: Named
    nominal: Mapping[str, float]
    update: Equations
    odes: list[ODE] = field(default_factory=list)
    chosen: dict[RungeKutta, int] = field(default_factory=dict)

    def substeps(self, method: RungeKutta, values: Named) -> int:
        if method not in self.chosen:
            self.chosen[method] = method.substeps or 1
            if ode := self._ode(method, values):
                self.chosen[method] = ode.substeps_needed(self.nominal, {})
                self.odes.append(replace(ode, substeps=self.chosen[method]))
        return self.chosen[method]

    def _ode(self, method: RungeKutta, values: Named) -> ODE | None:
        """`None` if there is nothing to try: no state, or symbols of the user's own, whose values are unknown."""
        states = {name: ca.SX.sym(name) for name in returned_by_name(method.rates(values))}
        if not states:
            return None
        first = ca.vcat([ca.SX(values[name]) for name in states])
        slopes = ca.vcat([ca.SX(slope) for slope in method.rates({**values, **states}).values()])
        signals = ca.vcat(list(self.symbols.values()))
        start = ca.Function("start", [signals], [first], {"allow_free": True})
        rates = ca.Function("rates", [ca.vcat(list(states.values())), signals], [slopes], {"allow_free": True})
        if start.has_free() or rates.has_free() or slopes.numel() != len(states):
            return None
        return ODE(
            tuple(states), start, rates, method.dt, method.substeps or 1, bool(method.substeps), method is self.update
        )


_COMPILATION: ContextVar[_Compilation | None] = ContextVar("compilation", default=None)


@contextmanager
def integrating_about(symbols: Named, nominal: Mapping[str, float], update: Equations) -> Iterator[list[ODE]]:
    """Tell each `RungeKutta` the symbols' nominal values, however deep within the user's `update` it is called.

    Yields the ODEs that they integrate.
    """
    compilation = _Compilation(symbols, nominal, update)
    token = _COMPILATION.set(compilation)
    try:
        yield compilation.odes
    finally:
        _COMPILATION.reset(token)
