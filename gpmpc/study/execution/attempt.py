"""Deciding whether the cached runs of a user's own code may be used again.

Such code can read any file or environment variable, so no hash tells whether its runs are still valid. Their cache keys
therefore include a random token. A study draws a new one, unless it resumes or is asked to reuse.
"""

import json
import uuid
from dataclasses import dataclass
from pathlib import Path

from gpmpc.data.files import write_atomically

FILE = "gpmpc-attempt.json"


@dataclass(frozen=True)
class Attempt:
    """One execution of a study, from its start through any interruptions to its end.

    Attributes:
        study: A hash of the study's settings and files.
        resumed: Whether it continues an unfinished attempt without having been asked to.
    """

    cache: Path
    study: str
    token: str
    resumed: bool = False

    @classmethod
    def of(cls, cache: Path, study: str, reuse: bool | None) -> "Attempt":
        """The cache's last attempt if `reuse` is true, or if it is `None` and this study was left unfinished."""
        try:
            last = json.loads((cache / FILE).read_bytes())
            token, unfinished = last["token"], last["unfinished"]
        except (OSError, ValueError, LookupError, TypeError):
            return cls(cache, study, uuid.uuid4().hex)
        resumed = reuse is None and unfinished == study
        return cls(cache, study, token if reuse or resumed else uuid.uuid4().hex, resumed)

    def begin(self) -> None:
        """From now on, the same study resumes this attempt."""
        self._write(unfinished=self.study)

    def finish(self) -> None:
        """From now on, its runs are reused only on request."""
        self._write(unfinished=None)

    def _write(self, unfinished: str | None) -> None:
        write_atomically(self.cache / FILE, json.dumps({"token": self.token, "unfinished": unfinished}).encode())
