"""How much a correlated series tells."""

import numpy as np

from gpmpc.symbolic import Array


def correlation_time(deviations: Array) -> float:
    """How many rows' deviations from zero count as one independent value."""
    spectrum = np.abs(np.fft.rfft(deviations, 2 * len(deviations))) ** 2
    covariances = np.fft.irfft(spectrum)[: len(deviations) // 4 + 1]
    lasting = np.logical_and.accumulate(covariances > 0.05 * covariances[0])
    return float(max(2 * covariances[lasting].sum() / (covariances[0] + 1e-300) - 1, 1))
