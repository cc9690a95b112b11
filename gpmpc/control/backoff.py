"""Rules for how far a plan keeps from a limit, so that the risk asked for comes true."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

from gpmpc.control.chance import MEASURES
from gpmpc.dynamics.estimator import WILD
from gpmpc.errors import SettingsError, require_finite, require_known

ADAPTATION = 0.02
"""Each outcome moves a quantile by this much, times (crossed − risk) / √risk."""

REACH = 3.0
"""How far a quantile may move from its start."""

PRIOR_READINGS, MEMORY = 10, 1000
"""When the errors' size is measured, the held-out figure counts as the first few readings, and old ones fade."""

RECENT, STEADY = 20, (0.25, 2.5)
"""If the mean square of so many independent scores leaves that range about the usual one, averaging starts afresh."""


class Stake(NamedTuple):
    """What a rule is told of its limit. Sizes are in the model's standard deviations.

    Attributes:
        position: Among all the controller's `Chance` limits.
        risk: How often `crossed` is to be true.
        share: The risk of one side at one step: less than `risk` if it is shared.
        reaction: How many steps ahead the scores were predicted. So many neighbours share their errors.
        held_out_size: Of the errors on rows that the model was not fitted on. 1 if it has none.
        held_out_quantile: The error that a `share` of those exceeded.
    """

    position: int
    measure: str
    risk: float
    share: float
    reaction: int
    held_out_size: float
    held_out_quantile: float


class BackOffRule(Protocol):
    """Sets one limit's back-off. A controller makes a new one from a `Stake` at each reset."""

    @property
    def factor(self) -> float:
        """The back-off now, in the model's standard deviations."""

    def observe(self, score: float, crossed: bool | None) -> None:
        """Learn from one reading. Those during a deep upset are left out, unless such upsets recur.

        Args:
            score: Its distance from the prediction, towards the limit, in the model's standard deviations.
            crossed: Whether the risked event happened. `None` if that says nothing about the back-off.
        """


RuleMaker = Callable[[Stake], BackOffRule]


@dataclass(frozen=True)
class Constant:
    """Learns nothing."""

    factor: float

    def observe(self, score: float, crossed: bool | None) -> None:
        pass


class Adaptive:
    """The errors' size, which every reading tells, times a quantile, which only the rare crossings can tell.

    Attributes:
        floor: The factor that recurring upsets call for. While it is the larger, the quantile is frozen.
    """

    def __init__(self, stake: Stake) -> None:
        self.floor = -math.inf
        self._stake, self._readings, self._mean_square = stake, PRIOR_READINGS, stake.held_out_size**2
        self._recent = self._mean_square
        self.quantile = self._start = _held_out(stake).factor / stake.held_out_size
        self._value_at_risk = stake.held_out_quantile / stake.held_out_size

    @property
    def size(self) -> float:
        """The root mean square of the scores. It is never quite zero, from which it could not grow again."""
        return math.sqrt(max(self._mean_square, 1e-12))

    @property
    def factor(self) -> float:
        return max(self._noise_factor, self.floor)

    @property
    def noise_range(self) -> tuple[float, float]:
        """The factor at the quantile's start, and at the end of its reach."""
        return self._start * self.size, (self._start + REACH) * self.size

    @property
    def _noise_factor(self) -> float:
        # A size from few readings may be too small. This is Student's allowance for that, to first order.
        return self.quantile * self.size * (1 + (min(self.quantile, REACH) ** 2 + 1) / (4 * self._readings))

    def observe(self, score: float, crossed: bool | None) -> None:
        stake, standard = self._stake, score / self.size
        self._measure(min(abs(score), WILD * self.size) ** 2)
        if crossed is None or self.floor > self._noise_factor:
            return
        if stake.measure == "gaussian":
            self.quantile += _conformal_step(crossed, stake.risk)
        elif stake.measure == "cvar":
            # Rockafellar and Uryasev's form: the tail's mean is the value at risk plus the scaled excess over it.
            excess = max(standard - self._value_at_risk, 0)
            self._value_at_risk += _conformal_step(excess > 0, stake.share)
            self.quantile += ADAPTATION * (stake.share * (self._value_at_risk - self.quantile) + excess)
        self.quantile = min(max(self.quantile, self._start - REACH), self._start + REACH)

    def _measure(self, square: float) -> None:
        span = RECENT * self._stake.reaction
        self._recent += (square - self._recent) / span
        steady = STEADY[0] * self._mean_square < self._recent < STEADY[1] * self._mean_square
        self._readings = min(self._readings + 1, MEMORY if steady else span)
        self._mean_square += (square - self._mean_square) / self._readings


def rule_maker(calibration: str | Sequence[float] | RuleMaker, limits: int) -> RuleMaker:
    """From `NMPC`'s argument of that name."""
    if callable(calibration):
        return calibration
    if isinstance(calibration, str):
        require_known([calibration], RULES, "calibration")
        return RULES[calibration]
    if not hasattr(calibration, "__len__") or len(calibration) != limits:
        raise SettingsError(
            f"calibration is {calibration!r}. Give one of {', '.join(map(repr, RULES))}, a rule's class, "
            f"or a list with a factor for each of the {limits} Chance limits."
        )
    for factor in calibration:
        require_finite(factor, "A back-off factor")
    return partial(_listed, tuple(calibration))


def _conformal_step(crossed: bool, risk: float) -> float:
    return ADAPTATION * (crossed - risk) / math.sqrt(risk)


def _trusting(stake: Stake) -> Constant:
    return Constant(MEASURES[stake.measure](stake.share))


def _held_out(stake: Stake) -> Constant:
    gaussian = stake.measure == "gaussian"
    return Constant(stake.held_out_quantile if gaussian else stake.held_out_size * _trusting(stake).factor)


def _listed(factors: tuple[float, ...], stake: Stake) -> Constant:
    return Constant(factors[stake.position])


RULES: dict[str, RuleMaker] = {"adaptive": Adaptive, "held-out": _held_out, "off": _trusting}
