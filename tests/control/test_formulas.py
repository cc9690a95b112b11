import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from systems import LEVELS, PUMPS, exact_model, linear_plant, scalar_plant

import gpmpc
from gpmpc import Chance, Maximize, Move, Track
from gpmpc.control.formulas import Formula

PLANT = scalar_plant(lambda y, u: 0.7 * y + 0.3 * u)


@pytest.mark.parametrize("solver", ["sqp", "rti", "ipopt"])
@pytest.mark.parametrize(
    "profit", ["3 * y - exp(u)", lambda v: 3 * v["y"] - math.e ** v["u"]], ids=["text", "function"]
)
def test_economic_formula_settles_on_its_optimum(solver, profit):
    mpc = gpmpc.NMPC(
        exact_model(PLANT),
        horizon=30,
        objective=[Maximize(profit, 1.0), Move("u", 1.0)],
        bounds=PLANT.bounds,
        solver=solver,
    )
    run = gpmpc.simulate(PLANT, mpc, steps=40)
    assert_allclose(run.frame["u"].iloc[-10:], math.log(3), atol=0.01)
    assert run.values(profit)[-1] == pytest.approx(3 * math.log(3) - 3, abs=1e-3)
    assert run.metrics["cost"] == pytest.approx((run.frame["u"].diff().fillna(0) ** 2 - run.values(profit)).mean())


def test_formula_is_tracked_limited_and_moved_at_run_time_by_its_name(tank, tank_model):
    def flow(v):
        return v["v1"] + v["v2"]

    objective = [Track("h1 / h2", 1.05, 100.0), Maximize("h1", 0.1), Move("v1"), Move("v2")]
    mpc = gpmpc.NMPC(tank_model, objective=objective, constraints=[Chance(flow, upper=6.5)])
    moved = {"targets": {"h1 / h2": 0.9}, "limits": {"flow": (None, 6.2)}}
    for options, ratio, most in ({}, 1.05, 6.5), (moved, 0.9, 6.2):
        frame = gpmpc.simulate(
            tank, lambda readings, given=options: mpc.step(readings, **given).inputs, steps=300
        ).frame
        assert (frame["true_h1"] / frame["true_h2"]).iloc[-1] == pytest.approx(ratio, abs=0.01)
        assert most - 1e-3 < frame[PUMPS].sum(axis=1).max() <= most


@pytest.mark.parametrize("unit", [1e-4, 1e4])
@pytest.mark.parametrize("options", [{"lqr": True}, {"propagation": "unscented"}], ids=str)
def test_other_units_give_the_same_closed_loop_with_every_option(unit, options, tank):
    log = gpmpc.excite(tank, rows=150, seed=3)

    def pumps(scale, offset):
        model = gpmpc.fit_dynamics(log * scale + offset, outputs=LEVELS, inputs=PUMPS, lags=1)
        limits = [Chance("h1 + h2", upper=27 * scale + 2 * offset), Chance("h4", upper=1.7 * scale + offset)]
        objective = [Maximize(f"(h1 - {offset}) * (h2 - {offset})"), Move("v1"), Move("v2"), gpmpc.Variance("h1")]
        mpc = gpmpc.NMPC(model, horizon=8, objective=objective, constraints=[gpmpc.Joint(limits)], **options)

        def policy(readings):
            inputs = mpc.step({name: value * scale + offset for name, value in readings.items()}).inputs
            return {name: (value - offset) / scale for name, value in inputs.items()}

        return gpmpc.simulate(tank, policy, steps=40).frame[PUMPS]

    assert_allclose(pumps(unit, 273 * unit), pumps(1.0, 0.0), atol=5e-3)


def test_names_with_spaces_and_signs_are_signals_and_not_code():
    names = ["50% solids", "a - b", "a", "b"]
    row = np.array([[4.0, 10.0, 3.0, 1.0]])
    for text, value in {"a - b": 10, "a-b": 2, "-sqrt(`50% solids`) + max(a, 2) ** 2 / `a - b`": -1.1}.items():
        formula = Formula.compile(text, names)
        assert formula(row[:, [names.index(name) for name in formula.signals]]) == pytest.approx([value])


@pytest.mark.parametrize(
    ("signal", "message"),
    [
        ("2 * Y", "Unknown signal 'Y'. Did you mean 'y'"),
        ("y ^ 2", r"\*\*"),
        ("2 y", "cannot be read"),
        ("y.real", "cannot be read"),
        ("sqr(y)", "Did you mean 'sqrt'"),
        ("max(y)", "cannot be read"),
        ("3", "depends on some signal"),
        ("log(-1 - y**2)", "not finite"),
        ({"y": "two"}, "that for 'y' is 'two'"),
        (3.0, "signal must be a string or a function"),
        ({}, "no signal"),
        (lambda v: v["z"], "Unknown signal 'z'"),
        (lambda v: math.exp(v["y"]), "not the math module"),
        (lambda v: max(v["y"], 0), "not the math module"),
    ],
)
def test_bad_formula_is_refused_with_its_cause(signal, message):
    with pytest.raises(gpmpc.GpmpcError, match=message):
        gpmpc.NMPC(exact_model(PLANT), objective=[Maximize(signal)])


@pytest.mark.parametrize("calibration", ["adaptive", "off"])
def test_risk_of_a_formula_allows_for_its_wandering_disturbance(cell, cell_model, calibration):
    objective, limit = [Maximize("jg"), Track("depth", 10.0)], Chance("jg * feed", upper=8.0, risk=0.1)
    mpc = gpmpc.NMPC(cell_model, horizon=4, objective=objective, constraints=[limit], calibration=calibration)
    assert gpmpc.simulate(cell, mpc, steps=2000).metrics["violation_rate"] == pytest.approx(0.1, abs=0.025)


def test_trace_of_an_input_in_a_formula_does_not_hide_its_dead_time():
    delayed = linear_plant(np.array([[0.9, 0.3, 0], [0, 0, 1], [0, 0, 0]]), np.eye(3)[:, 2:], noise=0.05)

    def travel(signal):
        task = {"objective": [Maximize("x0"), Move("u0")], "constraints": [Chance(signal, upper=1.0)]}
        mpc = gpmpc.NMPC(exact_model(delayed, process_noise=0.02), bounds={"u0": (-2, 2)}, **task)
        return gpmpc.simulate(delayed, mpc, steps=300).metrics["input_travel"]

    assert travel("x0 + 0.01 * u0") < 1.3 * travel("x0")
