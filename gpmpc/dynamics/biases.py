"""The disturbance model of offset-free control: where each output's bias acts.

With x[k+1] = A x[k] + E b and y[k] = C x[k] + F b, constant biases b can be estimated only if

    [ I − A   −E ]
    [   C      F ]   is not singular

(Muske and Badgwell 2002; Pannocchia and Rawlings 2003). Biases on the outputs, E = 0 and F = I, fail that test if the
plant integrates. If it nearly does, they remove an offset only as slowly as the plant settles.

The functions here return E. A bias whose column is zero stays on its output, and the others have no part in F.
"""

import numpy as np
from scipy.linalg import qr, schur

from gpmpc.symbolic import Array

SLOW = 0.97
"""A mode is slow if its pole is larger than this, which is a time constant of 33 steps."""

VISIBLE = 0.01
"""An output sees some modes if the cosine of the angle between them and its row of C is larger than this."""

FADING = 0.01
"""The weight of each older reading in the observer's least squares. Near zero, the observer is deadbeat."""


def on_slow_modes(a: Array, c: Array) -> Array:
    """E is the gain of a deadbeat observer of the slow modes, from as many outputs as see them independently.

    Then A − E C A is stable, and F = I − C E up to a change of the biases' basis. Such a pair passes the test.
    """
    _, vectors, count = schur(a, sort=lambda real, imaginary: np.hypot(real, imaginary) > SLOW)
    return _observer_gain(a, c, vectors[:, :count])


def on_physical_states(a: Array, c: Array) -> Array:
    """For poles that move with the operating point, as when a tank integrates only while its valve is shut.

    If the outputs read every state, E = C⁻¹, which passes the test whatever A is. Otherwise see `on_slow_modes`.
    """
    every_mode = np.eye(len(a))
    if len(_outputs_seeing(c, every_mode)) == len(a):
        return _observer_gain(a, c, every_mode)
    return on_slow_modes(a, c)


def _outputs_seeing(c: Array, modes: Array) -> np.ndarray:
    """The outputs that see these orthonormal modes independently of each other."""
    lengths = np.maximum(np.linalg.norm(c, axis=1), np.finfo(float).tiny)
    _, triangle, order = qr((c @ modes).T / lengths, pivoting=True)
    return order[: np.count_nonzero(np.abs(triangle.diagonal()) > VISIBLE)]


def _observer_gain(a: Array, c: Array, modes: Array) -> Array:
    """The weight of the latest readings when the modes are solved for from the last few, scaled so that C E = I."""
    entry = np.zeros(c.T.shape)
    outputs = _outputs_seeing(c, modes)
    if not len(outputs):
        return entry
    seen = c[outputs] @ modes
    back = FADING * np.linalg.pinv(modes.T @ a @ modes)
    ages = range(len(back) - len(outputs) + 1)
    observability = np.vstack([seen @ np.linalg.matrix_power(back, age) for age in ages])
    gain = np.linalg.pinv(observability)[:, : len(outputs)]
    entry[:, outputs] = modes @ gain @ np.linalg.inv(seen @ gain)
    # Exact zeros cost nothing in the compiled step.
    return entry.round(12)
