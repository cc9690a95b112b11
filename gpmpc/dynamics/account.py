"""What a fit has to say for itself."""

import hashlib
from dataclasses import dataclass, field

from gpmpc.data.archive import Tree
from gpmpc.data.support import Support
from gpmpc.symbolic import Array

DIVERGED = 2.0

LITTLE = 0.15
"""Below this share of explained variance, the summary warns."""


def origin_of(weights: Array) -> str:
    """A name for the fit that ended with these weights."""
    return hashlib.sha256(weights.tobytes()).hexdigest()[:16]


@dataclass(frozen=True)
class Account:
    """The data behind a model, and how its structure was chosen.

    Attributes:
        rows: How many were fitted on.
        records: How many stretches without a gap they form.
        counts: How many values or rows were dropped, filled or merged, by cause.
        kinds: Each kind of model that was tried, with its held-out forecasts' RMSE as a share of the outputs' spread.
        choices: What was tried for each output, in sentences.
        explained: By output, the share of the forecasts' error variance that knowing the inputs and disturbances
            removes, against the output's own past alone.
        support: What the log shows of each input's effects. It is empty for a model that is taken on trust.
        origin: Names the fit. Models that were updated from one fit share it, and can replace each other.
    """

    rows: int = 0
    records: int = 0
    counts: dict[str, int] = field(default_factory=dict)
    kinds: dict[str, float] = field(default_factory=dict)
    choices: list[str] = field(default_factory=list)
    explained: dict[str, float] = field(default_factory=dict)
    support: Support = field(default_factory=Support)
    origin: str = ""

    @classmethod
    def from_tree(cls, tree: Tree) -> "Account":
        """The inverse of `dataclasses.asdict`."""
        found: Tree = {"support": Support.from_tree(tree["support"])} if "support" in tree else {}
        return cls(**tree | found)

    @property
    def warnings(self) -> list[str]:
        """What a user should know before controlling with the model."""
        return self.support.warnings + self.fit_warnings

    @property
    def fit_warnings(self) -> list[str]:
        """Those that concern the forecasts."""
        if (error := min(self.kinds.values(), default=0)) > DIVERGED:
            return [f"The model's held-out forecasts diverge: they err by {error:.3g} spreads. Try another kind."]
        return [
            f"The inputs and disturbances explain little of {name}: {max(share, 0):.0%} of what its own past leaves. "
            "A controller can do little with that. Log a test in which they move more, or add other signals."
            for name, share in self.explained.items()
            if share < LITTLE
        ]

    def lines(self, chosen: str) -> list[str]:
        """The account as text, for a model of the `chosen` kind."""
        lines = []
        if self.kinds:
            errors = (f"{kind} {error:.3g}{' (chosen)' * (kind == chosen)}" for kind, error in self.kinds.items())
            lines += ["Held-out error, as a share of the outputs' spread", f"  {', '.join(errors)}"]
            lines += [f"  {choice}" for choice in self.choices]
        if self.explained:
            shares = (f"{name} {max(share, 0):.0%}" for name, share in self.explained.items())
            lines += ["Explained by the inputs and disturbances", f"  {', '.join(shares)}"]
        lines += self.support.lines()
        if self.rows:
            lines += [f"Data: {self.rows} rows in {self.records} record{'s' * (self.records > 1)}"]
            lines += [f"  {what}: {count}" for what, count in self.counts.items()]
        return lines + self.warnings
