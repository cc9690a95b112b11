"""The three kinds of work in a study: a fit, a check of a controller, and a run. Each leaves one file."""

import json
import random
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpmpc.data.files import Scratch
from gpmpc.dynamics.learned import LearnedModel
from gpmpc.dynamics.loading import load
from gpmpc.errors import GpmpcError
from gpmpc.study.controllers import MONTE_CARLO, nmpc
from gpmpc.study.execution.isolation import Stopped, Watchdog
from gpmpc.study.execution.outcome import Outcome
from gpmpc.study.provenance import digest, table_digest, versions
from gpmpc.study.settings.controllers import ControllerSettings, NMPCSettings
from gpmpc.study.settings.paths import changed, plain
from gpmpc.study.trial import Trial, fitted

BUILDING = 10
"""Building a controller may take this many times as long as a step."""


@dataclass(frozen=True, eq=False)
class Fit:
    """Of a model."""

    shared: pd.DataFrame
    options: dict[str, Any]

    def name(self) -> str:
        return f"models/{digest([table_digest(self.shared), self.options, versions()])[:32]}.gpmpc"

    def do(self) -> bytes:
        folder = Scratch()
        fitted(self.shared, self.options).save(path := folder.path / "model")
        return path.read_bytes()

    def stopped(self, stop: Stopped) -> bytes:
        raise GpmpcError(f"The process that fitted the model died, perhaps for want of memory. {stop.args[1]}")

    def read(self, path: Path) -> LearnedModel:
        return load(path)


@dataclass(frozen=True, eq=False, slots=True)
class _Closed:
    """Work on a closed loop."""

    shared: Trial
    controller: ControllerSettings
    scenario: str
    risk: float | None

    def _key(self, *more: object) -> str:
        trial, own = self.shared, self.controller
        rules = own.supervisor and trial.study.rules
        parts = [own.options("tune"), rules, self.scenario, trial.study.scenario.get(self.scenario), self.risk, *more]
        return trial.sources.key([trial.identity, plain(parts)])[:32]

    def _watchdog(self) -> Watchdog:
        return Watchdog(BUILDING * self.shared.study.timeout, self.shared.study.timeout)


class Check(_Closed):
    """That one of gpmpc's controllers takes a step, so that a mistake in its settings shows before any run.

    It gives the changes to the settings that put back-offs tuned by Monte Carlo in place.
    """

    def name(self) -> str:
        return f"checks/{self._key()}.json"

    def do(self) -> bytes:
        trial, own, changes = self.shared, self.controller, {}
        if isinstance(own, NMPCSettings) and (own.calibration or trial.study.control.calibration) == MONTE_CARLO:
            changes["calibration"] = [rule.factor for rule in nmpc(trial, own, self.risk, self.scenario).back_offs]
        try:
            with self._watchdog() as watchdog:
                trial.run(changed(own, changes), self.scenario, 0, self.risk, steps=1, each_step=watchdog.beat)
        except GpmpcError:
            raise
        except (Exception, SystemExit):
            pass  # A crash in a user's code is for the runs to record.
        return json.dumps(changes).encode()

    def stopped(self, stop: Stopped) -> bytes:
        return b"{}"

    def read(self, path: Path) -> dict[str, Any]:
        return json.loads(path.read_bytes())


@dataclass(frozen=True, eq=False, slots=True)
class Job(_Closed):
    """One run. Its trajectory is kept if it is `traced`."""

    seed: int
    traced: bool = False

    def name(self) -> str:
        return f"runs/{self._key(self.seed, self.traced)}.parquet"

    def do(self) -> bytes:
        # A user's controller that draws from the global generators must not depend on what ran before it.
        random.seed(self.seed)
        np.random.seed(self.seed)  # noqa: NPY002
        try:
            with self._watchdog() as watchdog:
                run = self.shared.run(self.controller, self.scenario, self.seed, self.risk, each_step=watchdog.beat)
                outcome, trajectory = Outcome.of(run), run.frame if self.traced else None
        except (Exception, SystemExit) as error:
            failure = f"{type(error).__name__}: {error}".splitlines()[0][:300]
            detail = "".join(traceback.format_exception(error, limit=-4))[-2000:]
            outcome, trajectory = Outcome(failure=failure, detail=detail), None
        return outcome.file(trajectory)

    def stopped(self, stop: Stopped) -> bytes:
        (hung, where), timeout = stop.args, self.shared.study.timeout
        # The last thread in the dump is the main one, with its innermost call first.
        detail = "\n".join(where.rpartition("most recent call first):")[2].strip().splitlines()[:4])
        if hung:
            return Outcome(failure=f"hang: no step ended within {timeout:g} s", detail=detail, timeout=timeout).file()
        return Outcome(failure="crash: its process died", detail=detail).file()

    def read(self, path: Path) -> Outcome | None:
        """A run that hung is due again once it is given longer."""
        outcome = Outcome.read(path)
        return None if outcome.timeout is not None and outcome.timeout < self.shared.study.timeout else outcome


Task = Fit | Check | Job
