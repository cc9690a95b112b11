"""The cache never answers for a user's own code, unless a study is resumed or reuse is asked for."""

import os
from concurrent.futures import Future
from contextlib import nullcontext

import pytest

import gpmpc
from gpmpc.study import runner
from gpmpc.study.execution import isolation
from gpmpc.study.execution.pools import Pool

OWN = """
import os
import gpmpc
from gpmpc.dynamics.propagation.methods import mean_only

GAIN = float(os.environ["GAIN"])

def policy(readings):
    return {"v1": 3 + GAIN}

def plant():
    # Only the scored scenario has the load, so the log and the model stay the same.
    physics = gpmpc.Physics.from_equations(
        lambda v: {"h1": 0.8 * v["h1"] + v["v1"] + GAIN * v["load"]},
        lambda v: {"h1": v["h1"]},
        states={"h1": 10.0}, inputs={"v1": 2.0}, disturbances={"load": 0.0}, dt=1.0,
    )
    return gpmpc.Plant("lag", physics, {"h1": 0.01}, {"v1": (1.0, 5.0)})
"""
LOADED = {"scenario": {"loaded": {"disturbances": {"load": 1.0}}}}


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch):
    """The tasks are pickled as usual, but no time goes into starting processes."""

    def submit(call):
        future = Future()
        future.set_result(isolation._do(call))
        return future

    monkeypatch.setattr(runner, "local_pool", lambda jobs: nullcontext(Pool(submit, lambda: 1)))
    monkeypatch.setattr(isolation.Watchdog, "_arm", staticmethod(lambda seconds: None))


@pytest.fixture
def run(tmp_path, monkeypatch):
    (tmp_path / "own.py").write_text(OWN)
    monkeypatch.syspath_prepend(tmp_path)

    def run(gain, settings, **options):
        monkeypatch.setenv("GAIN", str(gain))
        usual = {
            "plant": "quadruple-tank",
            "steps": 10,
            "seeds": 2,
            "excitation": {"rows": 90},
            "model": {"kind": "arx", "lags": 1},
            "control": {"objective": [{"track": "h1", "target": 13.0, "weight": 1.0}]},
            "controllers": {"fixed": {"kind": "fixed"}},
            "folder": tmp_path,
        }
        return gpmpc.run_study(gpmpc.Study(**usual | settings), **{"cache": tmp_path / "cache"} | options)

    return run


@pytest.mark.parametrize(
    "settings",
    [
        {"controllers": {"mine": "own.py:policy"}},
        {"controllers": {"mine": lambda readings: {"v1": 3 + float(os.environ["GAIN"])}}},
        {"plant": "own.py:plant", **LOADED},
        {"plant": "own:plant", **LOADED},
        {"plant": "own.py:plant", "controllers": {"fixed": {"kind": "fixed", "tune": True}}, "tuning": {"trials": 4}}
        | LOADED,
        {"scenario": {"leak": gpmpc.Scenario({"inflow3": lambda times, _: 0 * times + float(os.environ["GAIN"])})}},
    ],
    ids=[
        "controller in a file",
        "controller as an object",
        "plant in a file",
        "plant in a module",
        "tuning on a plant",
        "scenario",
    ],
)
def test_own_code_that_reads_the_environment_gives_what_it_would_without_a_cache(run, settings):
    first = run(0.5, settings).metrics["cost"]
    again = run(1.5, settings).metrics["cost"]
    assert again.tolist() == run(1.5, settings, cache=None).metrics["cost"].tolist()
    assert (again != first).all()


def test_another_packages_plant_is_own_code(run, tmp_path):
    (tmp_path / "their_plant.py").write_text("import runpy\ndef plant(): return runpy.run_module('own')['plant']()")
    (tmp_path / "theirs-1.dist-info").mkdir()
    (tmp_path / "theirs-1.dist-info/METADATA").write_text("Name: theirs\nVersion: 1")
    (tmp_path / "theirs-1.dist-info/entry_points.txt").write_text("[gpmpc.plants]\ntheirs = their_plant:plant")
    first, second = (run(gain, {"plant": "theirs", **LOADED}).metrics["cost"] for gain in (0.5, 1.5))
    assert (first != second).all()


def test_only_the_runs_with_own_code_are_made_again_and_reuse_keeps_those_too(run):
    settings = {
        "controllers": {
            "fixed": {"kind": "fixed"},
            "mine": {"kind": "own.py:policy"},
            "my-propagation": {"kind": "gp-nmpc", "horizon": 2, "propagation": "own.py:mean_only"},
        }
    }
    run(0.5, settings)
    assert run(0.5, settings).counts == {"made": 4, "reused": 2}
    assert run(0.5, settings, reuse=True, seeds=3).counts == {"made": 3, "reused": 6}


def interrupt(activity, done, total):
    if activity.startswith("Running") and done == 1:
        raise KeyboardInterrupt


@pytest.mark.parametrize(("options", "reused"), [({}, 1), ({"reuse": False}, 0), ({"seeds": 3}, 0)])
def test_an_interrupted_study_is_resumed_once_and_only_by_the_same_study(run, caplog, options, reused):
    settings = {"controllers": {"mine": "own.py:policy"}}
    with pytest.raises(KeyboardInterrupt):
        run(0.5, settings, progress=interrupt)
    with pytest.raises(gpmpc.GpmpcError, match="Too few rows"):
        run(0.5, settings | {"excitation": {"rows": 5}})
    assert run(0.5, settings, **options).counts["reused"] == reused
    assert caplog.text.count("--no-reuse") == reused
    assert run(0.5, settings).counts["reused"] == 0
