import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from studies import SMALL, TIMINGS, Page
from systems import planted, surface

import gpmpc

EXPERIMENTS = Path(__file__).parents[2] / "experiments"


def test_inspect_and_fit_take_a_messy_export_to_a_model_and_a_report(command, heater_log):
    names = {"y": "<script>", "u": "$x_1$"}
    log = heater_log.iloc[:400].rename(columns=names).set_axis(pd.date_range("2024-01-13", periods=400, freq="min"))
    log.iloc[[30, 350], 0], log.iloc[50, 1] = -9999, None
    log.drop(log.index[100:130]).to_csv("log.csv", index_label="Time", sep=";", decimal=",")
    status, printed = command("inspect", "log.csv")
    assert status == 0
    assert all(words in printed for words in ("one every 60 s", "gaps, which no lag spans: 1", "moved enough", "codes"))

    assert "Name at least one --output" in command("fit", "log.csv")[1]
    status, printed = command("fit", "log.csv", "--output", "<script>", "--input", "$x_1$", "--order", 2)
    assert status == 0, printed
    assert "Searching the response of <script>" in printed
    assert gpmpc.load("model/model.gpmpc").dt == 60
    page = Page(Path("model/report.html"))
    assert "script" not in page.tags
    assert [source[:10] for source in page.sources] == ["data:image"] * 4
    model, linear, held = map(float, re.search(r"\n +20 +(\S+) +(\S+) +(\S+)", printed).groups())
    assert model < 0.3 * linear < 0.3 * held
    assert f"{model:.3g}" in page.text


def test_flotation_study_ties_with_the_pi_and_beats_it_on_slow_assays(command):
    assert command("run", "flotation", "--out", "out", "--seeds", 2)[0] == 0
    metrics = pd.read_csv("out/metrics.csv")
    assert list(metrics) == [
        *["controller", "scenario", "seed", "cost", "violation_rate", "true_violation_rate", "failed_steps"],
        *["input_travel", *TIMINGS, "recovery", "failed"],
    ]
    means = metrics.groupby(["scenario", "controller"], sort=False).mean(numeric_only=True)
    assert list(means.loc["drifting-feed"].index) == [
        "fixed-air",
        "grade-pi",
        "feedforward-pi",
        "gp-nmpc",
        "gp-nmpc-guided",
        "oracle",
    ]
    fixed, pi, _, ours, guided, oracle = means.loc["drifting-feed", "recovery"]
    assert ours - fixed >= 0.9 * (oracle - fixed)
    assert ours == pytest.approx(pi, abs=0.2)
    assert guided > ours - 0.05
    assert 0.04 <= means.at[("drifting-feed", "gp-nmpc"), "violation_rate"] <= 0.055
    slow = means.loc["slow-assays"]
    assert slow.at["oracle", "recovery"] == oracle
    assert slow.at["gp-nmpc", "recovery"] > slow.at["grade-pi", "recovery"] + 0.4
    assert metrics["failed_steps"].sum() == 0
    page = Page(Path("out/report.html"))
    assert "The plant is simulated" in page.text
    assert len(page.sources) == 18
    assert all(source.startswith("data:image/png") for source in page.sources)


def test_second_run_keeps_the_first_ones_results(command):
    Path("study.toml").write_text(SMALL, encoding="utf-8-sig", newline="\r\n")
    command("run", "study.toml", "--jobs", 1)
    first = Path("results/metrics.csv").read_text()
    assert "earlier" in command("run", "study.toml", "--jobs", 1, "--seeds", 1)[1]
    assert Path("results/earlier/1/metrics.csv").read_text() == first
    assert len(pd.read_csv("results/metrics.csv")) == 4
    assert gpmpc.load("results/model.gpmpc").outputs.names == ("h1", "h3")


def test_init_writes_a_study_that_runs_and_odd_names_stay_text(command, tank):
    names = {"h1": "<script>x</script>", "v1": '$\\bad{ "50% open" $', "v2": "Pump °C", "h3": "_h3"}
    log = gpmpc.excite(tank, rows=160)[list(names)].rename(columns=names)
    Path("logs").mkdir()
    log.to_csv("logs/tank.csv")
    roles = ["--output", names["h1"], "--disturbance", names["h3"]]
    assert command("init", "logs/tank.csv", "--out", "studies/tank.toml", *roles)[0] == 0
    study = Path("studies/tank.toml")
    study.write_text(study.read_text("utf-8").replace("controllers.fixed", 'controllers."=1+1"'), "utf-8")
    assert command("run", study, "--jobs", 1, "--seeds", 2)[0] == 0
    page = Page(Path("results/report.html"))
    assert "The plant in this study is a model" in page.text
    assert "<script>x</script>" in page.text
    assert "script" not in page.tags
    assert pd.read_csv("results/metrics.csv")["controller"].unique().tolist() == ["'=1+1", "gp-nmpc"]

    edited = study.read_bytes()
    assert command("init", "logs/tank.csv", "--out", study) == (
        1,
        f"Error: {study} exists already. Choose another name with --out.\n",
    )
    assert study.read_bytes() == edited


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("steps =", "stepps =", "Unknown key 'stepps'. Did you mean 'steps'?"),
        ("risk = 0.05", "risk = 5", "control.constraints[1]: The risk for 'h1' is 5.0"),
        ("[1.0, 5.0]", "[5.0, 1.0]", "bounds of 'v1' are crossed"),
        ('"h1", "h3"', '"h1", "h33"', "Unknown signal 'h33'. Did you mean 'h3'?"),
        ('track = "h1"', 'track = "hh1"', "Did you mean 'h1'?"),
        (", target = 14.0", "", "control.objective[1]: A track term needs a target"),
        ("rows = 90", "rows = 9", "Too few rows"),
        ('"nominal"', '"normal"', "Did you mean 'nominal'?"),
        ("quadruple-tank", "quadruple_tank", "Did you mean 'quadruple-tank'?"),
        ("14.0", "14,0", "not valid TOML"),
        ("seeds = 2", 'seeds = "many"', "seeds: Input should be a valid integer"),
        ("seeds = 2", 'verdict.metric = "costs"', "Did you mean 'cost'?"),
        ("seeds = 2", 'controllers.mine = { kind = "pdi" }', "controllers.mine: Unknown kind 'pdi'"),
        ("seeds = 2", "sweep.control.horizn = [5, 9]", "control: Unknown key 'horizn'. Did you mean 'horizon'?"),
        ("seeds = 2", "sweep.controllers.gp-nmc.horizon = [5]", "Did you mean 'gp-nmpc'?"),
        ("seeds = 2", 'sweep."control.constraints[2].risk" = [0.1]', "control.constraints has no [2]"),
        ("seeds = 2", "scenario.a.noise_scal = 2", "scenario.a: Unknown key 'noise_scal'. Did you mean 'noise_scale'?"),
        ("seeds = 2", "scenario.nominal.parameters.pump = 2", "Unknown parameter 'pump'. Did you mean"),
        ("seeds = 2", "scenario.nominal.targets.h2 = 2", "Unknown tracked signal 'h2'"),
        ("seeds = 2", "scenario.a.disturbances.inflow3 = { mean = 1 }", "A course is a number"),
        ("seeds = 2", 'controllers.mine.kind = "absent.py:f"', "There is no file"),
        ("seeds = 2", 'controllers.mine.kind = "json:dump"', "needs 'fp'"),
        ("seeds = 2", 'log.path = "log.csv"', "not both"),
    ],
)
def test_mistake_in_a_study_is_named_and_overwrites_nothing(command, old, new, message):
    Path("study.toml").write_text(SMALL.replace(old, new))
    Path("results").mkdir()
    Path("results/metrics.csv").write_text("earlier")
    status, printed = command("run", "study.toml")
    assert status == 1
    assert message in printed
    assert [file.read_text() for file in Path("results").iterdir() if file.name != "cache"] == ["earlier"]


def test_unset_variable_and_unusable_folder_are_named(command, monkeypatch):
    monkeypatch.delenv("GPMPC_DATA", raising=False)
    assert "${GPMPC_DATA}" in command("run", EXPERIMENTS / "iron_ore.toml")[1]
    Path("taken").touch()
    assert "not a writable folder" in command("run", "flotation", "--out", "taken/out")[1]


def test_installed_command_prints_no_traceback(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "gpmpc", "run", "floatation"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert done.stderr.startswith("Error: There is no study file floatation.")
    assert "Did you mean 'flotation'?" in done.stderr


@pytest.mark.parametrize(("study", "rows"), [("iron_ore.toml", 2400), ("two_heaters.toml", 151)])
def test_public_logs_run_from_file_to_report(command, public_data, study, rows):
    assert command("run", EXPERIMENTS / study, "--jobs", 1, "--seeds", 1)[0] == 0
    assert f"first {rows} rows" in Page(Path("results/report.html")).text
    assert pd.read_csv("results/metrics.csv")["failed_steps"].sum() == 0


def test_own_rule_runs_in_a_study_beside_ours(command):
    assert command("run", EXPERIMENTS / "own_rule" / "study.toml", "--out", "out", "--seeds", 2, "--jobs", 2)[0] == 0
    risks = pd.read_csv("out/risks.csv", index_col="controller")
    assert risks["realised"][["adaptive", "mine"]].between(0.03, 0.065).all()
    assert risks.at["cantelli", "high"] < 0.01
    assert risks.at["mine", "event"] == "h1 above 13.5"


def test_study_takes_joint_risks_tuning_and_retuned_controllers_and_prices_safety(tmp_path):
    (tmp_path / "mine.py").write_text("from gpmpc.dynamics.propagation.methods import mean_only as blind")
    joint = '{ joint = [{ signal = "h1", upper = 13.0 }, { signal = { h1 = 1, h3 = 1 }, upper = 15.0 }], risk = 0.1 }'
    text = SMALL.replace('{ signal = "h1", upper = 13.0, risk = 0.05 }', joint).replace("steps = 30", "steps = 300")
    controllers = """
    [controllers]
    ours = { kind = "gp-nmpc", horizon = 6 }
    tuned = { kind = "gp-nmpc", horizon = 6, calibration = "monte-carlo" }
    changed = { kind = "gp-nmpc", horizon = 6, retuned.inflow-step.propagation = "mine.py:blind" }
    """
    (tmp_path / "study.toml").write_text("risks = [0.3, 0.02]" + text + controllers)
    results = gpmpc.run_study(gpmpc.read_study(tmp_path / "study.toml"))
    realised = results.risks.set_index(["scenario", "controller"])["realised"]
    assert realised["nominal", "changed"] == realised["nominal", "ours"] == pytest.approx(0.1, abs=0.02)
    assert realised["inflow-step", "changed"] > 0.3
    assert realised["nominal", "tuned"] < 0.15
    safe, bold = results.prices.query("scenario == 'nominal'").itertuples()
    assert (safe.asked, bold.asked) == (0.02, 0.3)
    assert safe.realised < 0.04 < 0.25 < bold.realised
    assert safe.cost > bold.cost
    results.save(tmp_path)
    assert "The price of safety" in Page(tmp_path / "report.html").text


def test_explain_takes_a_log_or_a_saved_model_to_a_report_and_guidance(command):
    names = {"y": "<script>", "a": "$x_1$", "b": "50% solids"}
    surface(300).replace({surface(300).at[7, "a"]: -9999}).rename(columns=names).to_csv("log.csv", index=False)
    roles = ["--output", "<script>", "--input", "$x_1$", "--input", "50% solids", "--input", "c"]
    status, printed = command("explain", "log.csv", *roles, "--static")
    assert status == 0, printed
    page = Page(Path("explanation/report.html"))
    assert "script" not in page.tags
    assert [source[:10] for source in page.sources] == ["data:image"] * 3
    assert "code: 1." in page.text
    assert "The pair 50% solids and c is coupled" in page.text
    assert gpmpc.Guidance.load("explanation/guidance.json").priority.idxmax() == "$x_1$"
    assert command("explain", "explanation/model.gpmpc", "--out", "again")[0] == 0
    assert "are for a log" in command("explain", "explanation/model.gpmpc", "--static")[1]


def test_explain_says_how_little_the_inputs_explain_of_a_log_of_noise(command):
    surface(200).assign(y=np.random.default_rng(1).standard_normal(200)).to_csv("log.csv", index=False)
    status, printed = command("explain", "log.csv", "--output", "y", "--input", "a", "--input", "b", "--horizon", 5)
    assert status == 0, printed
    assert "The inputs and disturbances explain little of y" in Page(Path("explanation/report.html")).text


def test_study_derives_guidance_or_reads_it_and_fits_a_controllers_own_model(tmp_path):
    gpmpc.Guidance({"v1": 0.0, "v2": 1.0}).save(tmp_path / "guide.json")
    controllers = """
    [controllers]
    plain = { kind = "gp-nmpc" }
    derived = { kind = "gp-nmpc", guidance = true }
    edited = { kind = "gp-nmpc", guidance = "guide.json" }
    linear = { kind = "gp-nmpc", model = { kind = "arx", lags = 2 } }
    """
    (tmp_path / "study.toml").write_text("risks = []" + SMALL + controllers)
    results = gpmpc.run_study(gpmpc.read_study(tmp_path / "study.toml"), seeds=2)
    assert results.metrics.groupby("controller")["cost"].mean().nunique() == 4
    assert [model.kind for model in results.trial.others.values()] == ["arx"]
    results.save(tmp_path)
    assert "From sensitivities to derived" in Page(tmp_path / "report.html").text


def test_rules_and_advise_take_a_log_to_a_report_and_to_alarms(command):
    names = {"a": "<script>", "b": "$x_1$", "c": "=1+1", "trip": "50% solids"}
    planted(1500, flips=0.02).rename(columns=names).to_csv("log.csv", index=False, sep=";", decimal=",")
    assert "Name the --target" in command("rules", "log.csv")[1]
    status, printed = command("rules", "log.csv", "--target", "50% solids", "--repeats", 3, "--max-splits", 4)
    assert status == 0, printed
    page = Page(Path("rules/report.html"))
    assert "script" not in page.tags
    assert float(re.findall(r"<script> > ([\d.]+)", page.text)[0]) == pytest.approx(0.4, abs=0.02)
    assert [source[:10] for source in page.sources] == ["data:image"] * 5
    assert not pd.read_csv("rules/rules.csv")["rule"].str.startswith("=").any()
    status, printed = command("advise", "rules/rules.json", "log.csv", "--adjust", "<script>", "--last", 100)
    alarms = gpmpc.Rules.load("rules/rules.json").predict(gpmpc.read_table("log.csv").iloc[-100:]).sum()
    assert printed.count("ALARM") == alarms > 10
    assert all(words in printed for words in ("Move <script> from", "no escape", f"{alarms} of 100 rows"))


def test_rules_run_on_the_iron_ore_log(command, public_data):
    options = ["--target", "% Silica Concentrate", "--above", 4, "--repeats", 3]
    status, printed = command("rules", public_data / "iron_ore_flotation_hourly.csv", *options)
    assert status == 0, printed
    assert "% Iron Concentrate" in gpmpc.Rules.load("rules/rules.json")["R1"].when


def test_a_short_grinding_study_compares_five_controllers_and_fails_an_overload(command):
    text = Path(gpmpc.simulation.registry.ready_study("grinding")).read_text()
    text = (
        text.replace("steps = 5000", "steps = 600")
        .replace("rows = 9500", "rows = 3000")
        .replace("72.0], water = [4.0, 4.7]", "80.0], water = [4.0, 15.0]")
    )
    text = text.replace('disturbances = ["bypass"]', 'kind = "arx"').replace(
        '{ maximize = "water", weight = 1.0 }', '{ track = "water", target = 4.7 }'
    )
    Path("study.toml").write_text(text + '[controllers.greedy]\nkind = "fixed"\ninputs = { feed = 80, water = 15 }')
    status, printed = command("run", "study.toml", "--seeds", 2)
    assert status == 0, printed
    results = gpmpc.load_results("results")
    assert results.failures[["controller", "failure"]].to_numpy().tolist() == [["greedy", "mill overload"]] * 2
    metrics = results.metrics.set_index("controller")[["bypass_events", "throughput", "water", "fineness"]]
    assert metrics.loc["greedy"].isna().all(axis=None)
    assert metrics.drop("greedy").notna().all(axis=None)
    assert results.trajectories(controller="operator-advised")["status"].str.contains("avoid by feed").any()
    assert gpmpc.Rules.load("results/rules.json").target.ahead == 1
