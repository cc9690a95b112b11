"""What fails on Windows, brought about on any system."""

import io
import ntpath
import pickle
import subprocess
import sys
from pathlib import PureWindowsPath, WindowsPath

import pandas as pd
import psutil
import pytest
from studies import until

from gpmpc.cli import main
from gpmpc.study import starter
from gpmpc.study.execution.lab import pickled
from gpmpc.study.sources import Sources


def test_redirected_output_takes_any_character(tmp_path, monkeypatch):
    pd.DataFrame({"ΔT ≤ 5": range(30), "y": range(30)}).to_csv(tmp_path / "log.csv", index=False)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(pipe := io.BytesIO(), encoding="cp1252"))
    monkeypatch.setattr(sys, "argv", ["gpmpc", "inspect", str(tmp_path / "log.csv")])
    with pytest.raises(SystemExit, match="0"):
        main()
    assert "ΔT ≤ 5" in pipe.getvalue().decode()


@pytest.mark.parametrize(("log", "named"), [(r"D:\logs\a.csv", "D:/logs/a.csv"), (r"C:\logs\a.csv", "../logs/a.csv")])
def test_init_names_a_log_on_another_drive_by_its_whole_path(monkeypatch, log, named):
    monkeypatch.setattr(starter, "relpath", ntpath.relpath)
    assert starter.path_from(PureWindowsPath(r"C:\studies"), PureWindowsPath(log)) == named


def on_windows(path):
    """A `WindowsPath`, which no other system can construct or unpickle."""
    foreign = PureWindowsPath(path)
    foreign.__class__ = WindowsPath
    return foreign


def test_a_worker_on_another_system_finds_the_files_that_it_is_sent():
    script, helper, guide = (on_windows(rf"C:\study\{name}") for name in (r"mine.py", r"laws\gain.py", r"data\a.json"))
    sources = Sources(
        contents={script: b"from laws.gain import GAIN", helper: b"GAIN = 2", guide: b"guidance"},
        places={"mine.py:GAIN": [script, helper], "data/a.json": [guide]},
    )
    received, setting = pickle.loads(pickled((sources, on_windows(r"data\a.json"))))
    assert received.file(setting).read_bytes() == b"guidance"
    assert received.resolved("mine.py:GAIN") == 2


ORPHAN = """
import os, pickle, threading, time
from pathlib import Path
import cloudpickle
from gpmpc.study.execution.isolation import Call, Child

# On Windows, a process keeps its parent's id after the parent has died.
Path("sitecustomize.py").write_text(f"import os; os.getppid = lambda: {os.getpid()}")
os.environ["PYTHONPATH"] = os.pathsep.join([os.getcwd(), os.environ.get("PYTHONPATH", "")])

def work(_):
    Path("child").write_text(str(os.getpid()))
    time.sleep(30)

threading.Thread(target=Child("").do, args=[Call("", pickle.dumps(0), cloudpickle.dumps([work]))]).start()
time.sleep(30)
"""


def test_a_child_ends_with_its_parent(tmp_path):
    noted = tmp_path / "child"
    with subprocess.Popen([sys.executable, "-c", ORPHAN], cwd=tmp_path, stderr=subprocess.DEVNULL) as parent:
        until(lambda: noted.exists() and noted.read_text())
        child = psutil.Process(int(noted.read_text()))
        parent.kill()
    until(lambda: has_ended(child), seconds=10)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
