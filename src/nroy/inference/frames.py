"""Coordinates in which a sampler starts at the size of the region, however small that is.

A frame maps the sampler's cube onto the inputs, with density q. Sampling prior * L / sum(q) in
each frame, and pooling, gives the posterior whatever the frames are: they only save work.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from scipy.special import logsumexp
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from nroy.arrays import Array, Rng
from nroy.inference.prior import Prior
from nroy.matching.shapes import Shape

_MOST_PIECES = 8
_GAIN = 0.5  # in log volume, for which one more piece is worth its own run
_GAP = 0.05  # of a coordinate's range: far more than chance leaves empty
_QUANTILES = (0.0, 0.03, 0.15, 0.5, 0.85, 0.97, 1.0)
_TAIL, _REACH = 0.01, 0.2  # each tail's mass, and its scale as a share of the histogram's width
_SHARES = _TAIL + (1 - 2 * _TAIL) * np.array(_QUANTILES)


class Frame(Protocol):
    def quantile(self, probabilities: Array, /) -> Array: ...

    def cdf(self, moving: Array, /) -> Array: ...

    def log_density(self, moving: Array, /) -> Array: ...


@dataclass(frozen=True, eq=False)
class Spread:
    """A histogram between some knots, with an exponential tail on each side."""

    knots: Array

    @classmethod
    def of(cls, values: Array, weights: Array) -> Self:
        knots = np.quantile(values, _QUANTILES, weights=weights, method="inverted_cdf")
        return cls(knots + (1e-3 * np.ptp(knots) + 1e-15) * (np.array(_QUANTILES) - 0.5))

    @property
    def _reach(self) -> float:
        return _REACH * float(np.ptp(self.knots))

    def _beyond(self, values: Array) -> tuple[Array, Array]:
        below, above = self.knots[0] - values, values - self.knots[-1]
        return np.maximum(below, 0) / self._reach, np.maximum(above, 0) / self._reach

    def quantile(self, probability: Array) -> Array:
        below, above = (
            np.log(np.clip(p / _TAIL, 1e-15, 1)) for p in (probability, 1 - probability)
        )
        return np.asarray(
            np.interp(probability, _SHARES, self.knots) + self._reach * (below - above)
        )

    def cdf(self, values: Array) -> Array:
        below, above = (np.expm1(-distance) for distance in self._beyond(values))
        return np.asarray(np.interp(values, self.knots, _SHARES) + _TAIL * (below - above))

    def log_density(self, values: Array) -> Array:
        heights = np.pad(
            np.diff(_SHARES) / np.diff(self.knots), 1, constant_values=_TAIL / self._reach
        )
        return np.asarray(
            np.log(heights)[np.searchsorted(self.knots, values)] - sum(self._beyond(values))
        )


@dataclass(frozen=True, eq=False)
class Piece:
    """Part of a region, straightened, with each coordinate then spread independently."""

    shape: Shape
    spreads: tuple[Spread, ...]

    @classmethod
    def around(cls, points: Array, prior: Prior) -> Self:
        """Each coordinate leans towards its own prior, as far as 50 points can show the way."""
        shape, spreads = Shape.fit(points), []
        for one, values, residuals in zip(
            prior.marginals, points.T, shape.straighten(points).T, strict=True
        ):
            density = np.exp(one.log_density(values)) + 1e-300
            weights = np.minimum(density / density.mean(), len(points) / 50) + 0.05
            spreads.append(Spread.of(residuals, weights))
        return cls(shape, tuple(spreads))

    def _straightened(self, moving: Array) -> Iterator[tuple[Spread, Array]]:
        return zip(self.spreads, self.shape.straighten(moving).T, strict=True)

    def quantile(self, probabilities: Array) -> Array:
        pairs = zip(self.spreads, probabilities.T, strict=True)
        return self.shape.bend(np.column_stack([spread.quantile(p) for spread, p in pairs]))

    def cdf(self, moving: Array) -> Array:
        return np.column_stack([spread.cdf(x) for spread, x in self._straightened(moving)])

    def log_density(self, moving: Array) -> Array:
        return np.asarray(sum(spread.log_density(x) for spread, x in self._straightened(moving)))


def pieces(points: Array, prior: Prior, rng: Rng) -> list[Piece]:
    """Frames around a uniform sample of a region: one for each part that is worth its own."""
    fewest = 4 * points.shape[1] + 20
    splits = list(_cut_at_gaps(points, fewest))
    for count in range(2, _MOST_PIECES + 1):
        labels = _clusters(points, count, rng)
        groups = [points[labels == label] for label in np.unique(labels)]
        if min(len(np.unique(group, axis=0)) for group in groups) >= fewest:
            splits.append(groups)
    best = min(splits, key=lambda groups: _log_volume(groups) + _GAIN * len(groups))
    return [Piece.around(group, prior) for group in best]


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
