"""Reading the signals among the variables of a MATLAB file."""

import io
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import scipy.io
from scipy.io.matlab import MatlabObject, MatlabOpaque, varmats_from_mat

from gpmpc.data.layout import require_distinct
from gpmpc.errors import DataError, respelt, unknown
from gpmpc.limits import COLUMNS, ROWS

PARAMETER_LENGTH = 20
"""An array no longer than this, beside longer ones, holds parameters and not samples."""

_CLOCK = re.compile(r"(?i)(.*\.)?(t|time|tout)")
_DATA_CLASSES = {"table", "timetable", "timeseries", "datetime", "duration", "iddata", "Dataset", "SimulationOutput"}
_AS_VECTORS = "Save plain vectors of numbers with save(file, '-v7'), or export a table with parquetwrite or writetable."


def is_matlab(content: bytes, suffix: str) -> bool:
    """Version 4 has no signature, but starts with a small integer. What `save -ascii` writes is plain text."""
    signed = content.startswith((b"MATLAB 5.0 MAT-file", b"MATLAB 7.3 MAT-file", b"# Created by Octave"))
    return signed or (suffix == ".mat" and b"\0" in content[:128])


def read_matlab(content: bytes, variable: str | None) -> pd.DataFrame:
    """A column for each vector, and for each column of a matrix, that is as long as the log.

    `variable` chooses one record among several: a struct, or an array with all others of its length.
    """
    variables = _load(content)
    if variable is not None and (variable := respelt(variable, variables)) not in variables:
        raise DataError(unknown(variable, variables, "variable"))
    if variable is not None and isinstance(variables[variable], dict | list):
        variables = {variable: variables[variable]}
    fields = [field for name, value in variables.items() for field in _fields(name, value)]
    arrays = [(name, value) for name, value in fields if _holds_samples(value)]
    classes = {_class_of(value) for _, value in fields if isinstance(value, MatlabOpaque | MatlabObject)}
    if variable not in dict(arrays) and (unread := sorted(classes & _DATA_CLASSES)):
        raise DataError(f"It holds a {unread[0]} object, which only MATLAB can open. {_AS_VECTORS}")

    rows = _log_length(arrays, variable)
    ROWS.require(rows, DataError)
    for name, value in fields:
        if rows in getattr(value, "shape", ()) and not _holds_samples(value):
            raise DataError(
                f"{name!r} is as long as the log, but is no plain vector or matrix. Convert it with cell2mat, full or "
                "reshape, or save the file without it."
            )
    signals = [(name, array if len(array) == rows else array.T) for name, array in arrays if rows in array.shape]
    signals = [part for name, array in signals for part in _real_parts(name, array)]
    COLUMNS.require(sum(array.size // rows for _, array in signals), DataError)
    columns = _named_columns(_with_one_clock(signals))
    require_distinct([name for name, _ in columns])
    return pd.DataFrame(dict(columns))


def _load(content: bytes) -> dict[str, Any]:
    if content.startswith((b"MATLAB 7.3", b"# Created by Octave")):
        raise DataError("gpmpc reads MAT-files up to version 7. Save this one again with save(file, '-v7').")
    try:
        # SciPy names every object "None". Loaded together, they would replace each other.
        whole = io.BytesIO(content)
        parts = [part for _, part in varmats_from_mat(whole)] if content.startswith(b"MATLAB") else [whole]
        loaded = [item for part in parts for item in scipy.io.loadmat(part, simplify_cells=True).items()]
    except Exception as error:  # SciPy has no error of its own for a damaged file.
        raise DataError("This is not an intact MAT-file. Save it again with save(file, '-v7').") from error
    variables = {
        f"object {place}" if isinstance(value, MatlabOpaque) else name: value
        for place, (name, value) in enumerate(loaded)
        if not name.startswith("__")
    }
    if "Aclass" in variables:
        raise DataError("This is a Modelica tool's result file. Export the result as CSV.")
    return variables


def _fields(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """All that is not a struct, under a name such as `run.y`."""
    if isinstance(value, dict) and "values" in value and "dimensions" in value:
        # A signal that Simulink logged.
        label = value.get("label")
        yield (f"{name.rpartition('.')[0]}.{label}" if isinstance(label, str) and label else name), value["values"]
    elif isinstance(value, dict):
        for field, content in value.items():
            yield from _fields(f"{name}.{field}", content)
    elif isinstance(value, list) and all(map(_is_sample, value)):
        yield from ((f"{name}.{field}", column.to_numpy()) for field, column in pd.DataFrame(value).items())
    elif isinstance(value, list):
        for place, item in enumerate(value, 1):
            yield from _fields(f"{name}_{place}", item)
    else:
        yield name, value


def _is_sample(item: Any) -> bool:
    """Whether it is a struct of scalars, as in log(k).t and log(k).y."""
    return isinstance(item, dict) and all(map(np.isscalar, item.values()))


def _class_of(value: MatlabOpaque | MatlabObject) -> str:
    name = value.classname if isinstance(value, MatlabObject) else value.flat[0][2]
    return (name.decode("latin-1") if isinstance(name, bytes) else str(name)).rpartition(".")[2]


def _holds_samples(value: Any) -> bool:
    """Whether it is a vector or a matrix of numbers, or a list of texts."""
    if not isinstance(value, np.ndarray) or value.size < 2 or value.ndim > 2:
        return False
    return value.dtype.kind in "biufc" or all(isinstance(cell, str) for cell in value.flat)


def _log_length(arrays: list[tuple[str, np.ndarray]], variable: str | None) -> int:
    numeric = {name: array for name, array in arrays if array.dtype.kind in "biufc"}
    if not numeric:
        raise DataError(f"It holds no vector or matrix of numbers. {_AS_VECTORS}")
    if variable in numeric:
        return max(numeric[variable].shape)
    rows = max(max(array.shape) for array in numeric.values())
    records = {max(array.shape): name for name, array in reversed(numeric.items())}
    if sum(length > PARAMETER_LENGTH for length in records) > 1:
        found = ", ".join(f"{name!r} has {length}" for length, name in records.items() if length > PARAMETER_LENGTH)
        raise DataError(
            f"Its arrays differ in their number of samples: {found}. Pass sheet= with the name of one struct, or of "
            "one array to read all of its length, or save each record in a file of its own."
        )
    return rows


def _real_parts(name: str, array: np.ndarray) -> list[tuple[str, np.ndarray]]:
    """A complex signal as two real ones, and any other as it is."""
    return [(f"{name}_real", array.real), (f"{name}_imag", array.imag)] if np.iscomplexobj(array) else [(name, array)]


def _with_one_clock(signals: list[tuple[str, np.ndarray]]) -> list[tuple[str, np.ndarray]]:
    """Structs may each have their own times. If those agree, the first serves for all."""
    clocks = {
        name: array
        for name, array in signals
        if _CLOCK.fullmatch(name) and "." in name and array.ndim == 1 and pd.Index(array).is_monotonic_increasing
    }
    if not clocks:
        return signals
    (first, times), *others = clocks.items()
    if different := [name for name, array in others if not np.array_equal(array, times)]:
        raise DataError(f"The times in {first!r} and {different[0]!r} differ. Pass sheet= with the name of one struct.")
    return [(name, array) for name, array in signals if name == first or name not in clocks]


def _named_columns(signals: list[tuple[str, np.ndarray]]) -> list[tuple[str, np.ndarray]]:
    """A field goes by its own name, unless another has that too. A matrix's columns are numbered from 1."""
    endings = [name.rpartition(".")[2] for name, _ in signals]
    columns = []
    for (name, array), ending in zip(signals, endings, strict=True):
        heading = ending if endings.count(ending) == 1 else name
        if array.ndim == 1:
            columns.append((heading, array))
        else:
            columns += [(f"{heading}_{place}", column) for place, column in enumerate(array.T, 1)]
    return columns
