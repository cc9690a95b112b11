"""An unmeasured load leaves no lasting offset, whatever the plant's poles and the kind of model."""

import casadi as ca
import numpy as np
import pandas as pd
import pytest
from scipy.linalg import solve_discrete_are

import gpmpc
from gpmpc import Move, Track
from gpmpc.data.archive import write_archive
from gpmpc.dynamics.biases import on_physical_states, on_slow_modes

NOISE, TARGET = 0.002, 0.2

# A, B, C, and the load on each state.
PLANTS = {
    "level": ([[1]], [[0.1]], [[1]], [-0.03]),
    "nearly a level": ([[0.999]], [[0.1]], [[1]], [-0.03]),
    "slow lag behind a valve": ([[0.985, 0.1], [0, 0.7]], [[0], [0.3]], [[1, 0]], [-0.03, 0]),
    "double integrator": ([[1, 0.1], [0, 1]], [[0.005], [0.1]], [[1, 0]], [0, -0.03]),
    "double integrator, both read": ([[1, 0.1], [0, 1]], [[0.005], [0.1]], np.eye(2), [0, -0.03]),
    "unstable": ([[1.01, 0.1], [0, 0.7]], [[0], [0.3]], [[1, 0]], [-0.03, 0]),
    "level and lag": ([[1, 0, 0], [0.1, 0.8, 0.1], [0, 0, 0.5]], 0.2 * np.eye(3)[:, ::2], np.eye(3)[:2], [-0.03] * 3),
    "two sensors": ([[1]], [[0.1]], [[1], [2]], [-0.03]),
    "hidden level in small units": ([[0.5, 5e-5], [0, 1]], [[0], [1e3]], [[1, 0]], [0, -300]),
    "hidden integrator that no sensor sees": ([[1, 0], [0.1, 1]], [[0.1], [0]], [[1, 0]], [-0.03, 0]),
}


class Loaded:
    """x[k+1] = A x[k] + B u[k] + load and y[k] = C x[k] + noise. No model knows of the load."""

    def __init__(self, name):
        self.a, self.b, self.c, self.load = (np.array(each, dtype=float) for each in PLANTS[name])
        self.inputs = [f"u{at}" for at in range(self.b.shape[1])]
        self.outputs = [f"y{at}" for at in range(len(self.c))]

    def physics(self):
        states = [f"x{at}" for at in range(len(self.a))]

        def times(matrix, values, names):
            return ca.DM(matrix) @ ca.vcat([values[name] for name in names])

        def update(values):
            following = times(self.a, values, states) + times(self.b, values, self.inputs)
            return dict(zip(states, ca.vertsplit(following), strict=True))

        return gpmpc.Physics.from_equations(
            update,
            lambda values: dict(zip(self.outputs, ca.vertsplit(times(self.c, values, states)), strict=True)),
            states=dict.fromkeys(states, 0.0),
            inputs=dict.fromkeys(self.inputs, 0.0),
            dt=1.0,
        )

    def log(self, rows=300):
        """Random steps, on top of gentle LQR feedback that keeps the plant in range."""
        weight = 30 * np.eye(len(self.inputs))
        value = solve_discrete_are(self.a, self.b, np.eye(len(self.a)), weight)
        gain = np.linalg.solve(weight + self.b.T @ value @ self.b, self.b.T @ value @ self.a)
        rng = np.random.default_rng(0)
        state = np.zeros(len(self.a))
        table = []
        for step in np.repeat(rng.uniform(-0.6, 0.6, (rows // 6, len(self.inputs))), 6, axis=0):
            inputs = step - gain @ state
            table.append([*rng.normal(self.c @ state, NOISE), *inputs])
            state = self.a @ state + self.b @ inputs
        return pd.DataFrame(table, columns=self.outputs + self.inputs)

    def offset(self, model, **options):
        """The largest mean error of a tracked output, from 150 to 180 steps after the load began."""
        tracked = self.outputs[: len(self.inputs)]
        objective = [Track(name, TARGET, weight=1) for name in tracked] + [Move(u, weight=0.1) for u in self.inputs]
        mpc = gpmpc.NMPC(model, objective=objective, bounds=dict.fromkeys(self.inputs, (-3, 3)), **options)
        rng = np.random.default_rng(1)
        state = np.zeros(len(self.a))
        errors = []
        for step in range(200):
            decision = mpc.step(dict(zip(self.outputs, rng.normal(self.c @ state, NOISE), strict=True)))
            state = self.a @ state + self.b @ list(decision.inputs.values()) + self.load * (step >= 20)
            errors.append(self.c[: len(tracked)] @ state - TARGET)
        return np.abs(np.mean(errors[-30:], axis=0)).max()


@pytest.mark.parametrize("name", PLANTS)
def test_exact_equations_leave_no_offset(name):
    plant = Loaded(name)
    model = gpmpc.PhysicsModel(plant.physics(), dict.fromkeys(plant.outputs, NOISE))
    assert plant.offset(model) < NOISE
    assert plant.offset(model, bias_gain=0.0) > 10 * NOISE


@pytest.mark.parametrize("kind", ["arx", "linear", "hybrid"])
def test_fitted_double_integrator_leaves_no_offset(kind, tmp_path):
    plant = Loaded("double integrator")
    physics = plant.physics() if kind == "hybrid" else None
    structure = {"arx": {"lags": 2}, "linear": {"order": 2}, "hybrid": {"physics": physics}}[kind]
    model = gpmpc.fit_dynamics(plant.log(), outputs=plant.outputs, inputs=plant.inputs, kind=kind, **structure)
    assert plant.offset(model) < NOISE

    # Older files put this bias on the position, where it cannot be detected.
    tree = model._tree()
    for part in tree.get("channels", [tree] if physics else []):
        part["bias_entry"] = np.array([1.0, 0.0, 0.0])
    write_archive(tmp_path / "old.gpmpc", model.stored_as, tree)
    assert plant.offset(gpmpc.load(tmp_path / "old.gpmpc", physics=physics)) < NOISE


@pytest.mark.parametrize("place", [on_slow_modes, on_physical_states])
def test_biases_pass_the_rank_test_on_random_plants_that_integrate(place):
    rng = np.random.default_rng(0)
    for _ in range(200):
        states, outputs = rng.integers(1, 5, size=2)
        poles = np.r_[1.0, rng.choice([1.0, 0.99, 1.2, 0.8, 0.0], states - 1)]
        rotation = np.linalg.qr(rng.normal(size=(states, states))).Q
        a = rotation @ (np.diag(poles) + 0.3 * np.eye(states, k=1)) @ rotation.T
        c = rng.choice([-1, 1], (outputs, states)) * rng.uniform(0.5, 1.5, (outputs, states)) @ rotation.T
        entry = place(a, c)
        test = np.block([[np.eye(states) - a, -entry], [c, np.diag(~entry.any(axis=0))]])
        assert np.linalg.cond(test) < 1e8


def test_biases_of_a_quick_plant_stay_on_its_outputs():
    assert not on_physical_states(np.array([[0.9, 0.2], [0.0, 0.7]]), np.array([[1.0, 0.0]])).any()


def closed_loop(update, states, noise, objective, bounds, **options):
    """A run on `update(values, wrong=1)`, with a model of `update(values, wrong=0)`."""
    true, believed = (
        gpmpc.Physics.from_equations(
            lambda values, wrong=wrong: update(values, wrong),
            lambda values: {name: values[name] for name in noise},
            states=states,
            inputs={name: np.mean(ends) for name, ends in bounds.items()},
            dt=1.0,
        )
        for wrong in (1, 0)
    )
    mpc = gpmpc.NMPC(gpmpc.PhysicsModel(believed, noise), objective=objective, bounds=bounds, **options)
    return gpmpc.simulate(gpmpc.Plant("true", true, noise, bounds), mpc, steps=200).frame


def test_tank_that_integrates_only_while_its_valve_is_shut():
    def tank(v, wrong):
        return {"h": v["h"] + 0.1 * v["pump"] - 0.3 * v["valve"] * ca.sqrt(v["h"]) - 0.01 * wrong}

    objective = [Track("h", 1.0), Track("valve", 0.0), Move("pump")]
    frame = closed_loop(tank, {"h": 1.0}, {"h": NOISE}, objective, {"pump": (0, 2), "valve": (0, 1)})
    assert frame["true_h"][-50:].mean() == pytest.approx(1.0, abs=NOISE)


@pytest.mark.parametrize("read", [["y", "heading", "speed"], ["y", "speed"]])
def test_car_keeps_its_lane_against_wind_drag_and_a_bent_wheel(read):
    def car(v, wrong):
        return {
            "y": v["y"] + 0.1 * v["speed"] * ca.sin(v["heading"]) + 0.01 * wrong,
            "heading": v["heading"] + 0.04 * v["speed"] * ca.tan(v["wheel"] + 0.03 * wrong),
            "speed": v["speed"] + 0.1 * (v["pedal"] - 0.3 * wrong),
        }

    objective = [Track("y", 1.0, weight=1), Track("speed", 6.0, weight=1), Move("wheel", weight=10), Move("pedal")]
    states = {"y": 0.0, "heading": 0.0, "speed": 5.0}
    frame = closed_loop(car, states, dict.fromkeys(read, NOISE), objective, {"wheel": (-0.5, 0.5), "pedal": (-3, 3)})
    assert frame[["true_y", "true_speed"]][-50:].mean().tolist() == pytest.approx([1.0, 6.0], abs=NOISE)
