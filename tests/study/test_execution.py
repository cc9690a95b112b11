"""Wherever a study runs, and whatever befalls it, it ends with the same numbers and loses nothing."""

import os
import signal
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pytest
from studies import SMALL, TIMINGS, Page, until

import gpmpc

MINE = """
import os, random, time
import gpmpc

class Noting(gpmpc.Fixed):
    def __init__(self, seed, notes):
        from helper import LEVEL
        super().__init__({"v1": LEVEL + random.random()})
        with open(notes, "a") as file:
            print(seed, __file__, file=file)
        time.sleep(0.05)

def raises(readings): return 1 / 0
def aborts(readings): os.abort()
def exits(readings): raise SystemExit(3)
def hangs(readings): time.sleep(1000)
def unlucky(seed): return raises if seed == 1 else gpmpc.Fixed({"v1": 3.5})
"""


def write_study(folder, more=""):
    (folder / "mine.py").write_text(MINE)
    (folder / "helper.py").write_text("LEVEL = 3.0")
    noting = f'mine = {{ kind = "mine.py:Noting", arguments.notes = "{folder / "notes"}" }}'
    text = SMALL.replace("lags = 1", 'kind = "arx", lags = 1').replace(
        "seeds = 2", "seeds = 12\nrisks = []\ntimeout = 2"
    )
    (folder / "study.toml").write_text(f'{text}[controllers]\ngp-nmpc.kind = "gp-nmpc"\n{noting}\n{more}')
    return gpmpc.read_study(folder / "study.toml")


def untimed(results):
    return results.metrics.drop(columns=TIMINGS)


def runs_in(cache):
    return {path.name: path.stat().st_mtime_ns for path in cache.glob("runs/*.parquet")}


def start(*arguments, **options):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "start_new_session": True}
    return subprocess.Popen([sys.executable, "-m", *map(str, arguments)], **quiet, **options)


@pytest.fixture(scope="module")
def serial(tmp_path_factory):
    return untimed(gpmpc.run_study(write_study(tmp_path_factory.mktemp("serial"))))


@pytest.fixture
def cluster(tmp_path_factory):
    """A real scheduler and two workers on loopback, in a folder of their own. The scheduler has no gpmpc."""
    folder = tmp_path_factory.mktemp("cluster")
    bare = tmp_path_factory.mktemp("scheduler")
    (bare / "gpmpc.py").write_text("raise ModuleNotFoundError('No module named gpmpc')")
    shared = ["--host", "127.0.0.1", "--scheduler-file", folder / "address", "--no-dashboard"]
    with ExitStack() as stack:
        processes = [start("dask", "scheduler", *shared, "--port", 0, "--dashboard-address", "127.0.0.1:0", cwd=bare)]
        processes += [start("dask", "worker", *shared, "--nthreads", 1, cwd=folder) for _ in range(2)]
        for process in processes:
            stack.enter_context(process)
            stack.callback(lambda process=process: process.poll() is None and os.killpg(process.pid, signal.SIGKILL))
        until(lambda: (folder / "address").exists() and (folder / "address").read_text().endswith("}"))
        yield pd.read_json(folder / "address", typ="series")["address"], processes[1:]


def test_two_processes_give_the_serial_results_in_the_studys_order(tmp_path, serial):
    pd.testing.assert_frame_equal(untimed(gpmpc.run_study(write_study(tmp_path), jobs=2)), serial, check_exact=True)
    assert serial["scenario"].tolist() == ["nominal"] * 24 + ["inflow-step"] * 24
    assert not serial["failed"].any()


def test_a_cluster_gives_them_too_without_the_users_files_and_after_losing_a_worker(tmp_path, serial, cluster):
    (address, workers), seen = cluster, {}

    def interfere(activity, done, total):
        for name in "mine.py", "helper.py":
            (tmp_path / name).unlink(missing_ok=True)
        if activity.startswith("Running") and done >= 15 and not seen:
            seen.update(runs_in(tmp_path / "cache"))
            os.killpg(workers[0].pid, signal.SIGKILL)

    mistaken = write_study(tmp_path, 'wrong = { kind = "fixed", inputs.v1 = 99 }')
    with pytest.raises(gpmpc.SettingsError, match="outside its bounds"):
        gpmpc.run_study(mistaken, scheduler=address, cache=tmp_path / "cache")
    results = gpmpc.run_study(write_study(tmp_path), scheduler=address, cache=tmp_path / "cache", progress=interfere)
    pd.testing.assert_frame_equal(untimed(results), serial, check_exact=True)
    assert seen
    assert seen.items() <= runs_in(tmp_path / "cache").items()
    notes = (tmp_path / "notes").read_text().splitlines()
    assert 24 <= len(notes) <= 25
    assert not any(line.split()[1] == str(tmp_path / "mine.py") for line in notes)


def test_a_study_killed_again_and_again_resumes_and_repeats_no_finished_run(tmp_path, serial):
    write_study(tmp_path)
    cache, arguments, kept = tmp_path / "results/cache", ["gpmpc", "run", "study.toml", "--jobs", 2], {}
    points = [
        lambda: any(cache.glob("models/*.gpmpc")),
        lambda: len(runs_in(cache)) >= 16,
        lambda: len(runs_in(cache)) >= 40,
        lambda: any(tmp_path.glob("results/.draft-*")),
    ]
    for point in points:
        with start(*arguments, cwd=tmp_path) as process:
            until(point)
            os.killpg(process.pid, signal.SIGKILL)
        assert kept.items() <= (kept := runs_in(cache)).items()
    notes = (tmp_path / "notes").read_text()
    assert start(*arguments, cwd=tmp_path).wait() == 0
    pd.testing.assert_frame_equal(untimed(gpmpc.load_results(tmp_path / "results")), serial, check_exact=True)
    assert (kept, notes) == (runs_in(cache), (tmp_path / "notes").read_text())
    # Each seed runs in two scenarios, and a kill can cut short what the two processes had not yet handed in.
    assert sum(Counter(line.split()[0] for line in notes.splitlines()).values()) <= 24 + 2 * 4
    assert not any(tmp_path.glob("results/.draft-*"))


def test_with_reuse_a_change_redoes_exactly_what_depends_on_it_and_destroys_nothing(tmp_path):
    def run(**changes):
        study = gpmpc.read_study(tmp_path / "study.toml").model_copy(update={"seeds": 2} | changes)
        return gpmpc.run_study(study, cache=tmp_path / "cache", reuse=True)

    write_study(tmp_path)
    first, before = run(), runs_in(tmp_path / "cache")
    assert run(seeds=3, title="Another").counts == {"made": 4, "reused": 8}
    (tmp_path / "helper.py").write_text("LEVEL = 1.25")
    edited = run()
    assert edited.counts == {"made": 4, "reused": 4}
    assert ((edited.metrics["cost"] != first.metrics["cost"]) == (first.metrics["controller"] == "mine")).all()
    assert run(steps=31).counts == {"made": 8, "reused": 0}
    assert before.items() <= runs_in(tmp_path / "cache").items()
    assert len(list(tmp_path.glob("cache/models/*"))) == 1


STATEFUL = """
from pathlib import Path
calls = []
def policy(readings):
    calls.append(1)
    return {"v1": float((Path(__file__).parent / "level.txt").read_text()) + (len(calls) > 30), "v2": 99.0}
"""


def test_own_controllers_start_afresh_keep_the_hard_limits_and_notice_the_files_that_they_read(tmp_path):
    def run(level):
        (tmp_path / "level.txt").write_text(str(level))
        return gpmpc.run_study(gpmpc.read_study(tmp_path / "study.toml"), cache=tmp_path / "cache")

    (tmp_path / "own.py").write_text(STATEFUL)
    more = 'rate_limits.v2 = 0.01\n[controllers]\nown.kind = "own.py:policy"'
    (tmp_path / "study.toml").write_text(SMALL.replace("lags = 1", 'kind = "arx", lags = 1') + more)
    steps = run(2.5).trajectories(controller="own")
    assert set(steps["v1"]) == {2.5}
    assert steps["v2"].max() == pytest.approx(3.0 + 30 * 0.01)
    assert set(run(7.25).trajectories(controller="own")["v1"]) == {5.0}
    (tmp_path / "level.txt").unlink()
    assert gpmpc.run_study(gpmpc.read_study(tmp_path / "study.toml"), cache=tmp_path / "cache").metrics["failed"].all()
    assert not run(3.0).metrics["failed"].any()


def test_results_leave_the_users_files_in_their_folder_alone_and_a_study_that_all_fails_says_so(command):
    Path("figures").mkdir()
    own = [Path("figures/mine.pdf"), Path("rules.json")]
    for path in own:
        path.write_text("mine")
    Path("mine.py").write_text(MINE)
    more = """[controllers]
        own = { kind = "mine.py:raises" }
        [scenario.late]
        targets.h1 = { first = 14, changes = [[9000, 13]] }"""
    Path("study.toml").write_text(SMALL.replace("lags = 1", 'kind = "arx"').replace("inflow-step", "late") + more)
    for _ in range(2):
        status, printed = command("run", "study.toml", "--out", ".")
    assert status == 1
    assert all(words in printed for words in ("--retry-failed", "event at the time 9000, but the runs end at 150"))
    assert [path.read_text() for path in own] == ["mine", "mine"]
    assert len(list(Path("earlier/1/figures").iterdir())) == len(list(Path("figures").iterdir())) - 1


def test_a_changed_log_is_not_mixed_with_the_old_ones_results(tmp_path, tank):
    def run(log):
        log.to_csv(tmp_path / "log.csv")
        task = {"control": {"objective": [{"track": "h1", "target": 13}]}, "steps": 20, "seeds": 1}
        model = {"outputs": ["h1"], "inputs": ["v1"], "kind": "arx"}
        return gpmpc.run_study(gpmpc.Study(log={"path": tmp_path / "log.csv"}, model=model, **task), cache=tmp_path)

    log = gpmpc.excite(tank, rows=100)
    first, second = run(log), run(log.replace(log["h1"].iloc[-1], 12.0))
    assert second.counts["reused"] == 0
    assert first.record["files"]["log.csv"] != second.record["files"]["log.csv"]


def test_controllers_that_crash_or_hang_are_failed_runs_and_stop_nothing(tmp_path, serial):
    names = ["raises", "aborts", "exits", "hangs", "unlucky"]
    study = write_study(tmp_path, "\n".join(f'{name}.kind = "mine.py:{name}"' for name in names))
    study = study.model_copy(update={"scenarios": ["nominal"]})
    results = gpmpc.run_study(study, seeds=2, jobs=2, cache=tmp_path / "cache")
    causes = results.failures.set_index("controller")["failure"].str.partition(":")[0].to_dict()
    assert causes == dict(
        zip(names, ["ZeroDivisionError", "crash", "SystemExit", "hang", "ZeroDivisionError"], strict=True)
    )
    assert "in hangs" in results.failures.set_index("controller")["detail"]["hangs"].iloc[0]
    assert results.metrics["cost"][:2].tolist() == serial["cost"][:2].tolist()
    assert results.ranking["failed_runs"].tolist() == [0, 0, 1, 2, 2, 2, 2]
    results.save(tmp_path)
    assert "unlucky failed in 1 of 2 runs" in Page(tmp_path / "report.html").text
    assert gpmpc.run_study(study, seeds=1, cache=tmp_path / "cache", reuse=True).counts["made"] == 0
    assert gpmpc.run_study(study, seeds=1, cache=tmp_path / "cache", reuse=True, retry_failed=True).counts["made"] == 4


def test_the_manuals_own_plant_and_controller_reach_a_report_in_under_forty_lines(command):
    root = Path(__file__).parents[2]
    texts = {name: (root / "experiments/own_plant" / name).read_text() for name in ("oven.py", "mine.py", "study.toml")}
    for name, text in texts.items():
        assert text in (root / "docs/own-plant.md").read_text(encoding="utf-8")
        Path(name).write_text(text)
    assert sum(text.count("\n") for text in texts.values()) < 40
    status, printed = command("run", "study.toml")
    assert status == 0, printed
    ranking = gpmpc.load_results("results").ranking.set_index("controller")
    assert set(ranking.index) == {"thermostat", "gp-nmpc", "pid", "linear-mpc", "mean-only", "oracle"}
    assert not ranking["failed_runs"].any()
    assert ranking["cost"]["oracle"] < ranking["cost"]["gp-nmpc"] < ranking["cost"]["thermostat"]
