from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from os import PathLike
from pathlib import Path
from typing import Literal

import casadi as ca
import numpy as np
import pandas as pd
import pytest

from gpmpc import Move, SettingsError
from gpmpc.arguments import checked

Bounds = Mapping[str, tuple[float, float]]


def passed(value, kind):
    @checked
    def function(option: kind):
        return option

    return function(option=value)


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        *[(value, float) for value in (2, np.float32(2), np.int64(2), np.array(2.0), Fraction(2), ca.DM(2))],
        ([1, 2], tuple[float, float]),
        ({"u": np.array([0, 1])}, Bounds),
        (pd.DataFrame({"u": [0, 1]}), Bounds),
        (pd.Series({"u": 0.5}), Mapping[str, float]),
        ({"relay": True}, Mapping[str, float]),
        *[(names, Sequence[str]) for names in (pd.Index(["a"]), np.array(["a"]), {"a": 1}.keys(), [0, 1])],
        (range(1, 4), Sequence[int]),
        (pd.Series([1.0, 2.0]), np.ndarray),
        (Path("log.csv"), str | PathLike[str]),
        (np.str_("a"), str),
    ],
)
def test_what_can_stand_for_a_type_arrives_as_it_is(value, kind):
    assert passed(value, kind) is value


@pytest.mark.parametrize(
    ("value", "kind", "arrived"),
    [
        (np.False_, bool | Mapping[str, float], False),
        (1, bool, True),
        (np.int32(3), int, 3),
        (3.0, int | None, 3),
        (0, int | Literal[False], 0),
        (False, int | Literal[False], False),
        ("level", Sequence[str], ("level",)),
        ((Move(name) for name in "ab"), Iterable[Move], [Move("a"), Move("b")]),
    ],
)
def test_flags_counts_lone_names_and_generators_arrive_in_plain_form(value, kind, arrived):
    assert repr(passed(value, kind)) == repr(arrived)


@pytest.mark.parametrize(
    ("value", "kind", "message"),
    [
        ("false", bool, "True or False, but is 'false'."),
        (100.0, bool, "True or False, but is 100.0."),
        (print, bool, "True or False, but is a function."),
        (True, int, "a whole number, but is True."),
        (np.True_, float, "a number, but is of type bool."),
        (2.5, int | None, "a whole number or None, but is 2.5."),
        ("1", float, "a number, but is '1'."),
        (1j, float, "a number, but is of type complex."),
        (np.ones(2), float, "a number, but is of type ndarray."),
        (True, str | Literal[False], "a string or False, but is True."),
        ("ab", tuple[str, str], "(a string, a string), but is 'ab'."),
        ([1, True], Sequence[int], "a list (each item a whole number), but is [1, True]."),
        ({"u": (0, 1, 2)}, Bounds, "a dict (each value (a number, a number)), but that for 'u' is (0, 1, 2)."),
        (3, Callable[[], None], "a function, but is 3."),
        (Move("u"), Iterable[Move], "a list of Move, but is of type Move. Put a single one in brackets."),
    ],
)
def test_other_values_are_refused_with_the_option_and_what_was_expected(value, kind, message):
    with pytest.raises(SettingsError) as refusal:
        passed(value, kind)
    assert str(refusal.value).endswith(f"function's option must be {message}")
