"""Users' expressions of named signals, which objectives and limits take wherever they take a signal."""

import ast
import operator
import re
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Annotated, Any

import casadi as ca
import numpy as np

from gpmpc.data.signals import Signals
from gpmpc.dynamics.tracing import USE_CASADI, Named, tracing
from gpmpc.errors import SettingsError, require_finite, require_known, unknown
from gpmpc.symbolic import Array

Quantity = str | Callable[[Named], ca.SX]
"""A signal's name, a formula such as `"feed * recovery - 3 * jg"`, or a function of the signals by name."""

GivenQuantity = Annotated[Quantity, Mapping[str, float]]
"""A quantity, or the coefficients of a linear combination by signal."""

OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
UNARY = {"sqrt": ca.sqrt, "exp": ca.exp, "log": ca.log, "tanh": ca.tanh, "abs": ca.fabs}
BINARY = {"min": ca.fmin, "max": ca.fmax}
SAMPLES = 256

NAME = re.compile(r"`(?P<quoted>(?:[^`]|``)*)`|(?<![\w.])[^\W\d](?:\w|[^\x00-\x7f\s])*")
"""Any text in backticks, within which a backtick is doubled, or a word that is no part of a number."""


def as_quantity(given: Quantity | Mapping[str, float]) -> Quantity:
    """Coefficients by signal become the formula of that linear combination."""
    if isinstance(given, str) or callable(given):
        return given
    if not len(given):
        raise SettingsError(f"{given!r} is no signal. Give a name, a formula, coefficients by name, or a function.")
    for name, coefficient in given.items():
        require_finite(coefficient, f"The coefficient of {name!r}")
    return " + ".join(f"{coefficient} * `{str(name).replace('`', '``')}`" for name, coefficient in given.items())


def quantity_names(quantities: Iterable[Quantity]) -> dict[Quantity, str]:
    """What each is called in plans and statuses: its text, a function's own name, or else a number."""
    names: dict[Quantity, str] = {}
    numbers = count(1)
    for quantity in dict.fromkeys(quantities):
        name = quantity if isinstance(quantity, str) else getattr(quantity, "__name__", "<lambda>")
        unnamed = name == "<lambda>" or name in names.values()
        names[quantity] = f"formula {next(numbers)}" if unnamed else name
    return names


@dataclass(frozen=True, eq=False)
class Formula:
    """A compiled quantity. Its `function` takes the `signals` that it uses, in physical units."""

    signals: tuple[str, ...]
    function: ca.Function

    @classmethod
    def compile(cls, quantity: Quantity, known: Collection[str]) -> "Formula":
        """From a quantity of the `known` signals."""
        symbols = {name: ca.SX.sym(name) for name in known}
        try:
            with tracing(repr(quantity)):
                value = ca.SX(_parsed(quantity, symbols) if isinstance(quantity, str) else quantity(symbols))
        except KeyError as error:
            raise SettingsError(unknown(error.args[0], known, "signal")) from None
        used = {name: symbol for name, symbol in symbols.items() if ca.depends_on(value, symbol)}
        if not (used and value.is_scalar()):
            raise SettingsError(f"{quantity!r} must give one number that depends on some signal. {USE_CASADI}")
        return cls(tuple(used), ca.Function("formula", [ca.vcat(list(used.values()))], [value]))

    def __call__(self, rows: Array) -> Array:
        """The value for each row of its signals."""
        return self.function(rows.T).full()[0]

    def as_signal(self, name: str, known: Signals) -> Signals:
        """Its typical value and spread, while its signals vary as they do."""
        own = known.select(self.signals)
        scattered = np.random.default_rng(0).uniform(-(3**0.5), 3**0.5, (SAMPLES, len(own)))
        values = self(np.clip(own.unscale(scattered), own.low, own.high))
        values = values[np.isfinite(values)]
        if len(values) < SAMPLES / 2 or not np.ptp(values):
            raise SettingsError(f"{name!r} is constant or not finite at its signals' typical values. Check it.")
        return Signals.measure([name], values[:, None])


def _parsed(text: str, symbols: Named) -> ca.SX:
    if text in symbols:
        return symbols[text]
    unreadable = SettingsError(
        f"{unknown(text, symbols, 'signal')} As a formula it cannot be read either. Join numbers and signals with "
        f"+ - * / ** and {', '.join(UNARY | BINARY)}, and put a name that has spaces or signs in `backticks`."
    )

    names: dict[str, str] = {}

    def placeholder(found: re.Match[str]) -> str:
        # Python would read a signal called True as a constant, and would respell one such as µ.
        key = f"_{len(names)}"
        names[key] = found[0] if found["quoted"] is None else found["quoted"].replace("``", "`")
        return f" {key} "

    def value(node: ast.expr) -> ca.SX:
        match node:
            case ast.Constant(int() | float() as number) if number <= sys.float_info.max:
                return ca.SX(float(number))
            case ast.Name(key) if key in names:
                return symbols[names[key]]
            case ast.UnaryOp(sign, operand) if type(sign) in OPERATORS:
                return OPERATORS[type(sign)](value(operand))
            case ast.BinOp(left, sign, right) if type(sign) in OPERATORS:
                return OPERATORS[type(sign)](value(left), value(right))
            case ast.Call(ast.Name(key), arguments, []) if key in names:
                name = names[key]
                require_known([name], UNARY | BINARY, "function")
                if len(arguments) == 1 + (name in BINARY):
                    return (UNARY | BINARY)[name](*map(value, arguments))
        raise unreadable

    code = NAME.sub(placeholder, text).strip()
    # Python would skip the rest of the line, as a comment.
    if "#" in code:
        raise unreadable
    try:
        tree = ast.parse(code, mode="eval")
    except (SyntaxError, ValueError, MemoryError):
        raise unreadable from None
    return value(tree.body)
