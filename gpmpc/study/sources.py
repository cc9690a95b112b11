"""The user's own files that a study names: finding their objects, and carrying them to another machine."""

import importlib
import runpy
import sys
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

from gpmpc.data.files import Scratch
from gpmpc.errors import GpmpcError, SettingsError, require_known
from gpmpc.simulation.registry import bundled_plants, installed_plants, load_plant, make_plant
from gpmpc.study.file import located
from gpmpc.study.neighbours import imported_neighbours
from gpmpc.study.provenance import digest, module_digest, name_of
from gpmpc.study.settings.paths import plain
from gpmpc.study.settings.study import Study

NAMING_OBJECTS = ("plant", "kind", "propagation", "calibration")
NAMING_FILES = ("path", "guidance", "replay", "files")


@dataclass(frozen=True, eq=False)
class Sources:
    """A copy of those files as they were when the study began, so that a later edit cannot reach its runs.

    Attributes:
        contents: By path.
        places: By the name that the study gives a file: its path, and then those of the neighbours that it imports.
        digests: By the name of a file or of an object, a hash of its source.
        hashes: By path, a hash of the content alone. The log has one too.
        code: The names of the user's own code: objects in files or modules, and the plants of other packages.
        attempt: The token of the study's `Attempt`.
    """

    contents: dict[Path, bytes] = field(default_factory=dict)
    places: dict[str, list[Path]] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)
    hashes: dict[str, str] = field(default_factory=dict)
    code: set[str] = field(default_factory=set)
    attempt: str = ""

    @classmethod
    def of(cls, *studies: Study) -> "Sources":
        """The log is only hashed, since it travels as a table."""
        sources = cls()
        foreign = {name: entry for name, entry in installed_plants().items() if name not in bundled_plants()}
        for study in studies:
            if isinstance(study.plant, str) and study.plant in foreign:
                sources.code.add(study.plant)
                sources.digests[study.plant] = module_digest(foreign[study.plant].module)
            for key, name in _names(plain(study.options("log", "sweep")), ""):
                if key in NAMING_OBJECTS:
                    sources.code.add(name)
                if name not in sources.digests:
                    sources._add(name, name.rpartition(":")[0] if key in NAMING_OBJECTS else name, key, study.folder)
            if (
                study.log
                and (log := located(study.log.path, study.folder)).is_file()
                and str(log) not in sources.hashes
            ):
                sources.hashes[str(log)] = digest(log.read_bytes())
        return sources

    def __getstate__(self) -> dict[str, Any]:
        # Each process executes the user's files for itself.
        return {name: value for name, value in vars(self).items() if name not in ("_namespaces", "_plants")}

    def has_own_code(self, content: Any) -> bool:
        """Whether plain settings name a user's code, or hold an object that may contain some."""
        if isinstance(content, dict):
            return any(map(self.has_own_code, content.values()))
        if isinstance(content, list | tuple):
            return any(map(self.has_own_code, content))
        if isinstance(content, str):
            return content in self.code
        return not isinstance(content, Path | int | float | None)

    def key(self, content: Any) -> str:
        """The cache key for plain settings. With a user's own code among them, it holds for this attempt only."""
        return digest([content, self.attempt if self.has_own_code(content) else None], self.digests)

    def plant(self, given: Any) -> Any:
        """What a study's `plant` stands for. One that is given by name is made once."""
        if not isinstance(given, str):
            return given
        if given not in self._plants:
            found = self.resolved(given)
            if isinstance(found, str):
                found = make_plant(found) if given in self.code else load_plant(found)
            self._plants[given] = found() if callable(found) else found
        return self._plants[given]

    def file(self, name: Path | str) -> Path:
        """Where the file can be read: in its own place, unless any of the files is absent or has changed."""
        path = self.places[name_of(name)][0]
        if all(own.is_file() and own.read_bytes() == content for own, content in self.contents.items()):
            return path
        return _mirrored(_unpacked(tuple(self.contents.items())).path, path)

    def resolved(self, name: Any, *, afresh: bool = False) -> Any:
        """The object that `"file.py:object"` or `"module:object"` names, or any other value as it is.

        With `afresh` its file is executed again, so that its globals keep nothing from an earlier run.
        """
        if not (isinstance(name, str) and ":" in name):
            return name
        source, _, wanted = name.rpartition(":")
        if source not in self._namespaces or afresh:
            self._namespaces[source] = self._run(name) if name in self.places else _imported(source, self.digests[name])
        namespace = self._namespaces[source]
        require_known([wanted], [each for each in namespace if not each.startswith("__")], f"object in {source}:")
        return namespace[wanted]

    @cached_property
    def _namespaces(self) -> dict[str, dict[str, Any]]:
        """Kept for one study only, since a file can give other objects the next time that it is executed."""
        return {}

    @cached_property
    def _plants(self) -> dict[str, Any]:
        return {}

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
        tops = {each.relative_to(own.parent).parts[0].partition(".")[0] for each in neighbours}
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
        yield key, name_of(content)


def _neighbours(script: Path) -> list[Path]:
    try:
        return imported_neighbours(script)
    except SyntaxError as error:
        raise _unloadable(script, error) from error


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
    imported = importlib.import_module(module)
    spec = imported.__spec__
    if spec is None or not isinstance(spec.loader, SourceFileLoader):
        return vars(imported)
    # The imported module has the globals of earlier runs, and of earlier studies in this process.
    copy = module_from_spec(spec)
    spec.loader.exec_module(copy)
    return vars(copy)


@cache
def _unpacked(contents: tuple[tuple[Path, bytes], ...]) -> Scratch:
    folder = Scratch()
    for path, content in contents:
        (copy := _mirrored(folder.path, path)).parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(content)
    return folder


def _mirrored(root: Path, path: Path) -> Path:
    return root / path.relative_to(path.anchor)
