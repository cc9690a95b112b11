"""Finding a plant by its name."""

import importlib
import importlib.util
import sys
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType

import cloudpickle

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
    return getattr(_module(name), installed_plants()[name].attr)()


@checked
@cache
def load_plant(name: str) -> Plant:
    """An installed plant, such as `"flotation"` or `"quadruple-tank"`."""
    return make_plant(name)


def ready_study(name: str) -> Path:
    """The study file that lies beside an installed plant's module."""
    return Path(str(_module(name).__file__)).with_suffix(".toml")


@cache
def _module(name: str) -> ModuleType:
    require_known([name], installed_plants(), "plant")
    entry = installed_plants()[name]
    if name not in bundled_plants():
        return importlib.import_module(entry.module)
    # Ours are loaded by their place, since importing `plants` would find a user's own plants.py first.
    path = Path(__file__).parents[2].joinpath(*entry.module.split(".")).with_suffix(".py")
    spec = importlib.util.spec_from_file_location(f"gpmpc_{path.stem}", path)
    if spec is None or spec.loader is None:
        raise ImportError(f"Cannot load {path}.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    # Another process could not import it by this name.
    cloudpickle.register_pickle_by_value(module)
    return module
