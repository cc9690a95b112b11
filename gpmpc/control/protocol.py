"""What every controller offers, so that any one can wrap or replace another."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Protocol, Self, runtime_checkable

import numpy as np
import pandas as pd

from gpmpc.data.sensors import Sensor, Verdict
from gpmpc.data.signals import Signals
from gpmpc.errors import SettingsError, require_count, require_known
from gpmpc.symbolic import Array

Readings = Mapping[str, float]
Schedules = Mapping[str, float | Sequence[float]]
"""By signal, one value, or one for each coming step. The last value is held."""

Limits = Mapping[str, tuple[float | None, float | None]]
"""By signal, (lower, upper). `None` leaves that side as it is."""


class Late(float):
    """A reading of a sample that was taken `steps` steps ago. To a controller that does not ask, it is a float."""

    steps: int

    def __new__(cls, value: float, steps: int = 0) -> Self:
        require_count(steps, "A late reading's age in steps", least=0)
        reading = super().__new__(cls, value)
        reading.steps = steps
        return reading

    def __repr__(self) -> str:
        return f"Late({float(self)}, steps={self.steps})"


class Handles(NamedTuple):
    """What a controller's `handles` tell a supervisor.

    Attributes:
        inputs: Its hard limits: (lower, upper, the largest change in a step) by input.
        check: Refuses a step's `targets` and `limits` on outputs if it could not follow them.
        sensors: The signals whose readings it validates, with what is declared of each.
    """

    inputs: Mapping[str, tuple[float, float, float]]
    check: Callable[[Schedules, Limits], None]
    sensors: Mapping[str, Sensor] = {}


def plain_handles(
    inputs: Mapping[str, tuple[float, float, float]],
    tracked: Sequence[str] = (),
    sensors: Mapping[str, Sensor] | None = None,
) -> Handles:
    """For a controller that has set points for the `tracked` signals, and no limit on an output."""
    return Handles(inputs, partial(_require_tracked, tracked), sensors or {})


def _require_tracked(tracked: Sequence[str], targets: Schedules, limits: Limits) -> None:
    require_known(targets, tracked, "tracked signal")
    require_known(limits, (), "input, or output with a limit,")


class Outlook(NamedTuple):
    """A controller's prediction in internal units, with a column per step ahead."""

    outputs: Signals
    inputs: Signals
    present: Array
    means: Array
    stds: Array
    moves: Array

    def next_reading(self) -> tuple[Array, Array]:
        """The mean and standard deviation of the next readings, in physical units."""
        return self.outputs.unscale(self.means[:, 0]), self.stds[:, 0] * self.outputs.spread


@dataclass(frozen=True, slots=True)
class Decision:
    """One control step's result.

    Attributes:
        inputs: The values to apply now.
        ok: False if the controller failed, and `inputs` is its fallback.
        status: What happened, in words.
        iterations: How many the solver took.
        verdicts: By signal, on each reading that was distrusted or at an end of its scale.
    """

    inputs: dict[str, float]
    ok: bool = True
    status: str = "ok"
    iterations: int = 0
    outlook: Outlook | None = field(default=None, repr=False, compare=False)
    verdicts: Mapping[str, Verdict] = field(default_factory=dict, repr=False)

    @property
    def plan(self) -> pd.DataFrame | None:
        """The predicted log from now (row 0) to the horizon, or `None` if this step made no prediction.

        It has a column per input and output, and `<output>_std` for the spread that the back-offs use.
        """
        if self.outlook is None:
            return None
        outputs, inputs, present, means, stds, moves = self.outlook
        table = np.hstack(
            [
                inputs.unscale(np.vstack([moves.T, moves[:, -1]])),
                np.vstack([present, outputs.unscale(means.T)]),
                np.vstack([np.zeros(len(outputs)), stds.T * outputs.spread]),
            ]
        )
        table[0, : len(inputs)] = [self.inputs[name] for name in inputs.names]
        names = [*inputs.names, *outputs.names, *(f"{name}_std" for name in outputs.names)]
        return pd.DataFrame(table, columns=names).rename_axis("step")


@runtime_checkable
class Controller(Protocol):
    """A new controller is ready without a `reset`."""

    def reset(self, inputs: Readings | None = None, history: pd.DataFrame | None = None) -> None:
        """Forget the past. `inputs` are those now applied, and `history` is the log up to the last step."""

    def step(
        self,
        readings: Readings,
        *,
        applied: Readings | None = None,
        targets: Schedules | None = None,
        limits: Limits | None = None,
        preview: Schedules | None = None,
    ) -> Decision:
        """Decide the inputs for this step. The options hold for this step alone.

        Args:
            readings: The outputs and measured disturbances now.
            applied: The inputs since the last step, where they differ from what was decided.
            targets: Other set points.
            limits: Other limits on outputs, or other bounds on inputs.
            preview: The disturbances from the next step on. Without it they are held.
        """


Policy = Callable[[Readings], Readings]


@dataclass(frozen=True)
class FunctionController:
    """A plain function from readings to inputs, as a controller."""

    policy: Policy
    handles = plain_handles({})

    def reset(self, inputs: Readings | None = None, history: pd.DataFrame | None = None) -> None:
        """A function has nothing to forget."""

    def step(self, readings: Readings, **_: object) -> Decision:
        """Call the function."""
        inputs = self.policy(readings)
        if not hasattr(inputs, "keys"):
            raise SettingsError(f"The controller returned {inputs!r}. Return the inputs by name, in a dict.")
        return Decision(dict(inputs))


def as_controller(controller: Controller | Policy) -> Controller:
    """`controller` itself, or a function wrapped as one."""
    if isinstance(controller, Controller):
        return controller
    if callable(controller):
        return FunctionController(controller)
    raise SettingsError(
        f"A {type(controller).__name__} is not a controller. Give an object with reset() and step(), "
        "or a function from readings to inputs."
    )
