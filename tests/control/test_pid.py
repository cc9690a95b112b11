import numpy as np
import pytest
from numpy.testing import assert_allclose
from systems import scalar_plant

import gpmpc
from gpmpc import Scenario, Steps


def pid(*loops, **options):
    return gpmpc.PID(loops, bounds={"u": (-1.0, 1.0)}, **options)


def test_a_pid_loop_is_the_textbook_one_while_nothing_saturates():
    controller, errors = pid(gpmpc.Loop("y", "u", 0.0, gain=0.5, integral_time=4)), np.array([0.1, 0.3, -0.2, 0.0])
    inputs = [controller.step({"y": -error}).inputs["u"] for error in errors]
    assert_allclose(inputs, 0.5 * (errors + (np.cumsum(errors) - errors) / 4))
    braked = pid(gpmpc.Loop("y", "u", 0.0, gain=0.5, integral_time=1e9, derivative_time=2))
    assert [braked.step({"y": 0.01 * step}).inputs["u"] for step in range(30)][-1] == pytest.approx(
        -0.5 * 0.31, abs=1e-6
    )


def test_a_pid_does_not_wind_up_and_an_override_keeps_its_limit():
    plant, loop = scalar_plant(lambda y, u: 0.8 * y + 0.2 * u), gpmpc.Loop("y", "u", 0.0, gain=1.0, integral_time=5)
    scenario = Scenario(targets={"y": Steps(5.0, {100: 0.5})})
    frame = gpmpc.simulate(plant, pid(loop), steps=160, scenario=scenario).frame
    assert frame["u"].iloc[99] == 1 > frame["u"].iloc[100]
    guard = gpmpc.Loop("2 * y", "u", 1.6, gain=0.5, integral_time=5, side="upper")
    frame = gpmpc.simulate(plant, pid(guard, loop), steps=160, scenario=scenario).frame
    assert_allclose([frame["y"].max(), frame["y"].iloc[-1]], [0.8, 0.5], atol=1e-3)
    with pytest.raises(ValueError, match="needs one loop without a side"):
        pid(guard)
