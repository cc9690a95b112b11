"""Calling a user's function on CasADi symbols."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from threading import RLock
from typing import Any
from unittest.mock import patch

import casadi as ca

from gpmpc.errors import GpmpcError, SettingsError

Named = Mapping[str, ca.SX]
Equations = Callable[[Named], Named]
"""From the states, inputs, disturbances and parameters by name, to expressions by name."""

USE_CASADI = "Use casadi.sqrt, casadi.fmax, casadi.if_else and the like, not the math module, max or if."

_PATCHING = RLock()


@contextmanager
def tracing(what: str) -> Iterator[None]:
    """Within this, a function that cannot work on symbols is refused.

    CasADi converts a symbol to the number NaN, as in `math.sqrt(symbol)`. A maximum or a comparison then drops the
    NaN, and with it the term, so the result shows no trace. The two conversions therefore raise an error meanwhile.
    """
    with (
        _PATCHING,
        patch.object(ca.SX, "__float__", _without_symbols(ca.SX.__float__)),
        patch.object(ca.DM, "__init__", _without_symbols(ca.DM.__init__)),
    ):
        try:
            yield
        except GpmpcError:
            raise
        except (RuntimeError, TypeError, ValueError) as error:
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise SettingsError(f"{what} cannot be compiled: {cause}. {USE_CASADI}") from error


def returned_by_name(results: Named) -> Named:
    """Refuse what equations returned, unless it is a mapping."""
    if not isinstance(results, Mapping):
        raise SettingsError(f"The equations returned {type(results).__name__}. Return a dict of expressions by name.")
    return results


def _without_symbols(convert: Callable[..., Any]) -> Callable[..., Any]:
    def strict(*arguments: Any) -> Any:
        for argument in arguments:
            if isinstance(argument, ca.SX) and (symbols := ca.symvar(argument)):
                raise TypeError(f"{', '.join(map(str, symbols))} is a symbol here, and was used as a plain number")
        return convert(*arguments)

    return strict
