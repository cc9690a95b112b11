"""Johansson's quadruple tank (2000), in cm, s and V.

Two pumps each feed one lower tank and the upper tank above the other. All four levels have a sensor here.
"""

from functools import partial
from typing import NamedTuple

import casadi as ca

from gpmpc import Drift, Physics, Plant, Scenario, Steps, runge_kutta
from gpmpc.dynamics.physics import Named, smooth_positive

STEP = 5.0  # s
GRAVITY = 981.0
LEVELS = ("h1", "h2", "h3", "h4")
AREAS = (28.0, 32.0, 28.0, 32.0)
OUTLETS = (0.071, 0.057, 0.071, 0.057)


class Setting(NamedTuple):
    """An operating point: the pumps' voltage and gains, and the share of each flow that goes to a lower tank."""

    voltage: float
    gains: tuple[float, float]
    shares: tuple[float, float]

    def pumped(self, v1: ca.SX, v2: ca.SX) -> list[ca.SX]:
        """The flow that the pumps send into each tank."""
        (k1, k2), (share1, share2) = self.gains, self.shares
        return [share1 * k1 * v1, share2 * k2 * v2, (1 - share2) * k2 * v2, (1 - share1) * k1 * v1]

    def steady_levels(self) -> list[float]:
        """Where each tank's outflow equals its inflow."""
        q1, q2, q3, q4 = self.pumped(self.voltage, self.voltage)
        flows = q1 + q3, q2 + q4, q3, q4
        return [(flow / outlet) ** 2 / (2 * GRAVITY) for flow, outlet in zip(flows, OUTLETS, strict=True)]


MINIMUM_PHASE = Setting(3.00, (3.33, 3.35), (0.70, 0.60))
NON_MINIMUM_PHASE = Setting(3.15, (3.14, 3.29), (0.43, 0.34))


def physics(setting: Setting, outlets: float = 1.0, pump1: float = 1.0, pump2: float = 1.0) -> Physics:
    """With these factors on the outlets' areas, and on each pump's gain."""

    def rates(values: Named) -> Named:
        o1, o2, o3, o4 = (
            outlets * outlet * ca.sqrt(2 * GRAVITY * smooth_positive(values[level], 1e-3))
            for level, outlet in zip(LEVELS, OUTLETS, strict=True)
        )
        q1, q2, q3, q4 = setting.pumped(pump1 * values["v1"], pump2 * values["v2"])
        net = q1 + o3 - o1, q2 + o4 - o2, q3 + values["inflow3"] - o3, q4 + values["inflow4"] - o4
        return {level: flow / area for level, flow, area in zip(LEVELS, net, AREAS, strict=True)}

    return Physics.from_equations(
        runge_kutta(rates, STEP, substeps=2),
        lambda values: {level: values[level] for level in LEVELS},
        states=dict(zip(LEVELS, setting.steady_levels(), strict=True)),
        inputs=dict.fromkeys(["v1", "v2"], setting.voltage),
        disturbances={"inflow3": 0.0, "inflow4": 0.0},
        dt=STEP,
    )


def plant(setting: Setting = MINIMUM_PHASE) -> Plant:
    """The tanks, with an unmeasured extra flow into each upper one."""
    return Plant(
        name="quadruple tank",
        physics=physics(setting),
        rebuild=partial(physics, setting),
        noise=dict.fromkeys(LEVELS, 0.02),
        bounds=dict.fromkeys(["v1", "v2"], (1.0, 5.0)),
        scenarios={
            "nominal": Scenario(),
            "inflow-step": Scenario({"inflow3": Steps(0.0, {750: 1.0})}),
            "drifting-inflow": Scenario(dict.fromkeys(["inflow3", "inflow4"], Drift(0.0, 0.3, time_constant=300))),
        },
        units={**dict.fromkeys(LEVELS, "cm"), "v1": "V", "v2": "V", "time": "s"},
    )
