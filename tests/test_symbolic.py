import copy
import io
import pickle
import signal
import threading

import casadi as ca
import cloudpickle
import joblib
import numpy as np
import pytest
from systems import heater

import gpmpc
from gpmpc.symbolic import Workspace


def through_joblib(value, **options):
    file = io.BytesIO()
    joblib.dump(value, file, **options)
    return joblib.load(io.BytesIO(file.getvalue()))


COPIERS = {
    "joblib": through_joblib,
    "joblib compressed": lambda value: through_joblib(value, compress=3),
    "pickle": lambda value: pickle.loads(pickle.dumps(value)),
    "cloudpickle": lambda value: pickle.loads(cloudpickle.dumps(value)),
    "deepcopy": copy.deepcopy,
}
each_copier = pytest.mark.parametrize("copier", COPIERS.values(), ids=COPIERS)


@each_copier
def test_aliases_and_views_of_a_workspace_stay_joined_to_its_copy(copier):
    space = Workspace()
    table = space.add("table", np.zeros((2, 3)))
    routine = space.routine(twice=2 * space.symbol("table"))
    row, alias, run, result = copier((table[1, ::-1], table, routine, space["twice"].T))
    alias[0] = 1
    row[:] = [4, 3, 2]
    run.run()
    assert result.T.tolist() == [[2, 2, 2], [4, 6, 8]]
    assert not table.any()


@each_copier
@pytest.mark.parametrize("options", [{}, {"forgetting": 0.99, "lqr": True}, {"solver": "ipopt"}], ids=str)
def test_copy_of_a_controller_goes_on_exactly_as_the_original(copier, options, heater_model):
    task = {"objective": [gpmpc.Track("y", 0.5), gpmpc.Move("u")], "constraints": [gpmpc.Chance("y", upper=0.5)]}
    mpc = gpmpc.NMPC(heater_model, horizon=5, **task, **options)
    last = gpmpc.simulate(heater(), mpc, steps=12).log["y"].iloc[-1]
    twin = copier(mpc)
    for reading in [last, last + 0.02, np.nan, gpmpc.Late(last, 1), last - 0.01]:
        assert twin.step({"y": reading}) == mpc.step({"y": reading})


@pytest.mark.parametrize("mode", ["r", "r+", "c"])
def test_memory_mapping_is_refused(mode, tmp_path):
    joblib.dump(Workspace(), tmp_path / "space")
    with pytest.raises(gpmpc.SettingsError, match="without mmap_mode"):
        joblib.load(tmp_path / "space", mmap_mode=mode)


@pytest.mark.parametrize(("solver", "integrated"), [("ipopt", False), ("sqp", True)])
def test_ctrl_c_is_not_swallowed(solver, integrated):
    x, p = ca.SX.sym("x"), ca.SX.sym("p")
    flow = ca.integrator("flow", "cvodes", {"x": x, "p": p, "ode": p - x**3}, 0, 1)
    physics = gpmpc.Physics.from_equations(
        lambda v: {"y": flow(x0=v["y"], p=v["u"])["xf"] if integrated else 0.5 * v["y"] + ca.tanh(v["u"])},
        lambda v: {"y": v["y"]},
        states={"y": 1.0},
        inputs={"u": 1.0},
        dt=1.0,
    )
    objective = [gpmpc.Track("y", 1.2), gpmpc.Move("u")]
    mpc = gpmpc.NMPC(gpmpc.PhysicsModel(physics, {"y": 0.01}), objective=objective, solver=solver)

    def run_until_after(timer):
        timer.start()
        while timer.is_alive():
            mpc.step({"y": 1.0})

    # A process in the background starts with the signal ignored.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        for delay in (0.01, 0.02, 0.03, 0.04):
            with pytest.raises(KeyboardInterrupt):
                run_until_after(threading.Timer(delay, signal.raise_signal, [signal.SIGINT]))
    finally:
        signal.signal(signal.SIGINT, earlier)
