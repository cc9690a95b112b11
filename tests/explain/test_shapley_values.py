import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
import shap
from numpy.testing import assert_allclose

import gpmpc
from gpmpc.explain import closed_form


def table(inputs, rows=150):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(-1, 1, (rows, inputs))).add_prefix("x")
    frame["x1"] += 0.7 * frame["x0"]
    return frame, np.sin(2 * frame.x0) + frame.x1 * frame.x2 + frame.mean(axis=1) + 0.05 * rng.standard_normal(rows)


def fitted(inputs, kernel="se"):
    frame, target = table(inputs)
    return gpmpc.fit_gp(frame.assign(y=50 + 10 * target), target="y", inputs=list(frame), kernel=kernel), frame


@pytest.mark.parametrize("kernel", ["se", "linear + se", "matern52"])
def test_values_and_interactions_are_those_of_shaps_exact_explainer(kernel):
    gp, frame = fitted(5, kernel)
    rows, background = frame.iloc[:6], frame.iloc[20:140]

    def predict(values):
        return gp.predict(pd.DataFrame(values, columns=frame.columns))["mean"].to_numpy()

    exact = shap.ExactExplainer(predict, shap.maskers.Independent(background.to_numpy(), max_samples=120))
    for interactions in (False, True):
        ours = gpmpc.shapley(gp, rows, background=background, interactions=interactions)
        assert_allclose(ours.values, exact(rows.to_numpy(), interactions=interactions).values, atol=1e-7)
        assert_allclose(ours.base_values, predict(background).mean())


def test_quadrature_equals_the_sum_over_coalitions():
    rng = np.random.default_rng(0)
    arguments = rng.random((3, 7, 5)), rng.random((4, 7, 5)), rng.standard_normal(5), True
    first, second = closed_form._by_coalitions(*arguments), closed_form._by_quadrature(*arguments)
    assert first.base == pytest.approx(second.base)
    assert_allclose(first.interaction_values(), second.interaction_values(), atol=1e-12)


def test_twenty_inputs_add_up_to_the_prediction():
    gp, frame = fitted(20)
    found = gpmpc.shapley(gp, frame.iloc[:20], background=frame)
    assert_allclose(found.values.sum(axis=1) + found.base_values, gp.predict(frame.iloc[:20])["mean"], atol=1e-7)


@pytest.mark.parametrize("inputs", [4, 14])
def test_linear_function_gets_its_weights_in_any_units_and_an_unused_twin_nothing(inputs):
    units, weights = np.logspace(-9, 3, inputs), np.arange(inputs) * 1.0
    frame = table(inputs)[0] * units
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    found = gpmpc.shapley(lambda rows: rows @ (weights / units), frame.iloc[:3], background=frame)
    assert_allclose(found.values, (frame.iloc[:3] - frame.mean()) * weights / units, atol=1e-8)
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002


@pytest.mark.filterwarnings("ignore")
def test_shaps_own_plots_take_the_result():
    mpl.use("agg")
    gp, frame = fitted(4)
    found = gpmpc.shapley(gp, frame)
    assert {label.get_text() for label in shap.plots.beeswarm(found, show=False).get_yticklabels()} == set(frame)
    shap.plots.waterfall(found[0], show=False)
    shap.plots.scatter(found[:, "x0"], show=False)
    mpl.pyplot.close("all")


def test_live_forecast_adds_up_and_names_the_signal_that_pushes(cell_model, cell_log):
    past = cell_log.iloc[500:560].copy()
    past.loc[past.index[-1], ["jg", "depth", "feed"]] = [1.0, 10.0, 10.5]
    found = gpmpc.explain_forecast(cell_model, past, cell_log.iloc[:500], output="grade")
    future = past.iloc[[-1] * 20].set_axis(past.index[-1] + 30.0 * np.arange(1, 21))
    assert found.values.sum() + found.base_values == pytest.approx(
        cell_model.forecast(past, future).mean["grade"].iloc[-1]
    )
    assert found.feature_names[found.values.argmin()] == "jg"
    assert found.data.tolist() == [1.0, 10.0, 10.5, past["grade"].iloc[-1]]
    along = gpmpc.shapley(cell_model, past, cell_log.iloc[:500], output="grade")
    assert_allclose(along.values[-1], found.values)
