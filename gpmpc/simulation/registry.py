"""Finding a plant by its name."""

import importlib
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from gpmpc.arguments import checked
from gpmpc.errors import require_known
from gpmpc.simulation.plant import Plant


def installed_plants() -> dict[str, EntryPoint]:
    """Every plant that a package registers in the entry-point group `gpmpc.plants`."""
    return {entry.name: entry for entry in entry_points(group="gpmpc.plants")}


def bundled_plants() -> dict[str, EntryPoint]:
    """The installed plants that come with gpmpc."""
    return {name: entry for name, entry in installed_plants().items() if entry.dist and entry.dist.name == "gpmpc"}


def make_plant(name: str) -> Plant:
    """A new instance of an installed plant."""
    return _entry(name).load()()


@checked
@cache
def load_plant(name: str) -> Plant:
    """An installed plant, such as `"flotation"` or `"quadruple-tank"`."""
    return make_plant(name)


def ready_study(name: str) -> Path:
    """The study file that lies beside an installed plant's module."""
    return plant_file(name).with_suffix(".toml")


def plant_file(name: str) -> Path:
    """The file of an installed plant's module."""
    return Path(str(importlib.import_module(_entry(name).module).__file__))


def _entry(name: str) -> EntryPoint:
    require_known([name], installed_plants(), "plant")
    return installed_plants()[name]
