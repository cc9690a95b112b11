"""Fitting each kind of model that the caller's choices leave open."""

import os
from concurrent.futures import ThreadPoolExecutor

from scipy.linalg import LinAlgError

from gpmpc.dynamics.fitting.hybrid import HybridFit
from gpmpc.dynamics.fitting.lagged import LaggedFit
from gpmpc.dynamics.fitting.lags import Lags, choose_lags, needed_rows, usable_rows
from gpmpc.dynamics.fitting.search import CLEAR_LEAD, Fixed, Found, Search
from gpmpc.dynamics.fitting.statespace import StateSpaceFit
from gpmpc.dynamics.fitting.structure import Structure
from gpmpc.dynamics.fitting.task import Fit, Task
from gpmpc.errors import DataError
from gpmpc.progress import Progress

MOST_THREADS = 2
"""The search's loops release Python's lock, but what lies between them does not, so more threads gain nothing."""


def candidates(structure: Structure, task: Task, tell: Progress) -> tuple[dict[str, Fit], list[str]]:
    """A fit of each kind that the rows allow, and a sentence on the search for each output."""
    if structure.physics:
        tell("Fitting the physical parameters and the GP", 0, 0)
        return {"hybrid": HybridFit.start(task, structure.physics)}, []
    fits, choices = _responses(structure, task, tell) if {"linear", "state-space"} & set(structure.kinds) else ({}, [])
    if {"arx", "lagged"} & set(structure.kinds) and (lags := _lags(structure, task, required=not fits)):
        if task.support.fed_back and fits:
            # Under feedback a few lags cannot tell a dead time from the noise's own dynamics. The search above can.
            lags = lags._replace(delays=tuple(map(tuple, fits["linear"].model.delays.to_numpy().tolist())))
        fits["arx"] = LaggedFit(task, lags, "linear", needed_rows(task.series, lags.depth), structure.device)
        fits["lagged"] = LaggedFit(task, lags, structure.kernel or "linear + se", structure.max_basis, structure.device)
    return {kind: fits[kind] for kind in structure.kinds if kind in fits}, choices


def _lags(structure: Structure, task: Task, *, required: bool) -> Lags | None:
    series, depth = task.smoothed, int(structure.lags or 1)
    delays = structure.fixed_delays or (0,) * series.given.shape[1]
    usable, needed = usable_rows(series, depth, max(delays)), needed_rows(series, depth)
    if usable >= needed:
        return (
            Lags(depth, (delays,) * len(structure.roles.outputs))
            if structure.lags
            else choose_lags(series, structure.fixed_delays)
        )
    if required:
        raise DataError(
            f"Too few rows: {len(structure.roles.names)} signals with lags={depth} need {needed} that are complete and "
            f"follow their lags without a gap, and the log has {usable}. Use a longer log, fewer signals or lags, "
            'or kind="state-space", which needs no complete rows.'
        )
    return None


def _responses(structure: Structure, task: Task, tell: Progress) -> tuple[dict[str, Fit], list[str]]:
    fixed = Fixed(structure.order, structure.fixed_delays, structure.designs)
    with_gps, insist = "state-space" in structure.kinds, "linear" not in structure.kinds
    found, leads = [], []
    with ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_THREADS)) as pool:
        for output, name in enumerate(structure.roles.outputs):
            tell(f"Searching the response of {name}", output, len(structure.roles.outputs) + 1)
            try:
                search = Search(task.of_output(output).smoothed(task.smoothing), fixed, pool)
                found.append(search.run(gps=with_gps, insist=insist))
            except LinAlgError as error:
                raise DataError(f"No response of {name!r} could be fitted ({error}). See gpmpc inspect.") from error
            leads.append(search.lead)
    fits: dict[str, Fit] = {"linear": StateSpaceFit(task, [each.linear for each in found], leads)}
    if insist or any(each.best is not each.linear for each in found):
        fits["state-space"] = StateSpaceFit(task, [(insist and each.curved) or each.best for each in found], leads)
    return fits, [f"{name}: {_sentence(each)}" for name, each in zip(structure.roles.outputs, found, strict=True)]


def _sentence(found: Found) -> str:
    if not found.curved:
        return f"tried {found.tried}"
    score = f"{'lead' if found.advantage > 0 else 'trail'} by {abs(found.advantage):.0f}"
    return f"tried {found.tried}; GPs {score} in −2 log evidence, and need a lead of {CLEAR_LEAD}"
