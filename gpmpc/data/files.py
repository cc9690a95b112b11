"""Reading users' text, and writing files so that a failure leaves the earlier file whole."""

import os
import shutil
import tempfile
import uuid
import weakref
from pathlib import Path

import chardet

from gpmpc.errors import DataError, SettingsError
from gpmpc.limits import Limit

PathLike = str | os.PathLike[str]

# A table has too few words to tell code pages apart: given a free choice, a detector reads "T °C" as Chinese.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


class Scratch:
    """A temporary folder that lasts as long as this object."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="gpmpc-scratch-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


def read_file(path: PathLike, limit: Limit) -> bytes:
    """The content, unless the file is too large."""
    limit._replace(what=f"{limit.what} ({path})").require(Path(path).stat().st_size, DataError)
    return Path(path).read_bytes()


def decode(content: bytes, encoding: str | None = None) -> str | None:
    """The text with plain line ends and no byte-order mark, or `None` if the bytes are not text."""
    encoding = encoding or chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=len(content) + 1)["encoding"]
    if encoding is None:
        return None
    try:
        text = content.decode(encoding)
    except UnicodeError:
        return None
    except LookupError:
        raise SettingsError(f"Unknown encoding {encoding!r}. Name a code page such as 'cp1251' or 'gbk'.") from None
    if "\0" in text:
        return None
    return text.removeprefix("\N{BYTE ORDER MARK}").replace("\r\n", "\n").replace("\r", "\n")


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
