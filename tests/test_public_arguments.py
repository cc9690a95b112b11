"""Every option of the public API refuses a value of the wrong type, by name."""

import inspect
from typing import Any

import pytest

import gpmpc
from gpmpc.dynamics.learned import LearnedModel

# What gpmpc returns or passes to users' functions, some of it at every step, and the interfaces that users implement.
NOT_OPTIONS = {
    *("Advice", "Decision", "Forecast", "GP", "Late", "Moments", "Run", "Sobol", "Stake", "Transition", "Verdict"),
    *("BackOffRule", "Controller", "Model", "ArchiveError", "DataError", "GpmpcError", "SettingsError"),
}
METHODS = {
    gpmpc.ExtremumSeeking: "reset",
    gpmpc.Fixed: "reset",
    gpmpc.Forecast: "interval",
    gpmpc.GP: "save",
    gpmpc.Guidance: "load save",
    gpmpc.Model: "forecast",
    gpmpc.NMPC: "calibrate reset use",
    gpmpc.PI: "reset",
    gpmpc.PID: "reset",
    gpmpc.Physics: "from_equations",
    gpmpc.Plant: "oracle_model physics_with scenario",
    gpmpc.Rules: "load match predict ranked recounted save",
    gpmpc.Run: "crossings values",
    gpmpc.Supervisor: "reset",
    LearnedModel: "draw save update",
}
# A study's settings are checked by pydantic.
PUBLIC = {name: getattr(gpmpc, name) for name in gpmpc.__all__ if name not in {*NOT_OPTIONS, "Study"}}
PUBLIC |= {f"{owner.__name__}.{name}": getattr(owner, name) for owner in METHODS for name in METHODS[owner].split()}


@pytest.mark.parametrize("name", PUBLIC)
def test_each_option_refuses_a_value_of_the_wrong_type(name):
    for option, parameter in inspect.signature(PUBLIC[name]).parameters.items():
        # The tree of a rule set is no user's to give.
        if option in ("self", "tree") or parameter.annotation is Any:
            continue
        wrong = [object()]
        if parameter.annotation in (bool, bool | None):
            wrong += ["false", print]
        if parameter.annotation in (int, int | None, float, float | None):
            wrong += [True, "3"]
        for value in wrong:
            with pytest.raises(gpmpc.SettingsError, match=rf"{name}'s {option} must be .*, but is "):
                PUBLIC[name](**{option: value})


@pytest.mark.parametrize(("option", "value"), [("baselines", "false"), ("seeds", True), ("timeout", True)])
def test_study_takes_no_text_for_a_flag_and_no_flag_for_a_number(option, value):
    task = {"control": {"objective": [{"track": "h1", "target": 13}]}, "controllers": {"held": {"kind": "fixed"}}}
    with pytest.raises(gpmpc.SettingsError, match=f"{option}: .* but is {value!r}"):
        gpmpc.Study(plant="quadruple-tank", **task, **{option: value})
