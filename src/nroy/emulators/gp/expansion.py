"""A level's adjusted mean and variance, laid out for one compiled pass over blocks of points.

The mean is a sum, over the stages, of polynomial terms and of correlations with fixed centres.
The same terms and correlations give Cov(D, f), and so the variance.
"""

from typing import NamedTuple

import numpy as np

from nroy.arrays import Array
from nroy.emulators.gp.correlations import Correlation
from nroy.emulators.gp.kernel import BELOW, fill_correlations, fill_terms
from nroy.numerics.adjustment import JITTER
from nroy.numerics.compiling import compiled
from nroy.numerics.lapack import solve_lower

_BLOCK = 128  # points at a time, so that their distances to the runs stay in the cache


class Expansion(NamedTuple):
    """The stages' terms, and their centres, are stacked; the edges say where each stage's begin."""

    stretches: Array  # a row for each stage: the square roots of its precisions
    families: Array  # each stage's correlation, in two parts
    shapes: Array
    odds: Array  # a row for each stage, of zeros unless its correlation is ANOVA
    carried: Array  # for each stage, the share of the mean below that it starts from
    term_edges: Array
    terms: Array
    coefficients: Array  # a row for each level: what each term adds to the mean of the one below
    centre_edges: Array
    centres: Array  # in the form that `kernel.as_centres` gives
    weights: Array  # as `coefficients`, for the correlation with each centre
    term_variances: Array  # each term's part in the prior variance
    residual_variance: float
    loadings: Array  # a row for each run: each term's part in Cov(D, f)
    runs: Array  # each centre's run
    shares: Array  # its correlation's part in Cov(D, f); 0 for a centre that is no run
    factor: Array  # of Var(D)


@compiled
def evaluate(
    expansion: Expansion, x: Array, centre: Array, stretch: Array, with_variance: bool
) -> tuple[Array, Array]:
    """At the scaled points (x - centre) stretch: each level's mean, and the top's variance."""
    block = min(_BLOCK, 16 * (len(x) // 16 + 1))
    return in_blocks(expansion, x, centre, stretch, with_variance, block)


@compiled
def in_blocks(
    expansion: Expansion, x: Array, centre: Array, stretch: Array, with_variance: bool, block: int
) -> tuple[Array, Array]:
    count, stages = len(x), len(expansion.families)
    means, variance = np.empty((stages, count)), np.empty(count if with_variance else 0)
    features = np.ones((len(centre) + 2, block))
    correlations = np.empty((len(expansion.centres), block))
    values = np.empty((len(expansion.terms), block))
    mean, step = np.empty(block), np.empty(block)
    for start in range(0, count, block):
        size = min(block, count - start)
        for j in range(len(centre)):
            column, middle, factor = features[j], centre[j], stretch[j]
            for b in range(size):
                column[b] = (x[start + b, j] - middle) * factor
        mean[:] = 0.0
        for stage in range(stages):
            for b in range(block):
                features[BELOW, b] = 0.5 * mean[b]
                mean[b] *= expansion.carried[stage]
            _basis(expansion, stage, features, values, correlations)
            terms, centres = expansion.term_edges[stage + 1], expansion.centre_edges[stage + 1]
            np.dot(expansion.coefficients[stage][:terms], values[:terms], step)
            mean += step
            if centres:
                np.dot(expansion.weights[stage][:centres], correlations[:centres], step)
                mean += step
            for b in range(size):
                means[stage, start + b] = mean[b]
        if with_variance:
            _variance(expansion, values, correlations, step)
            for b in range(size):
                variance[start + b] = step[b]
    return means, variance


@compiled
def _basis(
    expansion: Expansion, stage: int, features: Array, values: Array, correlations: Array
) -> None:
    """Fill in one stage's rows of the terms' `values` and of the `correlations`."""
    start, end = expansion.term_edges[stage], expansion.term_edges[stage + 1]
    fill_terms(features, expansion.terms[start:end], values[start:end])
    start, end = expansion.centre_edges[stage], expansion.centre_edges[stage + 1]
    family = Correlation(expansion.families[stage], expansion.shapes[stage])
    centres, stretch = expansion.centres[start:end], expansion.stretches[stage]
    own = correlations[start:end]
    fill_correlations(centres, features, stretch, family, expansion.odds[stage], own)


@compiled
def _variance(expansion: Expansion, values: Array, correlations: Array, variance: Array) -> None:
    block = len(variance)
    prior = np.full(block, expansion.residual_variance)
    for t in range(len(values)):
        weight, row = expansion.term_variances[t], values[t]
        for b in range(block):
            prior[b] += weight * row[b] * row[b]
    resolved = np.zeros(block)
    if len(expansion.factor):
        if block == 1:
            cross = np.dot(expansion.loadings, values.reshape(-1)).reshape(-1, 1)
        else:
            cross = np.dot(expansion.loadings, values)
        for i in range(len(correlations)):
            share, row, total = expansion.shares[i], correlations[i], cross[expansion.runs[i]]
            for b in range(block):
                total[b] += share * row[b]
        solve_lower(expansion.factor, cross)
        for i in range(len(cross)):
            row = cross[i]
            for b in range(block):
                resolved[b] += row[b] * row[b]
    for b in range(block):
        variance[b] = max(prior[b] - resolved[b], JITTER * prior[b])
