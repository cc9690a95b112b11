"""Sensor validation on simulated plants, with true upsets and with faults. Run: python experiments/sensor_sweep.py

An excursion is the largest distance of the true output from its set point, from the event on. With a true upset it is
set against the same run without validation, and with a fault against the same run with NaN in the fault's place.
Each plant is fitted on a log from the same kind of sensor that it then runs with.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product

import casadi as ca
import numpy as np
import pandas as pd

import gpmpc
from gpmpc import Chance, Drift, Move, Replay, Scenario, Track

STEPS, HEALTHY_STEPS = 220, 2000
SENSORS = ["fine", "rounded", "dead-banded"]
DIGIT, DEAD_BAND = 3.0, 4.0
"""In standard deviations of the sensor's noise."""


@dataclass
class Case:
    """A plant, and a loop that holds its `output` at `target`, below a limit that is `room` higher.

    Attributes:
        load: An unmeasured disturbance, and the size of an upset in it that raises the output.
        feed: A measured disturbance, if any, and the size of a large step in it.
        fit: The options of `excite` and `fit_dynamics`. Without them the controller has the plant's equations.
    """

    plant: gpmpc.Plant
    output: str
    target: float
    room: float
    load: tuple[str, float]
    feed: tuple[str, float] | None = None
    others: list = field(default_factory=list)
    fit: tuple[dict, dict] | None = None
    stops: bool = False


def small_plant(name, rates, states, inputs, disturbances, dt, **options):
    physics = gpmpc.Physics.from_equations(
        gpmpc.runge_kutta(rates, dt=dt, substeps=2),
        lambda v: {state: v[state] for state in states},
        states=states,
        inputs=inputs,
        disturbances=disturbances,
        dt=dt,
    )
    return gpmpc.Plant(name, physics, **options)


def oven():
    def rates(v):
        return {"temp": (180 + 1.5 * (v["gas"] - 40) - 2 * (v["feed"] - 20) + v["load"] - v["temp"]) / 15}

    drift = Scenario({"feed": Drift(20, 1.5, time_constant=30), "load": Drift(0, 1.5, time_constant=60)})
    options = {"noise": {"temp": 0.25}, "bounds": {"gas": (0, 100)}, "measured": ("feed",), "scenarios": {"a": drift}}
    plant = small_plant("oven", rates, {"temp": 180.0}, {"gas": 40.0}, {"feed": 20.0, "load": 0.0}, 1.0, **options)
    fit = {"rows": 800, "ranges": {"gas": (25, 55)}}, {"outputs": ["temp"], "inputs": ["gas"], "disturbances": ["feed"]}
    return Case(plant, "temp", 180.0, 6.0, ("load", 55.0), ("feed", -12.0), fit=fit, stops=True)


def pendulum():
    def rates(v):
        return {
            "angle": v["speed"],
            "speed": 9.81 * ca.sin(v["angle"]) + 3 * v["torque"] - 0.1 * v["speed"] + v["push"],
        }

    drift = Scenario({"push": Drift(0, 0.05, time_constant=3)})
    options = {"noise": {"angle": 0.003, "speed": 0.02}, "bounds": {"torque": (-6, 6)}, "scenarios": {"a": drift}}
    plant = small_plant(
        "pendulum", rates, {"angle": 0.0, "speed": 0.0}, {"torque": 0.0}, {"push": 0.0}, 0.05, **options
    )
    return Case(plant, "angle", 0.1, 0.15, ("push", 3.0), others=[Track("speed", 0.0, weight=0.02)])


def tanks():
    plant = gpmpc.load_plant("quadruple-tank")
    plant = replace(plant, scenarios={"a": plant.scenarios["drifting-inflow"]})
    fit = {"rows": 600}, {"outputs": ["h1", "h2"], "inputs": ["v1", "v2"]}
    return Case(plant, "h1", 13.0, 1.0, ("inflow3", 10.0), others=[Track("h2", 13.0)], fit=fit)


def reactor():
    excitation = {"rows": 800, "hold": (3, 30), "ranges": {"F": (10.0, 25.0), "Q": (-4000.0, 0.0)}}
    fit = excitation, {"outputs": ["cB", "T"], "inputs": ["F", "Q"], "disturbances": ["T0"]}
    plant = gpmpc.load_plant("van-de-vusse")
    return Case(plant, "T", 112.0, 2.0, ("cA0", 2.0), ("T0", 4.0), [Track("F", 15.0)], fit)


def cell():
    excitation = {"rows": 1000, "hold": (3, 20), "ranges": {"jg": (0.5, 1.1), "depth": (8.0, 12.0)}}
    fit = excitation, {"outputs": ["grade", "recovery"], "inputs": ["jg", "depth"], "disturbances": ["feed"]}
    plant = gpmpc.load_plant("flotation")
    return Case(plant, "grade", 20.5, 1.5, ("feed_grade", 1.0), ("feed", 7.0), [Track("depth", 10.0)], fit)


CASES = {case.__name__: case for case in (oven, pendulum, tanks, reactor, cell)}


class Instruments:
    """Turns the outputs' fine readings into those of one kind of sensor."""

    def __init__(self, noise, kind):
        self.noise, self.kind, self.shown = noise, kind, {}

    def __call__(self, readings):
        for name in self.noise.keys() & readings.keys():
            value, std = readings[name], self.noise[name]
            if self.kind == "rounded":
                value = round(value / (DIGIT * std)) * DIGIT * std
            if self.kind != "dead-banded" or abs(value - self.shown.get(name, np.inf)) > DEAD_BAND * std:
                self.shown[name] = value
        return readings | self.shown


def model_for(case, kind):
    if case.fit is None:
        return gpmpc.PhysicsModel(case.plant.physics, case.plant.noise, process_noise=0.01)
    excitation, roles = case.fit
    log, instruments = gpmpc.excite(case.plant, seed=1, **excitation), Instruments(case.plant.noise, kind)
    shown = pd.DataFrame([instruments(row) for row in log.to_dict("records")], index=log.index)
    return gpmpc.fit_dynamics(shown, **roles, progress=False)


def controller(case, model, **options):
    moves = [Move(name, weight=0.01 if case.fit is None else None) for name in model.inputs.names]
    return gpmpc.NMPC(
        model,
        objective=[Track(case.output, case.target), *case.others, *moves],
        constraints=[Chance(case.output, upper=case.target + case.room)],
        bounds={name: case.plant.bounds[name] for name in model.inputs.names},
        **options,
    )


def run(case, mpc, kind, seed, *, steps=STEPS, added=None, spoil=None, aims=None):
    """The true output's distance from its set point at each step, and whether each step raised an alarm.

    `added` is a disturbance's name and a function of its course. `spoil(step, readings)` follows the instruments.
    """
    plant, scenario = case.plant, case.plant.scenario(None)
    if added:
        name, change = added
        usual = scenario.disturbances.get(name, gpmpc.Steps(plant.physics.disturbances[name], {}))
        course = usual(plant.physics.dt * np.arange(steps + 1.0), np.random.default_rng(seed))
        scenario = replace(scenario, disturbances={**scenario.disturbances, name: Replay(change(course))})
    aims = np.full(steps, case.target) if aims is None else aims
    instruments, alarms = Instruments(plant.noise, kind), []
    unmeasured = {name: plant.physics.disturbances[name] for name in mpc.model.disturbances.names}
    mpc.reset(dict(plant.physics.inputs))

    def policy(readings):
        step, readings = len(alarms), unmeasured | instruments(readings)
        decision = mpc.step(spoil(step, readings) if spoil else readings, targets={case.output: aims[step]})
        alarms.append(bool(decision.verdicts))
        return decision.inputs

    frame = gpmpc.simulate(plant, policy, steps=steps, seed=seed, scenario=scenario).frame
    return np.abs(frame[f"true_{case.output}"].to_numpy() - aims), np.array(alarms)


def upsets(case, model, start, rng):
    """By name, the options of `run`."""
    (load, size), elapsed = case.load, np.arange(STEPS + 1) - start
    size *= rng.uniform(0.6, 1.2)
    shapes = {
        "load step": elapsed >= 0,
        "push": 6 * (elapsed == 0),
        "runaway": 1.5 * np.clip(1.4**elapsed / 1.4**10, 0, 1) * (elapsed < 40),
    }
    found = {name: {"added": (load, partial(np.add, size * shape))} for name, shape in shapes.items()}

    def pinned(_, readings):
        return readings | {case.output: min(readings[case.output], case.target + 1.3 * case.room)}

    found["past the scale"] = {"added": (load, partial(np.add, 1.5 * size * shapes["load step"])), "spoil": pinned}
    if case.feed:
        feed, step = case.feed
        found["measured step"] = {"added": (feed, partial(np.add, rng.uniform(0.6, 1.2) * step * (elapsed >= 0)))}
    if case.stops:
        found["feed stop"] = {"added": (case.feed[0], partial(np.multiply, elapsed < 0))}
    return found


def faults(case, model, start, rng):
    """By name: the signal, the steps at fault, and the false reading, or `None` for the last true one."""
    output, steps = case.output, np.arange(STEPS)
    outage, noise = (steps >= start) & (steps < start + 80), case.plant.noise[output]
    spikes = (steps >= start) & (rng.random(STEPS) < 0.05) & (steps % 2 == 0)
    found = {
        "stuck": (output, outage, None),
        "code": (output, outage, rng.choice([-9999.0, 32767.0, 1e30])),
        "dead in range": (output, outage, case.target - rng.uniform(2, 4) * case.room),
        "spikes": (output, spikes, case.target + rng.choice([-1, 1], STEPS) * rng.uniform(3, 6, STEPS) * case.room),
    }
    if model.outputs.select([output]).center[0]:
        found["dead at zero"] = (output, outage, 0.0)
        found["noise about zero"] = (output, outage, rng.normal(0, noise, STEPS))
        found["dead from the start"] = (output, steps < 40, 0.0)
    if case.feed:
        found["feed dead at zero"] = (case.feed[0], outage, 0.0)
        found["feed code"] = (case.feed[0], outage, -9999.0)
        usual, step = case.plant.physics.disturbances[case.feed[0]], case.feed[1]
        found["feed spikes"] = (case.feed[0], spikes, usual + rng.uniform(0.6, 1.2, STEPS) * step)
    return found


def spoiling(signal, at_fault, false):
    last = {}

    def spoil(step, readings):
        if not at_fault[step]:
            last["value"] = readings[signal]
            return readings
        return readings | {signal: last["value"] if false is None else np.broadcast_to(false, STEPS)[step]}

    return spoil


def rows_for(name, kind, seeds, model=None):
    case, rows = CASES[name](), []
    model = model or model_for(case, kind)
    validating, trusting = controller(case, model), controller(case, model, sensors=False)
    for seed in seeds:
        rng = np.random.default_rng(seed)
        start = int(rng.integers(80, 110))
        for event, options in upsets(case, model, start, rng).items():
            (ours, alarms), (theirs, _) = (run(case, mpc, kind, seed, **options) for mpc in (validating, trusting))
            rows.append([name, kind, seed, "upset", event, ours[start:].max() / theirs[start:].max(), alarms.sum()])
        # The set point moves during the fault, so that a controller which believes a dead sensor is led astray.
        aims = case.target - case.room * np.clip((np.arange(STEPS) - start - 10) / 30, 0, 1)
        for event, (signal, at_fault, false) in faults(case, model, start, rng).items():
            (ours, alarms), (theirs, _) = (
                run(case, validating, kind, seed, spoil=spoiling(signal, at_fault, value), aims=aims)
                for value in (false, np.nan)
            )
            first = at_fault.argmax()
            rows.append([name, kind, seed, "fault", event, ours[first:].max() / theirs[first:].max(), alarms.sum()])
        aims = case.target - case.room * np.repeat(rng.uniform(0, 2, HEALTHY_STEPS // 200), 200)
        _, alarms = run(case, validating, kind, seed, steps=HEALTHY_STEPS, aims=aims)
        rows.append([name, kind, seed, "healthy", "healthy", np.nan, alarms.sum()])
    return rows


def report(rows):
    table = pd.DataFrame(rows, columns=["plant", "sensor", "seed", "group", "event", "ratio", "alarms"])
    events, healthy = table[table["group"] != "healthy"], table[table["group"] == "healthy"]
    summary = events.groupby(["group", "event"], sort=False)["ratio"].agg(
        runs="size", median="median", worst="max", over=lambda ratios: (ratios > 1.2).sum()
    )
    print(summary.rename(columns={"over": "over 1.2"}).round(2).to_string())
    print(events[events["ratio"] > 1.2].round(2).to_string(index=False))
    print("Alarms in healthy runs, in per cent of the steps")
    rates = healthy.pivot_table("alarms", "plant", "sensor", margins=True) * 100 / HEALTHY_STEPS
    print(rates.round(3).to_string())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=list(range(100, 105)))
    seeds = parser.parse_args().seeds
    with ProcessPoolExecutor() as pool:
        names, kinds = zip(*product(CASES, SENSORS), strict=True)
        report([row for rows in pool.map(partial(rows_for, seeds=seeds), names, kinds) for row in rows])


if __name__ == "__main__":
    main()
