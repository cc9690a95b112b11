"""What a step of sensor validation is given and remembers, and the innovation that both its tests start from."""

import math
from typing import Any, NamedTuple

import casadi as ca

from gpmpc.data.sensors import Verdict
from gpmpc.data.signals import Signals
from gpmpc.data.validation.logic import all_of, any_of, first_known, first_of, known, maximum, none_of

GATE = 8.0
"""The half-width of the validation gate, in standard deviations of the innovation."""

SMALL_JUMP, LARGE_JUMP = 0.25, 6.0
"""In standard deviations of the signal: a change that does little harm, and one beyond all that its log shows."""

NEGLIGIBLE = 1e-3
"""Likewise, a change that is neither noise nor a digit, but the last of a transient or a rounding error."""


class Prior(NamedTuple):
    """What is known of each signal before any reading.

    Attributes:
        center: Its usual level.
        spread: Its usual standard deviation, as in `Signals`.
        low: The least value in the log that was learned from.
        high: The greatest.
        bottom: The declared lower end of its scale.
        top: The upper end.
        least_valid: The least reading that is no failure.
        greatest_valid: The greatest.
        resolution: As declared.
        noise: The sensor's standard deviation in the filter that predicts it.
        may_rest: It can truly step to a value and stay there, as a feed can.
        held: It is a slow assay, repeated until the next.
        hindsight: The readings are a log's, so waiting for a confirmation costs nothing.
        unvalidated: Every finite reading is to be believed.
    """

    center: Any
    spread: Any
    low: Any = math.nan
    high: Any = math.nan
    bottom: Any = -math.inf
    top: Any = math.inf
    least_valid: Any = -math.inf
    greatest_valid: Any = math.inf
    resolution: Any = math.nan
    noise: Any = math.nan
    may_rest: Any = False
    held: Any = False
    hindsight: Any = False
    unvalidated: Any = False

    @classmethod
    def of(cls, signals: Signals, name: str | None = None) -> "Prior":
        """What a model knows of these signals, or of one of them."""
        which = slice(None) if name is None else signals.names.index(name)
        return cls(signals.center[which], signals.spread[which], signals.low[which], signals.high[which])


class Evidence(NamedTuple):
    """What one step brings.

    Attributes:
        expected: A model's prediction of the reading.
        std: That prediction's standard deviation.
        reach: How far a controller without a model may have moved the signal on purpose.
        support: The log-likelihood ratio, from elsewhere, that the latest jump is real.
        alarming: The reading shows a limit being crossed.
    """

    reading: Any
    expected: Any = math.nan
    std: Any = 0.0
    reach: Any = 0.0
    support: Any = 0.0
    alarming: Any = False


class State(NamedTuple):
    """What is remembered of each sensor.

    Attributes:
        reading: The last one, with its `verdict` and its `innovation`.
        believed: The last believed reading.
        count: How many have been believed. They lay between `least` and `greatest`.
        variance: That of the believed innovations, of late.
        largest: The largest of them, fading slowly.
        trend: Their fading sum. Without the `leap`, which may be a fault's, it shows an upset that is under way.
        doubts: For how many readings, since the `first`, a jump has awaited confirmation.
        unread: For how many steps since the last believed reading the sensor has given nothing new.
        leap: The innovation by which the present value was reached, if that was abrupt, or else zero.
        repeats: How often the present value has been repeated.
        usual_repeats: The mean of that, over the last of the `changes` so far.
        change: The last one, and `resolution` the smallest of late.
        reversals: The share of the changes that reversed the one before, both by more than the resolution.
        free_run: See `repeats.free_run`.
        model_error: The largest response that the sensor has missed of late, and then moved on.
    """

    reading: Any = math.nan
    verdict: Any = Verdict.SOUND
    innovation: Any = 0.0
    believed: Any = math.nan
    count: Any = 0
    least: Any = math.inf
    greatest: Any = -math.inf
    variance: Any = 0.0
    largest: Any = 0.0
    trend: Any = 0.0
    doubts: Any = 0
    first: Any = math.nan
    unread: Any = 0
    leap: Any = 0.0
    repeats: Any = 0
    usual_repeats: Any = 1.0
    changes: Any = 0
    change: Any = 0.0
    resolution: Any = math.nan
    reversals: Any = 0.0
    free_run: Any = 0.0
    model_error: Any = 0.0


class Innovation(NamedTuple):
    """A reading less what was `expected`, with the scales that it is judged by.

    Attributes:
        predicted: The expectation is a model's.
        std: The innovation's standard deviation: the model's, or the measured one if that is larger.
        resolution: The sensor's, or zero if it is not known.
        spread: The signal's standard deviation, or infinity if it is not known.
        noise_gate: The largest innovation that noise and rounding explain.
        noisy: The sensor's noise is larger than its resolution, so it cannot rest.
        repeats: How often this reading has now been repeated.
        in_doubt: The last reading was an unconfirmed jump.
    """

    value: ca.SX
    expected: ca.SX
    predicted: ca.SX
    std: ca.SX
    resolution: ca.SX
    spread: ca.SX
    noise_gate: ca.SX
    noisy: ca.SX
    repeats: ca.SX
    in_doubt: ca.SX

    @property
    def size(self) -> ca.SX:
        """Its absolute value."""
        return ca.fabs(self.value)

    @property
    def repeated(self) -> ca.SX:
        """Whether the reading is the same as the last."""
        return self.repeats > 0


def innovation_of(state: State, evidence: Evidence, prior: Prior) -> Innovation:
    """A first reading without a prediction is compared with the nearest value that the log had."""
    predicted = known(evidence.expected)
    nearest = ca.fmin(ca.fmax(evidence.reading, prior.low), prior.high)
    expected = first_known(evidence.expected, state.believed, nearest)

    # Without a model the noise must be measured, and at first it may be as large as the spread.
    unmeasured = ca.if_else(all_of(state.count > 0, none_of(predicted)), prior.spread / state.count, 0)
    std = maximum(evidence.std, ca.sqrt(state.variance), unmeasured)
    resolution = first_known(prior.resolution, state.resolution, 0)

    # Of a signal that nothing is known of, a tenth of the level stands in for the spread, as in `Signals.about`.
    level = maximum(ca.fabs(state.least), ca.fabs(state.greatest))
    guess = first_of((all_of(state.count >= 3, level > 0), level / 10), otherwise=math.inf)
    spread = maximum(first_known(prior.spread, guess), (state.greatest - state.least) / 5)

    return Innovation(
        value=evidence.reading - expected,
        expected=expected,
        predicted=predicted,
        std=std,
        resolution=resolution,
        spread=spread,
        noise_gate=maximum(GATE * std, 2 * resolution),
        # White noise reverses two changes in three. Rounding or a dead band hides nearly all of that.
        noisy=all_of(state.reversals > maximum(0.05, 1.5 / (state.changes + 1)), none_of(prior.may_rest)),
        repeats=(evidence.reading == state.reading) * (state.repeats + 1),
        in_doubt=any_of(state.verdict == Verdict.WILD, state.verdict == Verdict.IMPLAUSIBLE),
    )
