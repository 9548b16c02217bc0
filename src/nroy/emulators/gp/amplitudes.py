"""The posterior of a link's variances, over every kind of link, for a level with few runs.

A variance's mode collapses to zero when there are few runs, and a few runs cannot tell a simple
change from a wiggly one. So each kind's variances are drawn by importance sampling, on a fixed
low-discrepancy sequence, and the draws of all the kinds are weighed together.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np
import scipy
from scipy.special import ndtr, ndtri

from nroy.arrays import Array
from nroy.emulators.gp.hyperparameters import LogLinear, Model
from nroy.emulators.gp.kernel import evaluate_terms
from nroy.numerics.compiling import compiled

MOMENT = 0.75
"""A variance v is averaged as E[v^MOMENT]^(1 / MOMENT). The plain mean is ruled by the far tail."""

SHARED = 0
"""The parameter that multiplies every part of a link's change."""

_DRAWS = (128, 128, 256)  # in each round; all but the last only adapt the proposal
_JITTER = 1e-10  # a share of each run's variance: the far draws are nearly singular
_BIN = 0.05  # in the log of a ratio of variances: fine enough to place an sd to about 1%
_WIDENINGS = np.geomspace(1, 1e4, 50)


@dataclass(frozen=True, eq=False)
class Probes:
    """Typical points at which the level will be predicted."""

    features: Array
    cross: Array  # the inherited covariance of the runs with them
    variance: Array  # their own inherited variance


@dataclass(frozen=True, eq=False)
class Draws:
    """Of the parameters, with what each draw predicts for the change at the probes."""

    parameters: Array
    log_weights: Array  # their exponentials sum to the evidence, up to a constant
    means: Array
    variances: Array

    @classmethod
    def of(cls, model: Model, mode: Array, amplitudes: Sequence[int], probes: Probes) -> Self:
        """The shared parameter and the `amplitudes` are drawn, and the rest stay at the mode."""
        index, shared = [SHARED, *amplitudes], is_shared(model, amplitudes)
        parameters = np.tile(mode, (_DRAWS[-1], 1))
        parameters[:, index] = 0.0
        parts, diagonals = _parts(model, parameters[0], amplitudes, probes)
        unprobed = parts[:, :, : len(model.residuals) + 1].copy(), diagonals[:, :0].copy()
        middles, sds = model.prior_moments
        centre: Array = mode[index]
        root: Array = np.diag(0.7 * sds[index])
        for round_, count in enumerate(_DRAWS, start=1):
            steps = _normal_draws(len(index))[:count]
            parameters[:count, index] = draws = centre + steps @ root.T
            factors = np.ones_like(draws)
            factors[:, 1:] = np.exp(draws[:, 1:] + draws[:, :1] * shared)
            last = round_ == len(_DRAWS)
            logs, means, variances = _adjust(factors, *((parts, diagonals) if last else unprobed))
            logs -= (((parameters[:count] - middles) / sds) ** 2).sum(axis=1) / 2
            logs += (steps**2).sum(axis=1) / 2 + np.log(root.diagonal() / sds[index]).sum()
            if not last:
                weights = _normalised(logs)
                centre = weights @ draws
                spread = (draws - centre).T * weights @ (draws - centre)
                root = np.linalg.cholesky(1.3 * spread + 0.1 * root @ root.T)
        return cls(parameters, logs, means, variances)

    @classmethod
    def pooled(cls, kinds: Sequence[Self], chances: Sequence[float]) -> Self:
        """`chances` are the kinds' prior probabilities."""
        return cls(
            np.vstack([kind.parameters for kind in kinds]),
            np.concatenate(
                [k.log_weights + np.log(p) for k, p in zip(kinds, chances, strict=True)]
            ),
            np.vstack([kind.means for kind in kinds]),
            np.vstack([kind.variances for kind in kinds]),
        )

    @property
    def weights(self) -> Array:
        return _normalised(self.log_weights)

    def average(self, products: Sequence[Sequence[int]]) -> Array:
        """The parameters' means, but with each product's last factor set to give it its average."""
        weights = self.weights
        parameters: Array = weights @ self.parameters
        for *others, last in products:
            logs = self.parameters[:, [*others, last]].sum(axis=1)
            average = np.log(weights @ np.exp(MOMENT * logs)) / MOMENT
            parameters[last] = average - parameters[others].sum()
        return parameters

    def widening(self, mean: Array, variance: Array) -> float:
        """The factor on a prediction's sd with which 3 sd hold 99.73% of the whole posterior.

        Under each draw, the prediction's error has that draw's own variance, plus the square of
        the distance between their means.
        """
        ratios = (self.variances + (self.means - mean) ** 2) / variance
        bins = np.rint(np.log(ratios.clip(1e-2, 1e10) / 1e-2) / _BIN).astype(int)
        shares = np.bincount(bins.ravel(), np.repeat(self.weights, mean.size)) / mean.size
        sds = np.sqrt(1e-2 * np.exp(_BIN * np.arange(len(shares))))
        beyond = ndtr(-3 * _WIDENINGS[:, None] / sds) @ shares + 1e-300
        return float(np.interp(-np.log(ndtr(-3)), -np.log(beyond), _WIDENINGS))


def predicted(model: Model, parameters: Array, probes: Probes) -> tuple[Array, Array]:
    """The adjusted mean of the change at the probes, and the level's variance there."""
    _, means, variances = _adjust(np.ones((1, 1)), *_parts(model, parameters, [], probes))
    return means[0], variances[0]


def before_any_run(model: Model) -> Array:
    """The prior's medians, with the shared amplitude one sd higher."""
    means, sds = model.prior_moments
    return np.asarray(means + sds * (np.arange(len(means)) == SHARED))


def is_shared(model: Model, amplitudes: Sequence[int]) -> Array:
    """Whether each amplitude is multiplied by the shared one."""
    exponents = np.vstack([model.term_variances.exponents, model.residual_variance.exponents])
    return np.asarray(exponents[:, SHARED] @ exponents[:, list(amplitudes)] > 0)


def _normalised(logs: Array) -> Array:
    weights: Array = np.exp(logs - logs.max())
    return np.asarray(weights / weights.sum())


@cache
def _normal_draws(width: int) -> Array:
    return np.asarray(ndtri(scipy.stats.qmc.Sobol(width, rng=0).random(max(_DRAWS))))


def _parts(
    model: Model, parameters: Array, amplitudes: Sequence[int], probes: Probes
) -> tuple[Array, Array]:
    """[Var(D), D, Cov(D, f)] and Var(f) at the probes: what is fixed, then each amplitude's."""

    def split(values: LogLinear) -> Array:
        own = values.exponents[:, amplitudes].T > 0
        return np.asarray(np.vstack([~own.any(axis=0), own]) * values(parameters))

    count, features = len(model.residuals), np.vstack([model.features, probes.features])
    basis, kernel = evaluate_terms(features, model.terms), model.kernel(parameters)
    unit = replace(kernel.times(0.0), residual_variance=1.0)
    terms, residual = split(model.term_variances), split(model.residual_variance)
    parts = (basis[:count] * terms[:, None]) @ basis.T
    parts += residual[:, :, None] * unit.matrix(model.features, features)
    parts[:, np.arange(count), np.arange(count)] += sum(map(split, model.nuggets))
    assert model.inherited is not None
    parts[0] += np.hstack([model.inherited + np.diag(model.known), probes.cross])
    residuals = np.zeros((len(parts), count, 1))
    residuals[0, :, 0] = model.residuals
    diagonals = terms @ basis[count:].T ** 2 + residual
    diagonals[0] += probes.variance
    return np.concatenate([parts[:, :, :count], residuals, parts[:, :, count:]], axis=2), diagonals


@compiled
def _adjust(factors: Array, parts: Array, diagonals: Array) -> tuple[Array, Array, Array]:
    """For each row of factors on the parts: the runs' log density, and the probes' moments.

    It is Gaussian elimination, which adjusts by one run at a time.
    """
    count, flat = parts.shape[1], parts.reshape(len(parts), -1)
    densities, variances = np.zeros(len(factors)), np.zeros((len(factors), diagonals.shape[1]))
    means, total = np.zeros_like(variances), np.empty(parts.shape[1:])
    for d in range(len(factors)):
        np.dot(factors[d], flat, total.reshape(-1))
        least = _JITTER * np.diag(total[:, :count])
        for i in range(count):
            pivot = max(total[i, i], 0.0) + least[i]
            densities[d] -= (np.log(pivot) + total[i, count] ** 2 / pivot) / 2
            for j in range(i + 1, count):
                share, row, lower = total[i, j] / pivot, total[i, j:], total[j, j:]
                for k in range(len(row)):
                    lower[k] -= share * row[k]
            for p in range(means.shape[1]):
                cross = total[i, count + 1 + p]
                means[d, p] += cross * total[i, count] / pivot
                variances[d, p] -= cross * cross / pivot
        for p in range(means.shape[1]):
            prior = 0.0
            for j in range(len(parts)):
                prior += factors[d, j] * diagonals[j, p]
            variances[d, p] = max(prior + variances[d, p], _JITTER * prior)
    return densities, means, variances
