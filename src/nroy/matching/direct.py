"""Comparing a prediction with an observation of that one quantity, in compiled code.

A prediction on a curved scale is replaced by its tangent where it best meets the observation.
"""

import numpy as np

from nroy.arrays import Array
from nroy.emulators.tangent import tangent_at, value_of
from nroy.emulators.transforms import SQRT, Transform
from nroy.matching.target import Target
from nroy.numerics.compiling import compiled


def linearised(
    target: Target, row: int, transform: Transform, mean: Array, variance: Array
) -> tuple[Array, Array, Array, Array]:
    """The quantity's mean and sd in the user's units, r, and the sd of r."""
    moments = np.empty((2, len(mean)))
    moments[0], moments[1] = mean, variance
    centre, sd, residual, scale = _each(target.rows[row], transform.kind, transform.unit, moments)
    return centre, sd, residual, scale


@compiled
def _each(row: Array, kind: int, unit: float, moments: Array) -> Array:
    found = np.empty((4, moments.shape[1]))
    for i in range(moments.shape[1]):
        one = compared(row, kind, unit, moments[0, i], moments[1, i])
        found[0, i], found[1, i], found[2, i], found[3, i] = one
    return found


@compiled
def compared(
    row: Array, kind: int, unit: float, mean: float, variance: float
) -> tuple[float, float, float, float]:
    """`linearised` at one point, for one of a target's `rows`."""
    weight, centre = row[0], value_of(kind, mean) * unit
    wanted = min(max(centre, row[1]), row[2])
    fixed = row[3] if wanted > centre else row[4]
    meets, error = wanted == centre, np.sqrt(fixed) / abs(weight)
    centre, sd = tangent_at(kind, mean, np.sqrt(variance), wanted / unit, error / unit)
    centre, sd = centre * unit, sd * unit
    scale = np.sqrt(min(abs(weight * sd), 1e150) ** 2 + fixed)
    return centre, sd, 0.0 if meets else weight * (wanted - centre), scale


def allowed(target: Target, row: int, transform: Transform, limit: float) -> Array:
    """The ends, on the emulated scale, of the values that would pass were they known exactly.

    An end that the scale cannot take lies beyond all its values.
    """
    ends, sides = target.matching_values(row, limit), np.array([-1.0, 1.0])
    within = transform.takes(ends) & ((ends != 0) | (transform.kind != SQRT))
    within &= np.abs(ends) < Target.OPEN
    found = np.where(
        np.abs(ends) < Target.OPEN, np.where(ends > 0, np.inf, -np.inf), sides * np.inf
    )
    found[within] = transform.forward(ends[within])
    return found
