"""Priorities and couplings as plain data, which a user can read, edit and save."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Annotated, Any

import numpy as np
import pandas as pd

from gpmpc.arguments import checked
from gpmpc.data.documents import read_document
from gpmpc.data.files import PathLike, write_atomically
from gpmpc.errors import ArchiveError, SettingsError, require_finite

FORMAT, VERSION = "gpmpc guidance", 1


@checked
@dataclass
class Coupling:
    """Two signals whose joint moves are limited: |Δa| / A + |Δb| / B ≤ 1 at each step.

    Attributes:
        largest_moves: A and B, in physical units.
        direction: 1 if the interaction raises the output when both rise, and −1 if it lowers it.
        cost: If given, there is no limit. Instead this weight, as a share of the whole objective's, multiplies
            (Δa / A + direction × Δb / B)².
        output: Where the interaction was found. This and the rest are for the reader.
        share: Of that output's variance.
        place: The two signals' values where it was strongest.
    """

    signals: tuple[str, str]
    largest_moves: tuple[float, float]
    direction: int = 1
    cost: float | None = None
    output: str = ""
    share: float = 0.0
    place: tuple[float, float] | None = None

    def check(self) -> None:
        """Refuse values that an edit has made impossible."""
        if not np.shape(self.signals) == np.shape(self.largest_moves) == (len(set(self.signals)),) == (
            2,
        ) or self.direction not in (1, -1):
            raise SettingsError(f"{self!r} needs two signals, a largest move of each, and a direction of 1 or -1.")
        for value in (*self.largest_moves, 1 if self.cost is None else self.cost):
            require_finite(value, f"A largest move or the cost of the coupling {self.signals}")
            if value <= 0:
                raise SettingsError(f"The largest moves and the cost of the coupling {self.signals} must be positive.")

    def __str__(self) -> str:
        (first, second), (one, other) = self.signals, self.largest_moves
        if self.cost is None:
            return f"|Δ{first}| / {one:.3g} + |Δ{second}| / {other:.3g} ≤ 1"
        return (
            f"cost {self.cost:g} × (Δ{first} / {one:.3g} {'+' if self.direction > 0 else '−'} Δ{second} / {other:.3g})²"
        )


@checked
@dataclass
class Envelope:
    """Keeps a weighted sum of signals between the ends that the data reached."""

    coefficients: dict[str, float]
    lower: float | None = None
    upper: float | None = None

    @property
    def signals(self) -> tuple[str, ...]:
        """Those in the sum."""
        return tuple(self.coefficients)

    def check(self) -> None:
        """Refuse values that an edit has made impossible."""
        ends = [end for end in (self.lower, self.upper) if end is not None]
        for value in (*self.coefficients.values(), *ends):
            require_finite(value, f"Each number in the envelope of {self.signals}")
        if not (any(self.coefficients.values()) and ends and ends == sorted(ends)):
            raise SettingsError(f"{self!r} needs a coefficient, and a lower end, an upper one, or both in order.")

    def __str__(self) -> str:
        total = " + ".join(f"{value:.3g} × {name}" for name, value in self.coefficients.items()).replace("+ -", "− ")
        lower, upper = ("" if end is None else f"{end:.3g}" for end in (self.lower, self.upper))
        return " ≤ ".join(filter(None, [lower, total, upper]))


@checked
@dataclass(eq=False, repr=False)
class Guidance:
    """What `gpmpc.guidance` finds, and `NMPC(guidance=...)` applies.

    Attributes:
        priority: By input, zero or more. Only the ratios matter.
        notes: What a reader should know about how it came about.
        analysed: The signals that it was derived for. A controller may lack these, but any other unknown name is
            taken for a misspelling.
    """

    priority: Annotated[pd.Series, Mapping[str, float]]
    couplings: list[Coupling] = field(default_factory=list)
    envelopes: list[Envelope] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    analysed: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.priority = pd.Series(self.priority, name="priority").rename_axis("input")

    @property
    def signals(self) -> list[str]:
        """All that it names."""
        groups: list[Any] = [
            self.priority.keys(),
            *(each.signals for each in self.couplings),
            *(each.signals for each in self.envelopes),
        ]
        return list(dict.fromkeys(str(name) for group in groups for name in group))

    def check(self) -> None:
        """Refuse values that an edit has made impossible."""
        for name, value in self.priority.items():
            require_finite(value, f"The priority of {name!r}")
            if value < 0:
                raise SettingsError(f"The priority of {name!r} is {value}. Make it zero or more.")
        for coupling in self.couplings:
            coupling.check()
        for envelope in self.envelopes:
            envelope.check()

    @checked
    def save(self, path: PathLike) -> None:
        """Write it as JSON, which a text editor can change."""
        self.check()
        content = {"format": FORMAT, "version": VERSION, **asdict(self), "priority": dict(self.priority.items())}
        write_atomically(path, json.dumps(content, indent=2, ensure_ascii=False, default=float).encode())

    @classmethod
    @checked
    def load(cls, path: PathLike) -> "Guidance":
        """The inverse of `save`."""
        try:
            content = read_document(path, FORMAT, VERSION)
            fields = {key: value for key, value in content.items() if key not in ("format", "version")}
            fields["couplings"] = [Coupling(**_with_pairs(each)) for each in content.get("couplings", [])]
            fields["envelopes"] = [Envelope(**each) for each in content.get("envelopes", [])]
            guide = cls(**fields)
            guide.check()
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise ArchiveError(f"Cannot read {path} as guidance: {error}") from error
        return guide

    def __repr__(self) -> str:
        couplings = [
            f"Coupling: {each}" + f", for {each.share:.1%} of {each.output}" * bool(each.output)
            for each in self.couplings
        ]
        envelopes = [f"Envelope: {each}" for each in self.envelopes]
        priorities = ", ".join(f"{name} {value:.3g}" for name, value in self.priority.items())
        return "\n".join([f"Priority: {priorities}", *(couplings or ["No coupling"]), *envelopes, *self.notes])


def _with_pairs(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}
