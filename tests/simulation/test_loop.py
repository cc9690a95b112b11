import math
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from systems import scalar_plant, tank_controller

import gpmpc
from gpmpc import Chance, Fixed, Maximize, Move, Track
from gpmpc.simulation.surrogate import plant_from_model


def test_rows_and_metrics_equal_a_hand_calculation():
    wanted = iter([1.0, 5.0, -1.0, 0.0])
    run = gpmpc.simulate(
        scalar_plant(lambda y, u: 0.5 * y + u),
        lambda _: {"u": next(wanted)},
        steps=4,
        objective=[Track("y", 1.0, 2.0), Move("u", 1.0), Maximize("y", 4.0)],
        constraints=[Chance("y", lower=0.1, upper=2.0)],
    )
    assert run.frame["u"].tolist() == [1.0, 2.0, -1.0, 0.0]
    assert run.frame["y"].tolist() == [0.0, 1.0, 2.5, 0.25]
    assert run.metrics["cost"] == pytest.approx((2 * (1 + 0 + 2.25 + 0.5625) + (1 + 9 + 1) - 4 * 3.75) / 4)
    assert run.metrics["violation_rate"] == 0.5
    assert run.metrics["input_travel"] == (1 + 1 + 3 + 1) / 4


def test_controller_is_told_of_saturation_and_its_failures_are_counted():
    class Stubborn:
        def reset(self, inputs=None, history=None):
            self.applied = []

        def step(self, readings, *, applied=None, targets=None, limits=None, preview=None):
            self.applied.append(applied)
            return gpmpc.Decision({"u": 9.0}, ok=False)

    controller = Stubborn()
    assert gpmpc.simulate(scalar_plant(lambda y, u: u), controller, steps=2).metrics["failed_steps"] == 2
    assert controller.applied == [None, {"u": 2.0}]


def test_all_controllers_meet_the_same_random_numbers(cell):
    def conditions(jg, seed):
        frame = gpmpc.simulate(cell, Fixed({"jg": jg}), steps=30, seed=seed).frame
        return frame[["feed", "feed_grade", "frother"]].assign(noise=frame["grade"] - frame["true_grade"])

    assert_allclose(conditions(0.6, seed=0), conditions(1.0, seed=0), atol=1e-12)
    assert (conditions(0.6, seed=0) != conditions(0.6, seed=1)).all(axis=None)


def test_controller_sees_only_what_is_measured(cell):
    seen = set()
    gpmpc.simulate(cell, lambda readings: seen.update(readings) or {}, steps=2)
    assert seen == {*cell.noise, "feed"}


def test_drift_has_its_stated_spread_and_memory():
    values = gpmpc.Drift(3.0, 2.0, time_constant=50.0, clip=9.0)(5.0 * np.arange(200_000), np.random.default_rng(0))
    assert (values.mean(), values.std()) == pytest.approx((3.0, 2.0), abs=0.05)
    assert np.corrcoef(values[10:], values[:-10])[0, 1] == pytest.approx(np.exp(-1), abs=0.02)


@pytest.mark.parametrize("signal", ["steps", "binary", "multisine"])
def test_excitation_fills_its_range_with_independent_inputs(tank, signal):
    log = gpmpc.excite(tank, rows=2000, signal=signal, hold=(3, 9), ranges={"v1": (2.0, 4.0)})
    assert list(log) == ["h1", "h2", "h3", "h4", "v1", "v2"]
    assert_allclose(log[["v1", "v2"]].agg(["min", "max"]), [[2, 1], [4, 5]], atol=0.1)
    assert abs(log["v1"].corr(log["v2"])) < 0.2
    if signal != "multisine":
        held = np.diff(np.flatnonzero(log["v1"].diff()))
        assert (held.min(), held.max()) == (3, 9)


def test_plant_made_from_a_model_follows_its_forecast(cell_model, cell_log):
    model, past, future = replace(cell_model, drift=np.zeros(2)), cell_log.iloc[:50], cell_log.iloc[49:70]
    plant = plant_from_model(model, past, future, {})
    quiet = gpmpc.Scenario({"feed": plant.scenario(None).disturbances["feed"]})
    inputs = iter(future[["jg", "depth"]].to_dict("records"))
    frame = gpmpc.simulate(plant, lambda _: next(inputs), steps=21, scenario=quiet).frame
    expected = model.forecast(past, future.iloc[1:]).mean
    assert_allclose(frame[["true_grade", "true_recovery"]].iloc[1:], expected, atol=1e-6)


def test_diverging_plant_and_unknown_names_are_errors(tank):
    with pytest.raises(gpmpc.GpmpcError, match="diverged at step"):
        gpmpc.simulate(scalar_plant(lambda y, u: 1e200 * (y + 1)), Fixed({}), steps=9)
    with pytest.raises(gpmpc.GpmpcError, match="Unknown input 'V1'"):
        gpmpc.simulate(tank, Fixed({"V1": 3.0}), steps=2)
    with pytest.raises(gpmpc.GpmpcError, match="Did you mean 'inflow-step'"):
        gpmpc.simulate(tank, Fixed({}), steps=2, scenario="inflow_step")


def test_users_own_plants_module_does_not_shadow_ours(tmp_path, python):
    (tmp_path / "plants.py").write_text("mine = True")
    assert (
        python("import gpmpc, plants; print(gpmpc.load_plant('flotation').name, plants.mine)")
        == "flotation cell True\n"
    )


def test_misuse_of_simulate_is_named(tank, cell, tank_model):
    with pytest.raises(gpmpc.GpmpcError, match="load_plant"):
        gpmpc.simulate("flotation", Fixed({}), steps=2)
    with pytest.raises(gpmpc.GpmpcError, match="by name"):
        gpmpc.simulate(tank, lambda _: 3.0, steps=2)
    with pytest.raises(gpmpc.GpmpcError, match="step is 5, but the plant's is 30"):
        gpmpc.simulate(cell, tank_controller(tank_model), steps=2)


@pytest.mark.parametrize(
    ("update", "message"),
    [
        (lambda values: {"y": values["yy"]}, "Did you mean 'y'"),
        (lambda values: {"y": max(values["y"], values["u"])}, "casadi.fmax"),
        (lambda values: {"y": math.sqrt(values["y"])}, "not the math module"),
        (lambda values: {}, "no next value"),
    ],
)
def test_mistake_in_equations_is_named(update, message):
    with pytest.raises(gpmpc.GpmpcError, match=message):
        gpmpc.Physics.from_equations(update, lambda v: {"y": v["y"]}, states={"y": 1.0}, inputs={"u": 0.0}, dt=1.0)
