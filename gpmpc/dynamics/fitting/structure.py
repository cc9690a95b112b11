"""What a caller may fix of a model's structure, and the candidates that this leaves."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from scipy.linalg import LinAlgError

from gpmpc.data.preparation import Roles
from gpmpc.dynamics.fitting.draft import Design
from gpmpc.dynamics.fitting.hybrid import HybridFit, require_matching
from gpmpc.dynamics.fitting.lagged import LaggedFit
from gpmpc.dynamics.fitting.lags import Lags, choose_lags, needed_rows, usable_rows
from gpmpc.dynamics.fitting.search import CLEAR_LEAD, DESIGNS, Fixed, Found, Search
from gpmpc.dynamics.fitting.statespace import StateSpaceFit
from gpmpc.dynamics.fitting.task import Fit, Task
from gpmpc.dynamics.physics import Physics
from gpmpc.errors import DataError, SettingsError, require_count, require_known
from gpmpc.progress import Progress

KINDS = ("arx", "linear", "lagged", "state-space", "hybrid")
PLACES = ("inputs", "state", "output")
MOST_THREADS = 2
"""The search's loops release Python's lock, but what lies between them does not, so more threads gain nothing."""

_SUITED = {
    "lags": ("arx", "lagged"),
    "kernel": ("lagged",),
    "order": ("linear", "state-space"),
    "gps": ("state-space",),
    "delays": ("arx", "linear", "lagged", "state-space"),
    "physics": ("hybrid",),
}


@dataclass(frozen=True)
class Structure:
    """The arguments of `fit_dynamics` that concern the structure. What is `None` is chosen from the data."""

    roles: Roles
    kind: str | None
    order: int | None
    gps: Sequence[str] | None
    lags: int | None
    delays: Mapping[str, int] | None
    kernel: str | None
    max_basis: int | None
    physics: Physics | None

    def __post_init__(self) -> None:
        require_known([self.kind or KINDS[0]], KINDS, "kind of model")
        require_known(self.gps or (), PLACES, "place for a GP")
        require_known(self.delays or (), self.roles.inputs + self.roles.disturbances, "input or disturbance")
        for name in ("order", "lags"):
            if getattr(self, name) is not None:
                require_count(getattr(self, name), name)
        for name, steps in (self.delays or {}).items():
            require_count(steps, f"The dead time of {name!r}", least=0)
        if self.gps is not None and not self.gps:
            raise SettingsError('gps is empty. For a model without any, pass kind="linear".')
        if self.physics is not None:
            require_matching(self.physics, self.roles)
        elif self.kind == "hybrid":
            raise SettingsError("A hybrid model needs its equations. Pass them as physics.")
        if not self.kinds:
            given = [name for name in ("kind", *_SUITED) if getattr(self, name) is not None]
            suited = "; ".join(f"{name} suits {' and '.join(_SUITED[name])}" for name in given if name in _SUITED)
            raise SettingsError(f"No kind of model takes {' with '.join(given)}: {suited}. Leave one out.")

    @property
    def kinds(self) -> list[str]:
        """Those that suit all that was fixed. Giving the lags asks for the lagged GP."""
        named = self.kind or ("lagged" if self.lags else None)
        kinds = [kind for kind in KINDS if named in (None, kind) and (kind != "hybrid" or self.physics)]
        return [
            kind
            for kind in kinds
            if all(kind in suited for name, suited in _SUITED.items() if getattr(self, name) is not None)
        ]

    def candidates(self, task: Task, tell: Progress) -> tuple[dict[str, Fit], list[str]]:
        """A fit of each kind that the rows allow, and a sentence on the search for each output."""
        if self.physics:
            tell("Fitting the physical parameters and the GP", 0, 0)
            return {"hybrid": HybridFit.start(task, self.physics)}, []
        fits, choices = self._responses(task, tell) if {"linear", "state-space"} & set(self.kinds) else ({}, [])
        if {"arx", "lagged"} & set(self.kinds) and (lags := self._lags(task, required=not fits)):
            fits["arx"] = LaggedFit(task, lags, "linear", self.max_basis)
            fits["lagged"] = LaggedFit(task, lags, self.kernel or "linear + se", self.max_basis)
        return {kind: fits[kind] for kind in self.kinds if kind in fits}, choices

    @property
    def _delays(self) -> tuple[int, ...] | None:
        given = self.roles.inputs + self.roles.disturbances
        return None if self.delays is None else tuple(int(self.delays.get(name, 0)) for name in given)

    def _lags(self, task: Task, *, required: bool) -> Lags | None:
        series, depth = task.smoothed, int(self.lags or 1)
        delays = self._delays or (0,) * series.given.shape[1]
        usable, needed = usable_rows(series, depth, max(delays)), needed_rows(series, depth)
        if usable >= needed:
            return Lags(depth, (delays,) * len(self.roles.outputs)) if self.lags else choose_lags(series, self._delays)
        if required:
            raise DataError(
                f"Too few rows: {len(self.roles.names)} signals with lags={depth} need {needed} that are complete and "
                f"follow their lags without a gap, and the log has {usable}. Use a longer log, fewer signals or lags, "
                'or kind="state-space", which needs no complete rows.'
            )
        return None

    def _responses(self, task: Task, tell: Progress) -> tuple[dict[str, Fit], list[str]]:
        fixed, series = Fixed(self.order, self._delays, self._designs), task.smoothed
        with_gps, insist = "state-space" in self.kinds, "linear" not in self.kinds
        found, leads = [], []
        with ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_THREADS)) as pool:
            for output, name in enumerate(self.roles.outputs):
                tell(f"Searching the response of {name}", output, len(self.roles.outputs) + 1)
                try:
                    search = Search(series.of_output(output), fixed, pool)
                    found.append(search.run(gps=with_gps, insist=insist))
                except LinAlgError as error:
                    raise DataError(f"No response of {name!r} could be fitted ({error}). See gpmpc inspect.") from error
                leads.append(search.lead)
        fits: dict[str, Fit] = {"linear": StateSpaceFit(task, [each.linear for each in found], leads)}
        if insist or any(each.best is not each.linear for each in found):
            fits["state-space"] = StateSpaceFit(task, [(insist and each.curved) or each.best for each in found], leads)
        return fits, [f"{name}: {_sentence(each)}" for name, each in zip(self.roles.outputs, found, strict=True)]

    @property
    def _designs(self) -> tuple[Design, ...]:
        if self.gps is None:
            return DESIGNS
        states = ("x", "xu") if "state" in self.gps else ("",)
        return tuple(Design(state, inputs="inputs" in self.gps, output="output" in self.gps) for state in states)


def _sentence(found: Found) -> str:
    if not found.curved:
        return f"tried {found.tried}"
    return f"tried {found.tried}; GPs lead by {np.round(found.lead):.0f} in −2 log evidence, and need {CLEAR_LEAD}"
