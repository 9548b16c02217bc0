"""Local polynomial fits along a curve."""

import numpy as np

from nroy.arrays import Array

_FARTHEST = 80  # squared widths. Far points keep a little weight, so that every fit is determined.
_NARROWEST = 0.05  # of the span


def local_fit(x: Array, at: Array, width: Array | float, derivative: int = 0) -> Array:
    """The matrix that turns values at x into a smooth curve, or its slope, at `at`.

    Each row is a quadratic fit under Gaussian weights of sd `width`.
    """
    degree = min(2, len(np.unique(x)) - 1)
    matrix = np.zeros((len(at), len(x)))
    if degree < derivative:
        return matrix
    for row, (centre, scale) in enumerate(zip(at, np.broadcast_to(width, len(at)), strict=True)):
        offsets = (x - centre) / scale
        root = np.exp(-np.minimum(offsets**2, _FARTHEST) / 4)
        design = np.vander(offsets, degree + 1, increasing=True) * root[:, None]
        matrix[row] = np.linalg.pinv(design, rcond=1e-13)[derivative] * root / scale**derivative
    return matrix


def third_nearest(x: Array, at: Array) -> Array:
    """From each of `at`, the distance that holds the three distinct x which a quadratic needs."""
    distinct = np.unique(x)
    return np.sort(np.abs(at[:, None] - distinct), axis=1)[:, min(2, len(distinct) - 1)]


def smooth_slopes(x: Array, values: Array) -> Array:
    """The slope at each x, over a width that follows the spacing and is at least 5% of the span."""
    if len(np.unique(x)) < 2:
        return np.zeros(len(x))
    width = np.maximum(third_nearest(x, x), _NARROWEST * np.ptp(x))
    slopes: Array = local_fit(x, x, width, derivative=1) @ values
    return slopes
