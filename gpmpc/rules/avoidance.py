"""Amending a step's inputs so that the plant keeps out of the avoided rules' regions."""

from collections.abc import Mapping, Sequence

import numpy as np

from gpmpc.control.nmpc import NMPC
from gpmpc.control.protocol import Controller, Decision
from gpmpc.control.sqp import TOLERANCE
from gpmpc.rules.havens import Escape, Havens
from gpmpc.rules.journal import Journal
from gpmpc.rules.permits import Permits, Range, clipped
from gpmpc.rules.planning import MARGIN, Planner
from gpmpc.rules.rule import Rule
from gpmpc.rules.ruleset import Rules
from gpmpc.rules.watch import Watch
from gpmpc.symbolic import Array


class Avoidance:
    """Makes the smallest change of the present inputs that leaves every region. An NMPC first plans to.

    Attributes:
        controller: The one to take the steps: for an NMPC, its planner's copy.
    """

    def __init__(
        self, controller: Controller, rules: Rules, avoided: Sequence[Rule], permits: Permits, clearance: float
    ) -> None:
        self._havens, self._permits = Havens(rules, avoided, permits.authority), permits
        self._planner = Planner(controller, self._havens, permits, clearance) if isinstance(controller, NMPC) else None
        self.controller = self._planner.mpc if self._planner else controller
        self.reset()

    def reset(self) -> None:
        """Forget the last way out."""
        self._last: Array | None = None

    def amend(
        self,
        decision: Decision,
        free: Mapping[str, float],
        ranges: Mapping[str, Range],
        allowed: Mapping[str, Range],
        watch: Watch,
        journal: Journal,
    ) -> tuple[Decision, dict[str, float]]:
        """The decision that now stands, and the inputs to apply.

        Args:
            decision: The controller's own.
            free: The inputs that would be applied otherwise.
            ranges: By input, what bounds and other rules leave over the horizon.
            allowed: Likewise in this step, with the rate limits.
            watch: Tells the signals.
            journal: Is told what was done.
        """
        havens, inputs, shaping, stuck = self._havens, dict(free), list[Rule](), None
        leeway = {name: self._permits.leeway(name, (value, value), allowed[name]) for name, value in free.items()}
        if self._planner and decision.outlook:
            decision, shaping, stuck = self._planner.keep_out(decision, watch.point(free), ranges)
            planned = {name: clipped(value, leeway[name]) for name, value in decision.inputs.items()}
            # Two solves differ by the solver's tolerance even where the fences ask nothing of this step.
            least_moves = dict(zip(planned, TOLERANCE * self._planner.mpc.model.inputs.spread, strict=True))
            inputs |= {name: value for name, value in planned.items() if abs(value - free[name]) > least_moves[name]}

        point, escape = watch.point(inputs), None
        if entered := [rule for rule in havens.entered(point) if watch.threatens(rule.name)]:
            # A haven that the rate limits put beyond this step is approached as fast as they allow.
            later = {name: self._permits.leeway(name, (value, value), ranges[name]) for name, value in free.items()}
            escape = self._escape(point, leeway) or self._escape(point, later)
        self._last = escape.point if escape else None
        if escape:
            aims = zip(havens.signals, escape.point.tolist(), strict=True)
            inputs |= {name: clipped(at, leeway[name]) for name, at in aims if name in free}
            shaping, entered = entered + shaping, []
        for name, value in inputs.items() if shaping else ():
            if value != free[name]:
                journal.note(shaping[0].name, "avoid by", name, free[name], value)
        for rule in entered if stuck is None else stuck:
            journal.note(rule.name, "no escape")
        return decision, inputs

    def _escape(self, point: Array, leeway: Mapping[str, Range]) -> Escape | None:
        havens = self._havens
        least, most = np.array([leeway.get(name, (at, at)) for name, at in zip(havens.signals, point, strict=True)]).T
        return havens.escape(point, (least, most), MARGIN * havens.scales, last=self._last)
