"""Coordinates in which a sampler starts at the size of the region, however small that is.

A frame maps the sampler's cube onto the inputs, with density q. Sampling prior * L / sum(q) in
each frame, and pooling, gives the posterior whatever the frames are: they only save work.
"""

import warnings
from collections.abc import Iterator
from typing import Protocol

import numpy as np
from scipy.special import logsumexp
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from nroy.arrays import Array, Rng
from nroy.inference.prior import Prior
from nroy.sampling.proposals import Shape

_MOST_PIECES = 8
_GAIN = 0.5  # in log volume, for which one more piece is worth its own run
_GAP = 0.05  # of a coordinate's range: far more than chance leaves empty
_TAIL = 0.01  # the mass beyond each end of the region's samples, where the posterior may reach


class Frame(Protocol):
    def quantile(self, probabilities: Array, /) -> Array: ...

    def cdf(self, moving: Array, /) -> Array: ...

    def log_density(self, moving: Array, /) -> Array: ...


def _frame_around(points: Array, prior: Prior) -> Shape:
    """Each coordinate leans towards its own prior, as far as 50 points can show the way."""
    marginals = zip(prior.marginals, points.T, strict=True)
    density = np.exp([one.log_density(values) for one, values in marginals]).T + 1e-300
    weights = np.minimum(density / density.mean(axis=0), len(points) / 50) + 0.05
    return Shape.fit(points, weights, _TAIL)


def pieces(points: Array, prior: Prior, rng: Rng) -> list[Shape]:
    """Frames around a uniform sample of a region: one for each part that is worth its own."""
    fewest = 4 * points.shape[1] + 20
    splits = list(_cut_at_gaps(points, fewest))
    for count in range(2, _MOST_PIECES + 1):
        labels = _clusters(points, count, rng)
        groups = [points[labels == label] for label in np.unique(labels)]
        if min(len(np.unique(group, axis=0)) for group in groups) >= fewest:
            splits.append(groups)
    best = min(splits, key=lambda groups: _log_volume(groups) + _GAIN * len(groups))
    return [_frame_around(group, prior) for group in best]


def _log_volume(groups: list[Array]) -> float:
    return float(logsumexp([-Shape.fit(group).log_density(group).mean() for group in groups]))


def _cut_at_gaps(points: Array, fewest: int) -> Iterator[list[Array]]:
    """The whole, and then one more cut at a time, where a coordinate has its widest gap."""
    groups = [points]
    yield groups
    while len(groups) < _MOST_PIECES:
        cuts = [_widest_gap(group, fewest) for group in groups]
        index = int(np.argmax([width for width, _ in cuts]))
        group, below = groups[index], cuts[index][1]
        if below.all():
            return
        groups = [*groups[:index], group[below], group[~below], *groups[index + 1 :]]
        yield groups


def _widest_gap(points: Array, fewest: int) -> tuple[float, Array]:
    """Its share of its coordinate's range, and which points lie below it."""
    ordered = np.sort(points, axis=0)
    gaps = np.diff(ordered, axis=0) / np.maximum(np.ptp(points, axis=0), 1e-300)
    gaps[: fewest - 1] = gaps[max(len(points) - fewest, 0) :] = 0.0
    row, column = np.unravel_index(gaps.argmax(), gaps.shape)
    width = float(gaps[row, column])
    return width, (points[:, column] <= ordered[row, column]) | (width < _GAP)


def _clusters(points: Array, count: int, rng: Rng) -> Array:
    scaled = (points - points.mean(axis=0)) / np.maximum(points.std(axis=0), 1e-300)
    seed = int(rng.integers(2**31))
    mixture = GaussianMixture(
        count, tol=0.01, reg_covar=1e-9, n_init=2, init_params="k-means++", random_state=seed
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # any clustering is valid here
        return np.asarray(mixture.fit(scaled[:1000]).predict(scaled))
