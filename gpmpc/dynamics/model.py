"""The one form of every dynamic model, which is all that the estimator and the controller see."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property

import casadi as ca
import numpy as np
import pandas as pd

from gpmpc.arguments import checked
from gpmpc.data.preparation import Roles
from gpmpc.data.sensors import Sensor
from gpmpc.data.signals import Signals
from gpmpc.dynamics.biases import on_physical_states
from gpmpc.dynamics.calibration import Calibration
from gpmpc.dynamics.forecast import Forecast, forecast
from gpmpc.dynamics.propagation.transition import Propagation
from gpmpc.dynamics.rest import Start
from gpmpc.dynamics.stages import Causes, Stepper, Term, constants
from gpmpc.gp.belief import Belief
from gpmpc.symbolic import Array


class Model(ABC):
    """A stochastic state-space model with named signals.

    A kind of model writes its equations in `advance` and `read`, in internal units, and lists its GPs in `terms`.
    Its `stepper` then evaluates and differentiates them.

    Attributes:
        outputs: What the sensors read. Each has a bias, which the estimator follows.
        inputs: What a controller sets.
        disturbances: What is measured, but not set.
        dt: The time of one step.
        clocked: Whether `dt` is known. If not, every log is taken to have the right step.
        clean: Whether spikes, codes and stuck readings are taken out of the logs that it is given.
        held: The outputs that are slow assays. A repeat of one is no new reading.
        sensors: What was declared of its signals' instruments.
        calibration: What held-out errors said about the model's intervals.
    """

    outputs: Signals
    inputs: Signals
    disturbances: Signals
    dt: float
    clocked: bool = True
    clean: bool = False
    held: tuple[str, ...] = ()
    sensors: Mapping[str, Sensor] = {}
    calibration: Calibration | None = None

    @property
    @abstractmethod
    def state_size(self) -> int:
        """The length of x."""

    @property
    @abstractmethod
    def process_variances(self) -> Array:
        """The variance of each independent noise that `advance` takes."""

    @property
    @abstractmethod
    def sensor_variances(self) -> Array:
        """The variance of each output's reading about `read`."""

    @abstractmethod
    def advance(self, state: ca.SX, inputs: ca.SX, disturbances: ca.SX, causes: Causes) -> ca.SX:
        """x[k+1], from x[k], u[k] and d[k]."""

    @abstractmethod
    def read(self, state: ca.SX, inputs: ca.SX, disturbances: ca.SX, causes: Causes) -> ca.SX:
        """y[k] without sensor noise, from x[k], u[k−1] and d[k]. It may use the weights and the biases."""

    @abstractmethod
    def initial_state(self, rows: Array) -> Start:
        """The estimate of x at the last of up to `lead + 1` rows, if the plant rested before the first.

        The rows hold the outputs, which may be missing, the inputs and the disturbances, in internal units.
        """

    @property
    def lead(self) -> int:
        """How many earlier rows the state remembers."""
        return 0

    @property
    def bias_drift(self) -> Array:
        """The variance of each bias's random walk over one step."""
        return np.zeros(len(self.outputs))

    @property
    def terms(self) -> tuple[Term, ...]:
        """The GPs whose values `advance` takes."""
        return ()

    @property
    def weights(self) -> Array:
        """All that was learned and can be learned further."""
        return np.zeros(0)

    @property
    def beliefs(self) -> tuple[Belief, ...]:
        """How well the weights are known, in consecutive groups that are independent of each other."""
        return ()

    @cached_property
    def draw_roots(self) -> list[Array]:
        """For each belief, S such that ξᵀS is a plausible change of weights, if ξ is standard normal."""
        return [belief.root for belief in self.beliefs]

    @property
    def roles(self) -> Roles:
        """The signals' names."""
        return Roles(self.outputs.names, self.inputs.names, self.disturbances.names)

    @cached_property
    def signals(self) -> Signals:
        """The outputs, the inputs and the disturbances together."""
        return Signals.join([self.outputs, self.inputs, self.disturbances])

    @cached_property
    def stepper(self) -> Stepper:
        """The compiled equations, with each bias where it can be detected."""
        plain = Stepper(self, np.zeros((self.state_size, len(self.outputs))))
        entry = self.place_biases(*plain.at_center(constants(self)))
        return Stepper(self, entry) if entry.any() else plain

    def place_biases(self, a: Array, b: Array, c: Array) -> Array:
        """How the biases (columns) enter the next state, given the linearisation. See `gpmpc.dynamics.biases`."""
        return on_physical_states(a, c)

    def accurate_on(self, *logs: pd.DataFrame) -> "Model":
        """The model to run on these logs. Only one that integrates equations may differ from itself."""
        return self

    def by_belief(self, values: Array) -> list[Array]:
        """Values whose last axis runs over the weights, split into those of each belief."""
        return np.split(values, np.cumsum([belief.size for belief in self.beliefs], dtype=int), axis=-1)[:-1]

    @checked
    def forecast(
        self, past: pd.DataFrame, future: pd.DataFrame, *, propagation: str | Propagation = "taylor"
    ) -> Forecast:
        """Predict the outputs in the rows that follow `past`.

        Args:
            past: Outputs, inputs and disturbances up to now. One row is enough, if the plant was at rest.
            future: The next rows' inputs and disturbances.
            propagation: `"mean"`, `"taylor"`, `"unscented"`, `"moment-matching"`, or a function of your own.
        """
        return forecast(self.accurate_on(past, future), past, future, propagation)
