"""Default fits to logs that were recorded under feedback: which are accepted, and how well they then control.

Run: python experiments/closed_loop_logs.py [FIRST_SEED] (about fifteen minutes).

There are 20 logs each at a fixed set point, with five set-point moves, and with dither. The set point is not logged.
Every controller meets the same new load disturbance, and the same step in its set point. It controls well if its
RMS error is below that of held inputs, and at most 1.2 times that of the PI loop that made the log.
"""

import sys
from collections import deque
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np
import pandas as pd

import gpmpc

ROWS, STEPS, LOGS = 1000, 400, 20
SCORED_SEED = 3000
WELL = 1.2


@dataclass(frozen=True)
class Process:
    """A(q) y = B(q) valve(u + load) about y = 60 and u = 50, with the tuning of its PI loop."""

    poles: list[float]
    numerator: list[float]
    gain: float
    integral: float
    load: float
    load_pole: float = 0.97
    noise: float = 0.1
    curvature: float = 0.0

    def run(self, control, rows, seed, targets=None, dither=None):
        """The readings, the inputs and the true errors under `control(reading, target)`."""
        rng, denominator = np.random.default_rng(seed), np.poly(self.poles)[1:]
        outputs = deque([0.0] * len(denominator), maxlen=len(denominator))
        flows = deque([0.0] * len(self.numerator), maxlen=len(self.numerator))
        load, table = 0.0, []
        for row in range(rows):
            target = 60.0 if targets is None else targets[row]
            reading = 60 + outputs[0] + self.noise * rng.normal()
            applied = np.clip(control(reading, target) + (0 if dither is None else dither[row]), 0, 100)
            table.append((reading, applied, 60 + outputs[0] - target))
            load = self.load_pole * load + self.load * rng.normal()
            flows.appendleft(applied - 50 + self.curvature * (applied - 50) ** 2 + load)
            outputs.appendleft(np.dot(self.numerator, flows) - np.dot(denominator, outputs))
        return pd.DataFrame(table, columns=["y", "u", "error"])

    def loop(self, kind="PI"):
        """A new controller of a kind that plants have."""
        state = {"integral": 0.0, "error": 0.0}

        def control(reading, target):
            last = state["error"]
            error = last + 0.5 * (target - reading - last) if kind == "filtered PI" else target - reading
            state["error"] = error
            state["integral"] = np.clip(state["integral"] + self.integral * error * (kind != "P"), -50, 50)
            return 50 + state["integral"] + self.gain * (error + (error - last) * (kind == "PID"))

        return control


PROCESSES = {
    "heater": Process([0.9], [0.05], 2.0, 0.3, load=1.6, load_pole=0.98),
    "dead time": Process([0.92], [0.0] * 6 + [-0.08], -0.7, -0.06, load=0.4),
    "two lags, curved valve": Process([0.9, 0.75], [0.0125, 0.0125], 1.5, 0.13, load=1.0, noise=0.05, curvature=0.008),
    "level": Process([1.0], [0.0, 0.05], 3.0, 0.1, load=0.5, load_pole=0.95),
    "inverse response": Process([0.88, 0.7], [-0.08, 0.116], 0.7, 0.07, load=0.3, noise=0.05),
}
RECORDINGS = [("PI", "exact"), ("PID", "rounded"), ("filtered PI", "dead band"), ("P", "rounded")]


def dead_banded(values, band):
    kept = values.to_numpy(copy=True)
    for row in range(1, len(kept)):
        if abs(kept[row] - kept[row - 1]) < band:
            kept[row] = kept[row - 1]
    return kept


def logged(process, excitation, kind, recording, seed):
    """Set-point moves are 2 to 4, and dither is 1, times the signal's standard deviation at a fixed set point."""
    rng = np.random.default_rng([seed, 1])
    usual = process.run(process.loop(kind), ROWS, seed).std()
    targets, dither = np.full(ROWS, 60.0), np.zeros(ROWS)
    if excitation == "set-point moves":
        for move, row in enumerate(np.sort(rng.choice(np.arange(50, ROWS - 50, 50), 5, replace=False))):
            targets[row:] = 60 + (-1) ** move * rng.uniform(2, 4) * usual["y"]
    if excitation == "dither":
        dither = usual["u"] * np.repeat(rng.choice([-1, 1], ROWS), rng.integers(2, 10, ROWS))
    log = process.run(process.loop(kind), ROWS, seed, targets, dither)[["y", "u"]]
    if recording == "dead band":
        return log.apply(lambda values: dead_banded(values, 0.2 * usual[values.name]))
    return log.round(1) if recording == "rounded" else log


def scores(process, log, seed):
    """Each controller's RMS error. The NMPC's is NaN if it is refused."""
    step = 2 * process.run(process.loop(), ROWS, seed)["y"].std()
    targets = 60 + step * (np.arange(STEPS) >= STEPS // 2)

    def error(control):
        return np.sqrt(np.mean(process.run(control, STEPS, [seed, 2], targets)["error"] ** 2))

    model = gpmpc.fit_dynamics(log, outputs=["y"], inputs=["u"], progress=False)
    found = {"kind": model.kind, "held": error(lambda *_: 50.0), "PI": error(process.loop()), "NMPC": np.nan}
    try:
        mpc = gpmpc.NMPC(model, objective=[gpmpc.Track("y", 60.0), gpmpc.Move("u")], bounds={"u": (0, 100)})
    except gpmpc.GpmpcError:
        return found
    return found | {"NMPC": error(lambda y, target: mpc.step({"y": y}, targets={"y": target}).inputs["u"])}


def main(first_seed):
    rows = []
    for excitation in "set-point moves", "dither", "fixed set point":
        for name, (kind, recording) in islice(zip(cycle(PROCESSES), cycle(RECORDINGS)), LOGS):
            seed, process = first_seed + len(rows), PROCESSES[name]
            found = scores(process, logged(process, excitation, kind, recording, seed), seed)
            rows.append({"log": excitation, "plant": name, "loop": kind, "recording": recording, **found})
            print(*(f"{each:.3g}" if isinstance(each, float) else each for each in rows[-1].values()), sep=" | ")
    table = pd.DataFrame(rows)
    table["accepted"] = table["NMPC"].notna()
    table["worse than held"] = table["NMPC"] > table["held"]
    table["controls well"] = (table["NMPC"] < table["held"]) & (table["NMPC"] <= WELL * table["PI"])
    table["NMPC / PI"] = table["NMPC"] / table["PI"]
    by_log = table.groupby("log", sort=False)
    counts = by_log[["accepted", "worse than held", "controls well"]].sum()
    print(counts.join(by_log["NMPC / PI"].agg(["median", "max"]).add_prefix("NMPC / PI, ")).round(2).to_string())


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else SCORED_SEED)
