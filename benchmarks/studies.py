"""How a study scales: two processes against one, and memory and the report's size over 10,000 short runs.

Run: python benchmarks/studies.py. It takes about five minutes.
"""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

TASK = """
plant = "quadruple-tank"
scenarios = ["drifting-inflow"]
risks = []
excitation.rows = 200
model = { outputs = ["h1", "h2", "h4"], lags = 1 }
control.objective = [{ track = "h1", target = 15.0 }, { track = "h2", target = 15.0 }, { move = "v1" }, { move = "v2" }]
control.constraints = [{ signal = "h4", upper = 1.7 }]
"""
LONG = "steps = 2000" + TASK
SHORT = "steps = 20" + TASK + 'controllers = { fixed.kind = "fixed", pid = { kind = "pid", tune = false } }'


def measured(study, seeds, jobs):
    """The whole command's seconds, the peak memory of it and of its largest child in MB, and the report's size."""
    with TemporaryDirectory() as folder:
        Path(folder, "study.toml").write_text(study)
        command = [sys.executable, "-m", "gpmpc", "run", "study.toml", "--seeds", str(seeds), "--jobs", str(jobs)]
        started, own, child = time.perf_counter(), 0, 0
        process = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            try:
                own = max(own, process.memory_info().rss)
                child = max([child, *(each.memory_info().rss for each in process.children())])
            except psutil.NoSuchProcess:
                continue
            time.sleep(0.25)
        report = Path(folder, "results/report.html").stat().st_size
        return time.perf_counter() - started, own / 1e6, child / 1e6, report / 1e6


def main():
    one, two = (measured(LONG, 60, jobs)[0] for jobs in (1, 2))
    print(f"A long study: {one:.0f} s in one process, {two:.0f} s in two, {one / two:.2f} times as fast", flush=True)
    for runs in 1000, 10_000:
        words = "{:.0f} s, {:.0f} MB in the command, {:.0f} MB in a child, a report of {:.2f} MB"
        print(f"{runs} short runs: {words.format(*measured(SHORT, runs // 2, 2))}", flush=True)


if __name__ == "__main__":
    main()
