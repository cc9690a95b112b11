"""A study of a log that cannot support a controller."""

from pathlib import Path

from loops import loop_log
from studies import Page

import gpmpc

STUDY = """
steps = 20
seeds = 1
risks = []
baselines = false
log.path = "log.csv"
model = { outputs = ["y"], inputs = ["u"], kind = "linear", order = 1 }
controllers.gp-nmpc.kind = "gp-nmpc"
control.objective = [{ track = "y", target = 63.0 }, { move = "u" }]
"""


def test_it_runs_with_held_inputs_and_its_report_leads_with_the_finding(command):
    loop_log()[:300].to_csv("log.csv", index=False)
    Path("study.toml").write_text(STUDY, encoding="utf-8")
    status, printed = command("run", "study.toml", "--out", "results")
    assert status == 0, printed
    assert "This log cannot support a controller" in printed
    text = Page(Path("results/report.html")).text
    assert text.index("u answered y (feedback)") < text.index("GP-NMPC holds its inputs") < text.index("Verdict")
    assert gpmpc.load_results("results").trajectories(controller="gp-nmpc", seed=0)["u"].nunique() == 1
