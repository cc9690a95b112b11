"""Running sensor validation: on the readings as they come, or on a log's column."""

import math
import operator
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import casadi as ca
import numpy as np

from gpmpc.data.sensors import Sensor, Verdict
from gpmpc.data.validation.state import Evidence, Prior, State
from gpmpc.data.validation.step import validation_step
from gpmpc.symbolic import Array, Routine, Workspace

VERDICTS = list(Verdict)
BLOCK = 256
"""A log is judged this many rows to a call."""


class Validator:
    """Judges the readings of several signals, step by step.

    Attributes:
        verdicts: On the latest readings.
        revisions: For each signal, how many of its readings before that one have now got the same verdict.
    """

    def __init__(self, names: Sequence[str], prior: Prior, sensors: Mapping[str, Sensor]) -> None:
        self.names = tuple(names)
        self._space = space = Workspace()
        prior_table, codes = _declared(prior, [sensors.get(name, Sensor()) for name in names])
        space.add("prior", prior_table)
        space.add("codes", codes)
        space.add("state", _table(State(), len(names)))
        for field, column in zip(Evidence._fields, _table(Evidence(math.nan), len(names)).T, strict=True):
            space.add(field, column)
        evidence = ca.hcat([space.symbol(field) for field in Evidence._fields])
        step = validation_step(*codes.shape)
        state, verdicts, revisions = step(space.symbol("state"), evidence, space.symbol("prior"), space.symbol("codes"))
        self._routine = space.routine(next_state=state, results=ca.vertcat(verdicts, revisions))
        self._reading, self._results = space["reading"], space["results"]
        self._state, self._next_state = space["state"], space["next_state"]
        self.reset()

    def reset(self) -> None:
        """Forget all readings."""
        self._state[:] = _table(State(), len(self.names))
        self._readings: Sequence[float] = ()
        self.verdicts = [Verdict.SOUND] * len(self.names)
        self.revisions = [0] * len(self.names)

    def tell(self, **evidence: Any) -> None:
        """Set fields of the `Evidence`. They stand until they are set again."""
        for field, values in evidence.items():
            self._space[field][:] = values

    def heeds_limits(self, readings: Sequence[float]) -> bool:
        """Whether `alarming` is worth finding for these readings: for a repeat, or after a doubt."""
        return any(self.verdicts) or any(map(operator.eq, readings, self._readings))

    def judge(self, readings: Sequence[float]) -> list[Verdict]:
        """Take one step, in which a missing reading is NaN."""
        self._reading[:] = self._readings = readings
        self._routine.run()
        self._state[:] = self._next_state
        if any(results := self._results.tolist()):
            self.verdicts = [VERDICTS[int(code)] for code in results[: len(readings)]]
            self.revisions = list(map(int, results[len(readings) :]))
        else:
            self.verdicts, self.revisions = [Verdict.SOUND] * len(readings), [0] * len(readings)
        return self.verdicts

    def remembered(self, field: str) -> list[float]:
        """A field of the `State`."""
        return self._state[:, State._fields.index(field)].tolist()

    def findings(self) -> dict[str, Verdict]:
        """The latest verdicts that a status tells of."""
        if not any(self.verdicts):
            return {}
        judged = zip(self.names, self.verdicts, strict=True)
        return {name: verdict for name, verdict in judged if verdict > Verdict.REPEATED and verdict != Verdict.MISSING}


def log_verdicts(evidence: Evidence, prior: Prior, sensor: Sensor, state: State) -> np.ndarray:
    """The final verdict on each of one signal's readings, none of which is missing."""
    rows = len(evidence.reading)
    padded = np.vstack([_table(evidence, rows), _table(Evidence(math.nan), -rows % BLOCK)])
    prior_table, codes = _declared(prior, [sensor])
    arrays = {
        "state": _table(state, 1),
        "evidence": np.zeros(padded[:BLOCK].size),
        "prior": prior_table,
        "codes": codes,
    }
    results = {"next_state": arrays["state"].copy(), "verdicts": np.zeros(BLOCK), "revisions": np.zeros(BLOCK)}
    routine = Routine(_block_step(codes.size), list(arrays), list(results), arrays | results)
    verdicts, revisions = np.zeros((2, len(padded)), dtype=int)
    for start in range(0, rows, BLOCK):
        block = slice(start, start + BLOCK)
        arrays["evidence"][:] = padded[block].ravel()
        routine.run()
        arrays["state"][:] = results["next_state"]
        verdicts[block] = results["verdicts"]
        revisions[block] = results["revisions"]
    counted = np.flatnonzero(verdicts != Verdict.INVALID)
    for position in np.flatnonzero(revisions[counted]):
        row = counted[position]
        verdicts[counted[max(position - revisions[row], 0) : position]] = verdicts[row]
    return verdicts[:rows]


@cache
def _block_step(codes: int) -> ca.Function:
    step = validation_step(1, codes)
    state, _, prior, listed = (ca.MX.sym("given", step.sparsity_in(index)) for index in range(4))
    evidence = ca.MX.sym("evidence", 1, BLOCK * len(Evidence._fields))
    states, verdicts, revisions = step.mapaccum(BLOCK, {"base": -1})(state, evidence, prior, listed)
    return ca.Function("validate", [state, evidence, prior, listed], [states[:, -state.numel() :], verdicts, revisions])


def _declared(prior: Prior, sensors: Sequence[Sensor]) -> tuple[Array, Array]:
    """The prior's table with what the sensors declare, and a row of codes for each, filled up with NaN."""
    codes = np.full((len(sensors), max([1, *(len(sensor.codes) for sensor in sensors)])), np.nan)
    for row, sensor in zip(codes, sensors, strict=True):
        row[: len(sensor.codes)] = sensor.codes
    resolutions = [sensor.resolution or math.nan for sensor in sensors]
    prior = prior._replace(
        bottom=[sensor.range[0] for sensor in sensors],
        top=[sensor.range[1] for sensor in sensors],
        least_valid=[sensor.valid_range[0] for sensor in sensors],
        greatest_valid=[sensor.valid_range[1] for sensor in sensors],
        resolution=np.where(np.isnan(resolutions), prior.resolution, resolutions),
    )
    return _table(prior, len(sensors)), codes


def _table(fields: tuple[Any, ...], rows: int) -> Array:
    """A column for each field, which may be one value for all rows."""
    table = np.empty((rows, len(fields)))
    for column, values in zip(table.T, fields, strict=True):
        column[:] = values
    return table
