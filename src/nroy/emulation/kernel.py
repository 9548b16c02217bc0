"""The prior covariance of a polynomial plus a correlated residual."""

from dataclasses import dataclass, replace

import numpy as np

from nroy.arrays import Array
from nroy.emulation.compiled import MATERN, correlate

BELOW, ONE = -2, -1
"""The last two columns of the features: half the mean of the level below, and a constant."""


@dataclass(frozen=True, eq=False)
class Kernel:
    """k(x, x') = sum_t v_t g_t(x) g_t(x') + sigma^2 r(sum_i precision_i (x_i - x'_i)^2).

    Each term g_t is the product of two columns of the features.
    """

    terms: Array
    term_variances: Array
    precisions: Array
    residual_variance: float
    power: float

    def matrix(self, rows: Array, columns: Array) -> Array:
        stretch = np.sqrt(self.precisions)
        covariance = correlate(squared_distances(rows * stretch, columns * stretch), self.power)
        covariance *= self.residual_variance
        weighted = evaluate_terms(rows, self.terms) * self.term_variances
        covariance += weighted @ evaluate_terms(columns, self.terms).T
        return covariance

    def diagonal(self, features: Array) -> Array:
        squares = evaluate_terms(features, self.terms) ** 2
        variance: Array = squares @ self.term_variances + self.residual_variance
        return variance

    def times(self, factor: float) -> "Kernel":
        return replace(
            self,
            term_variances=self.term_variances * factor,
            residual_variance=self.residual_variance * factor,
        )

    @property
    def family(self) -> str:
        names = {2.0: "gaussian", MATERN: "matern52"}
        return names.get(self.power, f"power {self.power:g}")


def as_features(x: Array, below: Array | float = 0.0) -> Array:
    features = np.empty((len(x), x.shape[1] + 2))
    features[:, :BELOW] = x
    features[:, BELOW] = 0.5 * below
    features[:, ONE] = 1.0
    return features


def evaluate_terms(features: Array, terms: Array) -> Array:
    columns = np.ascontiguousarray(features.T)
    return np.transpose(columns[terms[:, 0]] * columns[terms[:, 1]])


def as_centres(points: Array) -> Array:
    """[-2 c, 1, |c|^2], whose product with [x, |x|^2, 1] is |x - c|^2."""
    centres = np.ones((len(points), points.shape[1] + 2))
    centres[:, :-2] = -2 * points
    centres[:, -1] = np.einsum("ij,ij->i", points, points)
    return centres


def squared_distances(rows: Array, columns: Array) -> Array:
    lifted = np.ones((len(columns), columns.shape[1] + 2))
    lifted[:, :-2] = columns
    lifted[:, -2] = np.einsum("ij,ij->i", columns, columns)
    squared: Array = as_centres(rows) @ lifted.T
    return squared
