"""The families of correlation function, each a function of the scaled squared distance s."""

from math import factorial
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from nroy.arrays import Array
from nroy.numerics.compiling import compiled


class Correlation(NamedTuple):
    """A member of a family. It is a tuple of numbers, so that compiled code can take it."""

    family: int  # an index into FAMILIES
    shape: float

    @property
    def name(self) -> str:
        if self == ANOVA:
            return FAMILIES[self.family]
        known = (name for name, one in CORRELATIONS.items() if one == self and name != "power")
        return next(known, f"{FAMILIES[self.family]} {self.shape:g}")


FAMILIES = ("power", "matern", "anova")
_POWER, _MATERN, _ANOVA = range(len(FAMILIES))


def power_exponential(power: float) -> Correlation:
    """exp(-s^(power / 2))"""
    return Correlation(_POWER, float(power))


GAUSSIAN, MATERN, ROUGH = power_exponential(2), Correlation(_MATERN, 2.5), power_exponential(1.5)
ANOVA = Correlation(_ANOVA, 4.0)
"""It is no function of s alone: see anova.py."""
CORRELATIONS = {"auto": None, "gaussian": GAUSSIAN, "matern52": MATERN, "power": ROUGH}
"""By the names that users give them. None leaves the choice to the runs."""

_TAYLOR = tuple(1 / factorial(k) for k in range(12, -1, -1))
_ROUNDER = 1.5 * 2.0**52  # adding it rounds to an integer, which then sits in the low bits


def _two_to_the_rounded(context: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(64)
        exponent = builder.add(builder.bitcast(arguments[0], word), word(1023))
        return builder.bitcast(builder.shl(exponent, word(52)), ir.DoubleType())

    return numba.float64(numba.float64), build


_power_of_two: Any = intrinsic(_two_to_the_rounded)


@compiled
def _exp(x: float) -> float:
    """exp(x) for x <= 0, to rounding error, in a form that the compiler vectorises."""
    x = max(x, -200.0)
    shifted = x * 1.4426950408889634 + _ROUNDER
    whole = shifted - _ROUNDER
    rest = x - whole * 0.6931471803691238 - whole * 1.9082149292705877e-10
    series = 0.0
    for coefficient in _TAYLOR:
        series = series * rest + coefficient
    return series * _power_of_two(shifted)  # type: ignore[no-any-return]


@compiled
def correlate_in_place(s: Array, correlation: Correlation) -> None:
    """Replace each squared distance with its correlation."""
    power = correlation.shape
    if correlation.family == _MATERN:
        for i in range(s.size):
            r = np.sqrt(5.0 * max(s[i], 0.0))
            s[i] = (1.0 + r + r * r * (1 / 3)) * _exp(-r)
    elif power == 2.0:
        for i in range(s.size):
            s[i] = _exp(-max(s[i], 0.0))
    elif power == 1.5:
        for i in range(s.size):
            r = np.sqrt(max(s[i] - 1e-13, 0.0))
            s[i] = _exp(-r * np.sqrt(r))
    else:
        for i in range(s.size):
            s[i] = _exp(-(max(s[i] - 1e-13, 0.0) ** (power / 2)))


@compiled
def decay_rate(squared: Array, correlation: Correlation) -> Array:
    """-d log(correlation) / ds, for a matrix of squared distances."""
    rate = np.empty_like(squared)
    s, out = squared.reshape(-1), rate.reshape(-1)
    power = correlation.shape
    if correlation.family == _MATERN:
        for i in range(s.size):
            r = np.sqrt(5.0 * max(s[i], 0.0))
            out[i] = (5 / 6) * (1.0 + r) / (1.0 + r + r * r * (1 / 3))
    elif power == 2.0:
        out[:] = 1.0
    elif power == 1.5:
        for i in range(s.size):
            out[i] = 0.75 / np.sqrt(np.sqrt(max(s[i], 1e-12)))
    else:
        for i in range(s.size):
            out[i] = power / 2 * max(s[i], 1e-12) ** (power / 2 - 1)
    return rate
