import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import binomtest, norm
from systems import heater

import gpmpc
from gpmpc.simulation.surrogate import plant_from_model
from gpmpc.study.rates import rate_interval


@pytest.mark.parametrize("runs", [1, 3, 20])
@pytest.mark.parametrize("memory", [0.0, 0.9])
def test_interval_covers_the_rate_of_crossings_that_come_in_spells(runs, memory):
    shocks = np.random.default_rng(0).standard_normal((400, runs, 6000 // runs + 50))
    crossed = lfilter([np.sqrt(1 - memory**2)], [1, -memory], shocks)[..., 50:] > norm.isf(0.05)
    _, low, high = np.transpose([rate_interval(list(trial)) for trial in crossed])
    assert 0.925 <= np.mean((low <= 0.05) & (high >= 0.05)) <= 0.99


def test_no_crossing_gives_the_binomial_interval():
    assert rate_interval([np.zeros(500, dtype=bool)]) == pytest.approx((0, *binomtest(0, 500).proportion_ci()))


def test_tuned_back_off_keeps_the_risk_on_other_draws_and_is_not_wasteful(heater_model, heater_log):
    objective, limit = [gpmpc.Maximize("y"), gpmpc.Move("u")], gpmpc.Chance("y", upper=0.5, risk=0.1)
    mpc = gpmpc.NMPC(heater_model, horizon=8, objective=objective, constraints=[limit])
    tuned = gpmpc.tune_back_offs(mpc, heater_log, draws=12, steps=200)
    assert hasattr(mpc.back_offs[0], "quantile")
    assert tuned.table.at["y above 0.5", "realised"] < tuned.table.at["y above 0.5", "bound"] <= 0.1
    mpc.calibrate(tuned.factors)
    past = heater_log.iloc[:100]
    plants = [plant_from_model(heater_model.draw(seed), past, heater_log, heater().bounds) for seed in range(20)]
    runs = [gpmpc.simulate(plant, mpc, steps=300, seed=seed, history=past) for seed, plant in enumerate(plants)]
    assert 0.06 < np.mean([run.crossings(limit)[16:] for run in runs]) <= 0.1


def test_tuning_says_when_no_back_off_will_do(heater_model, heater_log):
    mpc = gpmpc.NMPC(heater_model, horizon=4, objective=[gpmpc.Move("u")], constraints=[gpmpc.Chance("y", lower=9.0)])
    with pytest.raises(gpmpc.GpmpcError, match="No back-off kept every risk"):
        gpmpc.tune_back_offs(mpc, heater_log, draws=2, steps=10)
