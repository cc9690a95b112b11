"""Opening saved models."""

from collections.abc import Callable

from gpmpc.data.archive import Tree, read_archive
from gpmpc.data.files import PathLike
from gpmpc.dynamics.lagged import LaggedModel
from gpmpc.gp.regression import GP

_BUILDERS: dict[str, Callable[[Tree], GP | LaggedModel]] = {"gp": GP.from_tree, "lagged": LaggedModel.from_tree}


def load(path: PathLike) -> GP | LaggedModel:
    """The GP or dynamic model that `save` wrote. This runs no code from the file, and needs no torch."""
    return read_archive(path, _BUILDERS)
