"""The van de Vusse reactor, A → B → C with 2A → D beside it, as set up by Chen, Kremling and Allgöwer (1995).

Concentrations are in mol/L and temperatures in °C. The equations count in hours, and the plant's clock in seconds.
"""

import casadi as ca

from gpmpc import Drift, Physics, Plant, Scenario, Steps, runge_kutta
from gpmpc.dynamics.physics import Named

STEP, HOUR = 20.0, 3600.0  # s
HEATS = (4.2, -11.0, -41.85)  # kJ/mol, of the three reactions
HEAT_CAPACITY = 0.9342 * 3.01  # kJ/(L K)
VOLUME = 10.01  # L
WALL_CONDUCTANCE = 4032 * 0.215  # kJ/(h K)
JACKET_CAPACITY = 5 * 2.0  # kJ/K

STEADY_STATE = {"cA": 2.1400, "cB": 1.0903, "T": 114.194, "Tk": 112.910}


def rates(values: Named, activity: float = 1.0, cooling: float = 1.0) -> Named:
    """The balances of A, of B, and of heat in the reactor and its jacket, per second."""
    a, b, temperature, dilution = values["cA"], values["cB"], values["T"], values["F"]
    kelvin = temperature + 273.15
    in_series = activity * 1.287e12 * ca.exp(-9758.3 / kelvin)
    formed, decayed, wasted = reactions = in_series * a, in_series * b, 9.043e9 * ca.exp(-8560 / kelvin) * a**2
    absorbed = sum(heat * rate for heat, rate in zip(HEATS, reactions, strict=True))
    to_jacket = cooling * WALL_CONDUCTANCE * (temperature - values["Tk"])
    hourly = {
        "cA": dilution * (values["cA0"] - a) - formed - wasted,
        "cB": formed - decayed - dilution * b,
        "T": dilution * (values["T0"] - temperature) - (absorbed + to_jacket / VOLUME) / HEAT_CAPACITY,
        "Tk": (values["Q"] + to_jacket) / JACKET_CAPACITY,
    }
    return {name: rate / HOUR for name, rate in hourly.items()}


def physics(activity: float = 1.0, cooling: float = 1.0) -> Physics:
    """With these factors on the rates of A → B → C, and on the wall's conductance."""
    return Physics.from_equations(
        runge_kutta(lambda values: rates(values, activity, cooling), STEP, substeps=2),
        lambda values: {name: values[name] for name in STEADY_STATE},
        states=STEADY_STATE,
        inputs={"F": 14.19, "Q": -1113.5},
        disturbances={"cA0": 5.1, "T0": 104.9},
        dt=STEP,
    )


def plant() -> Plant:
    """The reactor near its peak of yield, where the gain from the dilution rate `F` to `cB` changes sign."""
    drifting_feed = {"cA0": Drift(5.1, 0.05, time_constant=HOUR), "T0": Drift(104.9, 0.5, time_constant=HOUR / 2)}
    return Plant(
        name="van de Vusse reactor",
        physics=physics(),
        rebuild=physics,
        noise={"cA": 0.01, "cB": 0.005, "T": 0.1, "Tk": 0.1},
        bounds={"F": (3.0, 35.0), "Q": (-9000.0, 0.0)},
        measured=("T0",),
        scenarios={
            "drifting-feed": Scenario(drifting_feed),
            "feed-steps": Scenario({"cA0": Steps(5.1, {HOUR: 4.9}), "T0": Steps(104.9, {2 * HOUR: 107.0})}),
            "nominal": Scenario(),
        },
        units={
            **dict.fromkeys(["cA", "cB", "cA0"], "mol/L"),
            **dict.fromkeys(["T", "Tk", "T0"], "°C"),
            "F": "1/h",
            "Q": "kJ/h",
            "production": "mol/(L h)",
            "time": "s",
        },
        scores={"production": lambda frame: (frame["F"] * frame["true_cB"]).mean()},
    )
