"""Densities fitted to a population, so that new points can be proposed where it lives."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import lapack
from scipy.special import logsumexp

from nroy.arrays import Array, Rng

_QUANTILES = np.array([0.0, 0.03, 0.15, 0.5, 0.85, 0.97, 1.0])
_REACH = 0.2  # the scale of a histogram's tails, as a share of its width
_TAIL = 0.001  # the mass of each tail, where proposals beyond the points are mostly refused
_MOST_CURVED = 10  # coordinates, whose products may enter a trend
_MOST_CLUSTERS = 8


@dataclass(frozen=True, eq=False)
class _Trend:
    """One coordinate as a polynomial in others. Each term is a product of two columns."""

    column: int
    terms: Array
    coefficients: Array

    def __call__(self, lifted: Array) -> Array:
        return np.asarray(self.coefficients @ (lifted[self.terms[:, 0]] * lifted[self.terms[:, 1]]))


@dataclass(frozen=True, eq=False)
class _Histograms:
    """Independent coordinates, each a histogram with an exponential tail on either side."""

    knots: Array  # a column for each coordinate

    @classmethod
    def fit(cls, values: Array) -> Self:
        knots = np.quantile(values, _QUANTILES, axis=0, method="inverted_cdf")
        apart = (1e-3 * np.ptp(knots, axis=0) + 1e-14) * (_QUANTILES[:, None] - 0.5)
        return cls(knots + apart)

    @cached_property
    def _shares(self) -> Array:
        return np.asarray(_TAIL + (1 - 2 * _TAIL) * _QUANTILES)

    @cached_property
    def _reach(self) -> Array:
        return np.asarray(_REACH * np.ptp(self.knots, axis=0))

    def _beyond(self, values: Array) -> tuple[Array, Array]:
        below, above = self.knots[0] - values, values - self.knots[-1]
        return np.maximum(below, 0) / self._reach, np.maximum(above, 0) / self._reach

    def quantile(self, probabilities: Array) -> Array:
        below, above = (
            np.log(np.clip(p / _TAIL, 1e-15, 1)) for p in (probabilities, 1 - probabilities)
        )
        pairs = zip(probabilities.T, self.knots.T, strict=True)
        inner = np.column_stack([np.interp(p, self._shares, knots) for p, knots in pairs])
        return np.asarray(inner + self._reach * (below - above))

    def log_density(self, values: Array) -> Array:
        inner = np.diff(self._shares)[:, None] / np.maximum(np.diff(self.knots, axis=0), 1e-30)
        heights = np.log(np.vstack([_TAIL / self._reach, inner, _TAIL / self._reach]))
        cells = (values > self.knots[:, None]).sum(axis=0)
        below, above = self._beyond(values)
        return np.asarray((np.take_along_axis(heights, cells, 0) - below - above).sum(axis=1))


@dataclass(frozen=True, eq=False)
class Straightening:
    """Each coordinate in turn, less a trend in those before it.

    Taking the trends away straightens a thin or curved set, and leaves volumes as they are.
    """

    centre: Array
    trends: tuple[_Trend, ...]

    @classmethod
    def fit(cls, points: Array) -> Self:
        centre = points.mean(axis=0)
        lifted = _lifted(points - centre)
        order = lapack.dpstrf(covariance(points), tol=0.0)[1] - 1  # the freest inputs first
        trends = (_trend(lifted, column, order[:turn]) for turn, column in enumerate(order))
        return cls(centre, tuple(trend for trend in trends if trend))

    def straighten(self, points: Array) -> Array:
        residuals: Array = points - self.centre
        lifted = _lifted(residuals)
        for trend in self.trends:
            residuals[:, trend.column] -= trend(lifted)
        return residuals

    def bend(self, residuals: Array) -> Array:
        lifted = _lifted(residuals)
        for trend in self.trends:  # what leaves the cube is refused anyway, so keep it finite
            lifted[trend.column] = np.clip(lifted[trend.column] + trend(lifted), -2, 2)
        return np.asarray(lifted[:-1].T + self.centre)


@dataclass(frozen=True, eq=False)
class Shape:
    """A density under which the straightened coordinates are independent."""

    straightening: Straightening
    residuals: _Histograms

    @classmethod
    def fit(cls, points: Array) -> Self:
        straightening = Straightening.fit(points)
        return cls(straightening, _Histograms.fit(straightening.straighten(points)))

    def quantile(self, probabilities: Array) -> Array:
        return self.straightening.bend(self.residuals.quantile(probabilities))

    def log_density(self, points: Array) -> Array:
        return self.residuals.log_density(self.straightening.straighten(points))

    def draw(self, count: int, rng: Rng) -> Array:
        return self.quantile(rng.random((count, len(self.straightening.centre))))


def _lifted(offsets: Array) -> Array:
    """A row for each coordinate, and then a row of ones."""
    return np.vstack([offsets.T, np.ones(len(offsets))])


def covariance(points: Array) -> Array:
    matrix = np.atleast_2d(np.cov(points.T))
    return np.asarray(matrix + np.diag(1e-12 * matrix.diagonal() + 1e-30))


def _trend(lifted: Array, column: int, before: Array) -> _Trend | None:
    """None, linear or quadratic, by the Bayesian information criterion."""
    values, count = lifted[column], lifted.shape[1]

    def regress(terms: Array) -> tuple[float, _Trend]:
        basis = lifted[terms[:, 0]] * lifted[terms[:, 1]]
        gram = basis @ basis.T
        gram += np.diag(1e-13 * gram.diagonal() + 1e-200)
        coefficients = np.linalg.solve(gram, basis @ values)
        left = np.mean((values - coefficients @ basis) ** 2) + 1e-40
        criterion = count * np.log(left) + len(terms) * np.log(count)
        return criterion, _Trend(column, terms, coefficients)

    linear = np.column_stack([np.append(before, -1), np.full(len(before) + 1, -1)])
    fits: list[tuple[float, _Trend | None]] = [(regress(linear[-1:])[0], None)]
    score, trend = regress(linear)
    effects = np.abs(trend.coefficients[:-1]) * lifted[before].std(axis=1)
    leading = before[np.argsort(-effects)[: min(_MOST_CURVED, int(np.sqrt(count / 3)))]]
    pairs = leading[np.column_stack(np.triu_indices(len(leading)))]
    fits += [(score, trend), regress(np.vstack([linear, pairs]))]
    return min(fits, key=lambda fit: fit[0])[1]


@dataclass(frozen=True, eq=False)
class Mixture:
    """Shapes fitted to clusters of a population. The last is fitted to all of it."""

    shares: Array
    shapes: tuple[Shape, ...]

    @classmethod
    def fit(cls, points: Array, clusters: int, rng: Rng) -> "Mixture":
        width, groups = points.shape[1], []
        if clusters > 1:
            labels = _k_means(points, clusters, rng)
            groups = [points[labels == label] for label in np.unique(labels)]
            groups = [group for group in groups if len(np.unique(group[:, 0])) > 4 * width + 8]
        shares = np.array([*map(len, groups), 0.1 * len(points)])
        return cls(shares / shares.sum(), tuple(map(Shape.fit, [*groups, points])))

    def draw(self, count: int, rng: Rng) -> Array:
        counts = rng.multinomial(count, self.shares)
        draws = [shape.draw(n, rng) for shape, n in zip(self.shapes, counts, strict=True)]
        return rng.permutation(np.vstack(draws))

    def log_density(self, points: Array) -> Array:
        logs = [shape.log_density(points) for shape in self.shapes]
        return np.asarray(logsumexp(logs, axis=0, b=self.shares[:, None]))


def clusters_for(points: Array) -> int:
    """As many as they can support."""
    return int(np.clip(len(points) // (25 * points.shape[1]), 2, _MOST_CLUSTERS))


def _k_means(points: Array, clusters: int, rng: Rng) -> Array:
    """The first centres are far apart, so that a small, separate piece gets one of its own."""
    norms, middles = (points**2).sum(axis=1), points[rng.integers(len(points), size=1)]
    while len(middles) < clusters:
        gaps = (norms[:, None] + (middles**2).sum(axis=1) - 2 * points @ middles.T).min(axis=1)
        weights = np.maximum(gaps, 1e-30) ** 2
        middles = np.vstack([middles, rng.choice(points, p=weights / weights.sum())])
    for _ in range(6):
        labels = ((middles**2).sum(axis=1) - 2 * points @ middles.T).argmin(axis=1)
        middles = np.array([points[labels == label].mean(axis=0) for label in np.unique(labels)])
    return np.asarray(labels)
