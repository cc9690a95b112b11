import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from SALib.analyze.sobol import analyze
from SALib.sample.sobol import sample
from systems import exact_model, linear_plant

import gpmpc

CIRCLE = dict.fromkeys("abc", (-np.pi, np.pi))
G_WEIGHTS = np.array([0.0, 1.0, 4.5, 9.0])


def ishigami(x):
    return np.sin(x.a) + 7 * np.sin(x.b) ** 2 + 0.1 * x.c**4 * np.sin(x.a)


def g_function(x):
    return ((np.abs(4 * x - 2) + G_WEIGHTS) / (1 + G_WEIGHTS)).prod(axis=1)


def ishigami_indices():
    a, b, ac = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0.01 * np.pi**8 * 8 / 225
    return [np.array(parts) / (a + b + ac) for parts in ([a, b, 0], [a + ac, b, ac], [0, ac, 0])]


def g_indices():
    parts = 1 / (3 * (1 + G_WEIGHTS) ** 2)
    whole = np.prod(1 + parts)
    pairs = np.outer(parts, parts)[np.triu_indices(4, 1)]
    return [each / (whole - 1) for each in (parts, parts * whole / (1 + parts), pairs)]


def uniform(bounds, rows, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({name: rng.uniform(*ends, rows) for name, ends in bounds.items()})


@pytest.mark.parametrize("through_gp", [False, True])
@pytest.mark.parametrize(
    ("function", "bounds", "truth"),
    [(ishigami, CIRCLE, ishigami_indices()), (g_function, dict.fromkeys("abcd", (0, 1)), g_indices())],
    ids=["ishigami", "g"],
)
def test_indices_are_the_analytic_ones(function, bounds, truth, through_gp):
    subject = function
    if through_gp:
        log = uniform(bounds, 800)
        subject = gpmpc.fit_gp(log.assign(y=function(log)), target="y", inputs=list(bounds))
    indices = gpmpc.sobol(subject, bounds=bounds, seed=0)
    for table, exact in zip([indices.first, indices.total, indices.second], truth, strict=True):
        assert_allclose(table["value"], exact, atol=0.02)
        assert ((table["low"] <= exact + 1e-3) & (exact - 1e-3 <= table["high"])).all()
    assert not indices.warnings


def test_seed_zero_repeats_and_leaves_the_global_generator_alone():
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    first, again, other = (gpmpc.sobol(ishigami, CIRCLE, samples=200, seed=seed) for seed in (0, 0, 1))
    assert first.second.equals(again.second)
    assert not first.second.equals(other.second)
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002


def test_intervals_widen_and_a_warning_comes_where_the_data_end():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"a": rng.uniform(-1, 1, 150)})
    log["b"] = log["a"] + 0.1 * rng.standard_normal(150)
    log["y"] = np.sin(3 * log["a"]) + np.cos(3 * log["b"]) + 0.1 * rng.standard_normal(150)
    narrow = gpmpc.sobol(gpmpc.fit_gp(log, target="y", inputs=["a", "b"]), log=log)
    log["b"] = rng.uniform(-1, 1, 150)
    log["y"] = np.sin(3 * log["a"]) + np.cos(3 * log["b"]) + 0.1 * rng.standard_normal(150)
    wide = gpmpc.sobol(gpmpc.fit_gp(log, target="y", inputs=["a", "b"]), log=log)
    assert (narrow.total["high"] - narrow.total["low"] > 3 * (wide.total["high"] - wide.total["low"])).all()
    assert narrow.unsupported > 0.6 > 0.15 > wide.unsupported
    assert narrow.correlated["a", "b"] > 0.95
    assert "correlate a with b" in repr(narrow)


def test_horizon_response_of_a_linear_plant_shares_out_as_its_step_responses():
    a, b = np.array([[0.9, 0.0], [0.3, 0.5]]), np.array([[1.0, 0.0], [0.0, 2.0]])
    gains = sum(np.linalg.matrix_power(a, step) for step in range(5)) @ b
    bounds = {"u0": (-1, 1), "u1": (0, 4)}
    indices = gpmpc.sobol(exact_model(linear_plant(a, b)), bounds, output="x1", horizon=5)
    variances = (gains[1] * [2, 4]) ** 2 / 12
    assert_allclose(indices.total["value"], variances / variances.sum(), atol=0.005)
    assert indices.std == pytest.approx(np.sqrt(variances.sum()), rel=0.01)


def test_start_explains_the_next_step_and_the_input_the_horizon(any_model, heater_log):
    near, far = (gpmpc.sobol(any_model, log=heater_log, horizon=steps).total["value"] for steps in (1, 30))
    assert near["start"] > 0.9
    assert far["u"] > 0.95


@pytest.mark.parametrize(
    ("subject", "bounds", "message"),
    [
        (lambda x: 0 * x.a + 3, CIRCLE, "is constant"),
        (lambda x: 1 + 1e-14 * x.a, CIRCLE, "is constant"),
        (lambda x: x.a.mask(x.b > 3.1), CIRCLE, "not finite at a = "),
        (ishigami, CIRCLE | {"b": (1.0, 1.0)}, "'b' are 1 to 1"),
        (ishigami, CIRCLE | {"b": (0.0, np.inf)}, "finite width"),
        (ishigami, None, "Give bounds"),
        (lambda x: x, CIRCLE, "one value for each"),
        (3.0, CIRCLE, "must be a GP or a Model or a function"),
        (exact_model(linear_plant()), None, "which output"),
    ],
)
def test_what_has_no_indices_is_refused(subject, bounds, message):
    with pytest.raises(gpmpc.GpmpcError, match=message):
        gpmpc.sobol(subject, bounds, samples=256)


def test_indices_are_salibs_own_and_so_are_the_sizes_of_their_intervals():
    problem = {"num_vars": 3, "names": list(CIRCLE), "bounds": list(CIRCLE.values())}
    values = ishigami(pd.DataFrame(sample(problem, 4096, seed=3), columns=list(CIRCLE))).to_numpy()
    theirs, ours = analyze(problem, values, seed=1), gpmpc.sobol(ishigami, CIRCLE, samples=4096, seed=3)
    assert_allclose(ours.total["value"], theirs["ST"], atol=1e-12)
    assert_allclose(ours.second["value"], theirs["S2"][np.triu_indices(3, 1)].clip(0), atol=1e-12)
    assert_allclose(ours.total["high"] - ours.total["value"], theirs["ST_conf"], rtol=0.35)
