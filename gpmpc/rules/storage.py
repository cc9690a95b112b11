"""Rules as JSON that a person can read and edit."""

import json
import math
import re
import zlib
from dataclasses import replace
from typing import Any, Literal

from pydantic import ConfigDict, NonNegativeFloat, ValidationError

from gpmpc.data.documents import read_document
from gpmpc.data.files import PathLike, write_atomically
from gpmpc.data.schema import Section, problems_in
from gpmpc.errors import ArchiveError
from gpmpc.rules.rule import Evidence, Label, Rule
from gpmpc.rules.ruleset import Recipe, Rules
from gpmpc.rules.target import Target

FORMAT, VERSION = "gpmpc rules", 1


class _Finite(Section):
    model_config = ConfigDict(allow_inf_nan=False)


class _Condition(_Finite):
    above: float | None = None
    at_most: float | None = None


class _Counts(_Finite):
    """`checksum` is that of the rule as it was counted."""

    training: Evidence
    held_out: Evidence
    seen: dict[str, tuple[float, float]]
    checksum: int


class _Rule(_Finite):
    name: str
    when: dict[str, _Condition]
    then: Label


class _File(_Finite):
    format: Literal["gpmpc rules"]
    version: int
    target: Target
    rules: list[_Rule]
    otherwise: Label = 0
    classes: list[Label] = []
    spreads: dict[str, NonNegativeFloat] = {}
    recipe: Recipe | None = None
    counts: dict[str, _Counts] = {}


def write_rules(rules: Rules, path: PathLike) -> None:
    """The rules come first, and all that an editor can leave alone after them."""
    content = {
        "format": FORMAT,
        "version": VERSION,
        "target": {key: value for key, value in vars(rules.target).items() if value is not None},
        "rules": [_written(rule) for rule in rules],
        "otherwise": rules.otherwise,
        "classes": rules.classes,
        "spreads": dict(rules.spreads),
        "recipe": rules.recipe,
        "counts": {
            rule.name: {"training": rule.training, "held_out": rule.held_out, "seen": rule.seen, "checksum": _sum(rule)}
            for rule in rules
            if rule.training.support is not None
        },
    }
    text = json.dumps(content, indent=2, ensure_ascii=False, default=_plain)
    # The innermost objects and lists each take one line. A string cannot hold a line break, so none is touched.
    text = re.sub(r"[\[{]\n[^\[\]{}]*\n *[\]}]", lambda inner: re.sub(r"\n *", " ", inner[0]), text)
    write_atomically(path, f"{text}\n".encode())


def read_rules(path: PathLike) -> Rules:
    """A fault is named with its place."""
    try:
        file = _File.model_validate(read_document(path, FORMAT, VERSION))
        rules = [_read(rule, file) for rule in file.rules]
        return Rules(rules, file.target, file.otherwise, file.spreads, file.recipe, file.classes)
    except ValidationError as error:
        cause = "\n  ".join(["", *problems_in(error)])
    except (ValueError, OSError) as error:
        cause = str(error)
    raise ArchiveError(f"Cannot read {path} as rules: {cause}")


def _written(rule: Rule) -> dict[str, Any]:
    when = {
        name: {side: end for side, end in interval._asdict().items() if math.isfinite(end)}
        for name, interval in rule.when.items()
    }
    return {"name": rule.name, "when": when, "then": rule.outcome}


def _read(stored: _Rule, file: _File) -> Rule:
    when: Any = {name: (condition.above, condition.at_most) for name, condition in stored.when.items()}
    rule, counts = Rule(stored.name, when, stored.then), file.counts.get(stored.name)
    if counts is None or counts.checksum != _sum(rule):
        return rule
    return replace(rule, **counts.options("checksum"))


def _sum(rule: Rule) -> int:
    return zlib.crc32(json.dumps(_written(rule), sort_keys=True, default=_plain).encode())


def _plain(value: Any) -> Any:
    return value.item() if hasattr(value, "item") else vars(value)
