"""Reading a study file."""

import os
import tomllib
from pathlib import Path
from string import Template

from pydantic import ValidationError

from gpmpc.data.files import PathLike, decode
from gpmpc.data.schema import problems_in
from gpmpc.errors import SettingsError, unknown
from gpmpc.simulation.registry import installed_plants, ready_study
from gpmpc.study.settings import Study


def read_study(source: PathLike) -> Study:
    """The study in a TOML file, or an installed plant's ready one.

    A log's path counts from the study file's folder, and `${NAME}` in it is an environment variable.
    """
    path = ready_study(str(source)) if source in installed_plants() else Path(source)
    if not path.is_file():
        raise SettingsError(f"There is no study file {source}. " + unknown(str(source), installed_plants(), "plant"))
    text = decode(path.read_bytes())
    if text is None:
        raise SettingsError(f"{path} is not text. Give a TOML study file; `gpmpc init` writes one from a log.")
    try:
        study = Study.model_validate(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(
            f"{path} is not valid TOML: {error}. Text needs straight quotes, numbers a decimal point, and paths "
            "forward slashes. If this file is a log, `gpmpc init` writes a study for it."
        ) from None
    except ValidationError as error:
        raise SettingsError("\n  ".join([f"{path} cannot be run:", *problems_in(error)])) from None
    study = study.model_copy(update={"folder": (path.parent / study.folder).absolute()})
    if study.log is None:
        return study
    log = study.log.model_copy(update={"path": study.folder / _expand(study.log.path)})
    return study.model_copy(update={"log": log})


def _expand(path: Path) -> Path:
    expanded = Template(str(path)).safe_substitute(os.environ)
    if "${" in expanded:
        raise SettingsError(f"The log's path {path} names an environment variable that is not set. Set it.")
    return Path(expanded).expanduser()
