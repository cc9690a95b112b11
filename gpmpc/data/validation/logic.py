"""Logic on columns of CasADi expressions, row by row. A flag is 0 or 1."""

import math
from functools import reduce

import casadi as ca


def all_of(*flags: ca.SX) -> ca.SX:
    """Whether every flag is set."""
    return reduce(ca.logic_and, flags)


def any_of(*flags: ca.SX) -> ca.SX:
    """Whether some flag is set."""
    return reduce(ca.logic_or, flags)


def none_of(*flags: ca.SX) -> ca.SX:
    """Whether no flag is set."""
    return ca.logic_not(any_of(*flags))


def maximum(*values: ca.SX | float) -> ca.SX:
    """The largest of those that are not NaN."""
    return reduce(ca.fmax, values)


def known(value: ca.SX) -> ca.SX:
    """Whether it is finite."""
    return ca.fabs(value) < math.inf


def first_of(*cases: tuple[ca.SX, ca.SX | float], otherwise: ca.SX | float) -> ca.SX:
    """The value of the first (flag, value) whose flag is set."""
    result = otherwise
    for flag, value in reversed(cases):
        result = ca.if_else(flag, value, result)
    return result


def first_known(*values: ca.SX | float) -> ca.SX:
    """The first value that is finite, or else the last."""
    return first_of(*((known(value), value) for value in values[:-1]), otherwise=values[-1])
