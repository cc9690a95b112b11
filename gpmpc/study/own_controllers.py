"""Making a controller of what a user names: a class, a function that makes one, a plain policy, or a ready one."""

import copy
import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from gpmpc.control.protocol import Controller, as_controller
from gpmpc.errors import SettingsError, require_known

OFFERED = ("model", "log", "objective", "constraints", "bounds", "rate_limits", "dt", "seed")
"""A parameter of one of these names is given the study's own."""


def own_controller(named: Any, arguments: Mapping[str, Any], offers: Mapping[str, Any]) -> Controller:
    """Each run gets its own copy of all that it could change."""
    if not _is_called(named):
        return as_controller(copy.deepcopy(named))
    wanted = {name: offers[name] for name in inspect.signature(named).parameters if name in offers}
    bound: Any = partial(named, **copy.deepcopy({**wanted, **arguments}))
    return as_controller(bound if _is_policy(named, arguments) else bound())


def check_arguments(name: str, named: Any, arguments: Mapping[str, Any]) -> None:
    """Refuse what could not be called with these arguments and what is offered."""
    if not _is_called(named):
        as_controller(named)
        require_known(arguments, (), f"argument of the ready-made controller {name!r}:")
        return
    parameters = list(inspect.signature(named).parameters.values())[_is_policy(named, arguments) :]
    if not any(each.kind is each.VAR_KEYWORD for each in parameters):
        require_known(arguments, [each.name for each in parameters], f"argument of the controller {name!r}:")
    for each in parameters:
        if _is_open(each, arguments):
            raise SettingsError(
                f"The controller {name!r} needs {each.name!r}. Give it among its arguments, or call the parameter one "
                f"of {', '.join(OFFERED)} to get the study's own."
            )


def learns(named: Any) -> bool:
    """Whether it takes the model or the log."""
    return _is_called(named) and not {"model", "log"}.isdisjoint(inspect.signature(named).parameters)


def _is_called(named: Any) -> bool:
    return inspect.isclass(named) or inspect.isroutine(named)


def _is_policy(named: Callable[..., Any], arguments: Mapping[str, Any]) -> bool:
    """A function whose first parameter nothing else fills takes the readings there."""
    first = next(iter(inspect.signature(named).parameters.values()), None)
    return not inspect.isclass(named) and first is not None and _is_open(first, arguments)


def _is_open(parameter: inspect.Parameter, arguments: Mapping[str, Any]) -> bool:
    single = parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    return single and parameter.default is parameter.empty and parameter.name not in (*OFFERED, *arguments)
