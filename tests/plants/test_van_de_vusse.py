import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpmpc

REACTOR = gpmpc.load_plant("van-de-vusse")


def settled(flow, heat, feed_temperature=104.9):
    scenario = gpmpc.Scenario({"T0": gpmpc.Steps(feed_temperature, {})})
    frame = gpmpc.simulate(REACTOR, gpmpc.Fixed({"F": flow, "Q": heat}), steps=400, scenario=scenario).frame
    return frame[["true_cA", "true_cB", "true_T", "true_Tk"]].iloc[-1].to_numpy()


def test_steady_states_are_the_published_ones():
    assert_allclose(settled(14.19, -1113.5), [2.1400, 1.0903, 114.194, 112.910], rtol=5e-5)
    assert_allclose(settled(30, -6000, 130), [1.6212, 1.0352, 134.923, 128.001], rtol=5e-5)


@pytest.mark.parametrize(("flow", "product"), [(10, 1.0598), (15, 1.0906), (20, 1.0666)])
def test_product_peaks_in_the_dilution_rate(flow, product):
    assert settled(flow, -1113.5)[1] == pytest.approx(product, abs=1e-4)


def test_time_constants():
    physics = REACTOR.physics
    arguments = physics.arguments({})[:3]
    transition = physics.advance.jacobian()(*arguments, 0)[0].full()
    assert_allclose(np.sort(-physics.dt / np.log(np.abs(np.linalg.eigvals(transition)))), [31, 96, 176, 263], rtol=0.02)
