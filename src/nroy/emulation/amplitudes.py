"""Posterior averages of a link's variances, for a level with a handful of runs.

A variance's mode collapses to zero when there are few runs, so it is averaged instead.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri, softmax
from scipy.stats import qmc

from nroy.arrays import Array
from nroy.emulation.hyperparameters import Model

MOST_RUNS = 60
"""With more runs than this, the mode serves."""

_DRAWS, _ROUNDS = 256, 3
MOMENT = 0.5


def averaged(model: Model, mode: Array, amplitudes: Sequence[int]) -> Array:
    """The parameters, with each amplitude moved to the square of its sd's posterior mean.

    Var(D) is linear in each amplitude's exponential. The average is by adaptive importance
    sampling on a fixed low-discrepancy sequence, so it is the same every time.
    """
    count, index = len(model.residuals), list(amplitudes)
    if count > MOST_RUNS:
        return mode
    without = mode.copy()
    without[index] = -200.0
    fixed = model.variance(without)
    parts = np.empty((len(index), count, count))
    for part, i in zip(parts, index, strict=True):
        alone = without.copy()
        alone[i] = mode[i] + 10
        part[:] = (model.variance(alone) - fixed) * np.exp(-alone[i])

    means, sds = (values[index] for values in model.prior_moments)
    normal = ndtri(qmc.Sobol(len(index), rng=0).random(_DRAWS * 4))
    centre, root = mode[index], np.diag(0.7 * sds)
    for round_ in range(_ROUNDS):
        steps = normal if round_ == _ROUNDS - 1 else normal[:_DRAWS]
        draws = centre + steps @ root.T
        variances = fixed + np.tensordot(np.exp(draws), parts, 1)
        prior = -(((draws - means) / sds) ** 2).sum(axis=1) / 2
        weights = softmax(_log_density(model.residuals, variances) + prior + (steps**2).sum(1) / 2)
        centre = weights @ draws
        spread = (draws - centre).T * weights @ (draws - centre)
        root = np.linalg.cholesky(1.3 * spread + 0.1 * root @ root.T)

    parameters = mode.copy()
    parameters[index] = np.log(weights @ np.exp(MOMENT * draws)) / MOMENT
    return parameters


def prior_average(model: Model, amplitudes: Sequence[int]) -> Array:
    """The same average before any run, which for a log-normal has a closed form."""
    means, sds = model.prior_moments
    return means + np.isin(np.arange(len(means)), amplitudes) * MOMENT * sds**2 / 2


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
