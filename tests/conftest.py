import os
import subprocess
import sys
from pathlib import Path

import pytest
from systems import LEVELS, PUMPS, heater, heater_physics

import gpmpc
from gpmpc.cli import main


@pytest.fixture
def public_data():
    """The folder of public records, which the project does not ship."""
    folder = os.environ.get("GPMPC_DATA")
    if not folder:
        pytest.skip("GPMPC_DATA does not name a folder of public records")
    return Path(folder)


@pytest.fixture(scope="session")
def tank():
    return gpmpc.load_plant("quadruple-tank")


@pytest.fixture(scope="session")
def tank_model(tank):
    return gpmpc.fit_dynamics(gpmpc.excite(tank, rows=200, seed=1), outputs=LEVELS, inputs=PUMPS, lags=1)


@pytest.fixture(scope="session")
def cell():
    return gpmpc.load_plant("flotation")


@pytest.fixture(scope="session")
def cell_log(cell):
    return gpmpc.excite(cell, rows=700, seed=1, ranges={"jg": (0.55, 1.0), "depth": (8.0, 12.0)})


@pytest.fixture(scope="session")
def cell_model(cell_log):
    """Two outputs, two inputs, a disturbance and three lags, fitted on the first 500 rows."""
    roles = {"outputs": ["grade", "recovery"], "inputs": ["jg", "depth"], "disturbances": ["feed"]}
    return gpmpc.fit_dynamics(cell_log.iloc[:500], **roles, lags=3)


@pytest.fixture(scope="session")
def heater_log():
    return gpmpc.excite(heater(), rows=1000, seed=1)


@pytest.fixture(scope="session")
def heater_model(heater_log):
    """A default fit on the first 500 rows."""
    return gpmpc.fit_dynamics(heater_log.iloc[:500], outputs=["y"], inputs=["u"])


@pytest.fixture(scope="session", params=["arx", "lagged", "linear", "state-space", "hybrid"])
def any_model(request, heater_log, heater_model):
    """The heater's model of each kind."""
    if request.param == heater_model.kind:
        return heater_model
    physics = heater_physics(gain=0.7) if request.param == "hybrid" else None
    return gpmpc.fit_dynamics(heater_log.iloc[:500], outputs=["y"], inputs=["u"], kind=request.param, physics=physics)


@pytest.fixture
def python(tmp_path):
    """Runs a program in a new process, in an empty folder, and returns what it printed."""

    def run(program):
        done = subprocess.run(
            [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `gpmpc` in an empty folder, and returns its exit status and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["gpmpc", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, "".join(capsys.readouterr())

    return run
