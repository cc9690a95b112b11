"""The plant or the log that a study is about, with the scenarios that it defines."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpmpc.control.chance import limits_in
from gpmpc.control.formulas import Formula
from gpmpc.data.faults import sound_values
from gpmpc.data.records import has_clock, row_times, time_unit
from gpmpc.data.tables import read_table
from gpmpc.errors import DataError, SettingsError, require_known, respelt
from gpmpc.simulation.excitation import excite
from gpmpc.simulation.plant import Plant
from gpmpc.simulation.scenarios import Replay, Scenario
from gpmpc.study.file import located
from gpmpc.study.holdout import training_rows
from gpmpc.study.provenance import name_of
from gpmpc.study.settings.study import Study
from gpmpc.study.sources import Sources


def own_plant(study: Study, sources: Sources) -> Plant:
    """The simulated plant as its maker defines it."""
    plant = sources.plant(study.plant)
    if not isinstance(plant, Plant):
        raise SettingsError(
            f"{study.plant} gives a {type(plant).__name__}. Name a Plant, or a function that makes one."
        )
    return plant


def with_scenarios(plant: Plant, study: Study, sources: Sources) -> Plant:
    """The plant, with the study's scenarios after its own."""

    def replayed(path: Path, column: str) -> Replay:
        return _replay(_table(sources.file(path), sources.digests[name_of(path)]), column, plant)

    # A log's model needs its noise and its measured disturbances in every scenario.
    usual = plant.scenario(None) if study.log else Scenario()
    defined = {
        name: own if isinstance(own, Scenario) else own.build(plant.scenario(own.base or usual), replayed)
        for name, own in study.scenario.items()
    }
    return replace(plant, scenarios={**plant.scenarios, **defined}) if defined else plant


def scenario_names(study: Study, plant: Plant) -> list[str]:
    """Those to run, each checked against the plant and the task. `plant` has the study's scenarios."""
    names = study.scenarios or list(study.scenario) or list(plant.scenarios)[:1]
    retuned = [name for settings in study.controllers.values() for name in settings.retuned or ()]
    require_known([*names, *retuned], plant.scenarios, "scenario")
    for name in names:
        tracked = [term.track for term in study.control.objective if term.track]
        require_known(plant.scenario(name).targets, tracked, "tracked signal")
    return names


def collected(study: Study, sources: Sources) -> tuple[pd.DataFrame, int]:
    """The log, and how many of its rows are fitted on."""
    if study.log is not None:
        path = located(study.log.path, study.folder)
        log = _table(path, sources.hashes.get(str(path)), **study.log.options("path", "holdout"))
        return log, training_rows(len(log), study.log.holdout)
    plant, rows = with_scenarios(own_plant(study, sources), study, sources), study.excitation.rows
    options: dict[str, Any] = {"scenario": training_scenario(study, plant)} | study.excitation.options("rows")
    # A third more is collected, to validate the model on.
    return excite(plant, rows=rows + rows // 3, **options), rows


def training_scenario(study: Study, plant: Plant) -> str | None:
    """The first scenario. One that the study defines is a trial, so the model sees only its base."""
    first = scenario_names(study, plant)[0]
    return getattr(study.scenario[first], "base", None) if first in study.scenario else first


def model_options(study: Study, sources: Sources) -> dict[str, Any]:
    """The arguments of `fit_dynamics`."""
    options, control = _with_roles(study, sources), study.control
    if control.sensors is None:
        return options
    signals = [name for role in ("outputs", "inputs", "disturbances") for name in options.get(role, ())]
    if isinstance(control.sensors, dict):
        others = () if study.log else (*own_plant(study, sources).noise, *own_plant(study, sources).measured)
        require_known(control.sensors, dict.fromkeys([*signals, *others]), "signal in sensors")
    return options | {"sensors": control.sensors_of(signals)}


def _with_roles(study: Study, sources: Sources) -> dict[str, Any]:
    given = study.model.options()
    if study.log is not None:
        return given
    plant, control = own_plant(study, sources), study.control
    signals = [*plant.noise, *plant.physics.inputs, *plant.measured]
    parts = [*limits_in(each.build() for each in control.constraints), *(term.build() for term in control.objective)]
    named = {name for part in parts for name in Formula.compile(part.signal, signals).signals}
    if "outputs" in given:
        return {"inputs": list(plant.physics.inputs)} | given
    roles = {"outputs": [name for name in plant.noise if name in named], "inputs": list(plant.physics.inputs)}
    return roles | {"disturbances": list(plant.measured)} | given


@lru_cache(maxsize=4)
def _table(path: Path, _digest: str | None, **options: Any) -> pd.DataFrame:
    return read_table(path, **options)


def _replay(log: pd.DataFrame, column: str, plant: Plant) -> Replay:
    """A log with a clock is taken at the plant's step, and one without it row by row."""
    values = sound_values(log, [respelt(column, log.columns)])[:, 0]
    if (known := np.isfinite(values)).sum() < 2:
        raise DataError(f"Column {column!r} has fewer than two usable values to replay. Choose another.")
    times, step = np.arange(float(len(log))), 1.0
    if has_clock(log):
        times, step = row_times(log), plant.physics.dt * _per_plant_unit(time_unit(log), plant.units.get("time"))
    return Replay(np.interp(np.arange(times[0], times[-1] + step / 2, step), times[known], values[known]))


def _per_plant_unit(logged: str, own: str | None) -> float:
    seconds = {"s": 1.0, "min": 60.0, "h": 3600.0}
    return seconds[own] / seconds[logged] if logged in seconds and own in seconds else 1.0
