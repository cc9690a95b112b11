"""Interval widths from held-out errors: conformal prediction, for each output and number of steps ahead."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from gpmpc.data.signals import freeze_arrays
from gpmpc.symbolic import Array

COVERAGES = np.array([0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99])
REFERENCE = 0.9
"""A forecast's standard deviation is scaled so that the Gaussian interval of this coverage is the calibrated one."""

LEAST_ERRORS = 30


def gaussian_width(coverage: Array | float) -> Array:
    """The half width of a standard normal's central interval."""
    return ndtri((1 + coverage) / 2)


@dataclass(frozen=True, eq=False)
class Calibration:
    """Half widths in units of the model's own standard deviation, by coverage, step and output.

    Since the unit is the model's, an interval still widens where the model has no data.
    """

    widths: Array

    def __post_init__(self) -> None:
        freeze_arrays(self, "widths")

    @classmethod
    def from_errors(cls, scores: Array, rows: int) -> "Calibration | None":
        """From |error| / std by forecast, step and output, NaN where there is none. They come from this many rows."""
        outputs = []
        for own in np.moveaxis(scores, 2, 0):
            measured: list[Array] = []
            widths = []
            for step in range(1, scores.shape[1] + 1):
                # Neighbouring steps are alike, so pooling them steadies the quantiles.
                pooled = own[:, int(np.ceil(step / 1.3)) - 1 : int(1.3 * step)]
                pooled = pooled[np.isfinite(pooled)]
                if len(pooled) < LEAST_ERRORS:
                    break
                # Forecasts overlap, so few of them may be independent. Student's t allows for that.
                independent = max(min(len(pooled), rows / step), 2)
                width = np.quantile(pooled, COVERAGES)
                if independent < LEAST_ERRORS:
                    # So few errors may widen a band, but are no reason to narrow it.
                    width = np.max([width, gaussian_width(COVERAGES), *measured[-1:]], axis=0)
                measured.append(width)
                widths.append(width * stdtrit(independent, (1 + COVERAGES) / 2) / gaussian_width(COVERAGES))
            if not widths:
                return None
            outputs.append(np.pad(widths, [(0, scores.shape[1] - len(widths)), (0, 0)], mode="edge"))
        return cls(np.maximum(np.transpose(outputs), 1e-6))

    def width(self, coverage: float, steps: np.ndarray) -> Array:
        """A row for each number of steps ahead. Beyond those measured, the last one holds."""
        known, wanted = np.r_[0, gaussian_width(COVERAGES)], gaussian_width(coverage)
        table = np.pad(self.widths, [(1, 0), (0, 0), (0, 0)])[:, np.minimum(steps, self.widths.shape[1]) - 1]
        shares = [np.interp(wanted, known, unit) for unit in np.eye(len(known))]
        # Too few errors were seen to know the far tail, which is taken to fall off like a Gaussian's.
        return np.tensordot(shares, table, 1) * max(wanted / known[-1], 1)
