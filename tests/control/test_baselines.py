import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpmpc


def controller(**options):
    return gpmpc.PI(output="y", input="u", target=1.0, proportional=2.0, integral=0.5, **options)


def test_pi_is_the_position_form_away_from_its_bounds():
    pi, readings = controller(bounds=(-50.0, 50.0)), np.array([1.0, 0.4, 0.7, 1.5, 0.9])
    moves = [pi.step({"y": reading}).inputs["u"] for reading in readings]
    assert_allclose(moves, 2.0 * (1 - readings) + 0.5 * np.cumsum(1 - readings))


def test_pi_leaves_a_bound_as_soon_as_the_error_turns():
    pi = controller(bounds=(0.0, 1.0), hold={"other": 3.0})
    for _ in range(100):
        saturated = pi.step({"y": 0.9})
    assert saturated.inputs == {"other": 3.0, "u": 1.0}
    assert pi.step({"y": 1.1}).inputs["u"] == pytest.approx(1.0 - 2.0 * 0.2 - 0.5 * 0.1)


def test_pi_follows_the_protocols_options_and_holds_without_a_reading():
    pi = controller(bounds=(-9.0, 9.0))
    assert pi.step({"y": 0.0}, applied={"u": 3.0}, targets={"y": 2.0}).inputs["u"] == 4.0
    assert pi.step({"y": np.nan}) == gpmpc.Decision({"u": 4.0}, status="no reading of y")
    assert pi.step({"y": -1.0}, limits={"u": (None, 4.2)}).inputs["u"] == 4.2
