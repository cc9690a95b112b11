r"""Parsing a study's TOML, in which paths may be written as Windows shows them.

Between double quotes, TOML takes the `\t` of `logs\today.csv` for a tab. So each such string passes through the parser
unread, and is read afterwards, once its key is known.
"""

import json
import re
import tomllib
from collections.abc import Callable
from functools import partial
from typing import Any

from gpmpc.errors import SettingsError

PATH_KEYS = {"path", "replay", "plant", "kind", "guidance", "folder", "files", "propagation", "calibration"}

UNREAD = "\ufdd0"
"""Marks a string that still has its backslashes. Unicode reserves this code for a program's internal use."""

TOKEN = re.compile(
    r"""
    \#.*                                             # a comment
    | '{3}(?s:.*?)'{3,5} | '.*?'                     # literal strings, which have no escapes
    | "{3}(?s:\\.|[^\\])*?"{3,5}                     # a multi-line string
    | "(?P<basic>(?:\\.|[^"\\\n])*|[^"\n]*)"         # a basic string, or a folder that ends in a backslash
    """,
    re.VERBOSE,
)
ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.?)")


def parse_toml(text: str, exists: Callable[[str, str], bool]) -> dict[str, Any]:
    r"""The file's content, with forward slashes in its paths.

    Args:
        text: TOML, but for the backslashes in its paths.
        exists: Given the study's `folder` and a path, whether that is a file. It decides if `logs\u2024.csv` has a
            separator or a Unicode escape.
    """
    content = tomllib.loads(TOKEN.sub(_marked, text))
    folder = _read(content.get("folder", ""), ["folder"], partial(exists, ""))
    return _read(content | {"folder": folder}, [], partial(exists, str(folder)))


def _marked(token: re.Match[str]) -> str:
    return json.dumps(UNREAD + token["basic"], ensure_ascii=False) if "\\" in (token["basic"] or "") else token[0]


def _read(content: Any, keys: list[str], exists: Callable[[str], bool]) -> Any:
    if isinstance(content, dict):
        names = [_unescaped(key[1:]) if key.startswith(UNREAD) else key for key in content]
        if len(set(names)) < len(names):
            raise SettingsError(f"{'.'.join(keys)} has a key twice. Give it once.")
        # A sweep's key is a whole dotted path.
        return {
            name: _read(value, [*keys, *name.split(".")], exists)
            for name, value in zip(names, content.values(), strict=True)
        }
    if isinstance(content, list):
        return [_read(value, keys, exists) for value in content]
    if not isinstance(content, str):
        return content
    is_path = keys[-1] in PATH_KEYS
    if not content.startswith(UNREAD):
        return content.replace("\\", "/") if is_path else content
    if is_path:
        return _path(content[1:], exists)
    return _argument(content[1:], keys) if "arguments" in keys else _unescaped(content[1:])


def _path(raw: str, exists: Callable[[str], bool]) -> str:
    escapes = [escape for escape in ESCAPE.findall(raw) if escape != "\\"]
    separated = raw.replace("\\", "/")
    if any(len(escape) <= 1 for escape in escapes):
        return separated
    unescaped = _unescaped(raw).replace("\\", "/")
    if not escapes:
        return unescaped
    found = [path for path in (separated, unescaped) if exists(path)]
    if len(found) != 1:
        problem = "both exist" if found else "neither exists"
        raise SettingsError(
            f'The path "{raw}" could mean {separated} or {unescaped}, and {problem}. Write it with forward slashes.'
        )
    return found[0]


def _argument(raw: str, keys: list[str]) -> str:
    r"""Only the controller knows whether it is a path. A lone escape, such as `\t` for a delimiter, is not one."""
    if ESCAPE.sub("", raw) and not set(ESCAPE.findall(raw)) <= {"\\", '"'}:
        raise SettingsError(
            f'{".".join(keys)} is "{raw}", in which TOML takes a backslash for an escape. Write a path with forward '
            'slashes or in single quotes. If the escape is meant, put the text in """triple quotes""".'
        )
    return _unescaped(raw)


def _unescaped(raw: str) -> str:
    try:
        return tomllib.loads(f'text = "{raw}"')["text"]
    except tomllib.TOMLDecodeError:
        raise SettingsError(f'"{raw}" is not valid TOML. Put text with a backslash in single quotes.') from None
