"""From what a user hands over, to the surface that is explained."""

from collections.abc import Sequence

from gpmpc.dynamics.model import Model
from gpmpc.errors import SettingsError
from gpmpc.explain.horizon import HorizonSurface
from gpmpc.explain.surface import Function, FunctionSurface, GPSurface, Logs, Surface
from gpmpc.gp.regression import GP

Subject = GP | Model | Function


def surface_of(subject: Subject, log: Logs | None, horizon: int, factors: Sequence[str] = ()) -> Surface:
    """`factors` are needed for a function alone."""
    if isinstance(subject, GP):
        return GPSurface(subject, log)
    if isinstance(subject, Model):
        return HorizonSurface(subject, log, horizon)
    if not factors:
        raise SettingsError("A function's inputs are not known. Give bounds for each of them, by name.")
    return FunctionSurface(subject, factors, log)
