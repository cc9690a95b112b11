"""Study files as people write and save them."""

import tomllib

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


def read(folder, settings, *files):
    for name in files:
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).touch()
    text = f'plant = "quadruple-tank"\ncontrol.objective = []\n{settings}'
    (folder / "study.toml").write_text(text, encoding="utf-8")
    return gpmpc.read_study(folder / "study.toml")


@pytest.mark.parametrize(
    ("written", "path"),
    [
        (r'"logs\u2024.csv"', "logs/u2024.csv"),
        (r"'logs\u2024.csv'", "logs/u2024.csv"),
        (r'"logs\\u2024.csv"', "logs/u2024.csv"),
        (r'"logs\uface1\tank.csv"', "logs/uface1/tank.csv"),
        (r'"logs\U0001F600.csv"', "logs/U0001F600.csv"),
        (r'"logs\\donn\u00e9es.csv"', "logs/données.csv"),
        (r'"logs\run[1]\a.csv"', "logs/run[1]/a.csv"),
    ],
)
def test_a_backslash_in_a_path_is_read_as_it_was_meant(tmp_path, written, path):
    study = read(tmp_path, f'files = [{written}]  # 5" isn\'t a string\nfolder = ".\\top\\"', f"top/{path}")
    assert [each.as_posix() for each in study.files] == [path]
    assert study.folder == tmp_path / "top"


@pytest.mark.parametrize("files", [[], ["logs/u00e9.csv", "logsé.csv"]])
def test_a_path_that_could_be_read_in_two_ways_is_refused(tmp_path, files):
    with pytest.raises(gpmpc.SettingsError, match=r"could mean logs/u00e9\.csv or logsé\.csv"):
        read(tmp_path, r'files = ["logs\u00e9.csv"]', *files)


@pytest.mark.parametrize(
    "setting",
    [
        r'controllers.mine.arguments.table = "data\new.csv"',
        r'controllers.mine.arguments.tables = [{ first = "data\u2024.csv" }]',
        r'controllers.mine.retuned.nominal.arguments = { table = "data\gains.csv" }',
        r'sweep."controllers.mine.arguments.table" = ["a", "data\table.csv"]',
    ],
)
def test_a_backslash_path_among_a_controllers_arguments_is_refused(tmp_path, setting):
    with pytest.raises(gpmpc.SettingsError, match="single quotes"):
        read(tmp_path, f'controllers.mine.kind = "mine.py:law"\n{setting}')


def test_other_backslashes_mean_what_toml_says(tmp_path):
    text = r'''
    title = "A \"b\"\tpath = 'c\\d' # \u00e9"
    [controllers."\u00b5".arguments]
    literal = 'data\new.csv'
    doubled = "data\\new.csv"
    delimiter = "\t"
    lines = """a\nb "c\td" \
        e"""
    [controllers."\u00b5"]
    kind = "mine.py:law"
    '''
    study, expected = read(tmp_path, text), tomllib.loads(text)
    assert study.title == expected["title"]
    assert study.controllers["µ"].arguments == expected["controllers"]["µ"]["arguments"]
