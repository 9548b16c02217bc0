"""The normal likelihood of a kernel's runs and its gradient, compiled."""

import numpy as np

from nroy.arrays import Array
from nroy.emulators.gp.anova import anova_traces, fill_anova
from nroy.emulators.gp.correlations import ANOVA, Correlation, correlate_in_place, decay_rate
from nroy.emulators.gp.kernel import as_centres, covariance, fill_squared_distances
from nroy.numerics.adjustment import JITTER
from nroy.numerics.compiling import compiled
from nroy.numerics.lapack import invert

IMPOSSIBLE = 1e12


@compiled
def _layout(terms: int, width: int, family: Correlation) -> tuple[bool, int, int]:
    """Whether there are odds, and where in `values` they start and the residual variance is."""
    anova = family.family == ANOVA.family
    return anova, terms + width, terms + width + anova * width


@compiled
def assembled(
    values: Array,
    basis: Array,
    features: Array,
    family: Correlation,
    known: Array,
    inherited: Array,
) -> tuple[Array, Array, Array]:
    """The runs' variance K, their residuals' correlation, and unless that is ANOVA its decay.

    `values` holds the terms' variances, the features' precisions and any odds, the residual
    variance, and then any number of nuggets for every run. `basis` has a row for each term.
    `inherited` is added to K unless it is empty.
    """
    terms, count = basis.shape
    anova, middle, last = _layout(terms, features.shape[1], family)
    stretch, correlation = np.sqrt(values[terms:middle]), np.empty((count, count))
    centres, rate = as_centres(features, stretch), np.empty((0, 0))
    if anova:
        fill_anova(centres, features.T.copy(), stretch, values[middle:last], correlation)
    else:
        fill_squared_distances(centres, features.T.copy(), stretch, correlation)
        rate = decay_rate(correlation, family)
        correlate_in_place(correlation.reshape(-1), family)
    total = covariance(basis * values[:terms].reshape(terms, 1), basis, correlation, values[last])
    if inherited.size:
        total += inherited
    for i in range(count):
        total[i, i] += known[i] + values[last + 1 + i :: count].sum()
    return total, correlation, rate


@compiled
def misfit(
    values: Array,
    basis: Array,
    features: Array,
    family: Correlation,
    residuals: Array,
    known: Array,
    inherited: Array,
) -> tuple[float, Array]:
    """Minus the log likelihood, and its gradient in the logs of `values`.

    The gradient is -tr(W dK) / 2, with W = a a^T - K^-1 and a = K^-1 r.
    """
    terms, count = basis.shape
    anova, middle, last = _layout(terms, features.shape[1], family)
    stretched, odds = features * np.sqrt(values[terms:middle]), values[middle:last]
    weights, correlation, rate = assembled(values, basis, features, family, known, inherited)
    for i in range(count):
        weights[i, i] *= 1 + 10 * JITTER
    solved, trace = residuals.copy(), np.zeros(len(values))
    definite, half_log = invert(weights, solved)
    if not definite:
        return IMPOSSIBLE, trace
    for i in range(count):
        row, factor = weights[i], solved[i]
        for j in range(count):
            row[j] = factor * solved[j] - row[j]

    trace[:terms] = (np.dot(basis, weights) * basis).sum(axis=1) * values[:terms]
    for k in range(last + 1, len(values)):
        i = (k - last - 1) % count
        trace[k] = weights[i, i] * values[k]
    _multiply(weights, correlation)
    ones = np.ones(count)
    trace[last] = np.dot(weights, ones).sum() * values[last]
    for i in range(count):
        weights[i, i] = 0.0
    if anova:
        by_precision, by_odds = anova_traces(stretched, odds, weights)
        trace[terms:middle], trace[middle:last] = (
            values[last] * by_precision,
            values[last] * by_odds,
        )
    else:
        _multiply(weights, rate)
        apart = stretched * np.dot(weights, ones).reshape(count, 1) - np.dot(weights, stretched)
        trace[terms:last] = -2 * values[last] * _column_products(apart, stretched)
    return np.dot(residuals, solved) / 2 + half_log, -trace / 2


@compiled
def _multiply(total: Array, matrix: Array) -> None:
    out, other = total.reshape(-1), matrix.reshape(-1)
    for i in range(out.size):
        out[i] *= other[i]


@compiled
def _column_products(one: Array, other: Array) -> Array:
    products = np.zeros(one.shape[1])
    for i in range(len(one)):
        for j in range(len(products)):
            products[j] += one[i, j] * other[i, j]
    return products
