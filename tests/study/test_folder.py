"""A command moves, replaces, deletes and reads only the files that gpmpc wrote."""

import os
import shutil
from pathlib import Path

import psutil
import pytest

import gpmpc
from gpmpc.study import folder as folders
from gpmpc.study.folder import delivered, written_in

RESULTS = Path(__file__).parents[1] / "data/stored/results-1"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != "gpmpc-files.json")
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def deliver(folder, text, *names):
    with delivered(folder, written_in(folder)) as delivery:
        write(delivery.draft, dict.fromkeys(names, text))
    return delivery.earlier


def test_only_a_dead_processs_own_draft_is_deleted(tmp_path, monkeypatch):
    monkeypatch.setattr(psutil, "pid_exists", lambda pid: pid == os.getpid())
    dead, live = folders._draft_name("7", "ab"), folders._draft_name(str(os.getpid()), "ab")
    kept = [".draft-20260104", ".draft-7-chapter", ".draft-7-ab-0123456789ab", ".draft-", f"{dead}-copy", live]
    write(tmp_path, {f"{name}/text": "mine" for name in [dead, *kept]})
    deliver(tmp_path, "new", "report.html")
    assert contents(tmp_path) == {"report.html": "new"} | {f"{name}/text": "mine" for name in kept}


def test_a_table_gives_way_to_the_users_of_the_same_name(tmp_path, caplog):
    write(tmp_path, {"prices.csv": "mine", "earlier/1/notes": "mine"})
    assert deliver(tmp_path, "first", "prices.csv") is None
    assert deliver(tmp_path, "second", "prices.csv") == tmp_path / "earlier/2"
    assert contents(tmp_path) == {
        "prices.csv": "mine",
        "earlier/1/notes": "mine",
        "earlier/2/prices-gpmpc.csv": "first",
        "prices-gpmpc.csv": "second",
    }
    assert "prices-gpmpc.csv" in caplog.text


@pytest.mark.parametrize("name", ["report.html", "model.gpmpc", "record.json", "figures", "model.gpmpc/inside"])
def test_any_other_file_of_the_users_is_not_replaced_and_the_work_is_kept(tmp_path, name):
    new = ["report.html", "model.gpmpc", "record.json", "figures/a.pdf"]
    write(tmp_path, {name: "mine"})
    with pytest.raises(gpmpc.SettingsError, match=r"did not write .* are in .*gpmpc-results-1"):
        deliver(tmp_path, "new", *new)
    assert contents(tmp_path) == {name: "mine"} | {f"gpmpc-results-1/{each}": "new" for each in new}


def test_several_commands_share_a_folder(tmp_path):
    deliver(tmp_path, "rules", "report.html", "rules.json")
    deliver(tmp_path, "fit", "report.html", "model.gpmpc")
    earlier = deliver(tmp_path, "again", "report.html", "rules.json")
    assert contents(earlier) == {"report.html": "fit", "rules.json": "rules"}


def test_load_results_reads_only_the_tables_that_the_study_wrote(tmp_path):
    shutil.copytree(RESULTS, tmp_path, dirs_exist_ok=True)
    write(tmp_path, {"prices.csv": "hour,price\n1,30\n", "failures.csv": "no line end"})
    (tmp_path / "metrics.csv").rename(tmp_path / "metrics-gpmpc.csv")
    record = (tmp_path / "record.json").read_text()
    write(tmp_path, {"record.json": record.replace("metrics.csv", "metrics-gpmpc.csv"), "metrics.csv": "a\n1\n"})
    results = gpmpc.load_results(tmp_path)
    assert (len(results.metrics), len(results.risks), len(results.prices), len(results.failures)) == (4, 2, 0, 0)


def test_a_studys_folder_without_a_manifest_is_known_by_its_record(tmp_path):
    shutil.copytree(RESULTS, tmp_path, dirs_exist_ok=True)
    write(tmp_path, {"prices.csv": "mine"})
    earlier = deliver(tmp_path, "new", "metrics.csv", "record.json")
    assert {path.name for path in earlier.iterdir()} == {path.name for path in RESULTS.iterdir()}
    assert (tmp_path / "prices.csv").read_text() == "mine"


def test_a_fits_folder_without_a_manifest_is_known_by_its_report(tmp_path):
    old = {"report.html": "<title>A model of log.csv</title><footer>gpmpc 0.1.0</footer>", "model.gpmpc": "old"}
    write(tmp_path, old)
    assert contents(deliver(tmp_path, "new", *old)) == old
