"""Checking the files that users edit, with messages that name the place of each fault."""

from pathlib import Path
from types import NoneType
from typing import Annotated, Any, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator, model_validator

from gpmpc.errors import unknown


class Section(BaseModel):
    """A table of such a file. Options left out keep the default of the function that they are passed to."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(unknown(key, cls.model_fields, "key"))
        return given

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_mixed_up_flags(cls, value: Any, info: ValidationInfo) -> Any:
        """pydantic would read "false" as a flag, and true as the number 1."""
        kind = cls.model_fields[str(info.field_name)].annotation
        # An optional number with limits is nested in an Annotated.
        kinds = [get_args(each)[0] if get_origin(each) is Annotated else each for each in get_args(kind) or [kind]]
        if isinstance(value, str) and bool in kinds and str not in kinds and Path not in kinds:
            raise ValueError(f"This must be true or false, without quotes, but is {value!r}.")
        if isinstance(value, bool) and all(each in (int, float, NoneType) for each in kinds):
            raise ValueError(f"This must be a number, but is {value!r}.")
        return value

    def options(self, *without: str) -> dict[str, Any]:
        """The keys that have a value, as keyword arguments."""
        return {key: value for key, value in self if value is not None and key not in without}

    def __repr_args__(self) -> list[tuple[str | None, Any]]:
        return [(key, value) for key, value in self if value != type(self).model_fields[key].default]


def problems_in(error: ValidationError) -> list[str]:
    """A line for each fault. Places in a list count from 1."""
    return [_describe(problem) for problem in error.errors()]


def _describe(problem: Any) -> str:
    parts = list(problem["loc"])
    # After a controller's name comes its kind, which is no part of the place.
    del parts[2 : 3 if parts[:1] == ["controllers"] else 2]
    place = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in parts)
    if problem["type"] == "missing":
        message = "This is missing. Add it."
    elif problem["type"] == "value_error":
        message = str(problem["ctx"]["error"])
    elif problem["type"] == "union_tag_invalid":
        kinds = [kind.strip("'") for kind in problem["ctx"]["expected_tags"].split(", ")]
        message = unknown(problem["ctx"]["tag"], kinds, "kind")
    elif problem["type"] == "union_tag_not_found":
        message = 'It needs a kind, such as kind = "gp-nmpc".'
    else:
        message = f"{problem['msg']}, but is {problem['input']!r}."
    return f"{place.lstrip('.') or 'top level'}: {message}"
