"""The small algebra of one step downhill on a p-norm, for many points at once.

It is compiled, since each point's matrices are too small for NumPy to be quick.
"""

import numpy as np

from nroy.arrays import Array
from nroy.numerics.compiling import compiled

_NEGLIGIBLE = 1e-5  # a weight in a step
_LEAST_SHARE = 0.25  # of a row's largest size, which keeps high powers clear of underflow


@compiled
def _weigh(values: Array, power: int, weights: Array) -> float:
    """Set `weights` to that power of each size's share of the largest, and return the largest."""
    largest = 0.0
    for value in values:
        largest = max(largest, abs(value))
    for k in range(len(values)):
        weights[k] = max(abs(values[k]) / (largest + 1e-12), _LEAST_SHARE) ** power
    return largest


@compiled
def norms(values: Array, power: int) -> Array:
    """The p-norm of each row."""
    found, weights = np.empty(len(values)), np.empty(values.shape[1])
    for row in range(len(values)):
        found[row] = _weigh(values[row], power, weights) * weights.sum() ** (1 / power)
    return found


@compiled
def gradients(sums: Array, points: Array, stretch: Array, slopes: Array) -> Array:
    """Of a guide: B + sum_m phi_m W_m s (c_m - s x). They are indexed by point, g and input."""
    inputs, functions = slopes.shape
    found = np.empty((len(points), functions, inputs), np.float32)
    for row in range(len(points)):
        for k in range(functions):
            for i in range(inputs):
                pull = sums[row, k] * stretch[i] ** 2 * points[row, i]
                found[row, k, i] = slopes[i, k] + sums[row, functions + k * inputs + i] - pull
    return found


@compiled
def stepped(
    jacobian: Array,
    values: Array,
    counted: Array,
    power: int,
    damping: Array,
    points: Array,
    lower: Array,
    upper: Array,
) -> Array:
    """Each point after a damped Newton step on the sum of |g|^p, over the g that are `counted`.

    An input that presses on a bound is held there.
    """
    count, functions, inputs = jacobian.shape
    moved, weights = np.empty((count, inputs)), np.empty(functions)
    gradient, curvature = np.empty(inputs), np.empty((inputs, inputs))
    for row in range(count):
        _weigh(values[row], power - 2, weights)
        gradient[:], curvature[:] = 0.0, 0.0
        for k in range(functions):
            if counted[row, k] and weights[k] > _NEGLIGIBLE:
                slopes = jacobian[row, k]
                for i in range(inputs):
                    pull = weights[k] * slopes[i]
                    gradient[i] += pull * values[row, k]
                    pull *= power - 1
                    for j in range(i + 1):
                        curvature[j, i] += pull * slopes[j]
        trace = 0.0
        for i in range(inputs):
            if (
                points[row, i] <= lower[row, i]
                if gradient[i] > 0
                else points[row, i] >= upper[row, i]
            ):
                gradient[i], curvature[i], curvature[:, i] = 0.0, 0.0, 0.0
            trace += curvature[i, i]
        for i in range(inputs):
            curvature[i, i] += damping[row] * trace / inputs + 1e-9
        _solve(curvature, gradient)
        for i in range(inputs):
            moved[row, i] = min(max(points[row, i] - gradient[i], lower[row, i]), upper[row, i])
    return moved


@compiled
def _solve(matrix: Array, vector: Array) -> None:
    """In place, by elimination. The matrix is positive definite, so it needs no pivots.

    Only its upper triangle is read.
    """
    size = len(vector)
    for i in range(size):
        matrix[i, i] = max(matrix[i, i], 1e-9)
        for j in range(i + 1, size):
            factor = matrix[i, j] / matrix[i, i]
            vector[j] -= factor * vector[i]
            for k in range(j, size):
                matrix[j, k] -= factor * matrix[i, k]
    for i in range(size - 1, -1, -1):
        for j in range(i + 1, size):
            vector[i] -= matrix[i, j] * vector[j]
        vector[i] /= matrix[i, i]
