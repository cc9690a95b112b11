"""Validating measured disturbances. Nothing predicts them, but the outputs show whether a jump was real."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from gpmpc.data.faults import LONGEST_DEAD_TIME
from gpmpc.data.sensors import Sensor, Verdict
from gpmpc.data.validation.jumps import DECISIVE, SIGNIFICANT
from gpmpc.data.validation.state import GATE, Prior
from gpmpc.data.validation.validator import Validator
from gpmpc.dynamics.estimator import Estimator
from gpmpc.symbolic import Array

DEGREES_OF_FREEDOM = 10
LONGEST_TEST = 100

FIRST_STEP, STEP_MEMORY = 0.1, 200
"""A disturbance's change in a step is first taken as this many spreads, and then measured over so many steps."""


class JumpTest:
    """Forecasts the outputs from before a jump, with it and without it, and sees which forecast they follow.

    The log-likelihood ratio is Σ (ν + 1)/2 · ln((ν + e₀²) / (ν + e₁²)), over the outputs' standardised errors without
    the jump (e₀) and with it (e₁). These are Student's t, so a reading far from both forecasts favours neither.

    Args:
        refutable: Whether the value `before` was read just before. If it is older, the jump may lie well in the past,
            and the estimator's biases have taken its effect in. The outputs then cannot speak against it.

    Attributes:
        support: The latest decisive ratio, or 0.
    """

    def __init__(self, estimator: Estimator, position: int, before: float, after: float, refutable: bool) -> None:
        self._estimator, self._position = estimator, position
        self.before, self.after = before, after
        self._refutable = refutable
        self._estimates = [estimator.copy(), estimator.copy()]
        self._forecasts: list[tuple[Array, Array, Array]] = []
        self.support = 0.0

    @property
    def steps(self) -> int:
        """How many have been forecast."""
        return len(self._forecasts)

    @property
    def effect(self) -> float:
        """The largest gap between the two forecasts so far, in standard deviations."""
        return max(float(np.max(np.abs(with_it - without) / std)) for without, with_it, std in self._forecasts)

    def covers(self, reading: float) -> bool:
        """Whether the reading is still that of this jump. Once the test is over, only the very same one is."""
        leeway = abs(self.after - self.before) / 2 if self.steps < LONGEST_TEST else 0
        return math.isnan(reading) or abs(reading - self.after) <= leeway

    def step(self, outputs: list[float], ages: list[int], inputs: list[float], given: list[float], read: float) -> None:
        """Take in one step. `given` has the other disturbances, and `read` is this one's reading."""
        if self.steps == LONGEST_TEST:
            return
        present = self._estimator.copy()
        without, std = self._forecast(0, inputs, given, self.before)
        with_it, _ = self._forecast(1, inputs, given, self.after if math.isnan(read) else read)
        self._estimator.restore(present)
        self._forecasts.append((without, with_it, std))
        ratio = 0.0
        for output, (reading, age) in enumerate(zip(outputs, ages, strict=True)):
            if age < self.steps:
                without, with_it, std = (values[output].item() for values in self._forecasts[-1 - age])
                ratio += _log_likelihood_ratio((reading - without) / std, (reading - with_it) / std)
        if ratio > DECISIVE or (self._refutable and ratio < -DECISIVE):
            self.support = ratio

    def _forecast(self, which: int, inputs: list[float], given: list[float], value: float) -> tuple[Array, Array]:
        estimator, disturbances = self._estimator, list(given)
        disturbances[self._position] = value
        estimator.restore(self._estimates[which])
        estimator.update(np.full(len(estimator.expected), np.nan), inputs, disturbances)
        self._estimates[which] = estimator.copy()
        return estimator.expected.copy(), estimator.expected_std.copy()


class Disturbances:
    """A model's measured disturbances, as far as they are believed. A missing or distrusted one is held.

    Attributes:
        values: The present ones.
        step_variances: The mean square of their recent changes in a step, in internal units.
        revisions: For each, how many earlier readings have now turned out to be as true or as false as the latest.
    """

    def __init__(self, estimator: Estimator, sensors: Mapping[str, Sensor], unvalidated: bool) -> None:
        self._estimator, self._unvalidated = estimator, unvalidated
        self._signals = signals = estimator.model.disturbances
        self._spreads = signals.spread.tolist()
        prior = Prior.of(signals)._replace(may_rest=True, unvalidated=unvalidated)
        self.validator = Validator(signals.names, prior, sensors)
        self.reset(None)

    def reset(self, last: Array | None) -> None:
        """Start afresh, from the `last` values of a history if there is one."""
        self.values: list[float] = (self._signals.center if last is None else last).tolist()
        self.step_variances = [FIRST_STEP**2] * len(self.values)
        self.revisions = [0] * len(self.values)
        self._tests: dict[int, JumpTest] = {}
        self._announced: Mapping[int, float] | None = None
        self._count = 0
        self._ages = [0] * len(self.values)
        self.validator.reset()
        if last is not None:
            self.validator.tell(support=math.inf)
            self.validator.judge(self.values)

    def take(
        self,
        readings: list[float],
        previewed: Mapping[int, float],
        outputs: Callable[[], list[float]],
        ages: list[int],
        inputs: list[float],
        running: bool,
    ) -> None:
        """Judge a step's readings.

        Args:
            previewed: By position, the values that are announced for the next step.
            outputs: Gives the outputs' new readings in this step, which have these `ages`.
            inputs: Those applied since the last step.
            running: Whether the estimator has an estimate from the last step.
        """
        announced, self._announced = previewed if self._announced is None else self._announced, previewed
        support = [0.0] * len(readings)
        for position, reading in enumerate(readings):
            if position in announced and self._is_near(position, reading, announced[position]):
                self._tests.pop(position, None)
                support[position] = math.inf
            elif running and (test := self._test_for(position, reading)):
                test.step(outputs(), ages, inputs, self.values, reading)
                support[position] = _support_from(test)
        self.validator.tell(support=support)
        earlier, verdicts = self.validator.verdicts, self.validator.judge(readings)
        self.revisions = self.validator.revisions

        before = self.values
        self.values = [
            reading if verdict < Verdict.MISSING else old
            for old, reading, verdict in zip(before, readings, verdicts, strict=True)
        ]
        self._ages = [age + 1 if verdict else 0 for age, verdict in zip(self._ages, verdicts, strict=True)]
        for position, test in list(self._tests.items()):
            if support[position] > 0:
                del self._tests[position]
            elif support[position] < 0 and self.values[position] != test.before and not earlier[position].distrusted:
                self.values[position] = test.before
                self.revisions[position] = test.steps - 1
        for position, spread in enumerate(self._spreads if self._count else ()):
            change = (self.values[position] - before[position]) / spread
            error = change * change - self.step_variances[position]
            self.step_variances[position] += error / min(self._count + 10, STEP_MEMORY)
        self._count += 1

    def _is_near(self, position: int, reading: float, announced: float) -> bool:
        leeway = max(self._spreads[position], abs(announced - self.values[position]) / 2)
        return abs(reading - announced) <= leeway

    def _test_for(self, position: int, reading: float) -> JumpTest | None:
        """The test that is under way, or a new one if the reading has left its usual course."""
        if position in self._tests and not self._tests[position].covers(reading):
            del self._tests[position]
        before = self.values[position]
        usual = self._spreads[position] * max(1, GATE * math.sqrt(self.step_variances[position]))
        if position not in self._tests and abs(reading - before) > usual and not self._unvalidated:
            refutable = self._ages[position] <= 1
            self._tests[position] = JumpTest(self._estimator, position, before, reading, refutable)
        return self._tests.get(position)


def _support_from(test: JumpTest) -> float:
    """The outputs cannot bear out the fall of a signal that does not move them, such as a price."""
    untestable = test.steps > LONGEST_DEAD_TIME and not test.support and test.effect < SIGNIFICANT
    return math.inf if untestable and abs(test.after) < abs(test.before) else test.support


def _log_likelihood_ratio(without: float, with_it: float) -> float:
    root = math.sqrt(DEGREES_OF_FREEDOM)
    ratio = (DEGREES_OF_FREEDOM + 1) * (math.log(math.hypot(root, without)) - math.log(math.hypot(root, with_it)))
    return ratio if math.isfinite(ratio) else 0.0
