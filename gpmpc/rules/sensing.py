"""The supervisor's sensor validation, which draws on the controller's model where there is one."""

import math
from collections.abc import Collection, Mapping
from numbers import Real

import numpy as np

from gpmpc.control.protocol import Decision, Readings
from gpmpc.control.readings import read_values
from gpmpc.data.sensors import Sensor, Verdict
from gpmpc.data.validation.state import Prior
from gpmpc.data.validation.validator import Validator
from gpmpc.dynamics.model import Model
from gpmpc.rules.ruleset import Rules


class Sensing:
    """Validates the rules' signals. The other readings are followed too, since they can bear out a jump.

    Args:
        acting: The names of the rules that have an action. Their thresholds count as limits.
        first: The first readings.
        model: The controller's, if it has one.
        validated: The signals that the controller validates itself.

    Attributes:
        verdicts: On the rules' signals, as in a `Decision`.
        withdrawn: The signals whose present value was believed until this step, each with the value before it.
    """

    def __init__(
        self,
        rules: Rules,
        acting: Collection[str],
        first: Readings,
        model: object,
        validated: Collection[str],
        sensors: Mapping[str, Sensor],
        trusted: bool,
    ) -> None:
        self._rules, self._trusted = rules, trusted
        self._acting = [rules[name] for name in acting]
        self._modelled = validated if isinstance(model, Model) else ()
        self._others = [name for name, value in first.items() if isinstance(value, Real) and name not in rules.signals]
        self._names = names = [*rules.signals, *self._others]
        self._thresholds = [
            [end for rule in rules for end in rule.when.get(name, ()) if math.isfinite(end)] for name in names
        ]
        priors = [_prior(name, rules, model) for name in names]
        self._validator = Validator(names, Prior(*zip(*priors, strict=True)), sensors)
        self._earlier = [math.nan] * len(names)
        self.verdicts: dict[str, Verdict] = {}
        self.withdrawn: dict[str, float] = {}

    def read(self, readings: Readings, inputs: Readings, last: Decision | None) -> list[float]:
        """The values of the rules' signals, with NaN for those that are missing or distrusted.

        Args:
            inputs: Those that led up to the readings. They are exact.
            last: The controller's decision in the step before.
        """
        signals, validator = self._rules.signals, self._validator
        given, _ = read_values({**inputs, **readings}, signals)
        if self._trusted:
            return given
        # A logger's code is no reading here, as in the tables that rules are made from and applied to.
        values = self._rules.screened(np.array(given)).tolist()
        believed, before = validator.remembered("believed"), validator.verdicts
        self._judge(values, readings, inputs, last)

        self.verdicts = {name: verdict for name, verdict in validator.findings().items() if name in signals}
        self.withdrawn = {}
        for position, (name, value) in enumerate(zip(signals, values, strict=True)):
            if math.isnan(value):
                self.verdicts |= {} if math.isnan(given[position]) else {name: Verdict.INVALID}
            elif validator.verdicts[position].distrusted:
                values[position] = math.nan
                if value == believed[position] and not before[position].distrusted:
                    self.withdrawn[name] = self._earlier[position]
            elif value != believed[position]:
                self._earlier[position] = believed[position]
        return values

    def _judge(self, values: list[float], readings: Readings, inputs: Readings, last: Decision | None) -> None:
        names, validator = self._names, self._validator
        by_name = dict(zip(self._rules.signals, values, strict=True))
        alarming = {
            name
            for rule in self._acting
            if all(ends.holds(by_name[signal]) for signal, ends in rule.when.items())
            for name in rule.when
        }
        by_name |= {name: readings[name] for name in self._others if isinstance(readings.get(name), Real)}
        values = [math.nan if name in inputs else by_name.get(name, math.nan) for name in names]
        believed, earlier = validator.remembered("believed"), validator.remembered("reading")
        expected, stds = _predictions(names, last)
        validator.tell(
            expected=expected,
            std=stds,
            reach=list(map(_reach, believed, self._thresholds, expected)),
            support=[
                _support(last.verdicts.get(name, Verdict.SOUND), *each) if last and name in self._modelled else 0.0
                for name, *each in zip(names, values, earlier, believed, strict=True)
            ],
            alarming=[name in alarming for name in names],
        )
        validator.judge(values)


def _prior(name: str, rules: Rules, model: object) -> Prior:
    """From the controller's model, or else from the rows that the rules came from, if there were any."""
    if isinstance(model, Model) and name in model.signals.names:
        return Prior.of(model.signals, name)._replace(may_rest=name not in model.outputs.names, held=name in model.held)
    seen = [end for rule in rules for end in rule.seen.get(name, ())]
    if not seen or name not in rules.spreads:
        return Prior(math.nan, math.nan)
    return Prior((min(seen) + max(seen)) / 2, rules.scale(name), min(seen), max(seen))


def _predictions(names: list[str], last: Decision | None) -> tuple[list[float], list[float]]:
    means, stds = [math.nan] * len(names), [0.0] * len(names)
    if last is not None and last.outlook is not None:
        for name, mean, std in zip(last.outlook.outputs.names, *last.outlook.next_reading(), strict=True):
            if name in names:
                means[names.index(name)], stds[names.index(name)] = mean, std
    return means, stds


def _reach(believed: float, thresholds: list[float], expected: float) -> float:
    """Whoever set a threshold expects the signal on both sides of it, as with a pump that stops or a switch."""
    if math.isnan(believed) or not math.isnan(expected):
        return 0.0
    return 3 * min((abs(believed - threshold) for threshold in thresholds), default=0.0)


def _support(verdict: Verdict, reading: float, earlier: float, believed: float) -> float:
    """The controller's `verdict` on the `earlier` reading holds for this one too, if it is much the same.

    A jump that the controller doubts may be confirmed in this very step, so that only refutes what was believed here.
    """
    if verdict.distrusted and reading == earlier == believed:
        return -math.inf
    return math.inf if not verdict.distrusted and abs(reading - earlier) < abs(reading - believed) / 10 else 0.0
