"""Reading gpmpc's own JSON files, which a user may have edited."""

import json
from pathlib import Path
from typing import Any

from gpmpc.data.files import PathLike, decode, read_file
from gpmpc.errors import ArchiveError
from gpmpc.limits import SETTINGS_BYTES


def read_document(path: PathLike, name: str, version: int) -> dict[str, Any]:
    """The object in a file that has this format's name, and this version of it."""
    try:
        content = json.loads(decode(read_file(path, SETTINGS_BYTES)) or "", object_pairs_hook=_without_repeats)
    except (json.JSONDecodeError, RecursionError) as error:
        raise ArchiveError(
            f"{Path(path).name} is not JSON: {error}. Check the commas and quotes, and write decimal points."
        ) from None
    if not isinstance(content, dict) or content.get("format") != name:
        raise ArchiveError(f'it lacks "format": "{name}", which gpmpc writes.')
    if content.get("version") != version:
        raise ArchiveError(f"it has version {content.get('version')!r}, and this gpmpc reads {version}. Upgrade gpmpc.")
    return content


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON would keep the last of two entries of one name, and drop the other."""
    keys = [key for key, _ in pairs]
    if len(set(keys)) < len(keys):
        raise ArchiveError(f"{max(keys, key=keys.count)!r} stands twice in one object. Merge the two.")
    return dict(pairs)
