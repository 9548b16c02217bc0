"""Posterior averages of a link's variances, for a level with a handful of runs.

A variance's mode collapses to zero when there are few runs, so it is averaged instead.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.special import ndtri, softmax
from scipy.stats import qmc

from nroy.arrays import Array
from nroy.emulators.gp.hyperparameters import Model

MOST_RUNS = 60
"""With more runs than this, the mode serves."""

_DRAWS, _ROUNDS = 256, 3
MOMENT = 0.75
"""A variance v is averaged as E[v^MOMENT]^(1 / MOMENT). The plain mean is ruled by the far tail."""

SHARED = 0
"""The parameter that multiplies every part of a link's change."""


def averaged(model: Model, mode: Array, amplitudes: Sequence[int]) -> Array:
    """The parameters, with each amplitude moved to its posterior average.

    Var(D) is linear in each amplitude's exponential. The average is by adaptive importance
    sampling on a fixed low-discrepancy sequence, so it is the same every time.
    """
    count, index = len(model.residuals), [SHARED, *amplitudes]
    if count > MOST_RUNS:
        return mode
    without = mode.copy()
    without[index] = -200.0
    without[SHARED] = 0.0
    fixed = model.variance(without)
    parts = np.empty((len(amplitudes), count, count))
    for part, i in zip(parts, amplitudes, strict=True):
        alone = without.copy()
        alone[i] = 10.0
        part[:] = (model.variance(alone) - fixed) * np.exp(-10.0)

    shared = _shared(model, amplitudes)
    means, sds = (values[index] for values in model.prior_moments)
    normal = _normal_draws(len(index))
    centre, root = mode[index], np.diag(0.7 * sds)
    for round_ in range(_ROUNDS):
        steps = normal if round_ == _ROUNDS - 1 else normal[:_DRAWS]
        draws = centre + steps @ root.T
        logs = draws[:, 1:] + draws[:, :1] * shared
        variances = fixed + np.tensordot(np.exp(logs), parts, 1)
        prior = -(((draws - means) / sds) ** 2).sum(axis=1) / 2
        weights = softmax(_log_density(model.residuals, variances) + prior + (steps**2).sum(1) / 2)
        centre = weights @ draws
        spread = (draws - centre).T * weights @ (draws - centre)
        root = np.linalg.cholesky(1.3 * spread + 0.1 * root @ root.T)

    parameters: Array = mode.copy()
    parameters[SHARED] = centre[0]
    parameters[index[1:]] = np.log(weights @ np.exp(MOMENT * logs)) / MOMENT - centre[0] * shared
    return parameters


def before_any_run(model: Model) -> Array:
    """The prior's medians, with the shared amplitude one sd higher."""
    means, sds = model.prior_moments
    return np.asarray(means + sds * (np.arange(len(means)) == SHARED))


def _shared(model: Model, amplitudes: Sequence[int]) -> Array:
    """Whether each amplitude is multiplied by the shared one."""
    exponents = np.vstack([model.term_variances.exponents, model.residual_variance.exponents])
    return np.asarray(exponents[:, SHARED] @ exponents[:, list(amplitudes)] > 0)


@cache
def _normal_draws(width: int) -> Array:
    return np.asarray(ndtri(qmc.Sobol(width, rng=0).random(_DRAWS * 4)))


def _log_density(residuals: Array, variances: Array) -> Array:
    """Normal log densities for a stack of covariances, each bordered by the residuals.

    The last row of a bordered matrix's Cholesky factor holds the whitened residuals.
    """
    count = len(residuals)
    bordered = np.full((len(variances), count + 1, count + 1), 1e300)
    bordered[:, :count, :count] = variances * (1 + 1e-10 * np.eye(count))
    bordered[:, count, :count] = residuals
    factors = np.linalg.cholesky(bordered)
    pivots = np.einsum("kii->ki", factors)[:, :count]
    density: Array = -np.log(pivots).sum(axis=1) - (factors[:, count, :count] ** 2).sum(axis=1) / 2
    return density
