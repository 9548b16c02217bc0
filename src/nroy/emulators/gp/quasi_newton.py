"""The search for the hyperparameters' posterior mode, compiled from end to end.

It is BFGS, and hands its inverse Hessian on. A fit to a fold, or on another scale, then starts
with Newton's step and ends in a handful. No library's optimiser both does that and frees the GIL.
"""

from typing import NamedTuple

import numpy as np

from nroy.arrays import Array
from nroy.emulators.gp.correlations import Correlation
from nroy.emulators.gp.likelihood import assembled, misfit
from nroy.numerics.compiling import compiled

_LONGEST_STEP = 2.0  # in any one logarithm
_MOST_HALVINGS = 8
_BELOW, _ABOVE = 9.0, 6.0  # the most prior sds by which a parameter may move


class Posterior(NamedTuple):
    """Normal parameters p, and the arguments of `misfit` for constants * exp(exponents . p)."""

    means: Array
    sds: Array
    constants: Array
    exponents: Array
    basis: Array
    features: Array
    correlation: Correlation
    residuals: Array
    known: Array
    inherited: Array


@compiled
def variance_matrix(p: Posterior, parameters: Array) -> Array:
    values = p.constants * np.exp(np.dot(p.exponents, parameters))
    return assembled(values, p.basis, p.features, p.correlation, p.known, p.inherited)[0]


@compiled
def objective(p: Posterior, parameters: Array) -> tuple[float, Array]:
    """Minus the log posterior, and its gradient."""
    values = p.constants * np.exp(np.dot(p.exponents, parameters))
    value, gradient = misfit(
        values, p.basis, p.features, p.correlation, p.residuals, p.known, p.inherited
    )
    standard = (parameters - p.means) / p.sds
    return value + np.dot(standard, standard) / 2, np.dot(gradient, p.exponents) + standard / p.sds


@compiled
def descend(
    p: Posterior, start: Array, inverse: Array, tolerance: float, patience: int, most: int
) -> tuple[Array, float]:
    """Until `patience` steps in a row each gain less than `tolerance`. `inverse` is updated."""
    lowest, highest = p.means - _BELOW * p.sds, p.means + _ABOVE * p.sds
    here = np.minimum(np.maximum(start, lowest), highest)
    value, gradient = objective(p, here)
    flat = 0
    for _ in range(most):
        step = -np.dot(inverse, gradient)
        step *= min(1.0, _LONGEST_STEP / max(np.abs(step).max(), 1e-300))
        there, new, slope = here, value, gradient
        for _ in range(_MOST_HALVINGS):
            there = np.minimum(np.maximum(here + step, lowest), highest)
            new, slope = objective(p, there)
            expected = np.dot(gradient, step)
            if new < value + 1e-4 * expected:
                break
            step *= max(0.1, min(0.5, expected / (2 * (expected + value - new))))
        if not new < value:
            break
        _update(inverse, there - here, slope - gradient)
        flat = flat + 1 if value - new < tolerance else 0
        here, value, gradient = there, new, slope
        if flat >= patience:
            break
    return here, value


@compiled
def _update(inverse: Array, step: Array, change: Array) -> None:
    along = np.dot(step, change)
    if along > 1e-10:
        bent = np.dot(inverse, change) / along
        weight = (1 + np.dot(change, bent)) / along
        for i in range(len(step)):
            for j in range(len(step)):
                inverse[i, j] += step[i] * (weight * step[j] - bent[j]) - bent[i] * step[j]
