"""Opening saved models."""

from collections.abc import Callable
from functools import partial
from typing import Any

from gpmpc.arguments import checked
from gpmpc.data.archive import Tree, read_archive
from gpmpc.data.files import PathLike
from gpmpc.dynamics.hybrid import HybridModel
from gpmpc.dynamics.lagged import LaggedModel
from gpmpc.dynamics.physics import Physics
from gpmpc.dynamics.statespace import StateSpaceModel
from gpmpc.gp.regression import GP


@checked
def load(path: PathLike, *, physics: Physics | None = None) -> Any:
    """The GP or dynamic model that `save` wrote. This runs no code from the file, and needs no torch.

    A hybrid model needs the `physics` that it was fitted with, which is checked against the file.
    """
    builders: dict[str, Callable[[Tree], object]] = {
        "gp": GP.from_tree,
        LaggedModel.stored_as: LaggedModel.from_tree,
        StateSpaceModel.stored_as: StateSpaceModel.from_tree,
        HybridModel.stored_as: partial(HybridModel.from_tree, physics=physics),
    }
    return read_archive(path, builders)
