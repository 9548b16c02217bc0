"""Sparse polynomials on the unit cube, which cost a few nanoseconds a point.

They are in u = 2 x - 1. The first term is 1, and every other is an earlier one times one u_j.
"""

from typing import NamedTuple

import numpy as np

from nroy.arrays import Array
from nroy.numerics.compiling import compiled

_AT_A_TIME = 8
_BLOCK = 128  # points at a time, so that all their terms stay in the nearest cache


class Polynomial(NamedTuple):
    """With an envelope (a_0 + sum_j a_j u_j^2)^4, which grows towards the cube's corners.

    Each a_j has one value for negative u_j, and another for positive.
    """

    steps: Array  # for each term after the first: the earlier term, and j
    coefficients: Array
    envelope: Array  # a_0, those for negative u, and then those for positive u


def fitted(x: Array, y: Array, terms: int) -> Polynomial:
    """By least squares, adding the terms that best follow what is left. Its envelope is 1."""
    u, basis = 2 * x.T - 1, np.ones((1, len(x)))
    powers: list[tuple[int, ...]] = [()]
    steps: list[tuple[int, int]] = []
    while True:
        coefficients = np.linalg.lstsq(basis @ basis.T, basis @ y)[0]
        if len(powers) >= terms:
            return Polynomial(np.array(steps), coefficients, np.eye(1, 2 * len(u) + 1)[0])
        left = y - coefficients @ basis
        gains = ((basis * left) @ u.T) ** 2 / (basis**2 @ u.T**2)
        for best in np.argsort(-gains.ravel()).tolist():
            term, j = divmod(best, len(u))
            if (power := tuple(sorted((*powers[term], j)))) not in powers:
                powers.append(power)
                steps.append((term, j))
            if len(powers) == len(basis) + _AT_A_TIME:
                break
        basis = np.vstack([basis, *(basis[term] * u[j] for term, j in steps[len(basis) - 1 :])])


def enveloping(polynomial: Polynomial, x: Array, sizes: Array) -> Polynomial:
    """With an envelope that follows the `sizes`, and is below none of them."""
    from scipy.optimize import nnls

    u, roots = 2 * x - 1, sizes**0.25 + 1e-6
    basis = np.column_stack([np.ones(len(x)), u.clip(max=0) ** 2, u.clip(min=0) ** 2])
    envelope = nnls(basis, roots / roots.mean(), maxiter=50 * basis.shape[1])[0]
    envelope[0] += 0.05  # so that it is nowhere near 0
    return polynomial._replace(envelope=envelope * (roots / (basis @ envelope)).max())


@compiled
def evaluate(polynomial: Polynomial, x: Array, rows: Array) -> Array:
    """Its values, and then its envelope's, at these rows of x, in single precision."""
    steps, found = polynomial.steps.astype(np.uint64), np.empty((2, len(rows)))
    coefficients = polynomial.coefficients.astype(np.float32)
    envelope = polynomial.envelope.astype(np.float32)
    u = np.zeros((x.shape[1], _BLOCK), np.float32)
    terms = np.ones((len(coefficients), _BLOCK), np.float32)
    value, root, term = terms[0].copy(), terms[0].copy(), terms[0].copy()
    for start in range(0, len(rows), _BLOCK):
        block = rows[start : start + _BLOCK]
        for b in range(len(block)):
            row = np.uint64(block[b])
            for j in range(len(u)):
                u[j, b] = 2 * x[row, j] - 1
        for b in range(_BLOCK):
            value[b], root[b] = coefficients[0], envelope[0]
        for t in range(len(steps)):
            earlier, column, weight = steps[t, 0], steps[t, 1], coefficients[t + 1]
            for b in range(_BLOCK):
                term[b] = terms[earlier, b] * u[column, b]
                value[b] += weight * term[b]
            for b in range(_BLOCK):  # apart, since a loop that reads and writes `terms` is slow
                terms[t + 1, b] = term[b]
        for j in range(len(u)):
            below, above = envelope[j + 1], envelope[j + 1 + len(u)]
            for b in range(_BLOCK):
                root[b] += (below if u[j, b] < 0 else above) * u[j, b] * u[j, b]
        values, bounds = found[0, start:], found[1, start:]
        for b in range(len(block)):
            square = root[b] * root[b]
            values[b], bounds[b] = value[b], square * square
    return found
