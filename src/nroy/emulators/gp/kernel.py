"""The prior covariance of a polynomial plus a correlated residual.

Its compiled parts serve the likelihood and the predictions too. They take `columns`, which is the
features transposed, so that each point's loop runs over adjacent memory.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from nroy.arrays import Array
from nroy.emulators.gp.anova import fill_anova
from nroy.emulators.gp.correlations import ANOVA, Correlation, correlate_in_place
from nroy.numerics.compiling import compiled

BELOW, ONE = -2, -1
"""The last two features: half the mean of the level below, and a constant."""

CUBIC, QUARTIC = -3, -4
"""In place of a term's second feature: the term is this Legendre polynomial of its first."""


@dataclass(frozen=True, eq=False)
class Kernel:
    """k(x, x') = sum_t v_t g_t(x) g_t(x') + sigma^2 r(sum_i precision_i (x_i - x'_i)^2).

    Each term g_t is the product of two features, or a cubic or a quartic in one.
    """

    terms: Array
    term_variances: Array
    precisions: Array
    residual_variance: float
    correlation: Correlation
    odds: Array = field(default_factory=lambda: np.empty(0))  # by feature, if it is ANOVA

    def __post_init__(self) -> None:
        wanted = len(self.precisions) * (self.correlation == ANOVA)
        assert len(self.odds) == wanted, "an ANOVA kernel has odds for each of its precisions"

    def matrix(self, one: Array, other: Array) -> Array:
        """Between two sets of features, each with a row for each point."""
        stretch, correlations = np.sqrt(self.precisions), np.empty((len(one), len(other)))
        columns = np.ascontiguousarray(other.T)
        centres = as_centres(one, stretch)
        fill_correlations(centres, columns, stretch, self.correlation, self.odds, correlations)
        weighted = evaluate_terms(one, self.terms).T * self.term_variances[:, None]
        values = evaluate_terms(other, self.terms).T
        return covariance(weighted, values, correlations, float(self.residual_variance))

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


def as_features(x: Array, below: Array | float = 0.0) -> Array:
    features = np.empty((len(x), x.shape[1] + 2))
    features[:, :BELOW] = x
    features[:, BELOW] = 0.5 * below
    features[:, ONE] = 1.0
    return features


def evaluate_terms(features: Array, terms: Array) -> Array:
    """With a row for each point."""
    values = np.empty((len(terms), len(features)))
    fill_terms(np.ascontiguousarray(features.T), np.ascontiguousarray(terms), values)
    return values.T


@compiled
def covariance(weighted: Array, values: Array, correlations: Array, residual: float) -> Array:
    """From v_t g_t at some points and g_t at others, each with a row for each term."""
    total: Array = np.dot(weighted.T, values)
    flat, added = total.reshape(-1), correlations.reshape(-1)
    for i in range(flat.size):
        flat[i] += residual * added[i]
    return total


@compiled
def fill_terms(columns: Array, terms: Array, values: Array) -> None:
    for t in range(len(terms)):
        first, product = columns[terms[t, 0]], values[t]
        if terms[t, 1] >= BELOW:
            second = columns[terms[t, 1]]
            for b in range(len(product)):
                product[b] = first[b] * second[b]
        else:
            for b in range(len(product)):
                product[b] = _legendre(first[b], terms[t, 1] == CUBIC)


@compiled
def _legendre(x: float, cubic: bool) -> float:
    """Over the range of a uniform feature of sd 0.5, on which it lies between -1 and 1."""
    u: float = x * (4 / 3) ** 0.5
    return u * (5 * u * u - 3) / 2 if cubic else (u * u * (35 * u * u - 30) + 3) / 8


@compiled
def as_centres(features: Array, stretch: Array) -> Array:
    """[-2 c, 1, |c|^2] for each stretched point c. Times [x, |x|^2, 1], that is |x - c|^2."""
    count, width = features.shape
    centres = np.ones((count, width + 2))
    for i in range(count):
        norm = 0.0
        for j in range(width):
            stretched = features[i, j] * stretch[j]
            centres[i, j] = -2 * stretched
            norm += stretched * stretched
        centres[i, width + 1] = norm
    return centres


@compiled
def fill_correlations(
    centres: Array, columns: Array, stretch: Array, family: Correlation, odds: Array, out: Array
) -> None:
    """With a row for each centre, and a column for each point."""
    if odds.any():
        fill_anova(centres, columns, stretch, odds, out)
    else:
        fill_squared_distances(centres, columns, stretch, out)
        correlate_in_place(out.reshape(-1), family)


@compiled
def fill_squared_distances(centres: Array, columns: Array, stretch: Array, squared: Array) -> None:
    """With a row for each centre, and a column for each point."""
    if not squared.size:
        return
    width, count = columns.shape
    lifted = np.empty((width + 2, count))
    lifted[width], lifted[width + 1] = 0.0, 1.0
    norms = lifted[width]
    for j in range(width):
        factor, column, stretched = stretch[j], columns[j], lifted[j]
        for b in range(count):
            stretched[b] = column[b] * factor
            norms[b] += stretched[b] * stretched[b]
    np.dot(centres, lifted, squared)
