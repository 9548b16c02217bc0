"""A parameter value survives if it does for any value of the uncertain inputs."""

import numpy as np

from nroy.arrays import Array, Map, Rng
from nroy.matching.region import Region
from nroy.problem.domain import PRINTED

_HINTED, _BLIND, _ROUNDS = 2, 6, 24  # the rounds at which each kind of candidate ends
_CLOSING = 0.6  # the factor on the steps, with each round after those
_TRIES, _ROWS = 32, 2048  # candidates in a round, and points at a time


def most_favourable(
    region: Region, points: Array, hints: Array, rng: Rng, mapper: Map = map
) -> Array:
    """`points` with their NaN columns at values that pass, or else come nearest to passing.

    The candidates come from `hints`, which are points of the region, then from the whole range,
    and then from ever closer to the best so far. Every point gets the same ones.
    """
    missing = np.asarray(np.isnan(points).any(axis=0))
    best, excess = np.where(missing, 0.5, points), np.full(len(points), np.inf)
    for turn in range(_ROUNDS if missing.any() else 0):
        drawn = rng.random((_TRIES, points.shape[1]))
        if turn < _HINTED and len(hints):
            drawn = hints[rng.integers(len(hints), size=_TRIES)]
        failing = np.flatnonzero(excess > 0)
        for rows in (failing[start : start + _ROWS] for start in range(0, len(failing), _ROWS)):
            current = best[rows, None]
            reach = _CLOSING ** (turn + 1 - _BLIND)
            moved = drawn if turn < _BLIND else current + (drawn - 0.5) * reach
            tried = np.where(missing, np.clip(moved, 0, 1), current)
            flat = tried.reshape(-1, tried.shape[-1])
            flat = np.where(missing, region.domain.balanced(flat), flat)
            tried, found = flat.reshape(tried.shape), region.excess(flat, mapper)
            if not region.domain.is_box:
                found[~region.domain.contains(flat, PRINTED)] = np.inf
            found = found.reshape(-1, _TRIES)
            better = np.flatnonzero(found.min(axis=1) < excess[rows])
            best[rows[better]] = tried[better, found[better].argmin(axis=1)]
            excess[rows[better]] = found[better].min(axis=1)
    return best
