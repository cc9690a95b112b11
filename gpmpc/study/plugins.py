"""Finding a user's own object from its name in a study file."""

import importlib
import runpy
import sys
from pathlib import Path
from typing import Any

from gpmpc.errors import SettingsError, require_known


def resolved(value: Any, folder: Path) -> Any:
    """The object that `"file.py:object"` or `"module:object"` names, or any other value as it is."""
    if not (isinstance(value, str) and ":" in value):
        return value
    source, _, name = value.rpartition(":")
    contents = _contents(folder / source if source.endswith(".py") else source)
    defined = [each for each, found in contents.items() if callable(found) and not each.startswith("__")]
    require_known([name], defined, f"class or function in {source}:")
    return contents[name]


def _contents(source: Path | str) -> dict[str, Any]:
    if isinstance(source, Path):
        if not source.is_file():
            raise SettingsError(f"There is no file {source}. Its path counts from the study file's folder.")
        # As when Python runs a script, the file may import its neighbours.
        sys.path.insert(0, str(source.parent))
        try:
            return runpy.run_path(str(source))
        finally:
            sys.path.remove(str(source.parent))
    try:
        return vars(importlib.import_module(source))
    except ModuleNotFoundError as error:
        raise SettingsError(f"{error}. Install it, or name a file as file.py:object.") from None
