"""Checking the arguments of public functions against their annotations.

A value fits if it can stand for the annotated type: a NumPy scalar for a number, any collection for a sequence,
a Series for a mapping. Libraries for this go by `isinstance`, and would refuse those.
`Annotated[A, B]` also takes a B, which the function itself turns into an A.
"""

import inspect
import os
import reprlib
from collections import abc
from collections.abc import Callable
from functools import wraps
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import numpy as np

from gpmpc.errors import SettingsError

Checked = TypeVar("Checked", bound=Callable[..., Any])

WORDS = {
    NoneType: "None",
    bool: "True or False",
    int: "a whole number",
    float: "a number",
    str: "a string",
    os.PathLike: "a path",
    abc.Callable: "a function",
    np.ndarray: "an array of numbers",
}
REMEDIES = {
    "DataFrame": "gpmpc.read_table reads one from a file.",
    "Model": "Use fit_dynamics, load or PhysicsModel.",
    "Physics": "Make it with Physics.from_equations.",
    "Plant": "For an installed one, use gpmpc.load_plant(name).",
}
"""By the name of the class that was expected."""

COLLECTIONS = (abc.Iterable, abc.Collection, abc.Sequence, list, tuple)
MAPPINGS = (abc.Mapping, dict)


class _MismatchError(Exception):
    pass


def checked(target: Checked) -> Checked:
    """Make a function, or a class's constructor, refuse arguments that do not fit their annotations.

    It takes some microseconds an argument, so it does not belong on anything that a control step calls.
    """
    if isinstance(target, type):
        target.__init__ = _checking(target.__init__, target.__name__)  # type: ignore[misc]
        return target
    return _checking(target, target.__qualname__)


def _checking(function: Any, owner: str) -> Any:
    parameters = inspect.signature(function).parameters
    positional = [name for name, each in parameters.items() if each.kind is each.POSITIONAL_OR_KEYWORD]
    other_keywords = next((each for each in parameters.values() if each.kind is each.VAR_KEYWORD), None)

    def accepted(name: str, value: Any) -> Any:
        parameter = parameters.get(name, other_keywords)
        if parameter is None or parameter.annotation is parameter.empty or value is parameter.default:
            return value
        return _accepted(value, parameter.annotation, f"{owner}'s {name}")

    @wraps(function)
    def checking(*arguments: Any, **keywords: Any) -> Any:
        leading = list(map(accepted, positional, arguments))
        named = {name: accepted(name, value) for name, value in keywords.items()}
        return function(*leading, *arguments[len(leading) :], **named)

    checking.checks_arguments = True  # type: ignore[attr-defined]
    return checking


def _accepted(value: Any, kind: Any, what: str) -> Any:
    # Looking at its items would use an iterator up.
    if isinstance(value, abc.Iterator) and not callable(value) and any(map(_is_collection, _options(kind))):
        value = list(value)
    try:
        return _converted(value, kind)
    except _MismatchError:
        message = f"{what} must be {_described(kind)}, but {_fault(value, kind)}."
        raise SettingsError(f"{message} {_remedy(value, kind)}".strip()) from None


def _converted(value: Any, kind: Any) -> Any:
    """`value` as the function can take it: a flag as a bool, a count as an int, and a lone name in a tuple."""
    options = _options(kind)
    if type(value) in options or any(_fits(value, option) for option in options if option not in (bool, int)):
        return value
    if int in options and _is_whole(value):
        return int(value)
    if bool in options and _is_flag(value):
        return bool(value)
    if isinstance(value, str) and any(_is_collection(option) and _fits([value], option) for option in options):
        return (value,)
    raise _MismatchError


def _fits(value: Any, kind: Any) -> bool:
    origin: Any = get_origin(kind) or kind
    parts = get_args(kind)
    if origin is Literal:
        return any(type(value) is type(choice) and value == choice for choice in parts)
    if kind is Any or not isinstance(origin, type):
        return True
    if kind is float:
        return _is_number(value)
    if origin is np.ndarray:
        return _fits(value, abc.Sequence[float]) or isinstance(value, np.ndarray)
    if origin in MAPPINGS:
        return _is_mapping(value) and all(_item_fits(item, parts[1]) for _, item in value.items())
    if _is_collection(kind):
        if isinstance(value, str | bytes) or not np.iterable(value):
            return False
        if isinstance(value, abc.Iterator):
            return True
        items = list(value)
        if _length(kind) is None:
            return all(_item_fits(item, parts[0]) for item in items)
        return len(items) == len(parts) and all(map(_item_fits, items, parts))
    return isinstance(value, origin)


def _item_fits(item: Any, kind: Any) -> bool:
    """Items are data, which reach the function as they are: a switch's value may be True, and a column's name 0."""
    return any(
        (option in (bool, float) and _is_flag(item))
        or (option in (int, str) and _is_whole(item))
        or (option is not int and _fits(item, option))
        for option in _options(kind)
    )


def _is_mapping(value: Any) -> bool:
    return not isinstance(value, type) and callable(getattr(value, "items", None))


def _is_flag(value: Any) -> bool:
    return isinstance(value, Integral | np.bool_) and value in (0, 1)


def _is_whole(value: Any) -> bool:
    return _is_number(value) and (isinstance(value, Integral) or float(value).is_integer())


def _is_number(value: Any) -> bool:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool | np.generic | np.ndarray):
        return isinstance(value, Real) and not isinstance(value, bool)
    # Such as a Fraction, or a single value from CasADi or torch.
    return hasattr(type(value), "__float__") and set(getattr(value, "shape", ())) <= {1}


def _options(kind: Any) -> tuple[Any, ...]:
    if get_origin(kind) in (Union, UnionType, Annotated):
        return tuple(option for part in get_args(kind) for option in _options(part))
    return (kind,)


def _is_collection(kind: Any) -> bool:
    return get_origin(kind) in COLLECTIONS


def _length(kind: Any) -> int | None:
    """That of a tuple of fixed length."""
    return len(get_args(kind)) if get_origin(kind) is tuple and ... not in get_args(kind) else None


def _described(kind: Any) -> str:
    options = _options(kind)
    origin = get_origin(kind) or kind
    parts = get_args(kind)
    if len(options) > 1:
        return " or ".join(dict.fromkeys(map(_described, options)))
    if origin is Literal:
        return " or ".join(map(repr, parts))
    if origin in MAPPINGS:
        return "a dict" if parts[1] is Any else f"a dict (each value {_described(parts[1])})"
    if _length(kind):
        return f"({', '.join(map(_described, parts))})"
    if _is_collection(kind):
        items = _options(parts[0])
        if all(isinstance(item, type) and item not in WORDS for item in items):
            return f"a list of {' or '.join(item.__name__ for item in items)}"
        return f"a list (each item {_described(parts[0])})"
    return WORDS.get(origin) or f"{'an' if origin.__name__[0] in 'AEIOU' else 'a'} {origin.__name__}"


def _fault(value: Any, kind: Any) -> str:
    for option in _options(kind):
        if get_origin(option) in MAPPINGS and _is_mapping(value):
            name, item = next(pair for pair in value.items() if not _item_fits(pair[1], get_args(option)[1]))
            return f"that for {name!r} is {_shown(item)}"
    return f"is {_shown(value)}"


def _shown(value: Any) -> str:
    if inspect.isroutine(value):
        return "a function"
    if value is None or isinstance(value, str | int | float | list | tuple | dict | set):
        return reprlib.repr(value)
    return f"of type {type(value).__name__}"


def _remedy(value: Any, kind: Any) -> str:
    options = _options(kind)
    if any(_is_collection(option) and _fits([value], option) for option in options):
        return "Put a single one in brackets."
    return " ".join(REMEDIES[name] for option in options if (name := getattr(option, "__name__", "")) in REMEDIES)
