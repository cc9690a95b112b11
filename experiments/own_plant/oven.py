import gpmpc


def rates(v):
    return {"heat": (v["power"] - v["heat"]) / 20, "temp": (2 * v["heat"] + v["room"] - v["temp"]) / 90}


physics = gpmpc.Physics.from_equations(
    gpmpc.runge_kutta(rates, dt=10.0),
    lambda v: {"temp": v["temp"]},
    states={"heat": 40.0, "temp": 100.0},
    inputs={"power": 40.0},
    disturbances={"room": 20.0},
    dt=10.0,
)
plant = gpmpc.Plant("oven", physics, noise={"temp": 0.3}, bounds={"power": (0.0, 100.0)})
