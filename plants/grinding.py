"""A SAG mill with its sump, cyclone and pebble crusher, and an operator who bypasses the crusher when uneasy.

The mill, sump and cyclone are those of le Roux, Craig, Hulbert and Hinde (2013), without transport delays. The pebbles
and the operator were chosen for this project. Volumes are in m³, and the equations count in hours. The clock is in s.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import casadi as ca
import numpy as np
import pandas as pd

from gpmpc import Decision, Drift, Physics, Plant, Scenario, Steps, runge_kutta
from gpmpc.control.protocol import Readings
from gpmpc.dynamics.physics import Named, smooth_positive
from gpmpc.simulation.scenarios import random_stream

STEP, HOUR = 300.0, 3600.0  # s
MILL_VOLUME, SPEED = 59.12, 0.712
ORE_DENSITY, STEEL_DENSITY = 3.2, 7.85  # t/m³
FINES_IN_ORE, ROCK_IN_ORE = 0.055, 0.465
FINES_ENERGY, STEEL_ENERGY = 29.6, 90.0  # kWh/t
BEST_RHEOLOGY, MOST_SOLIDS, DISCHARGE = 0.57, 0.6, 84.0
CYCLONE_FLOW, UNDERFLOW_SHAPE = 129.0, 0.87
BALLS, SUMP_WATER = 5.69, 140.5  # t/h, m³/h
SUMP_VOLUME, SUMP_GAIN, SUMP_RESET_TIME = 5.99, 50.0, 0.25
OVERLOAD = 0.45  # of the mill's volume
CLIP = 2.5  # standard deviations, for the ore and the operator's habit

STEADY_STATE = {
    "mill_water": 4.7891,
    "mill_solids": 4.8431,
    "mill_fines": 1.0020,
    "rocks": 1.7974,
    "balls": 8.4877,
    "sump_water": 4.1215,
    "sump_solids": 1.8685,
    "sump_fines": 0.3866,
    "sump_integral": 370.12,
}


@dataclass(frozen=True)
class Mill:
    """What the pebble ports change. The peak of power moves to a higher load, so that power rises with load."""

    peak_filling: float = 0.45
    peak_power: float = 1714.0  # kW
    rock_energy: float = 7.44  # kWh/t
    pebble_rate: float = 2.0  # 1/h


WITHOUT_PEBBLES = Mill(peak_filling=0.34, peak_power=1662.0, rock_energy=6.03, pebble_rate=0.0)


class Circuit:
    """The flows in the circuit, for given states, inputs and disturbances."""

    def __init__(self, values: Named, mill: Mill) -> None:
        self.values, self.mill = values, mill
        water, solids = values["mill_water"], values["mill_solids"]
        self.rheology = ca.sqrt(smooth_positive(1 - (1 / MOST_SOLIDS - 1) * solids / water, 1e-3))
        self.filling = (water + solids + values["rocks"] + values["balls"]) / MILL_VOLUME
        losses = (self.filling / mill.peak_filling - 1) ** 2 + (self.rheology / BEST_RHEOLOGY - 1) ** 2
        self.power = mill.peak_power * SPEED * (1 - losses / 2)
        self.pebbles = mill.pebble_rate * values["rocks"]

        self.sump = values["sump_water"] + values["sump_solids"]
        self.flow = ca.fmin(ca.fmax(values["sump_integral"] + SUMP_GAIN * (self.sump - SUMP_VOLUME), 100), 500)
        self.pumped = {part: self.flow * values[f"sump_{part}"] / self.sump for part in ("water", "solids", "fines")}
        thickness, fine = values["sump_solids"] / self.sump, values["sump_fines"] / values["sump_solids"]
        sharpness = (1 - 0.6 * ca.exp(-self.flow / CYCLONE_FLOW)) * (1 - (thickness / 0.7) ** 4) * (1 - fine**4)
        self.coarse = (self.pumped["solids"] - self.pumped["fines"]) * sharpness
        underflow = 0.6 - (0.6 - thickness) * ca.exp(-self.coarse / (UNDERFLOW_SHAPE * CYCLONE_FLOW))
        carried = underflow * (self.pumped["water"] + self.pumped["fines"]) - self.pumped["fines"]
        self.recycled = self.coarse * (1 - underflow) / carried

    def rates(self) -> Named:
        """The balances of the mill and the sump, and the sump's level loop, per second."""
        values, mill, pumped = self.values, self.mill, self.pumped
        ore, rocks, balls = values["rocks"] + values["mill_solids"], values["rocks"], values["balls"]
        fed, rock_share = values["feed"] / ORE_DENSITY, ROCK_IN_ORE + 0.04 * values["coarseness"]
        discharge = DISCHARGE * self.rheology * values["mill_water"] / (values["mill_water"] + values["mill_solids"])
        leaving = {part: discharge * values[f"mill_{part}"] for part in pumped}
        impact = self.power * self.rheology
        broken = impact * rocks / (ORE_DENSITY * mill.rock_energy * ca.exp(0.2 * values["hardness"]) * ore)
        worn = impact * balls / (STEEL_ENERGY * (ORE_DENSITY * ore + STEEL_DENSITY * balls))
        fines_energy = (
            FINES_ENERGY * ca.exp(0.04 * values["hardness"]) * (1 + 0.01 * (self.filling - mill.peak_filling))
        )
        fines_back = self.recycled * pumped["fines"]
        # The crusher breaks half of what returns.
        crushed = (1 - values["bypassing"]) * self.pebbles / 2
        hourly = {
            "mill_water": values["water"] + self.recycled * pumped["water"] - leaving["water"],
            "mill_solids": (1 - rock_share) * fed + self.coarse + fines_back - leaving["solids"] + broken + crushed,
            "mill_fines": FINES_IN_ORE * fed + fines_back - leaving["fines"] + self.power / ORE_DENSITY / fines_energy,
            "rocks": rock_share * fed - broken - self.pebbles + crushed,
            "balls": BALLS / STEEL_DENSITY - worn,
            "sump_water": leaving["water"] + SUMP_WATER - pumped["water"],
            "sump_solids": leaving["solids"] - pumped["solids"],
            "sump_fines": leaving["fines"] - pumped["fines"],
            "sump_integral": (self.flow - values["sump_integral"]) / SUMP_RESET_TIME,
            "stockpiled": values["bypassing"] * ORE_DENSITY * self.pebbles * HOUR / STEP,
        }
        return {name: rate / HOUR for name, rate in hourly.items()}

    def outputs(self) -> Named:
        """What can be measured, and what a run is scored by."""
        values, pumped = self.values, self.pumped
        density = (values["sump_water"] + ORE_DENSITY * values["sump_solids"]) / self.sump
        product = pumped["solids"] - self.coarse - self.recycled * pumped["fines"]
        return {
            "power": self.power,
            "feed_meter": values["feed"],
            "pebbles": ORE_DENSITY * self.pebbles,
            "returns": (1 - values["bypass"]) * ORE_DENSITY * self.pebbles,
            "water_meter": values["water"],
            "pressure": 100 * (self.flow / 374) ** 2 * density / 1.69,
            "bypass": values["bypass"],
            "filling": self.filling,
            "fineness": (1 - self.recycled) * pumped["fines"] / product,
            "stockpiled": values["stockpiled"],
        }


def physics(mill: Mill, substeps: int = 20) -> Physics:
    """The circuit's equations. `bypass` and `stockpiled` (t/h) tell of the step that has just ended."""
    integrate = runge_kutta(lambda now: Circuit(now, mill).rates(), STEP, substeps)
    return Physics.from_equations(
        lambda values: integrate({**values, "stockpiled": ca.SX(0), "bypass": values["bypassing"]}),
        lambda values: Circuit(values, mill).outputs(),
        states={**STEADY_STATE, "stockpiled": 0.0, "bypass": 0.0},
        inputs={"feed": 62.0, "water": 4.64},
        disturbances={"hardness": 0.0, "coarseness": 0.0, "bypassing": 0.0},
        dt=STEP,
    )


def bypass_law(readings: Readings, rng: np.random.Generator) -> Mapping[str, float]:
    """Whether the pebbles go to the stockpile in the coming step. It holds whoever sets the feed and the water."""
    unease = (
        -5.75
        + 0.5 * (readings["power"] - 1180) / 10
        + 1.2 * (readings["pebbles"] - 11.5) / 2.5
        + 1.5 * (readings["feed_meter"] - 62) / 4
        - 1.5 * (readings["water_meter"] - 4.6) / 1.8
    )
    chance = 1 - 1 / 3.1 if readings["bypass"] else (1 + math.tanh(unease / 2)) / 2
    return {"bypassing": float(rng.random() < chance)}


class Operator:
    """Now and then trims the feed against the pebbles and the power. The water follows the feed, by a drifting habit.

    Args:
        seed: Fixes the habit and the moves.
        usual_feed: What the feed is brought back towards, in t/h.
        water_ratio: In m³ per tonne of ore.
    """

    def __init__(self, seed: int, usual_feed: float = 63.0, water_ratio: float = 0.0712) -> None:
        self.seed, self.usual_feed, self.water_ratio = seed, usual_feed, water_ratio
        self.reset()

    def reset(self, inputs: Readings | None = None, history: pd.DataFrame | None = None) -> None:
        """Start the same shift again."""
        self._rng = random_stream(self.seed, "operator")
        self._feed, self._habit = (inputs or {}).get("feed", 62.0), self._rng.standard_normal()

    def step(self, readings: Readings, *, applied: Readings | None = None, **_: object) -> Decision:
        """Carry on from the feed that was really applied."""
        # Every step draws the same numbers, so that an advised operator has the same whims as one left alone.
        moves, (whim, shock) = self._rng.random() < 0.25, self._rng.standard_normal(2).tolist()
        memory = math.exp(-STEP / (3 * HOUR))
        self._habit = memory * self._habit + math.sqrt(1 - memory**2) * shock
        feed = (applied or {}).get("feed", self._feed)
        worry = 0.4 * (readings["pebbles"] - 11.5) + 0.05 * max(readings["power"] - 1195, 0)
        if moves and math.isfinite(worry):
            feed = min(max(feed + 0.2 * (self.usual_feed - feed) - worry + 2 * whim, 45.0), 72.0)
        self._feed = feed
        water = self.water_ratio * feed * math.exp(0.4 * min(max(self._habit, -CLIP), CLIP))
        return Decision({"feed": feed, "water": water})


def bypass_events(frame: pd.DataFrame) -> float:
    """How many bypasses began."""
    return float((frame["true_bypass"].diff() > 0).sum())


def throughput(frame: pd.DataFrame) -> float:
    """The mean feed, less the pebbles that went to the stockpile, in t/h."""
    return float((frame["true_feed_meter"] - frame["true_stockpiled"]).iloc[1:].mean())


def plant() -> Plant:
    """The circuit, with the ore `feed` and the mill's `water` as its inputs."""
    ore = {"hardness": Drift(0, 1, 4 * HOUR, CLIP), "coarseness": Drift(0, 1, 2 * HOUR, CLIP)}
    shares = {
        "power": 0.003,
        "feed_meter": 0.01,
        "pebbles": 0.05,
        "returns": 0.05,
        "water_meter": 0.02,
        "pressure": 0.015,
    }
    return Plant(
        name="grinding circuit",
        physics=physics(Mill()),
        planning_physics=physics(Mill(), substeps=5),
        noise={**shares, "bypass": 0.0},
        relative_noise=tuple(shares),
        bounds={"feed": (45.0, 80.0), "water": (0.0, 15.0)},
        scenarios={
            "varying-ore": Scenario(ore),
            "hard-ore": Scenario({**ore, "hardness": Steps(0.0, {48 * HOUR: 1.5, 144 * HOUR: 0.0})}),
            "nominal": Scenario(),
        },
        units={
            **dict.fromkeys(["feed", "feed_meter", "pebbles", "returns", "throughput"], "t/h"),
            **dict.fromkeys(["water", "water_meter"], "m³/h"),
            "power": "kW",
            "pressure": "kPa",
            "time": "s",
        },
        scores={
            "bypass_events": bypass_events,
            "throughput": throughput,
            "water": lambda frame: frame["true_water_meter"].iloc[1:].mean(),
            "fineness": lambda frame: frame["true_fineness"].mean(),
        },
        rebuild=lambda rock_energy=Mill.rock_energy, pebble_rate=Mill.pebble_rate: physics(
            Mill(rock_energy=rock_energy, pebble_rate=pebble_rate)
        ),
        reflex=bypass_law,
        trips={"mill overload": lambda outputs: outputs["filling"] > OVERLOAD},
        operator=Operator,
    )
