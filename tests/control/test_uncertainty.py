import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import solve_discrete_are
from systems import exact_model, heater, heater_physics, scalar_plant

import gpmpc
from gpmpc import Chance, Move, Track, Variance


@pytest.mark.parametrize("propagation", ["taylor", "unscented", "moment-matching"])
def test_lqr_gives_the_analytic_spread_and_keeps_room_for_it(propagation):
    plant = scalar_plant(lambda y, u: 1.1 * y + u)
    options = {"horizon": 12, "bias_gain": 0.0, "bounds": {"u": (-5.0, 0.5)}, "propagation": propagation}
    model, weights = exact_model(plant, process_noise=0.1), {"y": 1.0, "u": 2.0}
    plan = gpmpc.NMPC(model, objective=[Track("y", 50.0)], lqr=weights, **options).step({"y": 0.0}).plan
    value = solve_discrete_are(1.1, 1.0, 1.0, 2.0).item()
    gain = 1.1 * value / (2.0 + value)
    stds = 0.1 * np.sqrt(np.cumsum((1.1 - gain) ** (2 * np.arange(12))))
    assert_allclose(plan["y_std"][1:], stds, rtol=2e-3)
    assert_allclose(plan["u"][:12], 0.5 - 1.645 * gain * np.r_[0, stds[:-1]], atol=1e-3)


def test_lqr_keeps_a_long_horizon_feasible_where_the_open_loop_does_not():
    model = exact_model(scalar_plant(lambda y, u: y + u), process_noise=0.1)
    options = {"horizon": 100, "objective": [Track("y", 2.0), Move("u")], "constraints": [Chance("y", -1.0, 1.0)]}
    assert "gave way" in gpmpc.NMPC(model, feedback_delay=100, **options).step({"y": 0.0}).status
    assert gpmpc.NMPC(model, lqr=True, **options).step({"y": 0.0}).status == "converged"


@pytest.mark.parametrize("tight", [{"rate_limits": {"u": 1e-3}}, {"bounds": {"u": (0.5, 0.5)}}], ids=["slow", "pinned"])
def test_room_for_feedback_never_makes_the_inputs_impossible(tight):
    model = exact_model(scalar_plant(lambda y, u: 0.9 * y + u), process_noise=0.3)
    mpc = gpmpc.NMPC(model, objective=[Track("y", 9.0)], lqr=True, **{"bounds": {"u": (0.0, 0.5)}} | tight)
    assert mpc.step({"y": 0.0, "u": 0.5}).ok


@pytest.mark.parametrize("kind", ["arx", "lagged", "state-space", "hybrid"])
def test_variance_draws_the_loop_towards_the_data_and_a_negative_weight_away(kind):
    log = gpmpc.excite(heater(noise=0.02), rows=200, seed=2, ranges={"u": (-0.5, 0.5)})
    structure = {"state-space": {"order": 2, "gps": "inputs"}, "hybrid": {"physics": heater_physics(0.7)}}.get(kind, {})
    model = gpmpc.fit_dynamics(log, outputs=["y"], inputs=["u"], kind=kind, **structure)

    def settled(weight, solver="sqp"):
        objective = [Track("u", 0.8, 1.0), Move("u", 1.0), Variance("y", weight)]
        mpc = gpmpc.NMPC(model, horizon=10, objective=objective, bounds={"u": (-1.5, 1.5)}, solver=solver)
        return gpmpc.simulate(heater(noise=0.0), mpc, steps=30).frame["u"].iloc[-1]

    assert settled(0.0) == pytest.approx(0.8, abs=1e-3)
    assert settled(300.0) < 0.797
    assert settled(-300.0) > 0.803
    if kind == "arx":
        assert settled(300.0) == pytest.approx(settled(300.0, "ipopt"), abs=2e-3)
