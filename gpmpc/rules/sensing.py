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

MIRROR = 2.2
"""A jump of this many times the distance to a threshold ends a little further from it on the other side."""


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
        unvalidated: bool,
    ) -> None:
        self._rules, self._unvalidated = rules, unvalidated
        self._acting = [rules[name] for name in acting]
        self._modelled = validated if isinstance(model, Model) else ()
        self._others = [name for name, value in first.items() if isinstance(value, Real) and name not in rules.signals]
        self._names = names = [*rules.signals, *self._others]
        self._thresholds = [
            [end for rule in rules for end in rule.when.get(name, ()) if math.isfinite(end)] or [0.0]
            for name in rules.signals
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
        if self._unvalidated:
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
        believed, earlier = validator.remembered("believed"), validator.remembered("reading")
        holding = self._holding(by_name)
        held = self._holding(dict(zip(names, believed, strict=True)) | dict(inputs))
        alarming = {name for rule in holding for name in self._rules[rule].when}
        # Of a signal that no model explains, a trip is the safe reading, unless it would end another rule.
        tripping = alarming.difference(self._modelled) if holding > held else set()
        by_name |= {name: readings[name] for name in self._others if isinstance(readings.get(name), Real)}
        values = [math.nan if name in inputs else by_name.get(name, math.nan) for name in names]
        expected, stds = _predictions(names, last)
        changes, reach, support = validator.remembered("changes"), [0.0] * len(names), [0.0] * len(names)
        for at, name in enumerate(self._rules.signals):
            # Whoever set a threshold expects the signal beyond it, and a switch on both sides of it.
            if math.isnan(expected[at]) and (name in tripping or not changes[at]) and not math.isnan(believed[at]):
                reach[at] = MIRROR * min(abs(believed[at] - threshold) for threshold in self._thresholds[at])
            persists = abs(values[at] - earlier[at]) < abs(values[at] - believed[at]) / 10
            if name in tripping and persists and (values[at] != earlier[at] or abs(values[at]) < abs(believed[at])):
                support[at] = math.inf
            elif last and name in self._modelled:
                # The controller may yet confirm what it doubted, so its doubt only refutes what was believed here.
                if not last.verdicts.get(name, Verdict.SOUND).distrusted:
                    support[at] = math.inf if persists else 0.0
                elif values[at] == earlier[at] == believed[at]:
                    support[at] = -math.inf
        validator.tell(
            expected=expected, std=stds, reach=reach, support=support, alarming=[name in alarming for name in names]
        )
        validator.judge(values)

    def _holding(self, values: Readings) -> set[str]:
        """The acting rules whose conditions these values meet."""
        return {rule.name for rule in self._acting if all(ends.holds(values[name]) for name, ends in rule.when.items())}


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
