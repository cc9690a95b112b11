import numpy as np
import pytest
from numpy.testing import assert_allclose
from systems import free_run_error, heater, scalar_plant

import gpmpc

SWITCHING = 0.4 * np.sign(np.sin(np.arange(900) / 12))


def tracking_cost(mpc, plant, targets):
    """Over the last 300 steps."""
    schedule = iter(targets)
    run = gpmpc.simulate(
        plant, lambda readings: mpc.step(readings, targets={"y": next(schedule)}).inputs, steps=len(targets)
    )
    return float(((run.log["y"] - targets) ** 2 + 0.1 * run.log["u"].diff() ** 2).iloc[-300:].mean())


def controller(model, **options):
    return gpmpc.NMPC(model, objective=[gpmpc.Track("y", 0.0, weight=1.0), gpmpc.Move("u", weight=0.1)], **options)


def test_controller_recovers_from_a_gain_change_and_stays_sound_through_a_long_rest(heater_model):
    plant = heater(gain=2.5)
    afresh = gpmpc.fit_dynamics(
        gpmpc.excite(plant, rows=500, seed=2), outputs=["y"], inputs=["u"], order=2, gps="inputs"
    )
    best, learner = tracking_cost(controller(afresh), plant, SWITCHING), controller(heater_model, forgetting=0.99)
    assert tracking_cost(controller(heater_model), plant, SWITCHING) > 1.5 * best
    assert tracking_cost(learner, plant, np.r_[SWITCHING, np.full(10_000, 0.4), SWITCHING[-300:]]) < 1.2 * best
    assert learner.failed_steps == 0

    test = gpmpc.excite(plant, rows=200, seed=5, ranges={"u": (-0.3, 0.3)})
    assert free_run_error(learner.model, test) < 0.6 * free_run_error(heater_model, test)
    learner.reset()
    assert_allclose(learner.model.weights, heater_model.weights)


@pytest.mark.parametrize("seed", [7, 11])
def test_large_first_surprises_do_not_throw_the_learner(seed):
    log = gpmpc.excite(heater(), rows=600, seed=seed, ranges={"u": (-1.5, 1.5)})
    model, plant = gpmpc.fit_dynamics(log, outputs=["y"], inputs=["u"], kind="state-space"), heater(gain=2.5)
    best = tracking_cost(controller(gpmpc.PhysicsModel(plant.physics, plant.noise)), plant, SWITCHING)
    assert tracking_cost(controller(model, forgetting=0.99), plant, SWITCHING) < 1.2 * best


def test_update_without_forgetting_is_the_batch_posterior():
    rng = np.random.default_rng(0)
    log = gpmpc.excite(scalar_plant(lambda y, u: 0.8 * y + u), rows=400)
    log["y"] += np.convolve(0.1 * rng.normal(size=400), 0.8 ** np.arange(60))[:400]
    rows = log.assign(next=log["y"].shift(-1)).iloc[:-1]
    gp = gpmpc.fit_gp(rows.iloc[:100], target="next", inputs=["y", "u"], kernel="linear")
    updated = gpmpc.dynamics_from_gps({"y": gp}, inputs=["u"], predicts="next").update(log.iloc[100:]).changes[0]

    points, targets = gp.inputs.scale(rows[["y", "u"]].to_numpy()), gp.target.scale(rows["next"].to_numpy())
    covariance = np.linalg.inv(points.T @ points / gp.posterior.noise + np.diag(1 / gp.posterior.kernel.variances))
    mean, variance = updated.posterior.moments(np.eye(2))
    assert_allclose(variance[0], covariance.diagonal(), rtol=0.25)
    assert_allclose(mean[0], covariance @ points.T @ targets / gp.posterior.noise, atol=0.3 * np.sqrt(variance.max()))


@pytest.mark.parametrize("forgetting", [0.0, 1.1, "fast"])
def test_bad_forgetting_is_refused(heater_model, forgetting):
    with pytest.raises(gpmpc.GpmpcError, match="forgetting"):
        controller(heater_model, forgetting=forgetting)
