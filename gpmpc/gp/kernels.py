"""Covariance functions, each written once for NumPy and CasADi.

A kernel compares `basis`, an array with one point per row, with `points`, an array or an expression with
one point per column.
"""

import ast
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import casadi as ca
import numpy as np

from gpmpc.data.archive import Tree
from gpmpc.data.signals import freeze_arrays
from gpmpc.errors import SettingsError, unknown
from gpmpc.symbolic import Array, dot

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


def _distance(squared: Matrix) -> Matrix:
    # This offset keeps the second derivative right at zero distance; a far smaller one, or a clip, does not.
    return algebra_of(squared).abs(squared + 1e-12) ** 0.5


def _squared_exponential(squared: Matrix, _: float) -> Matrix:
    return algebra_of(squared).exp(-0.5 * squared)


def _matern32(squared: Matrix, _: float) -> Matrix:
    r = math.sqrt(3) * _distance(squared)
    return (1 + r) * algebra_of(r).exp(-r)


def _matern52(squared: Matrix, _: float) -> Matrix:
    r = math.sqrt(5) * _distance(squared)
    return (1 + r + r * r / 3) * algebra_of(r).exp(-r)


def _rational_quadratic(squared: Matrix, alpha: float) -> Matrix:
    return (1 + squared / (2 * alpha)) ** -alpha


PROFILES = {
    "se": _squared_exponential,
    "matern32": _matern32,
    "matern52": _matern52,
    "rq": _rational_quadratic,
}
OPERATORS = {"+": operator.add, "*": operator.mul}


@dataclass(frozen=True, eq=False)
class Stationary:
    """k(a, b) = variance × profile(|(a − b) / lengthscales|²). Only `"rq"` reads `alpha`."""

    profile: str
    lengthscales: Array
    variance: float = 1.0
    alpha: float = 1.0

    def __post_init__(self) -> None:
        freeze_arrays(self, "lengthscales")

    def __call__(self, basis: Array, points: Matrix) -> Matrix:
        algebra = algebra_of(points)
        weights = self.lengthscales[None] ** -2
        # |a − b|² = −2 a·b + |b|² + |a|², so that one product gives the distance of every pair.
        left = np.hstack([-2 * basis * weights, np.ones((len(basis), 1)), basis**2 @ weights.T])
        right = algebra.stack([points, algebra.dot(weights, points * points), np.ones((1, points.shape[1]))])
        return self.variance * PROFILES[self.profile](algebra.dot(left, right), self.alpha)

    def diagonal(self, points: Matrix) -> Matrix:
        """k(z, z) for each point, as a row."""
        return np.full((1, points.shape[1]), self.variance)

    def __str__(self) -> str:
        return self.profile


@dataclass(frozen=True, eq=False)
class Linear:
    """k(a, b) = Σ variances × a × b."""

    variances: Array

    def __post_init__(self) -> None:
        freeze_arrays(self, "variances")

    def __call__(self, basis: Array, points: Matrix) -> Matrix:
        return algebra_of(points).dot(basis * self.variances, points)

    def diagonal(self, points: Matrix) -> Matrix:
        """k(z, z) for each point, as a row."""
        return algebra_of(points).dot(self.variances[None], points * points)

    def __str__(self) -> str:
        return "linear"


@dataclass(frozen=True, eq=False)
class Combination:
    """The sum (`"+"`) or product (`"*"`) of two kernels."""

    sign: str
    left: "Kernel"
    right: "Kernel"

    def __call__(self, basis: Array, points: Matrix) -> Matrix:
        return OPERATORS[self.sign](self.left(basis, points), self.right(basis, points))

    def diagonal(self, points: Matrix) -> Matrix:
        """k(z, z) for each point, as a row."""
        return OPERATORS[self.sign](self.left.diagonal(points), self.right.diagonal(points))

    def __str__(self) -> str:
        parts = (f"({side})" if isinstance(side, Combination) else str(side) for side in (self.left, self.right))
        return f" {self.sign} ".join(parts)


Kernel = Stationary | Linear | Combination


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
