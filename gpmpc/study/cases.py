"""Each controller in each scenario, checked and tuned."""

import json
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from gpmpc.progress import Progress
from gpmpc.study.execution.lab import Lab
from gpmpc.study.execution.tasks import Check, Job
from gpmpc.study.knobs import Knob
from gpmpc.study.settings.controllers import ControllerSettings, OwnSettings
from gpmpc.study.settings.paths import changed
from gpmpc.study.trial import Trial
from gpmpc.study.tuning import Tuned, tuned, with_knobs

MOST_SEARCHES = 64
"""So many controllers are tuned side by side."""


@dataclass(frozen=True, eq=False)
class Case:
    """A controller in a scenario, at one `point` of the sweep, asked for the study's own risks or for another."""

    trial: Trial
    controller: str
    scenario: str
    point: Mapping[str, Any]
    settings: ControllerSettings
    knobs: Sequence[Knob] = ()
    tuning: Tuned | None = None
    risk: float | None = None

    @property
    def labels(self) -> dict[str, Any]:
        """The columns that tell it apart in a table."""
        swept = {
            path: value if isinstance(value, str | int | float) else json.dumps(value, default=str)
            for path, value in self.point.items()
        }
        return {"controller": self.controller, "scenario": self.scenario, **swept}

    def job(self, seed: int, *, traced: bool = False) -> Job:
        """Its run on one seed."""
        return Job(self.trial, self.settings, self._first_alike, self.risk, seed, traced)

    def moved_to(self, trial: Trial, risk: float | None = None) -> "Case":
        """With the values that it was tuned to, but in another trial or at another risk."""
        own, _ = with_knobs(trial, trial.study.controllers[self.controller].within(self.scenario), self.scenario)
        return replace(self, trial=trial, settings=changed(own, self.tuning.values if self.tuning else {}), risk=risk)

    @cached_property
    def _first_alike(self) -> str:
        """An oracle, the dearest to run, waits for no assay, so scenarios that differ only in those are one to it."""
        if self.settings.kind != "oracle":
            return self.scenario
        seen = {name: replace(self.trial.plant(0).scenario(name), assays={}) for name in self.trial.scenarios()}
        return next(name for name in seen if seen[name] == seen[self.scenario])


def cases_of(trial: Trial, point: Mapping[str, Any]) -> list[Case]:
    """In the study's order of scenarios, and then of controllers."""
    return [
        Case(trial, name, scenario, point, *with_knobs(trial, settings.within(scenario), scenario))
        for scenario in trial.scenarios()
        for name, settings in trial.study.controllers.items()
    ]


def checked(cases: Sequence[Case], lab: Lab) -> list[Case]:
    """A mistake in any controller's settings should show now, and not after the runs before it."""
    ours = [case for case in cases if not isinstance(case.settings, OwnSettings)]
    checks = (Check(case.trial, case.settings, case.scenario, case.risk) for case in ours)
    changes = dict(zip(ours, lab.results(checks, "Checking the controllers"), strict=True))
    return [
        replace(case, settings=changed(case.settings, changes[case])) if changes.get(case) else case for case in cases
    ]


def all_tuned(cases: Sequence[Case], lab: Lab, tell: Progress) -> list[Case]:
    """Each search has a thread, which only waits for its runs."""

    def search(case: Case) -> Case:
        def run(settings: ControllerSettings, seeds: range) -> list[Any]:
            return lab.results(map(replace(case, settings=settings).job, seeds))

        found = tuned(case.trial, case.settings, case.knobs, run)
        return replace(case, settings=found.settings, tuning=found)

    threads = ThreadPoolExecutor(MOST_SEARCHES)
    try:
        searches = {case: threads.submit(search, case) for case in cases if case.knobs}
        if searches:
            tell("Tuning the controllers", 0, len(searches))
        for done, finished in enumerate(as_completed(searches.values()), 1):
            tell(f"Tuned {finished.result().controller}", done, len(searches))
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
    return [searches[case].result() if case in searches else case for case in cases]
