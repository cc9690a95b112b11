"""Past a stated limit, a refusal comes before the memory or the time is spent."""

import sys

import pytest

PROGRAM = """
import resource, signal, zipfile
import numpy as np, pandas as pd, psutil
import gpmpc, gpmpc.study.runner, gpmpc.dynamics.fitting.identification, gpmpc.explain.indices

tank = gpmpc.load_plant("quadruple-tank")
log, roles = gpmpc.excite(tank, rows=50), {"outputs": ["h1"], "inputs": ["v1"]}
wide = pd.DataFrame(np.random.default_rng(0).random((20_000, 102))).add_prefix("x")
study = {"plant": "quadruple-tank", "control": {"objective": [{"track": "h1", "target": 13}]}}
with open("huge", "wb") as file:
    file.truncate(50 * 10**9)
with open("tall.csv", "w") as file:
    file.write("a\\n" + "1\\n" * 10_000_001)
with open("wide.csv", "w") as file:
    file.write("1," * 100_000 + "1\\n")
with zipfile.ZipFile("bomb", "w") as archive:
    archive.writestr("manifest.json", "")
    archive.getinfo("manifest.json").file_size = 4 * 10**9

resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**9,) * 2)
for job in [
    lambda: gpmpc.read_table("huge"),
    lambda: gpmpc.read_table("tall.csv"),
    lambda: gpmpc.read_table("wide.csv"),
    lambda: gpmpc.read_table("bomb"),
    lambda: gpmpc.load("bomb"),
    lambda: gpmpc.Rules.load("huge"),
    lambda: gpmpc.Guidance.load("huge"),
    lambda: gpmpc.read_study("huge"),
    lambda: gpmpc.fit_gp(wide, target="x0", inputs=list(wide)[1:]),
    lambda: gpmpc.fit_gp(wide, target="x0", inputs=["x1"], max_basis=None),
    lambda: gpmpc.fit_dynamics(wide, outputs=["x0"], inputs=list(wide)[1:]),
    lambda: gpmpc.fit_dynamics(log, **roles, order=10**6),
    lambda: gpmpc.fit_dynamics(log, **roles, delays={"v1": 10**9}),
    lambda: gpmpc.NMPC(tank.oracle_model(["h1"]), horizon=10**9, objective=[gpmpc.Track("h1", 13)]),
    lambda: gpmpc.simulate(tank, gpmpc.Fixed({}), steps=10**12),
    lambda: gpmpc.step_responses(tank.oracle_model(["h1"]), steps=10**9),
    lambda: gpmpc.excite(tank, rows=10**12),
    lambda: gpmpc.sobol(lambda x: x.a, {"a": (0, 1)}, samples=10**10),
    lambda: gpmpc.run_study(gpmpc.Study(**study), seeds=10**9),
    lambda: gpmpc.Study(**study, sweep=dict.fromkeys(["steps", "model.lags", "model.order"], list(range(2, 200)))),
]:
    signal.alarm(20)
    try:
        print("accepted", job())
    except gpmpc.GpmpcError as error:
        print(" ".join(str(error).split()))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="The cap on memory is Linux's")
def test_each_limit_is_refused_under_a_cap_on_memory_and_time(python):
    lines = python(PROGRAM).splitlines()
    assert len(lines) == PROGRAM.count("    lambda: ")
    assert [line for line in lines if "are too many: the limit is" not in line] == []
