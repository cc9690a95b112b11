import casadi as ca
import numpy as np
import pytest
from gpmpc_plants.quadruple_tank import MINIMUM_PHASE, NON_MINIMUM_PHASE
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.linalg import eigvals, logm

import gpmpc
from gpmpc_plants import quadruple_tank


@pytest.mark.parametrize(
    ("setting", "levels", "time_constants", "zeros"),
    [
        (MINIMUM_PHASE, [12.2630, 12.7832, 1.6339, 1.4090], [62.4, 90.6, 22.8, 30.1], [-0.0597, -0.0175]),
        (NON_MINIMUM_PHASE, [12.4419, 13.1668, 4.7303, 4.9863], [62.8, 92.0, 38.7, 56.6], [-0.0562, 0.0128]),
    ],
)
def test_levels_time_constants_and_zeros_match_the_table(setting, levels, time_constants, zeros):
    physics = quadruple_tank.plant(setting).physics
    point = np.r_[list(physics.states.values()), setting.voltage, setting.voltage]
    assert_allclose(point[:4], levels, atol=5e-5)
    symbol = ca.SX.sym("point", 6)
    held = ca.vertcat(physics.advance(symbol[:4], symbol[4:], 0), symbol[4:])
    following, slopes = ca.Function("linear", [symbol], [held, ca.jacobian(held, symbol)])(point)
    assert_allclose(following.full()[:, 0], point, atol=1e-6)
    continuous = logm(slopes.full()).real[:4] / physics.dt
    assert_allclose(-1 / np.diag(continuous), time_constants, atol=0.06)
    found = eigvals(np.r_[continuous, np.eye(2, 6)], np.diag([1, 1, 1, 1, 0, 0]))
    assert_allclose(np.sort(found[np.abs(found) < 1].real), zeros, atol=1e-4)


def test_step_response_matches_scipy(tank):
    def rates(_, h, v1=4.5, v2=1.5):
        o1, o2, o3, o4 = np.array([0.071, 0.057, 0.071, 0.057]) * np.sqrt(2 * 981 * h)
        net = 0.7 * 3.33 * v1 + o3 - o1, 0.6 * 3.35 * v2 + o4 - o2, 0.4 * 3.35 * v2 - o3, 0.3 * 3.33 * v1 - o4
        return np.array(net) / [28, 32, 28, 32]

    frame = gpmpc.simulate(tank, gpmpc.Fixed({"v1": 4.5, "v2": 1.5}), steps=60).frame.filter(like="true_h")
    reference = solve_ivp(rates, (0, 300), frame.iloc[0], t_eval=frame.index, rtol=1e-10, atol=1e-10)
    assert_allclose(frame, reference.y.T, atol=1e-4)
