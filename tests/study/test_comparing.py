"""Studies built in Python: sweeps, tuning, learning curves, verdicts and what is written."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel
from studies import Page
from systems import heater, scalar_plant

import gpmpc
from gpmpc.study.statistics import mean_interval, paired_difference
from gpmpc.study.verdicts import standings

LAG = scalar_plant(lambda y, u: 0.8 * y + 0.2 * u, noise=0.02)


def study(**settings):
    control = {"objective": [{"track": "y", "target": 1.0, "weight": 1}, {"move": "u", "weight": 0.1}], "horizon": 8}
    usual = {"plant": LAG, "steps": 60, "excitation": {"rows": 90}, "model": {"kind": "arx"}, "control": control}
    return gpmpc.Study(**usual | settings)


def holding(readings, level=0.0):
    return {"u": level}


def test_a_sweep_runs_every_combination_as_a_study_of_its_own_would():
    sweep = {"controllers.held.arguments.level": [0.5, 1.0], "control": {"objective[1].target": [1.0, 0.5]}}
    results = gpmpc.run_study(study(controllers={"held": holding, "mpc": {"kind": "gp-nmpc"}}, sweep=sweep, seeds=1))
    costs = results.metrics.set_index(["controller", "controllers.held.arguments.level", "control.objective[1].target"])
    settling = np.mean(0.8 ** (2 * np.arange(60)))
    assert costs["cost"]["held", 1.0, 1.0] == pytest.approx(settling)
    assert costs["cost"]["held", 0.5, 0.5] == pytest.approx(settling / 4)
    assert results.counts["made"] == 4 + 2
    assert results.trajectories(controller="held", **{"controllers.held.arguments.level": 0.5})["u"].eq(0.5).all()


def test_tuning_finds_a_known_optimum_within_the_budget_and_on_other_seeds():
    own = {"kind": holding, "tune": {"level": (-2.0, 2.0)}}
    control = {"objective": [{"maximize": "y", "weight": 1}], "constraints": [{"signal": "y", "upper": 1.0}]}
    settings = study(controllers={"held": own}, control=control, steps=400, tuning={"trials": 20, "seeds": 2})
    results = gpmpc.run_study(settings)
    ((level, trials),) = results.tuning[["value", "trials"]].to_numpy()
    assert level == pytest.approx(1 - 1.645 * 0.02, abs=0.012)
    assert results.counts["made"] == 2 * trials + 3 <= 43
    assert results.record["tuning_seeds"]["first"] > 10**6


def test_the_automatic_pid_tracks_near_the_oracle_and_keeps_a_limit(tmp_path):
    limited = {"constraints": [{"signal": "y", "upper": 0.9}]}
    settings = study(controllers={}, baselines=True, steps=200, tuning={"trials": 25, "seeds": 2}, risks=[])
    results = gpmpc.run_study(
        gpmpc.Study(**settings.options() | {"control": settings.control.options() | limited}), jobs=2
    )
    rows = results.ranking.set_index("controller")
    assert results.tuning.groupby("controller")["trials"].max().between(3, 25).all()
    assert set(results.tuning["controller"]) == set(rows.index) == {"pid", "linear-mpc", "mean-only", "oracle"}
    assert rows["cost"]["pid"] < 1.25 * rows["cost"]["oracle"]
    assert rows["violation_rate"].max() < 0.09


def test_a_learning_curve_fits_anew_for_every_run(tmp_path):
    curve = {"rows": [40, 400], "repeats": 3}
    settings = study(plant=heater(noise=0.1), learning_curve=curve, seeds=1, model={"kind": "arx", "lags": 3})
    results = gpmpc.run_study(settings, cache=tmp_path)
    table = results.learning_curve
    assert table[["rows", "repeat"]].to_numpy().tolist() == [
        [rows, repeat] for rows in (40, 400) for repeat in range(3)
    ]
    assert table["cost"].nunique() == 6
    assert len(list(tmp_path.glob("models/*"))) == 7


@pytest.mark.parametrize("seeds", [3, 8, 20])
@pytest.mark.parametrize("shape", ["normal", "lognormal", "poisson"])
def test_equal_controllers_are_called_different_in_at_most_one_trial_in_twenty(seeds, shape):
    scores = getattr(np.random.default_rng(0), shape)(size=(1500, 2, seeds)).astype(float)
    different = np.mean([not low <= 0 <= high for _, low, high in map(mean_interval, scores[:, 0] - scores[:, 1])])
    assert (0.025 if shape == "normal" else 0) < different < 0.05 + 0.012


def test_intervals_are_students_for_few_seeds_and_wider_for_skewed_gaps():
    first, second = pd.Series([1.0, 2.5, 2.0, 4.0]), pd.Series([0.5, 2.6, 1.0, 3.1])
    assert paired_difference(first, second)[1:] == pytest.approx(ttest_rel(first, second).confidence_interval())
    gaps = np.random.default_rng(0).lognormal(size=(600, 12))
    covered = np.mean([low <= np.exp(0.5) <= high for _, low, high in map(mean_interval, gaps)])
    low, high = ttest_rel(gaps, 0 * gaps, axis=1).confidence_interval()
    assert covered > np.mean((low <= np.exp(0.5)) & (high >= np.exp(0.5))) + 0.01


def test_verdicts_tell_wins_losses_ties_doubt_and_broken_risks():
    gaps = {"gp-nmpc": [0, 0, 0], "fixed-air": [-5, -6, -5], "grade-pi": [0.05, 0.06, 0.05], "oracle": [3, -2, 1]}
    gaps |= {"feedforward-pi": [2, 2.1, 2], "gp-nmpc-guided": [0, 0.01, 0]}
    metrics = (
        pd.DataFrame(gaps).rename_axis("seed").melt(var_name="controller", value_name="recovery", ignore_index=False)
    )
    risks = pd.DataFrame([{"scenario": "s", "controller": "feedforward-pi", "asked": 0.05, "low": 0.1}])
    metrics = metrics.reset_index().assign(scenario="s", violation_rate=0.0, failed=0)
    (standing,) = standings(gpmpc.read_study("flotation"), metrics, risks)
    assert [sentence.partition(":")[0] for sentence in standing.sentences()] == [
        "gp-nmpc beats fixed-air",
        "gp-nmpc ties with grade-pi",
        "gp-nmpc trails feedforward-pi",
        "gp-nmpc ties with gp-nmpc-guided",
        "gp-nmpc cannot be told apart from oracle",
    ]
    assert standing.ranking["controller"].iloc[[0, -1]].tolist() == ["oracle", "feedforward-pi"]
    assert standing.headline().endswith("The risk asked for is broken by feedforward-pi.")


ODD = ["<script>", "=1+1", "$x_1$", "50% solids", "../x", "NA", "1", "'a"]


def test_odd_names_stay_text_in_every_page_figure_table_and_file_name(tmp_path):
    physics = gpmpc.Physics.from_equations(
        lambda v: {"x": 0.8 * v["x"] + 0.2 * v["=1+1"] + v["../x"]},
        lambda v: dict.fromkeys(["<script>", r"$\bad{$", "50% solids"], v["x"]),
        states={"x": 0.0},
        inputs={"=1+1": 0.0},
        disturbances={"../x": 0.0},
        dt=1.0,
    )
    noise = dict.fromkeys(physics.outputs, 0.01)
    plant = gpmpc.Plant("<script>", physics, noise, {"=1+1": (-2, 2)}, scores={"=2+2": len})
    control = {"objective": [{"track": r"$\bad{$", "target": 1}], "constraints": [{"signal": "<script>", "upper": 1.1}]}
    controllers = {name: {"kind": "fixed"} for name in ODD} | {r"$\bad{$": {"kind": "pid"}}
    settings = study(
        plant=plant, control=control, controllers=controllers, scenario={"../x": {"disturbances": {"../x": 0.1}}}
    )
    results = gpmpc.run_study(settings.model_copy(update={"title": "<script>"}), seeds=2)
    results.save(out := tmp_path / "out")
    page = Page(out / "report.html")
    assert "script" not in page.tags
    assert all(name in page.text for name in ODD)
    assert list(tmp_path.iterdir()) == [out]
    figures = list(out.glob("figures/*"))
    assert len(figures) == len(page.sources)
    assert all(re.fullmatch(r"[a-z0-9-]+\.pdf", path.name) and path.read_bytes()[:4] == b"%PDF" for path in figures)
    for path in out.glob("*.csv"):
        assert not pd.read_csv(path, header=None, dtype=str).stack().str.startswith("=", na=False).any()
    latex = (out / "tables/ranking.tex").read_text()
    assert all(text in latex for text in (r"\textless{}script\textgreater{}", r"\$x\_1\$", r"50\% solids"))
    loaded = gpmpc.load_results(out)
    pd.testing.assert_frame_equal(loaded.metrics, results.metrics, check_dtype=False, check_exact=True)
    steps = loaded.trajectories(controller="../x", seed=1)
    assert (len(steps), steps["../x"].iloc[0]) == (60, 0.1)
    assert results.record.items() <= loaded.record.items()


def test_a_disturbance_is_replayed_from_a_log_at_the_plants_step(tmp_path, tank):
    times = pd.date_range("2024-01-13", periods=4, freq="10s")
    pd.DataFrame({"Leak": [0.0, 1.0, None, 0.0]}, times).to_csv(tmp_path / "day.csv", sep=";", decimal=",")
    scenario = {"day": {"disturbances": {"inflow3": {"replay": "day.csv", "column": "Leak"}}}}
    control = {"objective": [{"track": "h1", "target": 13}]}
    settings = study(plant=replace(tank), control=control, scenario=scenario, folder=tmp_path, steps=7, seeds=1)
    replayed = gpmpc.run_study(settings).trajectories().groupby("controller")["inflow3"].agg(list)
    assert replayed.tolist() == [[0, 0.5, 1, 0.75, 0.5, 0.25, 0]] * 2


def test_a_study_in_python_names_its_mistakes():
    with pytest.raises(gpmpc.GpmpcError, match=r"excitation: Unknown key 'row'. Did you mean 'rows'"):
        study(excitation={"row": 5})
    with pytest.raises(gpmpc.GpmpcError, match="Did you mean 'level'"):
        gpmpc.run_study(study(controllers={"held": {"kind": holding, "arguments": {"levl": 1}}}))


def test_the_oracle_has_a_scenarios_true_parameters():
    study = gpmpc.Study(
        plant="quadruple-tank",
        scenario={"worn": {"parameters": {"pump1": 0.7}, "noise_scale": 0}},
        excitation={"rows": 90},
        model={"kind": "arx"},
        control={"objective": [{"track": "h1", "target": 12.0}, {"move": "v1"}, {"move": "v2"}]},
        controllers={"oracle": {"kind": "oracle"}},
    )
    assert gpmpc.run_study(study, seeds=1).trajectories()["true_h1"].iloc[-1] == pytest.approx(12, abs=0.01)
