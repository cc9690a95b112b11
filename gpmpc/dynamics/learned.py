"""What all learned models share: a summary, a file, posterior draws and updates."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from gpmpc.arguments import checked
from gpmpc.data.archive import Tree, write_archive
from gpmpc.data.files import PathLike
from gpmpc.data.sensors import Sensor
from gpmpc.data.signals import Signals
from gpmpc.dynamics.account import Account
from gpmpc.dynamics.calibration import Calibration
from gpmpc.dynamics.draws import draw_roots
from gpmpc.dynamics.learning import updated
from gpmpc.dynamics.model import Model
from gpmpc.gp.belief import Belief
from gpmpc.symbolic import Array


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LearnedModel(Model):
    """An immutable model that came from data.

    Attributes:
        account: The data behind it, and how its structure was chosen.
    """

    stored_as: ClassVar[str]

    outputs: Signals
    inputs: Signals
    disturbances: Signals
    dt: float
    clocked: bool = True
    clean: bool = True
    held: tuple[str, ...] = ()
    sensors: Mapping[str, Sensor] = field(default_factory=dict)
    calibration: Calibration | None = None
    account: Account = field(default_factory=Account)

    @property
    @abstractmethod
    def kind(self) -> str:
        """The name under which `fit_dynamics` knows it."""

    @abstractmethod
    def describe(self) -> list[str]:
        """Its structure, in lines."""

    @abstractmethod
    def with_weights(self, weights: Sequence[Array], beliefs: Sequence[Belief]) -> Self:
        """The same structure with other weights, both given by group."""

    @property
    def delays(self) -> pd.DataFrame:
        """The dead time in steps, from each input and disturbance (columns) to each output (rows)."""
        return pd.DataFrame(self._delays(), list(self.outputs.names), [*self.inputs.names, *self.disturbances.names])

    @checked
    def draw(self, seed: int) -> Self:
        """One model that the data allow: its weights are a draw from their joint posterior."""
        rng, groups = np.random.default_rng(seed), zip(self.by_belief(self.weights), self.draw_roots, strict=True)
        return self.with_weights([own + rng.standard_normal(len(root)) @ root for own, root in groups], self.beliefs)

    @checked
    def update(self, log: pd.DataFrame | Sequence[pd.DataFrame], *, forgetting: float = 1.0) -> Self:
        """The model after learning from further rows. Its size stays the same, so `NMPC.use` takes it up.

        Args:
            log: Rows that it has not seen, with all its signals.
            forgetting: While the readings contradict the model, what it knows counts this much less with each row.
                At 0.99 the memory is about 100 rows.
        """
        return updated(self, log, forgetting)

    def shares_structure(self, other: Model) -> bool:
        """Whether both came from one fit, by updates or draws."""
        return isinstance(other, LearnedModel) and other.account.origin == self.account.origin

    def summary(self) -> str:
        """The structure, what else was tried, and what was done to the data."""
        delays = [
            f"dead time from {given} to {output}: {steps} steps"
            for output, row in self.delays.iterrows()
            for given, steps in row.items()
            if steps
        ]
        structure = [f"  {line}" for line in [*self.describe(), *delays]]
        return "\n".join(
            [f"Dynamic model of kind {self.kind}, step {self.dt:.4g}", *structure, *self.account.lines(self.kind)]
        )

    def __repr__(self) -> str:
        return self.summary()

    @checked
    def save(self, path: PathLike) -> None:
        """Write the model to a file that `gpmpc.load` opens."""
        write_archive(path, self.stored_as, self._tree())

    @cached_property
    def draw_roots(self) -> list[Array]:
        return draw_roots(self)

    def _tree(self) -> Tree:
        return asdict(self)

    def _delays(self) -> Sequence[Sequence[int]]:
        return np.zeros((len(self.outputs), len(self.inputs) + len(self.disturbances)), dtype=int).tolist()

    @property
    def common(self) -> Tree:
        """The fields that every kind has, as keyword arguments."""
        return {each.name: getattr(self, each.name) for each in fields(LearnedModel)}

    @classmethod
    def _restored(cls, tree: Tree, **parts: Any) -> Self:
        """From a stored tree, given the fields of this kind that are objects."""
        common: Tree = {role: Signals(**tree[role]) for role in ("outputs", "inputs", "disturbances")}
        common |= {"held": tuple(tree["held"]), "account": Account.from_tree(tree["account"])}
        # JSON has made the keys text, though a column's name may be a number.
        names = {str(name): name for role in ("outputs", "inputs", "disturbances") for name in common[role].names}
        common["sensors"] = {names[name]: Sensor(**own) for name, own in tree.get("sensors", {}).items()}
        common["calibration"] = tree["calibration"] and Calibration(**tree["calibration"])
        model = cls(**tree | common | parts)
        # Parts that do not fit each other should fail now, and not in the first control step.
        model.stepper  # noqa: B018
        if not model.dt > 0 or sum(belief.size for belief in model.beliefs) != len(model.weights):
            raise ValueError("its parts do not match")
        return model
