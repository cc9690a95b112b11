"""Reading a study file."""

import os
import re
import tomllib
from functools import partial
from pathlib import Path
from string import Template

from gpmpc.arguments import checked
from gpmpc.data.files import PathLike, decode, read_file
from gpmpc.errors import SettingsError, unknown
from gpmpc.limits import SETTINGS_BYTES
from gpmpc.simulation.registry import installed_plants, ready_study
from gpmpc.study.backslashes import parse_toml
from gpmpc.study.settings.study import Study


@checked
def read_study(source: PathLike) -> Study:
    """The study in a TOML file, or an installed plant's ready one. Its paths count from the file's folder."""
    path = ready_study(str(source)) if source in installed_plants() else Path(source)
    if not path.is_file():
        raise SettingsError(f"There is no study file {source}. " + unknown(str(source), installed_plants(), "plant"))
    text = decode(read_file(path, SETTINGS_BYTES))
    if text is None:
        raise SettingsError(f"{path} is not text. Give a TOML study file; `gpmpc init` writes one from a log.")
    try:
        study = Study(**parse_toml(text, partial(_exists, path.parent)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SettingsError(
            f"{path} is not valid TOML: {error}. Text needs straight quotes, and numbers a decimal point. "
            "If this file is a log, `gpmpc init` writes a study for it."
        ) from None
    except SettingsError as error:
        raise SettingsError(str(error).replace("The study", str(path), 1)) from None
    return study.model_copy(update={"folder": (path.parent / study.folder).absolute()})


def _exists(home: Path, folder: str, name: str) -> bool:
    """For a path, or for `file.py:object`."""
    return located(re.sub(r"\.py:\w+$", ".py", name), home / folder).exists()


def located(path: Path | str, folder: Path) -> Path:
    """A file that a study names. `${NAME}` in its path is an environment variable."""
    expanded = Template(str(path)).safe_substitute(os.environ)
    if "${" in expanded:
        raise SettingsError(f"The path {path} names an environment variable that is not set. Set it.")
    return (folder / Path(expanded).expanduser()).resolve()
