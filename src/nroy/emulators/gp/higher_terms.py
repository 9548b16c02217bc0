"""Cubic and quartic terms in single inputs, for runs that clearly show them.

One correlated residual needs very many runs to follow a bend in each of many inputs. Terms follow
them with few, but cost accuracy where they are not needed, so they must earn their place.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from nroy.arrays import Array
from nroy.emulators.gp.hyperparameters import Fit, LogLinear
from nroy.emulators.gp.kernel import CUBIC, QUARTIC, evaluate_terms
from nroy.numerics.adjustment import Adjustment, factorise

CLEAR_GAIN = 3.0
"""In log density. It is asked of the terms alone, and again once everything is refitted."""

_MEAN, _SD = -3.0, 3.0  # of the log of a degree's variance, over that of the same input's square
_TRIED = _MEAN + _SD * np.linspace(-2, 2, 9)
_FURTHEST = 1.25  # evenly spread runs reach 0.87; beyond this, a few would decide a quartic


def with_higher_terms(fit: Fit) -> Fit | None:
    """A start for a fit with each degree that promises a clear gain, if any does."""
    model, start = fit.model, fit
    first, second = model.terms.T
    even = np.abs(model.features[:, first]).max(axis=0) <= _FURTHEST
    squares = np.flatnonzero((first == second) & (first >= 0) & even)
    if not len(squares):
        return None
    adjustment = Adjustment(factorise(model.variance(fit.parameters)))
    residuals = adjustment.whiten(model.residuals)
    sds = np.sqrt(model.term_variances(fit.parameters)[squares])
    for degree in (CUBIC, QUARTIC):
        terms = np.column_stack([first[squares], np.full(len(squares), degree)])
        gains = _gains(adjustment.whiten(evaluate_terms(model.features, terms) * sds), residuals)
        if gains.max() > CLEAR_GAIN:
            start = _extended(start, terms, squares, float(_TRIED[gains.argmax()]))
    return None if start is fit else start


def _gains(basis: Array, residuals: Array) -> Array:
    """In log density, from adding each multiple of basis basis^T to a unit variance."""
    directions, sizes, _ = np.linalg.svd(basis, full_matrices=False)
    added = np.exp(_TRIED)[:, None] * sizes**2
    explained = (residuals @ directions) ** 2 * added / (1 + added)
    return np.asarray((explained - np.log1p(added)).sum(axis=1) / 2)


def _extended(fit: Fit, terms: Array, squares: Array, log_share: float) -> Fit:
    """With `terms`, whose variances are those of the `squares` times one new parameter."""
    model = fit.model.with_parameters([_MEAN], [_SD])
    old, new = model.term_variances, model.term_variances[squares]
    new.exponents[:, -1] = 1.0
    variances = LogLinear(
        np.append(old.constants, new.constants), np.vstack([old.exponents, new.exponents])
    )
    model = replace(model, terms=np.vstack([model.terms, terms]), term_variances=variances)
    return Fit(model, np.append(fit.parameters, log_share), np.inf, block_diag(fit.covariance, 1))
