"""A laboratory flotation cell with its level loop closed.

The cell is synthetic: its froth relations follow a public simulator, and it is not calibrated to any experiment.
Its states are in SI units. Its signals are in the units that operators use.
"""

import math

import casadi as ca
import pandas as pd

from gpmpc import Assay, Drift, Physics, Plant, Scenario, Steps, runge_kutta
from gpmpc.dynamics.physics import Named, smooth_positive

STEP = 30.0  # s
LEVEL_LOOP_STEP = 5.0  # s
LEVEL_GAIN = 6e-3  # m³/s per m
LEVEL_RESET_TIME = 120.0  # s
LITRES_PER_MINUTE = 1e-3 / 60  # m³/s
MOST_TAILINGS = 25 * LITRES_PER_MINUTE

AREA, LIP_HEIGHT, LIP_LENGTH = 0.18, 0.48, 1.51  # m², m, m
GRAVITY = 9.81
SOLIDS_FRACTION, SOLIDS_DENSITY, WATER_DENSITY = 0.2, 2500.0, 1000.0
PARTICLE_SIZE = 75e-6  # m
METAL_CONTENT = 0.346  # of the valuable mineral, chalcopyrite
FLOATABILITY = {"valuable": 2.8e-4, "gangue": 1e-6}
PLATEAU_DRAG, PLATEAU_LENGTH, PECLET = 50.0, 6.815, 0.15
COALESCENCE = 6.38e-4  # m/s
DETACHMENT = 0.8

DENSITY = SOLIDS_FRACTION * SOLIDS_DENSITY + (1 - SOLIDS_FRACTION) * WATER_DENSITY
VISCOSITY = 1e-3 * math.exp(2.5 * SOLIDS_FRACTION / (1 - 0.609 * SOLIDS_FRACTION))
DRAINAGE = DENSITY * GRAVITY / (3 * PLATEAU_DRAG * VISCOSITY)
SETTLING = (
    GRAVITY * (SOLIDS_DENSITY - WATER_DENSITY) * PARTICLE_SIZE**2 * (1 - SOLIDS_FRACTION) ** 4.65 / (54 * VISCOSITY)
)

STEADY_STATE = {
    "pulp_height": 0.38,
    "holdup": 0.0514985,
    "valuable": 0.604855,
    "gangue": 30.7378,
    "alpha": 0.350299,
    "pulp_bubble": 6e-4,
    "froth_bubble": 8.57521e-3,
    "tailings_flow": 1.600689e-4,
    "level_integral": 1.600689e-4,
    "floated": 0.0997,  # kg of the valuable mineral, over the last step
}


class Cell:
    """The flows in the cell, for given states, inputs and disturbances."""

    def __init__(self, values: Named) -> None:
        self.values = values
        height, holdup, bubble = values["pulp_height"], values["holdup"], values["pulp_bubble"]
        self.air = values["jg"] / 100
        self.froth_depth = 0.005 + smooth_positive(LIP_HEIGHT - height - 0.005, 0.001)
        self.gas_flux = holdup * DENSITY * GRAVITY * bubble**2 / (18 * VISCOSITY * (1 - holdup) ** 1.39)

        alpha = 0.5 - smooth_positive(0.5 - values["alpha"], 0.02)
        overflowing = alpha * (1 - alpha) * self.gas_flux
        water = AREA * PLATEAU_LENGTH * self.gas_flux * overflowing / (DRAINAGE * values["froth_bubble"] ** 2)
        uncapped = (ca.sqrt(overflowing / SETTLING) * bubble / values["froth_bubble"]) ** DETACHMENT
        froth_recovery = uncapped / ca.sqrt(ca.sqrt(1 + uncapped**4))
        dispersion = _three_halves(self.gas_flux) / (PECLET * math.sqrt(DRAINAGE * (math.sqrt(3) - math.pi / 2)))
        entrained = ca.exp(-(SETTLING**1.5) * self.froth_depth / (dispersion * ca.sqrt(self.gas_flux * (1 - alpha))))
        spill = 1.7 * LIP_LENGTH * _three_halves(smooth_positive(height - LIP_HEIGHT, 1e-4))

        volume = AREA * height * (1 - holdup)
        # The valve cannot drain an empty cell.
        self.outflow = values["tailings_flow"] * ca.tanh(height / 0.05)
        collection = 6 * self.gas_flux / bubble * froth_recovery
        floating = {mineral: rate * collection * values[mineral] for mineral, rate in FLOATABILITY.items()}
        floating["valuable"] *= values["floatability"]
        self.concentrate = {
            mineral: flow + (water * entrained + spill) * values[mineral] / volume for mineral, flow in floating.items()
        }
        self.tailings = {mineral: self.outflow * values[mineral] / volume for mineral in FLOATABILITY}
        self.overflow = water + spill + sum(floating.values()) / SOLIDS_DENSITY

    def rates(self) -> Named:
        """The balances of volume, gas and minerals, and the lags of the froth."""
        values, air = self.values, self.air
        frother, holdup = values["frother"], values["holdup"]
        filling = (values["feed"] * LITRES_PER_MINUTE - self.outflow - self.overflow) / AREA
        solids, share = _solids_fed(values["feed"]), values["feed_grade"] / 100 / METAL_CONTENT
        depth = self.froth_depth / 0.10
        bursting = (2.4e-3 * depth + 0.05 * air + 37.5 * air**2 / ca.sqrt(depth)) / frother
        settled_alpha = 0.02 + smooth_positive(1 - bursting / air - 0.02, 0.02)
        residence = self.froth_depth / self.gas_flux
        settled_bubble = values["pulp_bubble"] + values["coalescence"] * COALESCENCE * residence / frother
        return {
            "pulp_height": filling + air - self.gas_flux,
            "holdup": ((1 - holdup) * (air - self.gas_flux) - holdup * filling) / values["pulp_height"],
            "valuable": solids * share - self.tailings["valuable"] - self.concentrate["valuable"],
            "gangue": solids * (1 - share) - self.tailings["gangue"] - self.concentrate["gangue"],
            "alpha": (settled_alpha - values["alpha"]) / 20,
            "pulp_bubble": (6e-4 * (air / 0.008) ** 0.3 / ca.sqrt(frother) - values["pulp_bubble"]) / 10,
            "froth_bubble": (settled_bubble - values["froth_bubble"]) / residence,
            "floated": self.concentrate["valuable"],
        }

    def outputs(self) -> Named:
        """What can be measured, and the valuable mineral that the last step recovered."""
        values, floated = self.values, self.concentrate["valuable"]
        over_lip = values["alpha"] * AREA * self.air / LIP_LENGTH
        froth_height = 0.5 * values["froth_bubble"] + 2 * over_lip ** (2 / 3)
        return {
            "grade": 100 * METAL_CONTENT * floated / sum(self.concentrate.values()),
            "recovery": 100 * floated / (floated + self.tailings["valuable"]),
            "air_recovery": 100 * values["alpha"],
            "level": 100 * values["pulp_height"],
            "tailings": values["tailings_flow"] / LITRES_PER_MINUTE,
            "d32": 1000 * values["pulp_bubble"],
            "vf": 100 * over_lip / froth_height,
            "h_over": 1000 * froth_height,
            "gas_holdup": 100 * values["holdup"],
            "recovered": values["floated"],
        }


def update(values: Named, substeps: int) -> Named:
    """One step: the level loop moves the tailings every 5 s, and the cell is integrated in between."""
    integrate = runge_kutta(lambda now: Cell(now).rates(), LEVEL_LOOP_STEP, substeps)
    values = {**values, "floated": ca.SX(0)}
    for _ in range(round(STEP / LEVEL_LOOP_STEP)):
        error, integral = (values["pulp_height"] - (LIP_HEIGHT - values["depth"] / 100), values["level_integral"])
        flow = ca.fmin(ca.fmax(integral + LEVEL_GAIN * error, 0), MOST_TAILINGS)
        # The integral follows the clipped flow, so it cannot wind up.
        integral += LEVEL_LOOP_STEP / LEVEL_RESET_TIME * (flow - integral)
        values = integrate({**values, "tailings_flow": flow, "level_integral": integral})
    return values


def recovery_by_mass(frame: pd.DataFrame) -> float:
    """The share of the metal fed that reached the concentrate, in %.

    The `recovery` signal is no score: it reads 100 % whenever the tailings valve shuts.
    """
    fed = STEP * _solids_fed(frame["feed"]) * frame["feed_grade"] / 100 / METAL_CONTENT
    return 100 * frame["true_recovered"].iloc[1:].sum() / fed.iloc[:-1].sum() if len(frame) > 1 else math.nan


def physics(substeps: int = 5, *, floatability: float = 1.0, coalescence: float = 1.0) -> Physics:
    """The cell's equations, with this many Runge-Kutta steps between two moves of the level loop.

    The other two are factors, on the valuable mineral's floatability and on the growth of the froth's bubbles.
    """
    factors = {"floatability": floatability, "coalescence": coalescence}
    return Physics.from_equations(
        lambda values: update({**values, **factors}, substeps),
        lambda values: Cell({**values, **factors}).outputs(),
        states=STEADY_STATE,
        inputs={"jg": 0.8, "depth": 10.0},
        disturbances={"feed": 10.0, "feed_grade": 2.0, "frother": 1.0},
        dt=STEP,
    )


def plant() -> Plant:
    """The cell, with air rate `jg` and the froth-depth set point `depth` as its inputs."""
    drifting_feed = {
        "feed": Drift(10.5, 1.0, time_constant=15 * 60),
        "feed_grade": Drift(2.0, 0.3, time_constant=30 * 60),
        "frother": Drift(1.0, 0.05, time_constant=20 * 60),
    }
    feed_steps = {"feed": Steps(10.0, {7200: 12.0, 21600: 9.0}), "feed_grade": Steps(2.0, {14400: 1.6})}
    return Plant(
        name="flotation cell",
        physics=physics(),
        rebuild=physics,
        planning_physics=physics(substeps=2),
        noise={
            "grade": 0.2,
            "recovery": 1.0,
            "air_recovery": 0.5,
            "level": 0.1,
            "tailings": 0.1,
            "d32": 0.01,
            "vf": 0.05,
            "h_over": 0.2,
        },
        bounds={"jg": (0.5, 1.2), "depth": (6.0, 14.0)},
        measured=("feed",),
        scenarios={
            "drifting-feed": Scenario(drifting_feed),
            "slow-assays": Scenario(drifting_feed, assays={"grade": Assay(period=5 * 60, delay=5 * 60)}),
            "feed-steps": Scenario(feed_steps),
            "nominal": Scenario(),
        },
        units={
            **dict.fromkeys(["grade", "recovery", "air_recovery", "gas_holdup", "feed_grade"], "%"),
            **dict.fromkeys(["jg", "vf"], "cm/s"),
            **dict.fromkeys(["depth", "level"], "cm"),
            **dict.fromkeys(["d32", "h_over"], "mm"),
            **dict.fromkeys(["feed", "tailings"], "L/min"),
            "time": "s",
        },
        scores={"recovery": recovery_by_mass},
    )


def _solids_fed(feed: ca.SX) -> ca.SX:
    """In kg/s, from the feed in L/min."""
    return feed * LITRES_PER_MINUTE * SOLIDS_FRACTION * SOLIDS_DENSITY


def _three_halves(value: ca.SX) -> ca.SX:
    # Much cheaper than a general power, in equations that run 120 times a step.
    return value * ca.sqrt(value)
