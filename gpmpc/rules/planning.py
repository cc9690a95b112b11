"""Keeping an NMPC's whole plan out of the avoided rules' regions."""

from collections.abc import Mapping

import numpy as np

from gpmpc.control.fenced import FencedNMPC
from gpmpc.control.nmpc import NMPC
from gpmpc.control.protocol import Decision, Outlook
from gpmpc.rules.havens import Havens
from gpmpc.rules.permits import Permits, Range
from gpmpc.rules.rule import Rule
from gpmpc.symbolic import Array

ROUNDS = 3
"""A plan that leaves a region at one step may enter one at another, so fences are added up to this many times."""

MARGIN = 0.01
"""How far inside a haven an input is put, in spreads."""

KEPT = 0.5
"""A plan that keeps this share of its margins needs no new fence."""


class Planner:
    """Lets the NMPC plan freely, fences each step that enters a region into its nearest haven, and plans again.

    An output is as near as the change of the inputs that would take it there, by the model's step responses.

    Attributes:
        mpc: The copy of the NMPC that takes the steps.
    """

    def __init__(self, mpc: NMPC, havens: Havens, permits: Permits, clearance: float) -> None:
        model, signals = mpc.model, havens.signals
        self._havens, self._permits, self._clearance = havens, permits, clearance
        self._inputs = model.inputs.names
        self._input_places, self._output_places = (
            np.array([(at, group.names.index(name)) for at, name in enumerate(signals) if name in group.names], int)
            .reshape(-1, 2)
            .T
            for group in (model.inputs, model.outputs)
        )
        self._fenced = [
            (at, sign)
            for at in (*self._input_places[0], *self._output_places[0])
            for sign, ends in ((-1.0, havens.above), (1.0, havens.at_most))
            if np.isfinite(ends[:, at]).any()
        ]
        self.mpc = FencedNMPC(mpc, [(signals[at], sign) for at, sign in self._fenced])
        self._responses = self.mpc.step_responses()[self._output_places[1]]
        adjustable = model.inputs.spread * [name in permits.authority for name in self._inputs]
        self._scales = np.tile(havens.scales, (mpc.horizon + 1, 1))
        self._scales[1:, self._output_places[0]] = (np.abs(self._responses) @ adjustable).T + 1e-100

    def keep_out(
        self, decision: Decision, now: Array, ranges: Mapping[str, Range]
    ) -> tuple[Decision, list[Rule], list[Rule]]:
        """The decision to take, the rules that shaped it, and those that its plan cannot leave by its end.

        Args:
            decision: The NMPC's own.
            now: The rules' signals. Those that the model does not predict are held.
            ranges: By input, what hard limits and other rules leave.
        """
        if (free := decision.outlook) is None:
            return decision, [], []
        planned = free.inputs.unscale(free.moves.T)
        leeways = [
            self._permits.leeway(name, (values.min(), values.max()), ranges[name])
            for name, values in zip(self._inputs, planned.T, strict=True)
        ]
        low, high = np.array(leeways).T
        ends = {sign: np.full((len(planned) + 1, len(now)), sign * np.inf) for sign in (-1.0, 1.0)}
        open_steps, shaping = set(range(len(planned) + 1)), dict[str, Rule]()
        for attempt in range(ROUNDS + 1):
            points, margins, inputs = self._course(decision.outlook or free, now)
            entered = {
                step: rules
                for step in sorted(open_steps)
                if (rules := self._havens.entered(points[step], KEPT * margins[step]))
            }
            fenced = False
            for step, rules in entered.items() if attempt < ROUNDS else ():
                reach = self._reach(step, points[step], inputs, low, high)
                if escape := self._havens.escape(points[step], reach, margins[step], scales=self._scales[step]):
                    moving = reach[0] < reach[1]
                    ends[-1.0][step, moving], ends[1.0][step, moving] = escape.low[moving], escape.high[moving]
                    shaping |= {rule.name: rule for rule in rules}
                    open_steps.remove(step)
                    fenced = True
            if not (fenced and self._fenced):
                break
            decision = self.mpc.replan(decision, self._fences(ends), low, high)
        return decision, list(shaping.values()), self._havens.entered(points[-1])

    def _course(self, plan: Outlook, now: Array) -> tuple[Array, Array, Array]:
        """The rules' signals from now to the horizon, the margins to keep, and the planned inputs."""
        inputs = plan.inputs.unscale(np.vstack([plan.moves.T, plan.moves[:, -1]]))
        points, margins = np.tile(now, (len(inputs), 1)), np.zeros((len(inputs), len(now)))
        at, own = self._input_places
        points[:, at], margins[:, at] = inputs[:, own], MARGIN * self._havens.scales[at]
        at, own = self._output_places
        points[1:, at] = plan.outputs.unscale(plan.means.T)[:, own]
        margins[1:, at] = (
            self._clearance * (plan.stds.T * plan.outputs.spread)[:, own] + MARGIN * self._havens.scales[at]
        )
        return points, margins, inputs

    def _reach(self, step: int, point: Array, inputs: Array, low: Array, high: Array) -> tuple[Array, Array]:
        least, most = point.copy(), point.copy()
        at, own = self._input_places
        least[at], most[at] = low[own], high[own]
        if step:
            shifts = self._responses[:, step - 1] * (np.array([low, high]) - inputs[:step].mean(axis=0))[:, None]
            least[self._output_places[0]] += shifts.min(axis=0).sum(axis=1)
            most[self._output_places[0]] += shifts.max(axis=0).sum(axis=1)
        return least, most

    def _fences(self, ends: Mapping[float, Array]) -> Array:
        """A plan's last inputs also hold at its horizon."""
        rows = []
        for at, sign in self._fenced:
            tightest = sign * ends[sign][:, at]
            if at in self._input_places[0]:
                rows.append(sign * np.r_[tightest[:-2], tightest[-2:].min()])
            else:
                rows.append(sign * tightest[1:])
        return np.array(rows)
