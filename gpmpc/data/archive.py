"""The file format of saved models: a zip of one JSON manifest and plain `.npy` arrays.

Nothing in it is code, so opening a stranger's file runs none.
"""

import io
import json
import zipfile
import zlib
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from gpmpc.data.files import PathLike, write_atomically
from gpmpc.errors import ArchiveError, SettingsError
from gpmpc.limits import MODEL_BYTES

FORMAT_VERSION = 2
"""Version 2 added declared sensors, and what a log supports. A model of version 1 is taken on trust."""

MANIFEST = "manifest.json"

Tree = dict[str, Any]
"""JSON values, with NumPy arrays allowed as leaves."""

Stored = TypeVar("Stored")

# What zipfile, json, numpy and the objects' own constructors raise on content that is not ours.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, MemoryError, RuntimeError, TypeError, ValueError)


def write_archive(path: PathLike, kind: str, content: Tree) -> None:
    """Store `content` as an object of the given kind."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:

        def store_array(array: np.ndarray) -> Tree:
            name = f"{len(archive.namelist())}.npy"
            with archive.open(name, "w") as member:
                np.save(member, array, allow_pickle=False)
            return {"$array": name}

        manifest = {"format": "gpmpc", "version": FORMAT_VERSION, "kind": kind, "content": content}
        archive.writestr(zipfile.ZipInfo(MANIFEST), json.dumps(manifest, default=store_array, indent=1))
    write_atomically(path, buffer.getvalue())


def read_archive(path: PathLike, builders: Mapping[str, Callable[[Tree], Stored]]) -> Stored:
    """Rebuild the stored object with the builder for its kind."""
    try:
        manifest = _read_manifest(path)
        if manifest["version"] <= FORMAT_VERSION:
            return builders[manifest["kind"]](manifest["content"])
    except (ArchiveError, SettingsError):
        raise
    except OSError as error:
        raise ArchiveError(f"Cannot open {path}: {error.strerror}. Check the path and the file.") from error
    except _DAMAGE as error:
        raise ArchiveError(
            f"{path} is damaged, or is not a gpmpc model ({error}). Copy it again, or fit and save it again."
        ) from error
    raise ArchiveError(
        f"{path} is in format {manifest['version']}, and this release reads up to {FORMAT_VERSION}. Upgrade gpmpc."
    )


def _read_manifest(path: PathLike) -> Tree:
    with zipfile.ZipFile(path) as archive:
        MODEL_BYTES.require(sum(member.file_size for member in archive.infolist()), ArchiveError)

        def restore_array(node: Tree) -> Any:
            if "$array" not in node:
                return node
            array = np.load(io.BytesIO(archive.read(node["$array"])), allow_pickle=False)
            if not np.isfinite(array).all():
                raise ValueError(f"{node['$array']} holds values that are not finite")
            return array

        return json.loads(archive.read(MANIFEST), object_hook=restore_array)
