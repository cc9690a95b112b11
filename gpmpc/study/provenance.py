"""Hashes of all that a result depends on."""

import hashlib
import importlib.util
import json
import platform
import sys
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cloudpickle
import pandas as pd

from gpmpc.errors import SettingsError
from gpmpc.simulation.registry import bundled_plants, plant_file

LIBRARIES = ("gpmpc", "casadi", "gpytorch", "numba", "numpy", "pandas", "scikit-learn", "scipy")


def digest(content: Any, files: Mapping[str, str] | None = None) -> str:
    """SHA-256 of bytes or of plain data. Text that names one of the `files` counts with that file's digest."""
    if not isinstance(content, bytes):
        content = json.dumps(_expanded(content, files or {})).encode()
    return hashlib.sha256(content).hexdigest()


def name_of(setting: Path | str) -> str:
    """A path as text that is the same on every operating system. Other text stays as it is."""
    return setting.as_posix() if isinstance(setting, Path) else setting


def table_digest(table: pd.DataFrame) -> str:
    """Of the names, the times and every value."""
    rows = pd.util.hash_pandas_object(table).to_numpy().tobytes()
    return digest([digest(rows), list(map(str, table.columns)), str(table.index.name), str(table.index.dtype)])


def module_digest(name: str) -> str:
    """Of an installed module's source, with all of its package."""
    top = name.partition(".")[0]
    if not (top.isidentifier() and (spec := importlib.util.find_spec(top))):
        raise SettingsError(f"No module named {top!r}. Install it, or name a file as file.py:object.")
    folders = spec.submodule_search_locations or ()
    paths = sorted(path for folder in folders for path in Path(folder).rglob("*.py")) or [Path(str(spec.origin))]
    return digest([name, *(_source_digest(path) for path in paths if path.is_file())])


@cache
def versions() -> dict[str, str]:
    """Of the libraries that bear on a result. gpmpc's own code may change within a version, so it has a hash too."""
    paths = [*sorted(Path(__file__).parents[1].rglob("*.py")), *map(plant_file, sorted(bundled_plants()))]
    own = {
        "python": ".".join(platform.python_version_tuple()[:2]),
        "source": digest([_source_digest(path) for path in paths])[:12],
    }
    return {name: version(name).partition("+")[0] for name in LIBRARIES} | own


def _source_digest(path: Path) -> str:
    # Git checks the same source out with other line ends on Windows.
    return digest(path.read_bytes().replace(b"\r\n", b"\n"))


def _expanded(content: Any, files: Mapping[str, str]) -> Any:
    if isinstance(content, dict):
        return [[str(key), _expanded(value, files)] for key, value in content.items()]
    if isinstance(content, list | tuple):
        return [_expanded(value, files) for value in content]
    if isinstance(content, str | Path):
        return [name_of(content), files.get(name_of(content))]
    if content is None or isinstance(content, int | float):
        return content
    # A pickle only names what it can import, so the file that holds that counts too.
    source = Path(getattr(sys.modules.get(getattr(content, "__module__", "")), "__file__", None) or "")
    return [digest(cloudpickle.dumps(content)), source.is_file() and digest(source.read_bytes())]
