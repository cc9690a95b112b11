"""The errors that a user's input can cause. Each message names the cause and the remedy."""

import difflib
import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real


class GpmpcError(ValueError):
    """A mistake in what was given to gpmpc. The command line prints it without a traceback."""


class DataError(GpmpcError):
    """A table or a reading cannot be used as it is."""


class SettingsError(GpmpcError):
    """An argument or a study file asks for something unknown or impossible."""


class ArchiveError(GpmpcError):
    """A saved model cannot be opened."""


def unknown(name: object, known: Iterable[object], what: str) -> str:
    """Say that `name` is not a known `what`, and offer the nearest one that is."""
    choices = {str(choice).casefold(): choice for choice in known}
    nearest = difflib.get_close_matches(str(name).casefold(), choices, n=1)
    hint = f" Did you mean {choices[nearest[0]]!r}?" if nearest else ""
    listing = f"Choose from {', '.join(map(repr, choices.values()))}." if choices else "There are none."
    return f"Unknown {what} {name!r}.{hint} {listing}"


def respelt(name: str, known: Iterable[object]) -> str:
    """The one known name that differs from `name` only in case and spaces, or else `name` as it is."""
    alike = [each for each in known if isinstance(each, str) and each.casefold().split() == name.casefold().split()]
    return alike[0] if len(set(alike)) == 1 else name


def require_known(names: Iterable[object], known: Collection[object], what: str) -> None:
    """Refuse the first of `names` that is not among `known`."""
    for name in names:
        if name not in known:
            raise SettingsError(unknown(name, known, what))


def require_finite(value: object, what: str) -> None:
    """Refuse anything but a finite number."""
    if not isinstance(value, (float, Real)) or not math.isfinite(value):
        raise SettingsError(f"{what} must be a finite number, but is {value!r}.")


def require_at_least(value: float, what: str, least: float) -> None:
    """Refuse anything but a finite number of at least `least`."""
    require_finite(value, what)
    if value < least:
        raise SettingsError(f"{what} is {value}. Make it {least} or more.")


def require_count(value: object, what: str, least: int = 1) -> None:
    """Refuse anything but a whole number of at least `least`."""
    if not isinstance(value, Integral) or int(value) < least:
        raise SettingsError(f"{what} must be a whole number of at least {least}, but is {value!r}.")
