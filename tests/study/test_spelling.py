"""Study files as people write and save them."""

import pytest

import gpmpc
from gpmpc.study.trial import Trial

STUDY = r"""
log = { path = "logs\new\tank.csv", time = "TIME " }
model = { outputs = ["level"], inputs = [" pump  a"], kind = "arx", delays = { "PUMP A" = 0 } }
steps = 20
risks = []
control.objective = [{ track = "LEVEL", target = 13 }, { minimize = "0.1 * max(`pump a`, level)" }]
control.constraints = [{ signal = "level ", upper = 14 }]
control.bounds = { "pump a" = [1, 5] }
controllers.input = { kind = "pi", output = "level", input = "pump a", target = 13, proportional = 1, integral = 0.1 }
"""


@pytest.fixture
def log(tank, tmp_path):
    (tmp_path / "logs/new").mkdir(parents=True)
    table = gpmpc.excite(tank, rows=120)[["h1", "v1"]].set_axis(["Level", "Pump A"], axis=1)
    table.to_csv(tmp_path / "logs/new/tank.csv")
    return table


@pytest.mark.parametrize(
    ("encoding", "text"),
    [("utf-8-sig", STUDY), ("utf-16", STUDY.replace("\\", "\\\\")), ("cp1252", STUDY.replace('"', "'"))],
)
def test_a_study_saved_on_windows_with_names_in_any_case(log, tmp_path, encoding, text):
    (tmp_path / "study.toml").write_text(f'title = "Étude à 20 °C"{text}', encoding=encoding, newline="\r\n")
    trial = Trial.prepare(gpmpc.read_study(tmp_path / "study.toml"))
    assert (trial.study.title, trial.bounds) == ("Étude à 20 °C", {"Pump A": (1, 5)})
    assert [term.signal for term in trial.objective] == ["Level", "0.1 * max(`Pump A`, Level)"]
    assert trial.run(trial.study.controllers["input"], trial.scenarios()[0], 0).frame["ok"].all()


def test_a_name_that_could_be_two_signals_is_refused(log, tmp_path):
    log.assign(LEVEL=log["Level"] + 1).to_csv(tmp_path / "logs/new/tank.csv")
    (tmp_path / "study.toml").write_text(STUDY)
    with pytest.raises(ValueError, match="Unknown signal 'level'"):
        Trial.prepare(gpmpc.read_study(tmp_path / "study.toml"))


def test_a_plants_signals_match_too():
    control = {"objective": [{"track": "H1", "target": 13}], "rate_limits": {"V1": 0.1}}
    study = gpmpc.Study(
        plant="quadruple-tank", steps=5, excitation={"rows": 90}, model={"kind": "arx"}, control=control
    )
    assert gpmpc.run_study(study, seeds=1).record["study"]["control"]["rate_limits"] == {"v1": 0.1}
