"""Exact interventional SHAP for a GP whose kernel is a sum of squared exponential and linear parts.

A squared exponential is a product over the inputs. So a coalition's worth is a sum over the basis of the row's own
factors for its members, times the background's mean factors for the rest.
"""

import numpy as np

from gpmpc.compilation import cached_njit
from gpmpc.explain.coalitions import Attribution, from_worths
from gpmpc.gp.kernels import Linear, Stationary, summands
from gpmpc.gp.regression import GP
from gpmpc.symbolic import Array

BLOCK = 2**17
"""How many numbers an intermediate array may have, so that it stays in the processor's cache."""


def has_closed_form(gp: GP) -> bool:
    """Whether `closed_form` can take this GP."""
    return all(isinstance(part, Linear) or str(part) == "se" for part in summands(gp.posterior.kernel))


def closed_form(gp: GP, rows: Array, background: Array, pairs: bool) -> Attribution:
    """In physical units."""
    rows, background = gp.inputs.scale(rows), gp.inputs.scale(background)
    basis, weights, count = gp.posterior.basis, gp.posterior.weights * gp.target.spread, rows.shape[1]
    no_pairs = np.zeros((len(rows), count, count)) if pairs else None
    total = Attribution(gp.target.center.item(), np.zeros(rows.shape), no_pairs)
    for part in summands(gp.posterior.kernel):
        if isinstance(part, Linear):
            slopes, typical = part.variances * (weights @ basis), background.mean(axis=0)
            total += Attribution(slopes @ typical, slopes * (rows - typical), no_pairs)
        elif isinstance(part, Stationary):
            enumerated = 2.0**count * (len(rows) + len(background)) < count**2 / 4 * len(rows) * len(background)
            method = _by_coalitions if enumerated and count <= 14 else _by_quadrature
            own, theirs = (_factors(part, basis, points) for points in (rows, background))
            total += method(own, theirs, part.variance * weights, pairs)
    return total


def _factors(kernel: Stationary, basis: Array, points: Array) -> Array:
    """By point, input and basis point."""
    factors = (points / kernel.lengthscales)[:, :, None] - (basis / kernel.lengthscales).T.copy()
    factors *= factors
    factors *= -0.5
    return np.exp(np.maximum(factors, -600, out=factors), out=factors)


def _products(factors: Array) -> Array:
    """By point, coalition of these inputs and basis point: the product over the members."""
    products = np.ones((len(factors), 2 ** factors.shape[1], factors.shape[2]))
    for member in range(factors.shape[1]):
        np.multiply(products[:, : 2**member], factors[:, member, None], out=products[:, 2**member : 2 ** (member + 1)])
    return products


def _by_coalitions(own: Array, theirs: Array, weights: Array, pairs: bool) -> Attribution:
    """The time grows with 2 ** inputs, but only with the sum of the rows and the background."""

    def blocks(factors: Array) -> list[Array]:
        return np.array_split(factors, min(1 + len(factors) * len(weights) * 2 ** own.shape[1] // BLOCK, len(factors)))

    # Reversing the coalitions gives their complements.
    outside = sum(_products(block).sum(axis=0) for block in blocks(theirs))[::-1] * weights / len(theirs)  # type: ignore[index]
    return from_worths(np.vstack([np.einsum("psb,sb->ps", _products(block), outside) for block in blocks(own)]), pairs)


def _by_quadrature(own: Array, theirs: Array, weights: Array, pairs: bool) -> Attribution:
    """A value is the integral of a slope of the worth's multilinear extension (Owen, 1972), here a polynomial."""
    nodes, shares = np.polynomial.legendre.leggauss((own.shape[1] + 1) // 2)
    values, indices = _integrate(own, theirs, weights / len(theirs), (nodes + 1) / 2, shares / 2, pairs)
    return Attribution(float(theirs.prod(axis=1).mean(axis=0) @ weights), values, indices if pairs else None)


@cached_njit(fastmath=True, error_model="numpy")
def _integrate(
    own: Array, theirs: Array, weights: Array, nodes: Array, shares: Array, pairs: bool
) -> tuple[Array, Array]:
    rows, inputs, basis = own.shape
    values, indices = np.zeros((rows, inputs)), np.zeros((rows * pairs, inputs, inputs))
    ratios, product = np.empty((inputs, basis)), np.empty(basis)
    for row in range(rows):
        for other in range(len(theirs)):
            for node in range(len(nodes)):
                product[:] = shares[node] * weights
                for member in range(inputs):
                    for point in range(basis):
                        change = own[row, member, point] - theirs[other, member, point]
                        blend = theirs[other, member, point] + nodes[node] * change
                        product[point] *= blend
                        ratios[member, point] = change / blend
                values[row] += ratios @ product
                if pairs:
                    indices[row] += 2 * (1 - nodes[node]) * (ratios * product) @ ratios.T
    return values, indices
