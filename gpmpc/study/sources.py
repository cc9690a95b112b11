"""The user's own files that a study names: finding their objects, and carrying them to another machine."""

import importlib
import runpy
import sys
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from modulefinder import ModuleFinder
from pathlib import Path
from typing import Any

from gpmpc.data.files import Scratch
from gpmpc.errors import GpmpcError, SettingsError, require_known
from gpmpc.study.file import located
from gpmpc.study.provenance import digest, module_digest
from gpmpc.study.settings.paths import plain
from gpmpc.study.settings.study import Study

NAMING_OBJECTS = ("plant", "kind", "propagation", "calibration")
NAMING_FILES = ("path", "guidance", "replay", "files")

_LOADED: dict[str, dict[str, Any]] = {}


@dataclass(frozen=True, eq=False)
class Sources:
    """A copy of those files as they were when the study began, so that a later edit cannot reach its runs.

    Attributes:
        contents: By path.
        places: By the name that the study gives a file: its path, and then those of the neighbours that it imports.
        digests: By the name of a file or of an object, a hash of all that it depends on.
        hashes: By path, a hash of the content alone. The log has one too.
    """

    contents: dict[Path, bytes] = field(default_factory=dict)
    places: dict[str, list[Path]] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)
    hashes: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, *studies: Study) -> "Sources":
        """The log is only hashed, since it travels as a table."""
        sources = cls()
        for study in studies:
            for key, name in _names(plain(study.options("log", "sweep")), ""):
                if name not in sources.digests:
                    sources._add(name, name.rpartition(":")[0] if key in NAMING_OBJECTS else name, key, study.folder)
            if (
                study.log
                and (log := located(study.log.path, study.folder)).is_file()
                and str(log) not in sources.hashes
            ):
                sources.hashes[str(log)] = digest(log.read_bytes())
        return sources

    def file(self, name: Path | str) -> Path:
        """Where the file can be read: in its own place, unless any of the files is absent or has changed."""
        path = self.places[str(name)][0]
        if all(own.is_file() and own.read_bytes() == content for own, content in self.contents.items()):
            return path
        return _mirrored(_unpacked(tuple(self.contents.items())).path, path)

    def resolved(self, name: Any, *, afresh: bool = False) -> Any:
        """The object that `"file.py:object"` or `"module:object"` names, or any other value as it is.

        With `afresh` a file is executed again, so that its globals keep nothing from an earlier run.
        """
        if not (isinstance(name, str) and ":" in name):
            return name
        source, _, wanted = name.rpartition(":")
        if (key := self.digests[name]) not in _LOADED or (afresh and name in self.places):
            _LOADED[key] = self._run(name) if name in self.places else _imported(source, key)
        require_known([wanted], [each for each in _LOADED[key] if not each.startswith("__")], f"object in {source}:")
        return _LOADED[key][wanted]

    def _add(self, name: str, source: str, key: str, folder: Path) -> None:
        if key in NAMING_OBJECTS and not source.endswith(".py"):
            self.digests[name] = module_digest(source)
            return
        if not (path := located(source, folder)).is_file():
            raise SettingsError(f"There is no file {path}. Its path counts from the study file's folder.")
        self.places[name] = paths = [path, *(_neighbours(path) if path.suffix == ".py" else ())]
        self.contents.update({each: each.read_bytes() for each in paths if each not in self.contents})
        self.hashes.update({str(each): digest(self.contents[each]) for each in paths})
        self.digests[name] = digest([(each.name, self.hashes[str(each)]) for each in paths])

    def _run(self, name: str) -> dict[str, Any]:
        path, (own, *neighbours) = self.file(name), self.places[name]
        # As when Python runs a script, the file may import its neighbours. Older copies of those must not stand in.
        sys.path[:] = [str(path.parent), *(each for each in sys.path if each != str(path.parent))]
        tops = {each.relative_to(own.parent).parts[0].removesuffix(".py") for each in neighbours}
        for module in [module for module in sys.modules if module.partition(".")[0] in tops]:
            del sys.modules[module]
        importlib.invalidate_caches()
        try:
            return runpy.run_path(str(path))
        except GpmpcError:
            raise
        except Exception as error:
            raise _unloadable(own, error) from error


def _names(content: Any, key: str) -> Iterator[tuple[str, str]]:
    if isinstance(content, dict):
        for inner, value in content.items():
            yield from () if inner == "arguments" else _names(value, inner)
    elif isinstance(content, list):
        for value in content:
            yield from _names(value, key)
    elif isinstance(content, str | Path) and (key in NAMING_FILES or (key in NAMING_OBJECTS and ":" in str(content))):
        yield key, str(content)


def _neighbours(script: Path) -> list[Path]:
    finder = ModuleFinder([str(script.parent)])
    try:
        finder.run_script(str(script))
    except SyntaxError as error:
        raise _unloadable(script, error) from error
    files = (vars(module)["__file__"] for module in finder.modules.values())
    return sorted({Path(file) for file in files if file} - {script})


def _unloadable(path: Path, error: Exception) -> SettingsError:
    lines = [
        frame.lineno for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename).name == path.name
    ]
    return SettingsError(
        f"{path} cannot be loaded{f' at line {lines[-1]}' if lines else ''}: {type(error).__name__}: {error}"
    )


def _imported(module: str, expected: str) -> dict[str, Any]:
    if module_digest(module) != expected:
        raise SettingsError(f"The installed {module} is not the one that the study began with. Install the same one.")
    return vars(importlib.import_module(module))


@cache
def _unpacked(contents: tuple[tuple[Path, bytes], ...]) -> Scratch:
    folder = Scratch()
    for path, content in contents:
        (copy := _mirrored(folder.path, path)).parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(content)
    return folder


def _mirrored(root: Path, path: Path) -> Path:
    return root / path.relative_to(path.anchor)
