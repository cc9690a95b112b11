import numpy as np
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from systems import A, B, linear_plant

import gpmpc
from gpmpc.dynamics.estimator import Estimator


def test_estimator_is_the_textbook_kalman_filter_with_biases_and_missing_readings():
    model = gpmpc.PhysicsModel(linear_plant().physics, {"x0": 0.1, "x2": 0.3}, process_noise=0.05)
    estimator, rng = Estimator(model), np.random.default_rng(0)
    estimator.drift[:] = [1e-3, 2e-3]
    estimator.start(np.array([[0.2, -0.1, 0.0, 0.0]]))
    mean, covariance = estimator.mean.copy(), estimator.covariance.copy()
    transition, sensors = block_diag(A, np.eye(2)), np.c_[np.eye(3)[[0, 2]], np.eye(2)]
    for step in range(30):
        inputs, readings = rng.normal(size=(2, 2))
        read = np.array([step % 5 != 0, step % 3 != 0])
        estimator.update(np.where(read, readings, [np.nan, np.inf]), inputs, [])

        mean = transition @ mean + np.r_[B @ inputs, 0, 0]
        covariance = transition @ covariance @ transition.T + np.diag([0.05**2] * 3 + [0, 0])
        spread = sensors @ covariance @ sensors.T + np.diag([0.1**2, 0.3**2])
        assert_allclose(estimator.expected, sensors @ mean, atol=1e-9)
        assert_allclose(estimator.expected_std, np.sqrt(np.diag(spread)), atol=1e-9)
        gain = covariance @ sensors[read].T @ np.linalg.inv(spread[np.ix_(read, read)])
        mean = mean + gain @ (readings - sensors @ mean)[read]
        covariance = covariance - gain @ sensors[read] @ covariance + np.diag([0, 0, 0, 1e-3, 2e-3])
        assert_allclose(estimator.mean, mean, atol=1e-9)
        assert_allclose(estimator.covariance, covariance, atol=1e-9)
