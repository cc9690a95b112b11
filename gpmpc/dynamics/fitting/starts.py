"""Where the search for a response begins: linear models by regression, dead times, and hard limits."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.signal import lfilter, lfilter_zi

from gpmpc.data.faults import LONGEST_DEAD_TIME
from gpmpc.dynamics.fitting.series import Series
from gpmpc.dynamics.response import NO_LIMIT
from gpmpc.symbolic import Array

MOST_RECORDS = 8
ARX_ORDER = 20


class Polynomials(NamedTuple):
    """y[k] = Σ feedback[i] y[k−1−i] + Σ numerators[a, i] u_a[k−1−i] + constant.

    Attributes:
        simulation_error: The mean square of a free run's errors.
        one_step_error: That of the first regression.
    """

    feedback: Array
    numerators: Array
    constant: float
    simulation_error: float
    one_step_error: float

    def state_space(self) -> tuple[Array, Array]:
        """(A, B, c) and (C, e), in the observer's canonical form."""
        order = len(self.feedback)
        a = np.eye(order, k=1)
        a[:, 0] = self.feedback
        return np.column_stack([a, self.numerators.T, self.constant * np.eye(order)[0]]), np.eye(order + 1)[0]


class Regressions:
    """Linear fits of one output on the longest records, with missing readings interpolated.

    In a closed loop all signals are first filtered so that the disturbance is white, which removes feedback's bias.
    """

    def __init__(self, series: Series, lead: int) -> None:
        records = sorted(series.records, key=len, reverse=True)[:MOST_RECORDS]
        filled = [pd.DataFrame(record).interpolate(limit_direction="both").to_numpy() for record in records]
        self._records = [record for record in filled if len(record) > lead + 1 and np.isfinite(record).all()]
        if series.closed_loop and self._records:
            whitening = _inverse_noise_model(self._records)
            rest = lfilter_zi(whitening, [1.0])[:, None]
            self._records = [lfilter(whitening, [1.0], own, axis=0, zi=rest * own[0])[0] for own in self._records]
        self._lead = lead
        self.rows = sum(len(record) - lead for record in self._records)

    def fit(self, order: int, delays: Sequence[int], passes: int) -> Polynomials:
        """Least squares, then Steiglitz and McBride's passes, which remove the bias that sensor noise gives it."""
        signals = np.repeat(np.arange(1 + len(delays)), [order + 1] + [order] * len(delays))
        ages = np.r_[np.arange(order + 1), (np.array(delays)[:, None] + np.arange(1, order + 1)).ravel()]
        tables = []
        for record in self._records:
            rows = np.arange(self._lead, len(record))
            # The last columns take up whatever the record started from.
            taps = record[np.maximum(rows[:, None] - ages, 0), signals]
            tables.append(np.column_stack([taps, np.ones(len(rows)), np.eye(len(rows), order)]))

        def filtered(denominator: Array) -> Array:
            parts = [lfilter([1.0], denominator, table, axis=0) for table in tables]
            shared, own = zip(*((part[:, :-order], part[:, -order:]) for part in parts), strict=True)
            return np.hstack([np.vstack(shared), block_diag(*own)]) if len(parts) > 1 else parts[0]

        table, fits = filtered(np.array([1.0, 0.0])), []
        readings = table[:, 0]
        for _ in range(passes + 1):
            weights, one_step_error = _regress(table[:, 1:], table[:, 0])
            denominator = _stable(np.r_[1, -weights[:order]], self.rows)
            table = filtered(denominator)
            weights, error = _regress(table[:, order + 1 :], readings)
            numerators, constant = weights[: order * len(delays)].reshape(-1, order), weights[order * len(delays)]
            fits.append(Polynomials(-denominator[1:], numerators, constant, error, one_step_error))
        return min(fits, key=lambda fit: fit.simulation_error)._replace(one_step_error=fits[0].one_step_error)


def likely_delays(series: Series, order: int) -> list[tuple[int, ...]]:
    """The dead times that suit a free run, and those that suit one step. Each is the shortest that is nearly best."""
    lengths, given = np.diff(series.edges), series.given.shape[1]
    longest = int(min(LONGEST_DEAD_TIME, len(series) // 10, lengths.max() // 3))
    regressions = Regressions(series, longest)

    def search(free_run: bool) -> tuple[int, ...]:
        # In a closed loop the inputs explain little of the whitened output, and any dead time would be nearly best.
        delays, margin = [0] * given, 1 + (0 if series.closed_loop else max(0.03, 8 / regressions.rows))
        # One signal at a time, and with a few signals twice over, since each choice sharpens the others.
        for _, signal in product(range(2 if 1 < given < 4 else 1), range(given)):
            errors = []
            for delay in range(longest + 1):
                delays[signal] = delay
                fit = regressions.fit(order, delays, passes=2 * free_run)
                errors.append(fit.simulation_error if free_run else fit.one_step_error)
            delays[signal] = int(np.argmax(np.array(errors) <= margin * min(errors)))
        return tuple(delays)

    return [search(free_run=True), search(free_run=False)]


def hard_limits(series: Series) -> tuple[float, float]:
    """Where the output sticks, as at a tank's rim or the end of a sensor's range.

    At such a limit many readings pile up, far more than just inside it, while the given signals keep moving.
    """
    read = np.isfinite(series.readings[:, 0])
    readings, moves = series.readings[read, 0], np.abs(np.diff(series.given[read], axis=0)).sum(axis=1)

    def limit(extreme: float, otherwise: float) -> float:
        distance = np.abs(readings - extreme) / np.ptp(readings)
        at = distance < 0.002
        stuck = at[1:] & at[:-1]
        piled_up = at.sum() >= max(5, 0.015 * len(readings), 2 * np.sum(distance[~at] < 0.02))
        return float(extreme) if piled_up and stuck.any() and moves[stuck].mean() > 0.2 * moves.mean() else otherwise

    return limit(readings.min(), -NO_LIMIT), limit(readings.max(), NO_LIMIT)


def _inverse_noise_model(records: Sequence[Array]) -> Array:
    """A(q) of a high-order ARX model, A(q) y = B(q) u + e, in which the disturbance is e / A(q)."""
    rows, signals = sum(map(len, records)), records[0].shape[1]
    order = int(np.clip(rows // (10 * signals), 1, ARX_ORDER))
    tables = [record[np.maximum(np.arange(len(record))[:, None] - np.arange(order + 1), 0)] for record in records]
    table = np.vstack(tables)
    weights, _ = _regress(np.column_stack([table[:, 1:].reshape(rows, -1), np.ones(rows)]), table[:, 0, 0])
    return np.r_[1, -weights[:-1:signals]]


def _regress(regressors: Array, target: Array) -> tuple[Array, float]:
    normal = regressors.T @ regressors
    weights = np.linalg.solve(normal + np.diag(1e-10 * normal.diagonal() + 1e-12), target @ regressors)
    return weights, float(np.mean((target - regressors @ weights) ** 2))


def _stable(denominator: Array, rows: int) -> Array:
    """With its growing modes mirrored into decaying ones."""
    poles = np.roots(denominator)
    radii = np.abs(poles) + 1e-12
    return np.real(np.poly(poles / radii * np.minimum(np.minimum(radii, 1 / radii), 1 - 0.5 / rows)))
