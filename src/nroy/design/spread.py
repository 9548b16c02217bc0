"""Space-filling designs, in the unit cube."""

import numpy as np
from scipy.spatial.distance import cdist

from nroy.arrays import Array

_TILE = 500  # runs at a time, to bound the table of distances
_REACH = 0.45  # of a screening design from the middle, which keeps it just inside the box


def whitening(sample: Array) -> Array:
    """The matrix that gives the sample unit covariance, so that a thin region counts in full."""
    if len(sample) < 2:
        return np.eye(sample.shape[1])
    spectrum, vectors = np.linalg.eigh(np.atleast_2d(np.cov(sample.T)))
    return np.asarray(vectors / np.sqrt(np.maximum(spectrum, 1e-12 * spectrum.max() + 1e-300)))


def well_spread(candidates: Array, count: int, made: Array, whiten: bool = True) -> Array:
    """The indices of candidates, each in turn the farthest from those before and from `made`."""
    matrix = whitening(candidates) if whiten else np.eye(candidates.shape[1])
    points = candidates @ matrix
    gaps = np.full(len(points), np.inf)
    for start in range(0, len(made), _TILE):
        distances = cdist(points, made[start : start + _TILE] @ matrix, "sqeuclidean")
        gaps = np.minimum(gaps, distances.min(axis=1))
    chosen = np.empty(min(count, len(points)), int)
    for turn in range(len(chosen)):
        chosen[turn] = gaps.argmax()
        gaps = np.minimum(gaps, ((points - points[chosen[turn]]) ** 2).sum(axis=1))
        gaps[chosen[turn]] = -1.0
    return chosen


def screening_design(dimension: int) -> Array:
    """A definitive screening design (Jones and Nachtsheim), of a little over 2 runs per input.

    Its rows are a Paley conference matrix, their mirror images and the centre. Every linear
    effect is then orthogonal to the others and to all second-order effects.
    """
    prime = next(
        q
        for q in range(max(3, dimension - 1), 2 * dimension + 4)
        if all(q % k for k in range(2, q))
    )
    character = -np.ones(prime)
    character[np.arange(prime) ** 2 % prime] = 1.0
    character[0] = 0.0
    conference = np.ones((prime + 1, prime + 1))
    conference[0, 0] = 0.0
    conference[1:, 1:] = character[np.subtract.outer(np.arange(prime), np.arange(prime)) % prime]
    signs = np.vstack([conference, -conference, np.zeros(prime + 1)])[:, :dimension]
    return 0.5 + _REACH * signs
