"""A controller that wraps another, and acts on rules."""

import math
from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from gpmpc.arguments import checked
from gpmpc.control.actuators import Bounds
from gpmpc.control.nmpc import NMPC
from gpmpc.control.protocol import Controller, Decision, Handles, Limits, Policy, Readings, Schedules, as_controller
from gpmpc.control.readings import applied_inputs, by_name, last_inputs
from gpmpc.data.sensors import Sensors, Verdict, declared, phrases
from gpmpc.errors import DataError, SettingsError, require_at_least, require_finite, require_known, unknown
from gpmpc.rules.actions import UNLIMITED, Action, actions_by_rule
from gpmpc.rules.avoidance import Avoidance
from gpmpc.rules.directives import redirecting, ruled_limits, ruled_targets, wished_ranges
from gpmpc.rules.journal import Journal
from gpmpc.rules.permits import Permits, Range, clipped
from gpmpc.rules.ruleset import Rules
from gpmpc.rules.sensing import Sensing
from gpmpc.rules.watch import Debounce, Watch

FALLBACKS = ("keep", "release", "hold")


@checked
class Supervisor:
    """At each step: see which rules are in force, let the controller decide under them, and amend its inputs.

    Args:
        controller: Any controller, or a function from readings to inputs.
        rules: On readings and inputs.
        actions: By the rules' names, or one for every rule that predicts the event. By default those rules raise
            alarms, and are avoided if there is any `authority`.
        authority: (lower, upper) by input. No rule pushes an input out of it, or further from it.
        bounds: Hard limits on inputs, beside those that gpmpc's own controllers make known.
        rate_limits: Likewise.
        smoothing: The time constant, in steps, of the filter on the readings. 1 is none.
        hysteresis: By signal, how far it must be back across a threshold to release a rule. By default 2.5 times
            its noise, which is measured as the run goes.
        delay: For how many further steps a rule's conditions must hold before it comes into force.
        dwell: The fewest steps for which it then stays.
        fallback: While a reading is missing or distrusted: `"keep"` its last value, `"release"` the rules that need
            it, `"hold"` the inputs, or take the rule of this name to be in force.
        clearance: How far an NMPC's plan keeps an output from an avoided region, in predicted standard deviations.
        sensors: As for `NMPC`. What is declared to the controller holds here too.

    Attributes:
        controller: The one that takes the steps. To avoid regions, that is a copy of an NMPC.
        in_force: The rules' names, the highest priority first.
    """

    def __init__(
        self,
        controller: Controller | Policy,
        rules: Rules,
        actions: Action | Mapping[str, Action] | None = None,
        *,
        authority: Bounds | None = None,
        bounds: Bounds | None = None,
        rate_limits: Mapping[str, float] | None = None,
        smoothing: float = 3,
        hysteresis: Mapping[str, float] | None = None,
        delay: int = 0,
        dwell: int = 3,
        fallback: str = "keep",
        clearance: float = 2.0,
        sensors: Sensors = True,
    ) -> None:
        if not isinstance(rules, Rules):
            raise SettingsError(f"rules is a {type(rules).__name__}. Give extract_rules' result, or Rules.load's.")
        self.controller, self.rules, self.fallback = as_controller(controller), rules, fallback
        self.actions = actions_by_rule(rules, Action(avoid=bool(authority)) if actions is None else actions)
        self._debounce = Debounce(smoothing, by_name(hysteresis), delay, dwell)
        self._inner: Handles | None = getattr(self.controller, "handles", None)
        own = self._inner.inputs if self._inner else {}
        self._validated = self._inner.sensors if self._inner else {}
        self._sensors, self._unvalidated = {**self._validated, **declared(sensors)}, sensors is False
        self._permits = permits = Permits(own, by_name(bounds), by_name(rate_limits), by_name(authority))
        overridden = (name for action in self.actions.values() for name in action.override)
        # A controller that makes no input known has no limit on an output either.
        limited = (name for action in self.actions.values() for name in action.limits if self._inner and not own)
        self._named_inputs = {*permits.hard, *permits.authority, *overridden, *limited}
        self._check(clearance)
        avoided = [rules[name] for name, action in self.actions.items() if action.avoid]
        self._avoidance = Avoidance(self.controller, rules, avoided, permits, clearance) if avoided else None
        if self._avoidance:
            self.controller = self._avoidance.controller
        # A run is judged by these, as if the controller ran alone.
        self.objective, self.constraints = (getattr(self.controller, part, ()) for part in ("objective", "constraints"))
        self._start({})

    @property
    def model(self) -> object:
        """The controller's, if it has one."""
        return getattr(self.controller, "model", None)

    @property
    def handles(self) -> Handles:
        """For a further supervisor."""
        return Handles(self._permits.hard, self._check_inner, self._validated)

    @property
    def log(self) -> pd.DataFrame:
        """A row for each step, rule and thing that it did since the last reset, up to the latest 100,000."""
        return self._journal.table()

    @checked
    def reset(self, inputs: Readings | None = None, history: pd.DataFrame | None = None) -> None:
        """Forget the past, and reset the controller."""
        self.controller.reset(inputs, history)
        self._start(last_inputs(self._named_inputs, inputs, history))

    def _start(self, inputs: dict[str, float]) -> None:
        self._last, self._decided, self._amended = inputs, set(self._named_inputs), False
        self._watch = Watch(self.rules, self.actions, self._permits.authority, self._debounce, self.fallback)
        self._journal = Journal()
        self._sensing: Sensing | None = None
        self._decision: Decision | None = None
        self.in_force: list[str] = []
        if self._avoidance:
            self._avoidance.reset()

    def step(
        self,
        readings: Readings,
        *,
        applied: Readings | None = None,
        targets: Schedules | None = None,
        limits: Limits | None = None,
        preview: Schedules | None = None,
    ) -> Decision:
        """Decide the inputs for this step. Rules prevail over `targets` and limits on outputs, but not on inputs."""
        readings, limits, journal = by_name(readings), by_name(limits), self._journal
        self._last |= applied_inputs(applied)
        self._sensing = sensing = self._sensing or self._start_sensing(readings)
        in_force = self._rules_in_force(readings, sensing)
        corridors = self._corridors(in_force, limits)
        narrowed = self._permits.narrowed(limits) | {name: ends for name, (_, ends) in corridors.items()}
        # A controller that validates a signal may know better, and does not need the supervisor's doubts.
        withheld = [name for name in self._watch.unread if name in readings and self._withholds(name, sensing)]
        decision = self._decision = self.controller.step(
            readings | dict.fromkeys(withheld, math.nan),
            applied=dict(self._last) if applied is not None or self._amended else None,
            targets=by_name(targets) | ruled_targets(in_force, journal) or None,
            limits={**ruled_limits(in_force, limits, self._decided, journal), **narrowed} or None,
            preview=preview,
        )
        self._decided |= decision.inputs.keys()
        decision, inputs = self._amend(decision, corridors, limits)
        self._last |= inputs
        if not journal.step:
            self._require_signals(readings)
        self._amended = inputs != decision.inputs
        own = {name: verdict for name, verdict in sensing.verdicts.items() if name not in decision.verdicts}
        status = "; ".join([decision.status, *phrases(own), *journal.close()])
        return replace(decision, inputs=inputs, status=status, verdicts={**decision.verdicts, **own})

    def __repr__(self) -> str:
        lines = [f"{name}: {self.rules.describe(self.rules[name])}" for name in self.actions]
        return "\n  ".join([f"Supervisor(authority={self._permits.authority}, fallback={self.fallback!r})", *lines])

    def _check(self, clearance: float) -> None:
        require_known([self.fallback], [*FALLBACKS, *self.actions], "fallback")
        require_known(self._debounce.hysteresis, self.rules.signals, "signal in the rules")
        require_at_least(clearance, "clearance", 0)
        if isinstance(self.controller, NMPC):
            require_known(self._named_inputs, self.controller.bounds, "input")
        for action in self.actions.values():
            self._check_inner(action.targets, action.limits)

    def _check_inner(self, targets: Schedules, limits: Limits) -> None:
        if self._inner:
            self._inner.check(targets, {name: ends for name, ends in limits.items() if name not in self._named_inputs})

    def _require_signals(self, readings: Readings) -> None:
        """Only once the controller has decided is it known which names are its inputs."""
        for names, known, what in (
            (self._named_inputs, self._last, "input"),
            (self.rules.signals, {**readings, **self._last}, "signal"),
        ):
            if missing := [name for name in names if name not in known]:
                hint = (
                    " A reading that did not arrive is NaN, and reset(inputs) names inputs that the controller omits."
                )
                raise DataError(unknown(missing[0], known, what) + hint)

    def _start_sensing(self, readings: Readings) -> Sensing:
        require_known(self._sensors.keys() - self._validated, [*readings, *self.rules.signals], "signal in sensors")
        return Sensing(
            self.rules, self.actions, readings, self.model, self._validated, self._sensors, self._unvalidated
        )

    def _withholds(self, name: str, sensing: Sensing) -> bool:
        return name not in self._validated or sensing.verdicts.get(name) is Verdict.INVALID

    def _rules_in_force(self, readings: Readings, sensing: Sensing) -> dict[str, Action]:
        watch = self._watch
        values = sensing.read(readings, self._last, self._decision)
        watch.take(values, {*readings, *self._last}, self._last, sensing.withdrawn)
        for name in watch.unread:
            self._journal.note(self.fallback, "fallback for", name)
        self.in_force = watch.in_force()
        for name in self.in_force:
            self._journal.note(name, "alarm", self.actions[name].alarm or self.rules[name].condition)
        return {name: self.actions[name] for name in self.in_force}

    def _corridors(self, in_force: Mapping[str, Action], limits: Limits) -> dict[str, tuple[str, Range]]:
        """By input: the first rule that narrows its range, and the range that all leave it."""
        permits, last = self._permits, self._last
        wishes, corridors = wished_ranges(in_force, self._decided), {}
        # What the controller does for a rule's sake is bound by the authority, before any other wish.
        aiming = redirecting(in_force, self._decided)[:1]
        bound = {name: permits.leeway(name, (last.get(name, low),) * 2) for name, (low, _) in permits.authority.items()}
        for name in wishes | (bound if aiming else {}):
            own, first = wishes.get(name, {}), [bound[name]] if aiming and name in bound else []
            ends = permits.corridor(name, [*first, *own.values()], last.get(name), limits)
            corridors[name] = [*own, *aiming][0], ends
        return corridors

    def _amend(
        self, decision: Decision, corridors: Mapping[str, tuple[str, Range]], limits: Limits
    ) -> tuple[Decision, dict[str, float]]:
        """A controller need not heed limits, so they are enforced here, before any region is avoided."""
        permits, last, ranges, allowed, inputs = self._permits, self._last, {}, {}, {}
        omitted = {name: ends[0] for name, (_, ends) in corridors.items()}
        omitted |= {name: value for name, value in last.items() if name in self._named_inputs}
        for name, own in (omitted | decision.inputs).items():
            # A plain function answers a missing reading with NaN.
            own = last[name] if self._watch.unread and name in last and pd.isna(own) else own
            require_finite(own, f"The controller's value for {name!r}")
            rule, ends = corridors.get(name, ("", UNLIMITED))
            if self._watch.falls_back_on("hold") and name in last:
                held = clipped(last[name], ends if rule else permits.bounds(name, limits))
                rule, ends = rule or self.fallback, (held, held)
            reach, pinned = permits.reach(name, last.get(name), limits), ends[0] == ends[1]
            ranges[name] = ends if rule else permits.bounds(name, limits)
            allowed[name] = clipped(ends[0], reach), clipped(ends[1], reach)
            inputs[name], bounds = clipped(own, allowed[name]), permits.bounds(name, limits)
            binding = [end for end in ends if math.isclose(inputs[name], end) and (end not in bounds or pinned)]
            if rule and binding:
                # A solver leaves an input a rounding error away from its limit.
                inputs[name], before = binding[0], math.nan if math.isclose(own, binding[0]) else own
                self._journal.note(rule, "override" if pinned else "limit", name, before, binding[0])
        if self._avoidance is None:
            return decision, inputs
        return self._avoidance.amend(decision, inputs, ranges, allowed, self._watch, self._journal)
