"""What a rule does while it is in force."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gpmpc.arguments import checked
from gpmpc.control.actuators import checked_bounds, overridden
from gpmpc.control.protocol import Limits, Readings
from gpmpc.errors import SettingsError, require_finite, require_known
from gpmpc.rules.ruleset import Rules

UNLIMITED = (-float("inf"), float("inf"))


@checked
@dataclass(frozen=True, kw_only=True)
class Action:
    """A rule in force raises its alarm, and does whatever else is given here.

    Attributes:
        alarm: The alarm's text. By default the rule's condition.
        targets: Other set points for the controller, by signal.
        limits: (lower, upper) by input, or by output that the controller limits. `None` leaves a side as it is.
        override: Values for inputs, in place of the controller's.
        avoid: Keep the plant out of the rule's region, by the inputs that the supervisor has authority over.
        priority: Where rules in force disagree on a signal, the highest wins, and then the earliest rule.
    """

    alarm: str | None = None
    targets: Readings = field(default_factory=dict)
    limits: Limits = field(default_factory=dict)
    override: Readings = field(default_factory=dict)
    avoid: bool = False
    priority: float = 0

    def __post_init__(self) -> None:
        require_finite(self.priority, "An action's priority")
        for name, value in (*self.targets.items(), *self.override.items()):
            require_finite(value, f"An action's value for {name!r}")
        for name in self.limits:
            checked_bounds(name, overridden(name, self.limits, UNLIMITED))

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        """Its limits and overrides, as (lower, upper) by signal."""
        limits = {name: checked_bounds(name, overridden(name, self.limits, UNLIMITED)) for name in self.limits}
        return limits | {name: (value, value) for name, value in self.override.items()}


def actions_by_rule(rules: Rules, actions: Action | Mapping[str, Action]) -> dict[str, Action]:
    """The highest priority first. One action stands for every rule that predicts the event."""
    if isinstance(actions, Action):
        if rules.target.event is None:
            raise SettingsError(f"The rules for {rules.target} have no event. Give actions by the rules' names.")
        actions = {rule.name: actions for rule in rules if rules.is_alarm(rule)}
    if not (isinstance(actions, Mapping) and all(isinstance(action, Action) for action in actions.values())):
        raise SettingsError(f"actions is {actions!r}. Give an Action, or a dict of them by the rules' names.")
    require_known(actions, rules.names, "rule")
    return dict(sorted(actions.items(), key=lambda item: (-item[1].priority, rules.names.index(item[0]))))
