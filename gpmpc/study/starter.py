"""Writing a first study file from a log's columns."""

import math
from collections.abc import Mapping, Sequence
from os.path import relpath
from pathlib import Path, PurePath
from typing import Any

import pandas as pd

from gpmpc.data.files import write_atomically
from gpmpc.data.preparation import Preparation, Roles
from gpmpc.data.signals import Signals, distinct_names, signal_values
from gpmpc.errors import DataError, SettingsError
from gpmpc.study.templating import TEMPLATES

GUESSED_INPUTS = 4


def write_starter(
    log: pd.DataFrame,
    log_path: Path,
    study_path: Path,
    *,
    outputs: Sequence[str],
    inputs: Sequence[str],
    disturbances: Sequence[str],
    read_options: Mapping[str, Any],
) -> None:
    """Write a commented study that runs as it is. Without roles, the last column is taken as the output."""
    if study_path.exists():
        raise SettingsError(f"{study_path} exists already. Choose another name with --out.")
    flaws = {name: _flaw(log[name]) for name in log.columns}
    free = [name for name in flaws if not flaws[name] and name not in (*outputs, *inputs, *disturbances)]
    guessed = not (outputs and inputs)
    outputs = outputs or free[-1:]
    inputs = inputs or [name for name in free if name not in outputs][:GUESSED_INPUTS]
    if not (outputs and inputs):
        found = "; ".join(f"{name!r} {flaw or 'is usable'}" for name, flaw in flaws.items())
        raise DataError(f"A study needs two columns of numbers that vary, but in {log_path}: {found}.")
    for names in distinct_names(outputs=outputs, inputs=inputs, disturbances=disturbances):
        Signals.measure(names, signal_values(log, names, allow_missing=True))

    # Bounds and set points must not come from a dead sensor's code.
    log = log.copy()
    log[[*outputs, *inputs]] = Preparation(Roles(tuple(outputs), tuple(inputs), ())).values(log)
    text = TEMPLATES.get_template("study.toml").render(
        name=log_path.name,
        path=path_from(study_path.resolve().parent, log_path.expanduser().resolve()),
        read_options=read_options,
        rows=len(log),
        columns={name: flaws[name] or f"{log[name].min():.6g} to {log[name].max():.6g}" for name in flaws},
        guessed=guessed,
        outputs={name: {"median": _level(log[name], 0.5), "high": _level(log[name], 0.9)} for name in outputs},
        inputs={name: [_level(log[name], 0), _level(log[name], 1)] for name in inputs},
        disturbances=list(disturbances),
    )
    write_atomically(study_path, text.encode())


def path_from(folder: PurePath, file: PurePath) -> str:
    """The file's path from the folder, with forward slashes. No relative path leads to another drive."""
    try:
        return type(file)(relpath(file, folder)).as_posix()
    except ValueError:
        return file.as_posix()


def _flaw(column: pd.Series) -> str:
    if column.dtype.kind != "f":
        return "is text"
    return {0: "is empty", 1: "is constant"}.get(column.nunique(), "")


def _level(column: pd.Series, quantile: float) -> float:
    """A quantile, rounded to a thousandth of the column's range."""
    return round(float(column.quantile(quantile)), 3 - math.floor(math.log10(column.max() - column.min())))
