"""What a caller may fix of a model's structure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gpmpc.data.preparation import Roles
from gpmpc.dynamics.fitting.draft import Design
from gpmpc.dynamics.fitting.hybrid import require_matching
from gpmpc.dynamics.fitting.search import DESIGNS
from gpmpc.dynamics.physics import Physics
from gpmpc.errors import SettingsError, require_count, require_known
from gpmpc.gp.regression import require_device
from gpmpc.limits import DEAD_TIME, MEMORY, SIGNALS

KINDS = ("arx", "linear", "lagged", "state-space", "hybrid")
PLACES = ("inputs", "state", "output")

_SUITED = {
    "lags": ("arx", "lagged"),
    "kernel": ("lagged",),
    "order": ("linear", "state-space"),
    "gps": ("state-space",),
    "delays": ("arx", "linear", "lagged", "state-space"),
    "physics": ("hybrid",),
}


@dataclass(frozen=True)
class Structure:
    """The arguments of `fit_dynamics` that concern the structure. What is `None` is chosen from the data."""

    roles: Roles
    kind: str | None
    order: int | None
    gps: Sequence[str] | None
    lags: int | None
    delays: Mapping[str, int] | None
    kernel: str | None
    max_basis: int | None
    physics: Physics | None
    device: str

    def __post_init__(self) -> None:
        require_known([self.kind or KINDS[0]], KINDS, "kind of model")
        require_known(self.gps or (), PLACES, "place for a GP")
        require_known(self.delays or (), self.roles.inputs + self.roles.disturbances, "input or disturbance")
        for name in ("order", "lags"):
            if getattr(self, name) is not None:
                require_count(getattr(self, name), name)
                MEMORY.require(getattr(self, name))
        for name, steps in (self.delays or {}).items():
            require_count(steps, f"The dead time of {name!r}", least=0)
            DEAD_TIME.require(steps)
        SIGNALS.require(len(self.roles.names))
        require_device(self.device)
        if self.gps is not None and not self.gps:
            raise SettingsError('gps is empty. For a model without any, pass kind="linear".')
        if self.physics is not None:
            require_matching(self.physics, self.roles)
        elif self.kind == "hybrid":
            raise SettingsError("A hybrid model needs its equations. Pass them as physics.")
        if not self.kinds:
            given = [name for name in ("kind", *_SUITED) if getattr(self, name) is not None]
            suited = "; ".join(f"{name} suits {' and '.join(_SUITED[name])}" for name in given if name in _SUITED)
            raise SettingsError(f"No kind of model takes {' with '.join(given)}: {suited}. Leave one out.")

    @property
    def kinds(self) -> list[str]:
        """Those that suit all that was fixed. Giving the lags asks for the lagged GP."""
        named = self.kind or ("lagged" if self.lags else None)
        kinds = [kind for kind in KINDS if named in (None, kind) and (kind != "hybrid" or self.physics)]
        return [
            kind
            for kind in kinds
            if all(kind in suited for name, suited in _SUITED.items() if getattr(self, name) is not None)
        ]

    @property
    def fixed_delays(self) -> tuple[int, ...] | None:
        """The dead time of each given signal, if any was given."""
        given = self.roles.inputs + self.roles.disturbances
        return None if self.delays is None else tuple(int(self.delays.get(name, 0)) for name in given)

    @property
    def designs(self) -> tuple[Design, ...]:
        """The combinations of GPs to try."""
        if self.gps is None:
            return DESIGNS
        states = ("x", "xu") if "state" in self.gps else ("",)
        return tuple(Design(state, inputs="inputs" in self.gps, output="output" in self.gps) for state in states)
