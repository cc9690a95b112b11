"""Small systems whose truth is known. Their numbers of states, inputs and outputs differ on purpose."""

import casadi as ca
import numpy as np
import pandas as pd

import gpmpc

LEVELS, PUMPS = ["h1", "h2", "h3", "h4"], ["v1", "v2"]

A = np.array([[0.9, 0.2, 0.0], [-0.1, 0.8, 0.1], [0.0, 0.05, 0.7]])
B = np.array([[0.5, 0.0], [0.1, 0.3], [0.0, 0.6]])


def linear_plant(a=A, b=B, noise=0.0, start=None):
    """x[k+1] = a x[k] + b u[k], with every state read."""
    states, inputs = [f"x{i}" for i in range(len(a))], [f"u{i}" for i in range(b.shape[1])]

    def update(values):
        x, u = (ca.vcat([values[name] for name in names]) for names in (states, inputs))
        return dict(zip(states, ca.vertsplit(ca.DM(a) @ x + ca.DM(b) @ u), strict=True))

    physics = gpmpc.Physics.from_equations(
        update,
        lambda values: {name: values[name] for name in states},
        states=dict(zip(states, np.zeros(len(a)) if start is None else start, strict=True)),
        inputs=dict.fromkeys(inputs, 0.0),
        dt=1.0,
    )
    return gpmpc.Plant("linear", physics, dict.fromkeys(states, noise), dict.fromkeys(inputs, (-50.0, 50.0)))


def exact_model(plant, **options):
    return gpmpc.PhysicsModel(plant.physics, plant.noise, **options)


def scalar_plant(update, noise=0.0, bounds=(-2.0, 2.0)):
    """y[k+1] = update(y, u)."""
    physics = gpmpc.Physics.from_equations(
        lambda values: {"y": update(values["y"], values["u"])},
        lambda values: {"y": values["y"]},
        states={"y": 0.0},
        inputs={"u": 0.0},
        dt=1.0,
    )
    return gpmpc.Plant("scalar", physics, {"y": noise}, {"u": bounds})


def heater_physics(gain=1.0):
    """Two lags behind a curved valve. Only the second is measured."""

    def update(v):
        return {"inner": 0.7 * v["inner"] + 0.3 * v["gain"] * ca.tanh(v["u"]), "y": 0.85 * v["y"] + 0.15 * v["inner"]}

    return gpmpc.Physics.from_equations(
        update,
        lambda values: {"y": values["y"]},
        states={"inner": 0.0, "y": 0.0},
        inputs={"u": 0.0},
        parameters={"gain": gain},
        dt=1.0,
    )


def heater(gain=1.0, noise=0.01):
    return gpmpc.Plant("heater", heater_physics(gain), {"y": noise}, {"u": (-2.0, 2.0)})


def free_run_error(model, log):
    """The RMSE of simulating all but the log's first 50 rows."""
    mean = model.forecast(log.iloc[:50], log.iloc[50:]).mean
    return float(np.sqrt(((mean - log[mean.columns].iloc[50:]) ** 2).mean(axis=None)))


def surface(rows, seed=0, noise=0.05):
    """A smooth function of three inputs, read with noise."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.uniform(-1, 1, (rows, 3)), columns=["a", "b", "c"])
    frame["true"] = np.sin(3 * frame.a) + frame.b * frame.c
    return frame.assign(y=frame["true"] + noise * rng.standard_normal(rows))


def tank_controller(model, **options):
    """Both set points lie beyond a limit."""
    settings = {
        "objective": [
            gpmpc.Track("h1", 15.0, weight=1.0),
            gpmpc.Track("h2", 15.0, weight=1.0),
            gpmpc.Move("v1", weight=1.0),
            gpmpc.Move("v2", weight=1.0),
        ],
        "constraints": [gpmpc.Chance("h1", upper=13.5), gpmpc.Chance("h4", upper=1.6)],
        "bounds": {"v1": (1.0, 5.0), "v2": (1.0, 3.8)},
    }
    return gpmpc.NMPC(model, **settings | options)


def planted(rows, seed=0, flips=0.0):
    """Three signals, and a trip that follows two rules except in a share `flips` of the rows."""
    rng = np.random.default_rng(seed)
    log = pd.DataFrame(rng.uniform(-1, 1, (rows, 3)), columns=["a", "b", "c"])
    trip = ((log.a > 0.4) & (log.b <= -0.2)) | (log.c > 0.85)
    return log.assign(trip=(trip ^ (rng.random(rows) < flips)).astype(int))
