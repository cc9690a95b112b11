"""What users store, as an earlier release wrote it. A new format adds a file here, and never replaces one."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import gpmpc

STORED = Path(__file__).parent / "stored"


def test_rules_of_format_1():
    # They were learned from a trip where a > 0.4 and b ≤ −0.2, or where c > 0.85.
    rules = gpmpc.Rules.load(STORED / "rules-1.json")
    assert rules.predict(pd.DataFrame({"a": [0.5, 0.5, 0], "b": [-0.5, 0.5, 0], "c": [0, 0, 0.9]})).tolist() == [
        1,
        0,
        1,
    ]
    assert rules.table()["support"].sum() == pytest.approx(1)


def test_guidance_of_format_1():
    # It is that of y = a b + a / 2.
    guide = gpmpc.Guidance.load(STORED / "guidance-1.json")
    assert (guide.priority.idxmax(), [each.signals for each in guide.couplings]) == ("a", [("a", "b")])


def test_a_study_and_its_results_of_format_1():
    study, results = gpmpc.read_study(STORED / "study-1.toml"), gpmpc.load_results(STORED / "results-1")
    assert results.metrics["controller"].unique().tolist() == list(study.controllers)
    steps = results.trajectories(controller="fixed", seed=1)
    assert (len(steps), set(steps["v1"])) == (study.steps, {3.5})
    assert results.metrics["cost"].iloc[1] == pytest.approx(((steps["true_h1"] - 13) ** 2).mean(), rel=0.05)


@pytest.mark.parametrize("share", [0, 0.3, 0.6, 0.97])
@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("rules-1.json", gpmpc.Rules.load),
        ("guidance-1.json", gpmpc.Guidance.load),
        *(
            (f"results-1/{name}", None)
            for name in ("record.json", "metrics.csv", "ranking.csv", "trajectories.parquet")
        ),
    ],
)
def test_a_truncated_file_is_refused(tmp_path, name, load, share):
    path = shutil.copytree(STORED, tmp_path / "copy") / name
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(gpmpc.ArchiveError):
        load(path) if load else gpmpc.load_results(path.parent).trajectories()


@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("rules-1.json", gpmpc.Rules.load),
        ("guidance-1.json", gpmpc.Guidance.load),
        ("results-1/record.json", lambda path: gpmpc.load_results(path.parent)),
    ],
)
def test_a_newer_file_asks_for_an_upgrade(tmp_path, name, load):
    path = shutil.copytree(STORED, tmp_path / "copy") / name
    path.write_bytes(path.read_bytes().replace(b'"version": 1', b'"version": 2'))
    with pytest.raises(gpmpc.ArchiveError, match="Upgrade gpmpc"):
        load(path)
