"""Covariance functions, each written once for NumPy and CasADi.

A kernel compares `basis`, an array with one point per row, with `points`, an array or an expression with
one point per column.
"""

import ast
import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import casadi as ca
import numpy as np

from gpmpc.data.archive import Tree
from gpmpc.data.signals import freeze_arrays
from gpmpc.errors import SettingsError, unknown
from gpmpc.symbolic import Array, columns, dot

Matrix = Any
"""A NumPy array or a CasADi expression."""


class Algebra(NamedTuple):
    """The operations that NumPy and CasADi spell differently."""

    exp: Callable[[Matrix], Matrix]
    abs: Callable[[Matrix], Matrix]
    dot: Callable[[Matrix, Matrix], Matrix]
    stack: Callable[[list[Matrix]], Matrix]


def algebra_of(points: Matrix) -> Algebra:
    """The operations for this kind of matrix."""
    return _NUMPY if isinstance(points, np.ndarray) else _CASADI


_NUMPY = Algebra(np.exp, np.abs, np.matmul, np.concatenate)
_CASADI = Algebra(ca.exp, ca.fabs, dot, ca.vcat)


def _distance(closeness: Matrix) -> Matrix:
    # This offset keeps the second derivative right at zero distance; a far smaller one, or a clip, does not.
    return algebra_of(closeness).abs(1e-12 - 2 * closeness) ** 0.5


# A profile maps closeness, which is −distance² / 2, to its value and, on demand, its derivative.
Profile = tuple[Matrix, Callable[[], Matrix]]


def _squared_exponential(closeness: Matrix, _: float) -> Profile:
    value = algebra_of(closeness).exp(closeness)
    return value, lambda: value


def _matern32(closeness: Matrix, _: float) -> Profile:
    r = math.sqrt(3) * _distance(closeness)
    decay = algebra_of(r).exp(-r)
    return (1 + r) * decay, lambda: 3 * decay


def _matern52(closeness: Matrix, _: float) -> Profile:
    r = math.sqrt(5) * _distance(closeness)
    decay = algebra_of(r).exp(-r)
    return (1 + r + r * r / 3) * decay, lambda: 5 / 3 * (1 + r) * decay


def _rational_quadratic(closeness: Matrix, alpha: float) -> Profile:
    base = 1 - closeness / alpha
    value = base**-alpha
    return value, lambda: value / base


PROFILES = {"se": _squared_exponential, "matern32": _matern32, "matern52": _matern52, "rq": _rational_quadratic}
OPERATORS = {"+": operator.add, "*": operator.mul}


Gradient = Callable[[Matrix], Matrix]
"""From factors F, to Σ_j F_jn ∂k(basis_j, point_n)/∂point_n, as an expression. One column of F serves all points.

It is written by hand because CasADi's own derivative of a product does not use BLAS.
"""


class _Covariance(ABC):
    @abstractmethod
    def with_gradient(self, basis: Array, points: Matrix) -> tuple[Matrix, Gradient]:
        """The covariances, a row per basis point, and the means to differentiate a weighted sum of them."""

    @abstractmethod
    def diagonal(self, points: Matrix) -> Matrix:
        """k(z, z) for each point, as a row."""

    def weighted(self, basis: Array, weights: ca.MX, points: ca.MX) -> tuple[ca.MX, list[ca.MX]]:
        """For each row of weights, the weighted sum of the covariances as a row, and its gradient at each point."""
        covariances, gradient = self.with_gradient(basis, points)
        return dot(weights, covariances), [gradient(own) for own in ca.horzsplit(weights.T)]

    def __call__(self, basis: Array, points: Matrix) -> Matrix:
        return self.with_gradient(basis, points)[0]


@dataclass(frozen=True, eq=False)
class Stationary(_Covariance):
    """k(a, b) = variance × profile(−|(a − b) / lengthscales|² / 2). Only `"rq"` reads `alpha`."""

    profile: str
    lengthscales: Array
    variance: float = 1.0
    alpha: float = 1.0

    def __post_init__(self) -> None:
        freeze_arrays(self, "lengthscales")

    def with_gradient(self, basis: Array, points: Matrix) -> tuple[Matrix, Gradient]:
        algebra = algebra_of(points)
        metric = self.lengthscales[None] ** -2
        # −|a − b|² / 2 = a·b − |b|² / 2 − |a|² / 2, so that one product gives the closeness of every pair.
        left = np.hstack([basis * metric, np.full((len(basis), 1), -0.5), -0.5 * basis**2 @ metric.T])
        right = algebra.stack([points, algebra.dot(metric, points * points), np.ones((1, points.shape[1]))])
        value, derivative = PROFILES[self.profile](algebra.dot(left, right), self.alpha)

        def gradient(factors: Matrix) -> Matrix:
            slopes = left[:, :-1] * self.variance
            one = factors.shape[1] == 1
            sums = dot((ca.DM(slopes) * factors).T, derivative()) if one else dot(slopes.T, derivative() * factors)
            return sums[:-1, :] + dot(2 * metric.T, sums[-1, :]) * points

        return self.variance * value, gradient

    def diagonal(self, points: Matrix) -> Matrix:
        return np.full((1, points.shape[1]), self.variance)

    def __str__(self) -> str:
        return self.profile


@dataclass(frozen=True, eq=False)
class Linear(_Covariance):
    """k(a, b) = Σ variances × a × b."""

    variances: Array

    def __post_init__(self) -> None:
        freeze_arrays(self, "variances")

    def with_gradient(self, basis: Array, points: Matrix) -> tuple[Matrix, Gradient]:
        slopes = basis * self.variances

        def gradient(factors: Matrix) -> Matrix:
            return ca.repmat(dot(slopes.T, factors), 1, points.shape[1] // factors.shape[1])

        return algebra_of(points).dot(slopes, points), gradient

    def weighted(self, basis: Array, weights: ca.MX, points: ca.MX) -> tuple[ca.MX, list[ca.MX]]:
        slopes = dot(weights, basis * self.variances)
        return dot(slopes, points), [columns(own, points.shape[1]) for own in ca.horzsplit(slopes.T)]

    def diagonal(self, points: Matrix) -> Matrix:
        return algebra_of(points).dot(self.variances[None], points * points)

    def __str__(self) -> str:
        return "linear"


@dataclass(frozen=True, eq=False)
class Combination(_Covariance):
    """The sum (`"+"`) or product (`"*"`) of two kernels."""

    sign: str
    left: "Kernel"
    right: "Kernel"

    def with_gradient(self, basis: Array, points: Matrix) -> tuple[Matrix, Gradient]:
        left, left_gradient = self.left.with_gradient(basis, points)
        right, right_gradient = self.right.with_gradient(basis, points)

        def gradient(factors: Matrix) -> Matrix:
            if self.sign == "+":
                return left_gradient(factors) + right_gradient(factors)
            return left_gradient(factors * right) + right_gradient(factors * left)

        return OPERATORS[self.sign](left, right), gradient

    def weighted(self, basis: Array, weights: ca.MX, points: ca.MX) -> tuple[ca.MX, list[ca.MX]]:
        if self.sign == "*":
            return super().weighted(basis, weights, points)
        left, right = (side.weighted(basis, weights, points) for side in (self.left, self.right))
        return left[0] + right[0], list(map(operator.add, left[1], right[1]))

    def diagonal(self, points: Matrix) -> Matrix:
        return OPERATORS[self.sign](self.left.diagonal(points), self.right.diagonal(points))

    def __str__(self) -> str:
        parts = (f"({side})" if isinstance(side, Combination) else str(side) for side in (self.left, self.right))
        return f" {self.sign} ".join(parts)


Kernel = Stationary | Linear | Combination


def summands(kernel: Kernel) -> list[Kernel]:
    """The parts that a kernel is the sum of."""
    if isinstance(kernel, Combination) and kernel.sign == "+":
        return summands(kernel.left) + summands(kernel.right)
    return [kernel]


def parse_kernel(formula: str, dimensions: int) -> Kernel:
    """The kernel that a formula such as `"linear + se"` names, with the values that training starts from."""
    malformed = SettingsError(f"Cannot read the kernel {formula!r}. Join kernel names with +, * and brackets.")

    def build(node: ast.expr) -> Kernel:
        match node:
            case ast.BinOp(left, ast.Add() | ast.Mult() as sign, right):
                return Combination("+" if isinstance(sign, ast.Add) else "*", build(left), build(right))
            case ast.Name("linear"):
                return Linear(np.full(dimensions, 1 / dimensions))
            case ast.Name(name) if name in PROFILES:
                return Stationary(name, np.full(dimensions, math.sqrt(dimensions)))
            case ast.Name("matern12"):
                raise SettingsError("'matern12' has no derivative at the data, which control needs. Use 'matern32'.")
            case ast.Name(name):
                raise SettingsError(unknown(name, [*PROFILES, "linear"], "kernel"))
        raise malformed

    try:
        return build(ast.parse(str(formula).strip(), mode="eval").body)
    except SyntaxError:
        raise malformed from None


def kernel_from_tree(tree: Tree) -> Kernel:
    """The inverse of `dataclasses.asdict`."""
    if "sign" in tree:
        return Combination(tree["sign"], kernel_from_tree(tree["left"]), kernel_from_tree(tree["right"]))
    return Stationary(**tree) if "profile" in tree else Linear(**tree)
