"""An NMPC whose step can be planned again, within limits that differ from step to step."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpmpc.control.nmpc import NMPC
from gpmpc.control.protocol import Decision, Readings
from gpmpc.symbolic import Array

FAR = 1e4
"""Where a fence stands when it is not wanted, in spreads."""


class FencedNMPC(NMPC):
    """A copy of an NMPC, with room for a fence on each (signal, sign). A sign of 1 is an upper fence.

    Fences are soft, and give way before a chance constraint does.
    """

    def __init__(self, original: NMPC, fences: Sequence[tuple[str, float]]) -> None:
        self._fences = fences
        own: dict[str, Any] = {
            "objective": original.objective,
            "constraints": original.constraints,
            "calibration": original._make_rule,
        }
        super().__init__(original._model, **original._arguments | own)
        self._space["fences"][:] = FAR

    def reset(self, inputs: Readings | None = None, history: pd.DataFrame | None = None) -> None:
        super().reset(inputs, history)
        self._free_plan: Array | None = None

    def _first_guess(self) -> None:
        """The free plan and the fenced one each start from their own last, which is nearer than the other."""
        trajectory, self._fenced_guess = self._space["trajectory"], None
        if self._free_plan is not None:
            super()._first_guess()
            self._fenced_guess, trajectory[:], self._free_plan = trajectory.copy(), self._free_plan, None
        super()._first_guess()

    def step_responses(self) -> Array:
        """Each output's change, by output, step ahead and input, for an input that is held one unit higher."""
        outputs, inputs = self.model.outputs, self.model.inputs
        internal = [self._problem.linear.step_responses(output, self.horizon) for output in range(len(outputs))]
        return np.array(internal) * outputs.spread[:, None, None] / inputs.spread

    def replan(self, decision: Decision, fences: Array, low: Array, high: Array) -> Decision:
        """Plan the step that gave `decision` again. If that fails, the decision stands.

        Args:
            decision: The latest, which has a plan.
            fences: A row for each fence, and a column for each step: inputs from now, and outputs from the next.
            low: The inputs' lower bounds for this plan.
            high: Their upper bounds.
        """
        space, signals = self._space, self._problem.signals.select([name for name, _ in self._fences])
        kept = {name: space[name].copy() for name in ("fences", "low", "high", "trajectory")}
        signs = np.array([sign for _, sign in self._fences])
        space["fences"][:] = np.minimum(signs * signals.scale(fences.T), FAR).T
        space["low"][:], space["high"][:] = np.maximum(low, kept["low"]), np.minimum(high, kept["high"])
        if self._free_plan is None and self._fenced_guess is not None:
            space["trajectory"][:] = self._fenced_guess
        if (outcome := self._solve()).ok and decision.outlook:
            self._ledger.retract()
            self._last_inputs = space["last_inputs"].tolist()
            total = outcome._replace(iterations=decision.iterations + outcome.iterations)
            decision = self._decide(total, decision.outlook.present.tolist())
            before = kept.pop("trajectory")
            self._free_plan = before if self._free_plan is None else self._free_plan
        else:
            self._solver.reset()
        for name, values in kept.items():
            space[name][:] = values
        return decision
