"""Changing any setting by its path, such as `control.constraints[1].risk`. Places in a list count from 1."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar

from gpmpc.data.schema import Section
from gpmpc.errors import SettingsError, unknown

Settings = TypeVar("Settings", bound=Section)


def plain(settings: Any) -> Any:
    """Settings as dicts and lists of their own. A user's object stays as it is."""
    if isinstance(settings, Section):
        return plain(settings.options())
    if type(settings) is dict:
        return {key: plain(value) for key, value in settings.items()}
    return list(map(plain, settings)) if type(settings) in (list, tuple) else settings


def changed(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """A copy with these values at these paths."""
    content = plain(settings)
    for path, value in changes.items():
        table, key = _place(content, path)
        table[key] = value
    return settings.model_validate(content)


def value_at(settings: Section, path: str) -> Any:
    """`None` if nothing is set there."""
    table, key = _place(plain(settings), path)
    return table[key] if isinstance(table, list) else table.get(key)


def flattened(table: Mapping[str, Any]) -> dict[str, Any]:
    """TOML reads `a.b = 1` as nested tables. This gives each value its whole path."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        inner = flattened(value) if isinstance(value, dict) else {"": value}
        flat |= {f"{key}.{rest}" if rest else key: each for rest, each in inner.items()}
    return flat


def _place(table: Any, path: str) -> tuple[Any, Any]:
    rest = path
    while True:
        key: Any
        if isinstance(table, list) and (index := re.match(r"\[(\d+)\]", rest)) and 1 <= int(index[1]) <= len(table):
            key, rest = int(index[1]) - 1, rest[index.end() :].removeprefix(".")
        elif isinstance(table, dict) and not rest.startswith("["):
            # A name may have dots and brackets of its own.
            known = [name for name in table if rest == name or rest.startswith((f"{name}.", f"{name}["))]
            key = max(known, key=len, default=re.split(r"[.\[]", rest)[0])
            if not known and path.removesuffix(rest) == "controllers.":
                raise SettingsError(unknown(key, table, "controller"))
            rest = rest[len(key) :].removeprefix(".")
        else:
            raise SettingsError(f"{path.removesuffix(rest).rstrip('.')} has no {rest}. Lists count from [1].")
        if not rest:
            return table, key
        table = table[key] if isinstance(table, list) else table.setdefault(key, {})
