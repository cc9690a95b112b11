"""Move blocking: holding each input for several steps, so that there are fewer values to decide."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np

from gpmpc.errors import SettingsError, require_count, require_known

Blocks = Sequence[int] | Mapping[str, Sequence[int]]
"""The number of steps in each block, for all inputs or by input. The last block runs on to the horizon."""


def blocking_matrix(blocks: Blocks | None, inputs: Sequence[str], horizon: int) -> np.ndarray:
    """The 0/1 matrix that takes the decided values to the inputs of every step, stacked step by step."""
    every_step = [1] * horizon
    if not isinstance(blocks, Mapping):
        blocks = dict.fromkeys(inputs, every_step if blocks is None else blocks)
    require_known(blocks, inputs, "input")
    decided = []
    for position, name in enumerate(inputs):
        starts = _block_starts(name, blocks.get(name, every_step), horizon)
        for start, stop in zip(starts, [*starts[1:], horizon], strict=True):
            held = np.zeros((horizon, len(inputs)), dtype=np.int8)
            held[start:stop, position] = 1
            decided.append(held.ravel())
    return np.array(decided).T


def _block_starts(name: str, lengths: Sequence[int], horizon: int) -> list[int]:
    if np.ndim(lengths) != 1 or not len(lengths):
        raise SettingsError(f"The blocks of {name!r} must list their lengths, such as [1, 2, 5], not {lengths!r}.")
    for length in lengths:
        require_count(length, f"A block of {name!r}")
    if sum(lengths) > horizon:
        raise SettingsError(
            f"The blocks of {name!r} cover {sum(lengths)} steps, but the horizon is {horizon}. Shorten them."
        )
    return [0, *accumulate(lengths[:-1])]
