"""The loops over time that NumPy cannot vectorise, compiled by numba.

Time is the first axis. Record r has the rows from `edges[r]` up to `edges[r + 1]`.
"""

import math

import numpy as np
from numba import njit

from gpmpc.compilation import cached_njit
from gpmpc.symbolic import Array

# Sums may be reordered, but NaN keeps its meaning: it marks a missing reading.
compiled = cached_njit(nogil=True, fastmath={"reassoc", "contract", "nsz", "arcp"})


@compiled
def roll_out(
    update: Array,
    readout: Array,
    basis: Array,
    rate: float,
    knots: Array,
    knot_rate: float,
    limits: Array,
    corner: float,
    inputs: Array,
    readings: Array,
    gains: Array,
    edges: np.ndarray,
    first_states: Array,
    features: Array,
    readout_features: Array,
    transitions: Array,
    sensors: Array,
    predictions: Array,
) -> None:
    """Run a `Response` with an observer, and fill in the last five arrays.

    `features` arrives with its columns for the bent inputs and the constant. `basis` has a column per point.
    """
    order, points = len(update), basis.shape[1]
    linear = update.shape[1] - points
    state, squared, offsets = np.empty(order), np.empty(points), np.empty(basis.shape)
    for record in range(len(edges) - 1):
        for i in range(order):
            state[i] = first_states[record, i]
        for k in range(edges[record], edges[record + 1]):
            level = readout[order]
            for i in range(order):
                level += readout[i] * state[i]
                features[k, i] = state[i]
            output, bend = level, 1.0
            for j in range(len(knots)):
                distance = knot_rate * (level - knots[j])
                decay = math.exp(-abs(distance))
                readout_features[k, order + 1 + j] = (1 + abs(distance)) * decay
                output += readout[order + 1 + j] * (1 + abs(distance)) * decay
                bend -= readout[order + 1 + j] * knot_rate * distance * decay
            passed = 1.0
            for side in range(2):
                sign = 2 * side - 1
                beyond = sign * (output - limits[side])
                rounded = math.sqrt(beyond * beyond + corner * corner)
                output -= sign * (beyond + rounded) / 2
                passed *= (1 - beyond / rounded) / 2
            predictions[k] = output
            for j in range(len(knots)):
                readout_features[k, order + 1 + j] *= passed
            readout_features[k, order] = bend * passed
            for i in range(order):
                readout_features[k, i] = bend * passed * state[i]
                sensors[k, i] = bend * passed * readout[i]

            covariances = features[k, linear:]
            for j in range(points):
                squared[j] = 0.0
            for a in range(len(basis)):
                value = state[a] if a < order else inputs[k, a - order]
                for j in range(points):
                    offsets[a, j] = (value - basis[a, j]) * rate
                    squared[j] += offsets[a, j] * offsets[a, j]
            for j in range(points):
                covariances[j] = math.exp(-0.5 * squared[j])
            error = 0.0 if math.isnan(readings[k]) else readings[k] - output
            for i in range(order):
                weights = update[i, linear:]
                for a in range(order):
                    slope = 0.0
                    for j in range(points):
                        slope += weights[j] * covariances[j] * offsets[a, j]
                    transitions[k, i, a] = update[i, a] - rate * slope
                following = gains[k, i] * error
                for j in range(update.shape[1]):
                    following += update[i, j] * features[k, j]
                state[i] = min(max(following, -1e6), 1e6)


@compiled
def sensitivities(
    transitions: Array,
    sensors: Array,
    gains: Array,
    features: Array,
    pushes: Array,
    direct: Array,
    edges: np.ndarray,
    jacobian: Array,
) -> None:
    """Fill in the predictions' derivatives by the weights, and then by their record's first state. See `Rollout`."""
    (_, outputs, size), order, width = jacobian.shape, transitions.shape[1], features.shape[1]
    now, following = np.empty((order, size)), np.empty((order, size))
    for record in range(len(edges) - 1):
        for i in range(order):
            for j in range(size):
                now[i, j] = j == size - order + i
        for k in range(edges[record], edges[record + 1]):
            for output in range(outputs):
                row = jacobian[k, output]
                for j in range(size):
                    row[j] = 0.0
                for i in range(order):
                    _add(row, sensors[k, output, i], now[i])
                _add(row[size - order - direct.shape[2] :], 1.0, direct[k, output])
            for i in range(order):
                row = following[i]
                for j in range(size):
                    row[j] = 0.0
                for a in range(order):
                    _add(row, transitions[k, i, a], now[a])
                for output in range(outputs):
                    _add(row, -gains[k, i, output], jacobian[k, output])
                _add(row[i * width :], 1.0, features[k])
                _add(row[order * width :], 1.0, pushes[k, i])
            now, following = following, now


@njit(inline="always")
def _add(total: Array, factor: float, values: Array) -> None:
    for j in range(len(values)):
        total[j] += factor * values[j]


@compiled
def kalman_filter(
    transitions: Array,
    sensors: Array,
    errors: Array,
    corrections: Array,
    process: Array,
    noise: Array,
    initial: Array,
    edges: np.ndarray,
    gains: Array,
) -> float:
    """Filter the deviation from a rollout, whose observer added `corrections` to the states.

    `process`, `noise` and `initial` are variances. Fills in the predictor's `gains`, and returns −2 log likelihood.
    """
    order, outputs, misfit = len(process), len(noise), 0.0
    mean, moved = np.empty(order), np.empty(order)
    covariance, product = np.empty((order, order)), np.empty((order, order))
    for record in range(len(edges) - 1):
        for i in range(order):
            mean[i] = 0.0
            for j in range(order):
                covariance[i, j] = initial[i] * (i == j)
        for k in range(edges[record], edges[record + 1]):
            for output in range(outputs):
                if not math.isnan(errors[k, output]):
                    _multiply(covariance, sensors[k, output], moved)
                    surprise, variance = errors[k, output], noise[output]
                    for i in range(order):
                        surprise -= sensors[k, output, i] * mean[i]
                        variance += sensors[k, output, i] * moved[i]
                    variance = max(variance, noise[output])
                    misfit += surprise * surprise / variance + math.log(variance)
                    _add(mean, surprise / variance, moved)
                    for i in range(order):
                        _add(covariance[i], -moved[i] / variance, moved)
            _multiply(transitions[k], mean, moved)
            for i in range(order):
                mean[i] = moved[i] - corrections[k, i]
                _multiply(covariance, transitions[k, i], product[i])
            for output in range(outputs):
                _multiply(product, sensors[k, output], moved)
                for i in range(order):
                    gains[k, i, output] = 0.0 if math.isnan(errors[k, output]) else moved[i] / noise[output]
            for i in range(order):
                _multiply(transitions[k], product[i], covariance[i])
                covariance[i, i] += process[i]
                for j in range(i):
                    covariance[j, i] = covariance[i, j]
    return misfit


@compiled
def _multiply(matrix: Array, vector: Array, result: Array) -> None:
    for i in range(len(result)):
        total = 0.0
        for j in range(len(vector)):
            total += matrix[i, j] * vector[j]
        result[i] = total
