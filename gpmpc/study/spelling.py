"""Matching the names in a study to the signals of its log or plant, despite case and stray spaces."""

import re
from collections.abc import Sequence
from typing import Any

from gpmpc.errors import SettingsError, respelt
from gpmpc.study.settings.paths import plain
from gpmpc.study.settings.study import Study
from gpmpc.study.settings.task import TERMS
from gpmpc.study.sources import Sources
from gpmpc.study.subjects import collected, own_plant

FORMULAS = {*TERMS, "signal"}
NAMES = {"outputs", "inputs", "disturbances", "output", "input", "target"}
BY_NAME = {
    *("assays", "authority", "blocks", "bounds", "delays", "disturbances", "feedforward", "hold", "hysteresis"),
    *("input_gains", "inputs", "limits", "lqr", "override", "ranges", "rate_limits", "sensors", "signal", "targets"),
}
UNTOUCHED = {"arguments", "habits", "log", "sweep", "tune"}


def with_true_names(study: Study, sources: Sources) -> Study:
    """A name that could be either of two signals stays as it is, to be refused where it is used."""
    if study.log:
        known = list(collected(study, sources)[0].columns)
    else:
        physics = own_plant(study, sources).physics
        known = [*physics.outputs, *physics.inputs, *physics.disturbances]
    content = _respelt(given := plain(study), "", known)
    return study if content == given else Study(**content)


def _respelt(content: Any, key: str, known: Sequence[str]) -> Any:
    if key in UNTOUCHED:
        return content
    if type(content) is list:
        return [_respelt(each, key, known) for each in content]
    if type(content) is dict and key in BY_NAME:
        if len(table := {respelt(name, known): value for name, value in content.items()}) < len(content):
            raise SettingsError(f"{key} names a signal twice, among {', '.join(map(repr, content))}. Name it once.")
        return table
    if type(content) is dict:
        # These tables' keys are the user's own names, which may be any word.
        own = key in ("controllers", "scenario", "retuned", "actions")
        return {
            name: value if (key, name) == ("excitation", "signal") else _respelt(value, "" if own else name, known)
            for name, value in content.items()
        }
    if not isinstance(content, str) or key not in NAMES | FORMULAS:
        return content
    if (whole := respelt(content, known)) in known or key in NAMES:
        return whole
    return re.sub(r"`([^`]+)`|\b[^\W\d]\w*\b(?!\()", lambda name: _in_formula(name, known), content)


def _in_formula(name: re.Match[str], known: Sequence[str]) -> str:
    return f"`{respelt(name[1], known)}`" if name[1] else respelt(name[0], known)
