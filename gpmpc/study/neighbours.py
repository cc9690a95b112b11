"""Finding the modules that a script imports from its own folder.

The standard library's `modulefinder` fails on a folder without `__init__.py`, which Python itself imports.
"""

import ast
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path


def imported_neighbours(script: Path) -> list[Path]:
    """The files in and below the script's folder that its import statements reach, directly or through each other."""
    found = {script}
    waiting = [script]
    while waiting:
        file = waiting.pop()
        package = file.relative_to(script.parent).parts[:-1]
        imported = {path for name in _imports(file, package) for path in _files(script.parent, name)}
        waiting += [path for path in imported - found if path.suffix == ".py"]
        found |= imported
    return sorted(found - {script})


def _imports(file: Path, package: tuple[str, ...]) -> Iterator[list[str]]:
    """Each absolute name that the file imports, split at its dots. The last part need not be a module."""
    for node in ast.walk(ast.parse(file.read_bytes(), file)):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else ()
            module = node.module.split(".") if node.module else []
            yield [*base, *module]
            yield from ([*base, *module, alias.name] for alias in node.names if alias.name != "*")


def _files(folder: Path, name: list[str]) -> Iterator[Path]:
    """Those that importing the name executes: each package's `__init__.py` on the way, and the module."""
    if name[:1] == ["gpmpc"]:
        return  # A script beside a checkout of gpmpc must still get the gpmpc that is running.
    for part in name:
        candidates = [folder / part / "__init__.py", *(folder / (part + end) for end in [*EXTENSION_SUFFIXES, ".py"])]
        yield from [path for path in candidates if path.is_file()][:1]
        folder /= part
