"""Reading users' text, and writing files so that a failure leaves the earlier file whole."""

import os
import shutil
import tempfile
import uuid
import weakref
from pathlib import Path

import charset_normalizer

from gpmpc.errors import DataError, SettingsError
from gpmpc.limits import Limit

PathLike = str | os.PathLike[str]


class Scratch:
    """A temporary folder that lasts as long as this object."""

    PREFIX = str(Path(tempfile.gettempdir(), "gpmpc-scratch-"))

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix=Path(self.PREFIX).name))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


def read_file(path: PathLike, limit: Limit) -> bytes:
    """The content, unless the file is too large."""
    limit._replace(what=f"{limit.what} ({path})").require(Path(path).stat().st_size, DataError)
    return Path(path).read_bytes()


def decode(content: bytes, encoding: str | None = None) -> str | None:
    """The text with plain line ends, or `None` if the bytes are not text."""
    # Tables have too few words to tell code pages apart, so only the usual ones are on offer.
    encodings = [encoding] if encoding else ["utf_8", "utf_16", "cp1252"]
    matches = charset_normalizer.from_bytes(content, cp_isolation=encodings, threshold=1.0)
    # Its own ranking can take a lone Greek letter in UTF-8 for two Windows characters.
    match = min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
    if match is None or "\0" in str(match):
        return None
    return str(match).replace("\r\n", "\n").replace("\r", "\n")


def write_atomically(path: PathLike, content: bytes) -> None:
    """Write beside `path`, then swap the finished file in."""
    target = Path(path)
    if target.is_dir():
        raise SettingsError(f"{target} is a folder. Give the name of a file.")
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
