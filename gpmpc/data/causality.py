"""Whether a log shows what its inputs do: tests for feedback, for independent excitation and for Granger causality.

Under feedback an input is correlated with the disturbances, and a fit may return the controller's inverse in place
of the plant. Only the part of an input that no other signal dictates can tell the two apart. The tests need only
the log, and not the model that is fitted afterwards.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

from gpmpc.data.output_error import effect_scores
from gpmpc.data.preparation import Roles
from gpmpc.data.regression import Lags, Regression
from gpmpc.data.support import Excitation, Support
from gpmpc.symbolic import Array

SIGNIFICANCE = 1e-3
"""The chance that a test finds what is not there."""

STANDARD_ERRORS = 3.0
"""How far from zero a step response must be, to have a sign."""

CLEAR_GAIN = 5.0
"""Likewise for a gain whose time constant was searched for."""

COLLINEAR = 0.01
"""An input follows the other inputs and disturbances if they leave less than this share of its variance."""

FEWEST_MOVES = 16
"""Fewer moves cannot show feedback: each adds at most 1 to a χ² that allows for their rarity, and 16 is significant."""

LONGEST_LAG = 40
MOST_WINDOWS = 10
MOST_PRODUCTS = 6
ROWS_PER_COEFFICIENT = 5


def find_support(records: Sequence[Array], roles: Roles, delays: Mapping[str, int] | None = None) -> Support:
    """How each input moved, and which outputs it is shown to move.

    Args:
        records: Evenly sampled, with the columns of `roles.names`. Only outputs may be missing.
        roles: The signals' names.
        delays: The dead times that are known.
    """
    log = _Log.of(records, len(roles.outputs))
    dead_times = [(delays or {}).get(name, 0) for name in roles.names]
    plants = [_Plant(log, output, dead_times) for output in range(log.outputs)]
    found = {}
    for signal, name in enumerate(roles.inputs, log.outputs):
        if not log.values[:, signal].any():
            found[name] = Excitation(independent=False)
        elif (leader := _leader(log, signal)) is not None:
            found[name] = Excitation(independent=False, follows=roles.names[leader])
        else:
            found[name] = _excitation(log, signal, plants, roles.outputs)
    return Support(found, list(roles.outputs))


class _Log(NamedTuple):
    """Standardised records, end to end. `age` is each row's position in its record."""

    values: Array
    age: np.ndarray
    outputs: int

    @classmethod
    def of(cls, records: Sequence[Array], outputs: int) -> "_Log":
        table = pd.DataFrame(np.vstack(records))
        spread = table.std().where(table.max() > table.min(), np.inf)
        age = np.concatenate([np.arange(len(record)) for record in records])
        return cls(((table - table.mean()) / spread).to_numpy(), age, outputs)

    @property
    def given(self) -> range:
        """The columns of the inputs and the disturbances."""
        return range(self.outputs, self.values.shape[1])

    def at_readings(self, output: int) -> "_Log":
        """A row for each reading of this output, with the other signals' means until the next."""
        read = np.isfinite(self.values[:, output])
        interval = np.cumsum(read | (self.age == 0))
        means = pd.DataFrame(self.values).groupby(interval).transform("mean").to_numpy()
        record = np.cumsum(self.age == 0)[read]
        return _Log(means[read], np.arange(len(record)) - np.searchsorted(record, record), self.outputs)

    def rows_after(self, lag: int) -> np.ndarray:
        """The rows with this much of a past. A short record gives up a fifth of its rows at most."""
        record = np.cumsum(self.age == 0)
        return np.flatnonzero(self.age >= np.clip(np.bincount(record)[record] // 5, 2, lag))


def _windows(rows: int, signals: int) -> np.ndarray:
    """The edges of windows of lags from 1 on. They widen geometrically, and are as many as the rows afford."""
    count = np.clip(rows // (ROWS_PER_COEFFICIENT * signals), 2, MOST_WINDOWS)
    longest = np.clip(rows // 6, 2, LONGEST_LAG)
    return np.unique(np.geomspace(1, longest + 1, count + 1).round().astype(int))


class _Plant:
    """One output's regression on its own past, and on that of every input and disturbance."""

    def __init__(self, log: _Log, output: int, dead_times: Sequence[int]) -> None:
        self._all_rows = log
        self._dead_times = dead_times
        self._log = log = log.at_readings(output)
        self._output = output
        signals = [output, *log.given]
        self._lags = Lags(_windows(len(log.age), len(signals)), log.rows_after(2), log.age)
        self._regression = Regression(log.values, output, dict.fromkeys(signals, self._lags))
        self._longest = self._lags.edges[-1]

    @cached_property
    def causes(self) -> set[int]:
        """Granger's test: the given signals that improve the prediction, alone, squared or times another.

        The strongest products join the regression one by one, so that no other signal can stand in for them.
        """
        values, given, regression = self._log.values, self._log.given, self._regression
        products = list(combinations_with_replacement(given, 2))
        found: set[int] = set()
        for _ in range(MOST_PRODUCTS):
            p_values = {
                (a, b): regression.p_value_of_adding(self._lags.of(values[:, a] * values[:, b])) for a, b in products
            }
            products = sorted(
                (each for each in products if p_values[each] < SIGNIFICANCE / len(given)), key=p_values.__getitem__
            )
            if not products:
                break
            first, second = products.pop(0)
            found |= {first, second}
            values = np.column_stack([values, values[:, first] * values[:, second]])
            signals = [self._output, *range(given.start, values.shape[1])]
            regression = Regression(values, self._output, dict.fromkeys(signals, self._lags))
        return found.union(*products, (signal for signal in given if regression.p_value(signal) < SIGNIFICANCE))

    @cached_property
    def clear_gains(self) -> set[int]:
        """The given signals whose gain stands out in a free run. That shows an effect only in open loop."""
        values, age = self._all_rows.values, self._all_rows.age
        rows = np.arange(len(age))
        given = {signal: values[rows - np.minimum(self._dead_times[signal], age), signal] for signal in self._log.given}
        scores = effect_scores(values[:, self._output], given, age)
        return {signal for signal, score in scores.items() if score > CLEAR_GAIN}

    def is_ruled_by(self, signal: int) -> bool:
        """Whether an input explains most of what the other regressors leave."""
        return self._regression.variance(without=signal) > 2 * self._regression.variance()

    def sign(self, signal: int) -> int:
        """That of the largest part of the step response that is beyond doubt, or 0 if none is."""
        response, errors = self._regression.step_response(signal, self._longest)
        margins = np.abs(response) - STANDARD_ERRORS * errors
        return int(np.sign(response[margins.argmax()])) if margins.max() > 0 else 0

    def washes_out(self, signal: int) -> bool:
        """Whether the step response surely returns to near zero, as the inverse of integral action does."""
        response, errors = self._regression.step_response(signal, 3 * self._longest)
        doubt = STANDARD_ERRORS * errors
        return bool(abs(response[-1]) + doubt[-1] < np.max(np.abs(response) - doubt) / 3)

    def builds_up(self, signal: int) -> bool:
        """Whether the step response surely ends far above its part within the row, unlike a controller's inverse."""
        from_now = Lags(np.r_[0, self._lags.edges], self._lags.rows, self._log.age)
        lags = {self._output: self._lags} | dict.fromkeys(self._log.given, from_now)
        response, errors = Regression(self._log.values, self._output, lags).step_response(signal, self._longest)
        return bool(abs(response[-1]) - STANDARD_ERRORS * errors[-1] > 10 * abs(response[0]))


class _Controller:
    """An input's regression at one output's readings: on its own past, and on every other signal up to the present.

    Attributes:
        in_steps: Whether the input rests between its moves.
        erratic: Whether it moves all the time, and unpredictably.
    """

    def __init__(self, log: _Log, signal: int, output: int) -> None:
        self._output = output
        self._significance = SIGNIFICANCE / log.outputs
        # A controller holds a reading until the next.
        values = pd.DataFrame(log.values).ffill().fillna(0).to_numpy()
        changes = np.diff(values, axis=0, prepend=values[:1])
        moves = changes[:, signal]
        self.in_steps = in_steps = _moves_in_steps(moves, changes[:, output])

        rows = log.rows_after(LONGEST_LAG)
        if not in_steps:
            # The kicks of a few set-point steps would drown the controller's ordinary moves.
            ordinary = np.abs(moves) < 7 * np.median(np.abs(moves[moves != 0]))
            rows = rows[np.isfinite(log.values[rows, output]) & ordinary[rows]]
        edges = _controller_windows(len(rows), values.shape[1])
        lags = dict.fromkeys(range(values.shape[1]), Lags(edges, rows, log.age))
        if in_steps:
            # An output may answer a step within its row, which is no feedback.
            lags |= dict.fromkeys(range(log.outputs), Lags(edges[1:], rows, log.age))
        # Sines and other periodic signals need many lags of their own, or the output would stand in for those.
        own_lags = min(len(rows) // (3 * ROWS_PER_COEFFICIENT), LONGEST_LAG)
        lags[signal] = Lags(np.union1d(edges[1:], np.arange(1, own_lags + 2)), rows, log.age)
        # What is left of a signal that its past predicts almost perfectly is no evidence.
        self._regression = Regression(values, signal, lags, least_variance=1e-3 * moves.var())
        self._longest = edges[-1]
        self._moves = np.count_nonzero(moves[rows])
        self._switching_sign = _switching_sign(values[:, signal], values[:, output], log.age)
        self.erratic = not in_steps and self._regression.variance() > 0.1 * moves.var()

    def sign(self) -> int:
        """That of the input's answer to the output, or 0 if Granger's test finds none."""
        if self._switching_sign:
            return self._switching_sign
        if self._moves < FEWEST_MOVES or not self._regression.p_value(self._output) < self._significance:
            return 0
        response, errors = self._regression.step_response(self._output, self._longest)
        # The first clear answer counts, since later ones are blurred by the set point, which the output follows.
        # But one that is reversed in the next row was the output's own response within the row.
        scores = np.minimum(np.abs(response) / (errors + 1e-300), STANDARD_ERRORS)
        if scores[1] == STANDARD_ERRORS:
            return int(np.sign(response[1]))
        return int(np.sign(response[scores.argmax()]))


def _excitation(log: _Log, signal: int, plants: list[_Plant], names: Sequence[str]) -> Excitation:
    """Of an input that moved, and not only with the other given signals."""
    responding = [output for output, plant in enumerate(plants) if signal in plant.causes]
    feedback = _feedback(log, signal, plants, responding)
    # What a log misses of a measurement (by rounding, or between rows) still reaches the input, and looks like an
    # independent move. But its apparent effect is the controller's inverse, which would make the feedback positive.
    signs = {output: -sign for output, sign in feedback.items() if plants[output].sign(signal) == -sign}
    independent = bool(signs) or not feedback
    if not feedback:
        responding = [at for at, plant in enumerate(plants) if at in responding or signal in plant.clear_gains]
    moved = sorted({*signs, *responding}) if independent else []
    effects = {names[output]: signs.get(output, 0) for output in moved}
    return Excitation(independent, feedback=[names[output] for output in feedback], effects=effects)


def _feedback(log: _Log, signal: int, plants: list[_Plant], responding: list[int]) -> dict[int, int]:
    """The sign with which an input answered each output that it did answer."""
    controllers = [_Controller(log, signal, output) for output in range(log.outputs)]
    feedback = {}
    for output, (controller, plant) in enumerate(zip(controllers, plants, strict=True)):
        sign = controller.sign()
        # An output also foretells an open-loop input if it responds within the row, or has almost no noise. That
        # looks like positive feedback, but with a response that only a plant has. A dead band mimics one weakly.
        positive = sign and sign == plant.sign(signal)
        mistaken = positive and plant.builds_up(signal) and (not controller.in_steps or plant.is_ruled_by(signal))
        if sign and not mistaken:
            feedback[output] = sign
    # A log may get a reading later than the controller did. The input then seems to lead, and no effect of it lasts.
    if not feedback and all(controllers[at].erratic and plants[at].washes_out(signal) for at in responding):
        return {output: plants[output].sign(signal) for output in responding}
    return feedback


def _leader(log: _Log, signal: int) -> int | None:
    """If the present and past of the other given signals dictate this input, the one that explains most of it."""
    others = [other for other in log.given if other != signal]
    rows = log.rows_after(LONGEST_LAG)
    lags = Lags(_controller_windows(len(rows), log.values.shape[1]), rows, log.age)
    no_lags = Lags(np.array([1]), rows, log.age)

    def left_by(signals: list[int]) -> float:
        return Regression(log.values, signal, {signal: no_lags} | dict.fromkeys(signals, lags)).variance()

    return min(others, key=lambda other: left_by([other])) if left_by(others) < COLLINEAR * left_by([]) else None


def _controller_windows(rows: int, signals: int) -> np.ndarray:
    """From the present row on, and with single lags at first, since a control law is sharp where a plant is smooth."""
    windows = _windows(rows, signals)
    return np.union1d(windows, np.arange(len(windows)))


def _switching_sign(signal: Array, output: Array, age: np.ndarray) -> int:
    """The sign of a law that no linear test finds, such as on-off control or a loop that mostly sits at a bound.

    Such an input often rests, and goes against the output, or with it: in its level, and in the row of every move.
    An output that answers within the row does that too, but then changes by far more than it does at other times.
    """
    moves, output_changes = (np.diff(each)[age[1:] > 0] for each in (signal, output))
    moved = moves != 0
    directions = np.sign(moves * output_changes)
    count = np.count_nonzero(directions)
    if count < FEWEST_MOVES or moved.mean() > 0.9 or abs(directions.sum()) < 0.9 * count:
        return 0
    sign = int(np.sign(directions.sum()))
    answers = np.mean(output_changes[moved] ** 2) > 5 * np.mean(output_changes[~moved] ** 2)
    return sign if sign * spearmanr(signal, output).statistic > 0.5 and not answers else 0


def _moves_in_steps(moves: Array, output_changes: Array) -> bool:
    """Whether an input rests while an output changes: mostly, or often if its moves are too large for a dead band."""
    resting = np.sum((moves == 0) & (output_changes != 0)) / max(np.count_nonzero(output_changes), 1)
    return bool(resting > 0.75 or (resting > 0.4 and np.mean(moves[moves != 0] ** 2) > 0.5))
