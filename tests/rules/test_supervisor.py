import numpy as np
import pandas as pd
import pytest
from systems import exact_model, heater, scalar_plant

import gpmpc
from gpmpc import Action, Fixed, Rule, Rules, Supervisor
from gpmpc.rules.havens import Havens

HOT = Rules([Rule("hot", {"y": (1.0, None)}, 1)], "trip")
CORNER = Rules([Rule("corner", {"y": (1.0, None), "u": (0.5, None)}, 1)], "trip")
RAW = {"smoothing": 1, "hysteresis": {"y": 0}, "dwell": 1}


def inputs_for(supervisor, readings, name="u"):
    return [supervisor.step({"y": value}).inputs[name] for value in readings]


def pi(**options):
    return gpmpc.PI(output="y", input="u", target=1.5, proportional=0.2, integral=0.1, bounds=(-2, 2), **options)


def nmpc(plant, target=0.9, **options):
    objective = [gpmpc.Track("y", target, weight=1.0), gpmpc.Move("u", weight=0.05)]
    return gpmpc.NMPC(exact_model(plant), horizon=15, objective=objective, bounds=plant.bounds, **options)


def test_without_authority_it_only_raises_alarms():
    supervisor = Supervisor(Fixed({"u": 1.0}), HOT, dwell=1)
    assert isinstance(supervisor, gpmpc.Controller)
    assert inputs_for(supervisor, [0, 2, 0]) == [1, 1, 1]
    assert supervisor.log[["step", "rule", "action"]].to_numpy().tolist() == [[1, "hot", "alarm"]]
    assert "hot: alarm y > 1" in supervisor.step({"y": 2}).status
    supervisor.reset()
    assert supervisor.log.empty


@pytest.mark.parametrize("noise", [1e-4, 0.1])
@pytest.mark.parametrize("offset", [0, -1, -2])
def test_a_noisy_signal_at_a_threshold_does_not_chatter(noise, offset):
    readings = 1 + noise * (offset + np.random.default_rng(0).standard_normal(5000))

    def switches(**options):
        supervisor = Supervisor(Fixed({"u": 1.0}), HOT, Action(override={"u": 0.0}), **options)
        return np.count_nonzero(np.diff(inputs_for(supervisor, readings)))

    assert switches() <= 40
    assert switches(**RAW) > 200


def test_a_real_change_gets_through_the_filter_at_once():
    readings = np.repeat([0, 1.5, 0], 100) + np.random.default_rng(0).normal(0, 0.05, 300)
    supervisor = Supervisor(Fixed({"u": 1.0}), HOT, Action(override={"u": 0.0}))
    assert inputs_for(supervisor, readings) == [1] * 100 + [0] * 100 + [1] * 100


def test_delay_dwell_and_hysteresis_do_as_they_say():
    def on(readings, **options):
        supervisor = Supervisor(Fixed({"u": 0.0}), HOT, Action(override={"u": 1.0}), **RAW | options)
        return inputs_for(supervisor, readings)

    assert on([2, 0, 0, 0, 0], dwell=3) == [1, 1, 1, 0, 0]
    assert on([2, 2, 0, 2, 2, 2, 0], delay=2) == [0, 0, 0, 0, 0, 1, 0]
    assert on([0.9, 1.1, 0.9, 0.7, 0.9], hysteresis={"y": 0.2}) == [0, 1, 1, 0, 0]


def test_the_higher_priority_wins():
    rules = Rules([*HOT, Rule("hotter", {"y": (2.0, None)}, 1)], "trip")
    actions = {"hot": Action(override={"u": 0.5}), "hotter": Action(limits={"u": (None, 0.1)}, priority=1)}
    supervisor = Supervisor(Fixed({"u": 1.0}), rules, actions, **RAW)
    assert inputs_for(supervisor, [0, 1.5, 3, 0]) == [1, 0.5, 0.1, 1]
    assert supervisor.log.query("action == 'override'")["rule"].tolist() == ["hot", "hotter"]


@pytest.mark.parametrize("dead", [np.nan, None, -9999])
@pytest.mark.parametrize(
    ("fallback", "expected"), [("keep", [0, 3]), ("release", [1, 3]), ("hold", [0, 2]), ("hot", [0, 0])]
)
def test_a_missing_reading_selects_the_named_fallback(fallback, expected, dead):
    counter = iter(range(4))
    supervisor = Supervisor(lambda _: {"u": next(counter)}, HOT, Action(override={"u": 0.0}), fallback=fallback, **RAW)
    assert inputs_for(supervisor, [2, dead, 0, dead])[1::2] == expected
    assert (supervisor.log["rule"][supervisor.log["action"] == "fallback for"] == fallback).sum() == 2


@pytest.mark.parametrize("controller", [pi, lambda: nmpc(scalar_plant(lambda y, u: 0.7 * y + 0.3 * u), 1.5)])
def test_a_rule_changes_a_set_point(controller):
    supervisor = Supervisor(controller(), HOT, Action(targets={"y": 1.2}))
    run = gpmpc.simulate(scalar_plant(lambda y, u: 0.7 * y + 0.3 * u), supervisor, steps=200)
    assert run.frame["y"].iloc[-1] == pytest.approx(1.2, abs=1e-3)


def test_a_rule_changes_a_chance_limit():
    plant = scalar_plant(lambda y, u: 0.7 * y + 0.3 * u)
    mpc = nmpc(plant, 1.8, constraints=[gpmpc.Chance("y", upper=1.6)])
    run = gpmpc.simulate(plant, Supervisor(mpc, HOT, Action(limits={"y": (None, 1.3)})), steps=60)
    assert run.frame["y"].iloc[-1] == pytest.approx(1.3, abs=1e-3)


def test_an_overridden_pi_takes_over_without_a_bump():
    supervisor = Supervisor(pi(), HOT, Action(override={"u": -1.0}), **RAW)
    assert inputs_for(supervisor, [1.01] * 50 + [1.0])[-2:] == [-1, pytest.approx(-1 + 0.2 * 0.01 + 0.1 * 0.5)]


def test_a_region_is_left_by_the_smallest_move_and_only_when_needed():
    supervisor = Supervisor(Fixed({"u": 1.0}), CORNER, authority={"u": (0, 2)}, **RAW)
    assert inputs_for(supervisor, [0, 2, 2, 0]) == pytest.approx([1, 0.5, 0.5, 1], abs=1e-3)
    assert supervisor.log.query("action == 'avoid by'")[["rule", "signal", "before"]].iloc[0].tolist() == [
        "corner",
        "u",
        1,
    ]


@pytest.mark.parametrize(("rules", "authority"), [(HOT, (-2, 2)), (CORNER, (0.8, 2))])
def test_a_rule_with_no_escape_says_so(rules, authority):
    decision = Supervisor(Fixed({"u": 1.0}), rules, authority={"u": authority}).step({"y": 2.0})
    assert decision.inputs == {"u": 1.0}
    assert f"{rules.names[0]}: no escape" in decision.status


@pytest.mark.parametrize("solver", ["sqp", "rti", "ipopt"])
def test_an_nmpc_plans_to_stay_out_where_a_reaction_would_come_too_late(solver):
    plant, rules = heater(noise=0.002), Rules([Rule("hot", {"y": (0.6, None)}, 1)], "trip")
    planned = Supervisor(nmpc(plant, solver=solver), rules, authority={"u": (-2, 2)})
    reacting = Supervisor(nmpc(plant), rules, Action(override={"u": -2.0}))
    kept, late = (gpmpc.simulate(plant, each, steps=60).frame["true_y"] for each in (planned, reacting))
    assert 0.58 < kept.iloc[-1] <= kept.max() <= 0.6 < 0.63 < late.max()
    assert set(planned.log["action"]) == {"avoid by"}


def test_a_planned_escape_is_the_plan_of_an_nmpc_with_that_limit():
    plant, rules = heater(noise=0.0), Rules([Rule("hot", {"y": (0.6, None)}, 1)], "trip")
    limited = nmpc(plant, constraints=[gpmpc.Chance("y", upper=0.6 - 0.01 * 0.06)], propagation="mean")
    supervised = Supervisor(nmpc(plant), rules, authority={"u": (-2, 2)}, clearance=0)
    first, second = (gpmpc.simulate(plant, each, steps=40).frame["y"] for each in (limited, supervised))
    assert np.abs(first - second).max() < 0.01


def test_an_nmpc_far_from_every_region_is_left_alone_and_one_without_authority_says_so():
    plant = heater()
    alone = gpmpc.simulate(plant, nmpc(plant), steps=40)
    watched = gpmpc.simulate(plant, Supervisor(nmpc(plant), HOT, authority={"u": (-2, 2)}), steps=40)
    assert np.abs(alone.frame["u"] - watched.frame["u"]).max() < 1e-6
    assert watched.metrics["cost"] == pytest.approx(alone.metrics["cost"])
    rules = Rules([Rule("warm", {"y": (0.3, None)}, 1)], "trip")
    frame = gpmpc.simulate(plant, Supervisor(nmpc(plant), rules, authority={"u": (1.0, 2.0)}), steps=40).frame
    assert frame["u"].min() >= 1
    assert "warm: no escape" in frame["status"].iloc[-1]


@pytest.mark.parametrize("seed", range(30))
def test_no_rule_passes_its_authority_or_a_hard_limit(seed):
    rng, plant = np.random.default_rng(seed), heater(noise=0.05)
    ends = np.sort(rng.uniform(-1, 1, (4, 2, 2)))
    rules = Rules([Rule(f"r{at}", {"y": y, "u": (u[0], None)}, 1) for at, (y, u) in enumerate(ends.tolist())], "trip")
    wild = rng.uniform(-9, 9, 4)
    menu = [Action(override={"u": wild[0]}), Action(limits={"u": (wild[1], None)}), Action(avoid=True)]
    menu += [Action(limits={"u": (None, wild[2])}), Action(targets={"y": wild[3]})]
    actions = {name: menu[at] for name, at in zip(rules.names, rng.integers(5, size=4), strict=True)}
    inner = nmpc(plant, 0.2, rate_limits={"u": 0.3}) if seed % 2 else pi(rate_limit=0.3)
    if not seed % 2:
        inner.target, inner.integral = 0.2, 0.02
    supervisor = Supervisor(inner, rules, actions, authority={"u": (-1.5, 1.6)}, bounds={"u": (-1.4, 2.5)})
    inputs = gpmpc.simulate(plant, supervisor, steps=120, seed=seed).frame["u"]
    assert -1.4 <= inputs.min() <= inputs.max() <= 2
    for _, (step, *_, before, _) in supervisor.log.query("action not in ['alarm', 'no escape']").iterrows():
        assert inputs.iloc[step] <= np.nanmax([1.6, before, inputs.iloc[step - 1]])
    assert np.abs(np.diff(inputs, prepend=0)).max() <= 0.3


def test_an_override_stops_at_the_authority_and_a_manual_input_stays():
    supervisor = Supervisor(Fixed({"u": 1.0}), HOT, Action(override={"u": -9}), authority={"u": (0.2, 2)})
    assert supervisor.step({"y": 2}).inputs == {"u": 0.2}
    assert supervisor.step({"y": 2}, limits={"u": (0.7, 0.7)}).inputs == {"u": 0.7}


def test_supervisors_nest():
    inner = Supervisor(pi(rate_limit=0.1), CORNER, authority={"u": (-2, 2)})
    outer = Supervisor(inner, Rules([Rule("cold", {"y": (None, 0.0)}, 1)], "stall"), Action(override={"u": 5}))
    outer.reset({"u": 0.0})
    assert inputs_for(outer, [-1] * 3) == pytest.approx([0.1, 0.2, 0.3])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"actions": {"hat": Action()}}, "Did you mean 'hot'"),
        ({"actions": Action(targets={"z": 1})}, "Unknown tracked signal 'z'"),
        ({"actions": Action(limits={"y": (0, 1)})}, "Unknown input, or output with a limit"),
        ({"authority": {"u": (3, 4)}}, "outside its bounds"),
        ({"authority": {"v": (0, 1)}}, "Unknown input 'v'"),
        ({"fallback": "guess"}, "Unknown fallback"),
        ({"hysteresis": {"y": -1}}, "0 or more"),
        ({"dwell": 0}, "dwell"),
        ({"rules": pd.DataFrame()}, "rules must be a Rules"),
        ({"rules": Rules([Rule("r", {"Y": (0, None)}, 1)], "trip")}, "Did you mean 'y'"),
    ],
)
def test_mistakes_are_named_by_the_first_step(options, words):
    with pytest.raises(ValueError, match=words):
        Supervisor(pi(), **{"rules": HOT} | options).step({"y": 0.0})


def test_a_way_out_beyond_the_rate_limit_is_taken_over_several_steps():
    supervisor = Supervisor(Fixed({"u": 1.0}), CORNER, authority={"u": (0, 2)}, rate_limits={"u": 0.2}, **RAW)
    assert inputs_for(supervisor, [0, 2, 2, 2, 2, 0]) == pytest.approx([1, 0.8, 0.6, 0.5, 0.5, 0.7], abs=1e-3)
    assert "no escape" not in set(supervisor.log["action"])


@pytest.mark.parametrize("fallback", ["keep", "release", "hold"])
def test_a_dead_sensors_code_does_not_reach_the_controller(fallback):
    supervisor = Supervisor(lambda readings: {"u": -readings["y"]}, HOT, fallback=fallback)
    assert inputs_for(supervisor, [0.5, -9999, np.nan, 0.2]) == [-0.5, -0.5, -0.5, -0.2]


def test_an_override_from_beyond_the_authority_never_moves_an_input_the_other_way():
    supervisor = Supervisor(Fixed({"u": 0.1}), HOT, Action(override={"u": 0.0}), authority={"u": (0.2, 2)})
    assert inputs_for(supervisor, [2]) == [0.1]


def test_a_rule_as_the_fallback_is_avoided():
    supervisor = Supervisor(Fixed({"u": 1.0}), CORNER, authority={"u": (0, 2)}, fallback="corner", **RAW)
    assert inputs_for(supervisor, [0, np.nan, 0]) == pytest.approx([1, 0.5, 1], abs=1e-3)


def test_holding_starts_from_the_reset_and_yields_to_an_override():
    rules = Rules([*HOT, Rule("full", {"z": (1.0, None)}, 1)], "trip")
    supervisor = Supervisor(Fixed({"u": 1.0, "w": 1.0}), rules, {"full": Action(override={"u": 0.0})}, fallback="hold")
    supervisor.reset({"u": 0.4, "w": 0.3})
    assert supervisor.step({"y": np.nan, "z": 0}).inputs == {"u": 0.4, "w": 0.3}
    assert supervisor.step({"y": np.nan, "z": 2}).inputs == {"u": 0.0, "w": 0.3}


def test_a_steps_limits_do_not_widen_the_supervisors_bounds():
    supervisor = Supervisor(Fixed({"u": 5.0}), HOT, bounds={"u": (0, 2)})
    assert supervisor.step({"y": 0}, limits={"u": (-9, 9)}).inputs == {"u": 2}


def test_a_limit_on_an_input_needs_no_bounds():
    assert inputs_for(Supervisor(lambda _: {"u": 1.0}, HOT, Action(limits={"u": (None, 0.3)})), [0, 2]) == [1, 0.3]
    with pytest.raises(ValueError, match="Unknown input 'v'"):
        inputs_for(Supervisor(lambda _: {"u": 1.0}, HOT, Action(limits={"v": (None, 0.3)})), [0])


def test_a_coarse_sensor_that_seldom_flips_at_a_threshold_does_not_chatter():
    readings = 1 + 0.01 * (np.random.default_rng(0).random(2000) < 0.04)
    supervisor = Supervisor(Fixed({"u": 1.0}), HOT, Action(override={"u": 0.0}))
    assert np.count_nonzero(np.diff(inputs_for(supervisor, [*readings, 0.9]))) == 2


@pytest.mark.parametrize("controller", [pi(), Supervisor(Fixed({"u": 1.0}), HOT, rate_limits={"u": 0.1})])
def test_an_applied_input_that_is_not_a_number_is_refused(controller):
    with pytest.raises(ValueError, match="'u' must be a finite number"):
        controller.step({"y": 0.0}, applied={"u": np.nan})


def test_a_haven_that_is_open_on_one_side_gives_no_fence_there():
    escape = Havens(CORNER, CORNER.rules, ["u"]).escape(np.array([2.0, 1.0]), np.array([[2, -2], [2, 2]]), np.zeros(2))
    assert (escape.low[1], escape.high[1]) == (-np.inf, 0.5)
