"""Sobol' indices of one output under the prior, by SciPy's estimators (Saltelli et al., 2010).

A and B are independent samples of the inputs, and AB_i is A with input i taken from B. Inputs that
depend on each other are taken from B together. Each of those also has a main index, by regression.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.stats import qmc, sobol_indices

from nroy.arrays import Array, Rng
from nroy.emulators.protocol import GroupEmulator
from nroy.inference.dependence import Regression
from nroy.inference.factors import Factor, Factors
from nroy.inference.prior import Prior
from nroy.inference.realisations import Realisations

NEGLIGIBLE = 0.01  # as a share of the variance
_SIZE, _REPEATS = 1024, 8  # points in a design, and designs, whose scatter is the sampling error
_REALISATIONS, _ANCHORS = 200, 384  # functions for the emulator's error, and points that fix each
_GRID, _BACKGROUNDS = 21, 256  # values along a main effect, and settings of the other inputs


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """An index has a column for each factor, and the rows: estimate, 2.5% and 97.5%."""

    main: Array
    total: Array  # of a factor that is not independent, that of its closure
    pairs: Array  # by independent set, the share of every interaction that involves both
    effects: list[tuple[Array, Array]]  # a varying input's unit coordinates, and E[f | x_i] there
    mean: float

    @property
    def verdicts(self) -> list[str]:
        return [
            "active" if low >= NEGLIGIBLE else "inactive" if high < NEGLIGIBLE else "unclear"
            for low, high in self.total[1:].T
        ]


def sensitivity(
    emulator: GroupEmulator, output: str, level: int, prior: Prior, factors: Factors, rng: Rng
) -> Sensitivity:
    def mean_at(points: Array) -> Array:
        values = emulator.mean(output, points.reshape(-1, points.shape[-1]), level)
        return emulator.transform(output).backward(values).reshape(points.shape[:-1])

    designs = np.array([_design(prior, factors, rng) for _ in range(_REPEATS)])
    values = np.array([mean_at(design) for design in designs])
    pooled, sample = np.concatenate(values, axis=1), np.concatenate(designs[:, :2], axis=1)
    tied = {
        one: Regression.on(one.inputs, prior.space, sample[0])
        for one in factors.every
        if not one.is_independent
    }
    effects = _main_effects(
        mean_at, prior, factors, tied, (np.concatenate(sample), pooled[:2].ravel()), rng
    )
    if emulator.is_constant(output) and not np.ptp(pooled):
        zero, width = np.zeros((3, len(factors.every))), len(factors.sets)
        return Sensitivity(zero, zero, np.zeros((width, width)), effects, float(pooled[0, 0]))

    def indices(design: Array, values: Array) -> Array:
        """By kind, function and factor."""
        twice = np.concatenate([values, values[:1]])  # SciPy fails on one function of one input
        found = _indices(twice)[:, :-1, [factors.closures.index(f.closure) for f in factors.every]]
        for factor, regression in tied.items():
            own = np.concatenate(design[:2]), values[:, :2].reshape(len(values), -1)
            found[0, :, factors.every.index(factor)] = regression.explained(*own)
        return found

    # The limits hold two errors: of sampling, from the repeats, and of the emulator, from functions
    # that it allows. Those are scored on the first design, and moved by that design's own error.
    estimate = indices(sample, pooled[None])[:, 0]
    repeats = np.hstack([indices(*pair) for pair in zip(designs, values[:, None], strict=True)])
    sampling = repeats.std(axis=1, ddof=1, keepdims=True) / np.sqrt(_REPEATS)
    anchors = prior.draw(_ANCHORS, rng)
    possible = Realisations.of(emulator, output, level, anchors, _REALISATIONS, rng)
    drawn = indices(designs[0], possible(np.concatenate(designs[0])).reshape(-1, *values[0].shape))
    drawn += estimate[:, None] - repeats[:, :1] + sampling * rng.standard_normal(drawn.shape)

    variance = float(pooled[:2].var())
    error = _error_variance(emulator, output, level, anchors)
    unexplained = error / max(error + variance, 1e-300)
    main, total = (_with_limits(*index, unexplained) for index in zip(estimate, drawn, strict=True))
    # E[(f(A) - f(AB_i)) (f(A) - f(AB_j))] is the variance of the terms that hold both i and j.
    changes = pooled[2 : 2 + len(factors.sets)] - pooled[0]
    pairs = changes @ changes.T / changes.shape[1] / max(variance, 1e-300)
    return Sensitivity(main, total, np.clip(pairs, 0, 1), effects, float(pooled[:2].mean()))


def _design(prior: Prior, factors: Factors, rng: Rng) -> Array:
    """A, B and each AB_i."""
    if prior.is_independent:
        halves = np.hsplit(qmc.Sobol(2 * len(prior.names), rng=rng).random(_SIZE), 2)
        a, b = (prior.complete(prior.quantile(half)) for half in halves)
    else:
        a, b = (rng.permutation(prior.draw(_SIZE, rng)) for _ in range(2))
    names = prior.space.names
    mixed = (np.where([name in closure for name in names], b, a) for closure in factors.closures)
    return np.array([a, b, *mixed])


def _indices(values: Array) -> Array:
    """Main and total indices, by function and input, from each function's values on a design."""
    functions, parts, size = values.shape
    given = {"f_A": values[:, 0], "f_B": values[:, 1], "f_AB": values[:, 2:].swapaxes(0, 1)}
    found = sobol_indices(func=given, n=size)
    return np.reshape([found.first_order, found.total_order], (2, functions, parts - 2))


def _error_variance(emulator: GroupEmulator, output: str, level: int, points: Array) -> float:
    """On average and in the user's units, without a stochastic simulator's noise."""
    prediction = emulator.predict(output, points, level)
    variance = prediction.adjusted_variance + prediction.inactive
    return float(np.mean(emulator.transform(output).moments(prediction.mean, variance)[1] ** 2))


def _with_limits(estimate: Array, drawn: Array, unexplained: float) -> Array:
    """The variance that the emulator leaves unexplained could all be this input's, or none of it.

    Cross-validation checks the size of that variance, but not the shape that realisations give it.
    """
    low, high = np.quantile(drawn, [0.025, 0.975], axis=0)
    low = np.minimum(low, estimate) * (1 - unexplained)
    high = np.maximum(high, estimate) * (1 - unexplained) + unexplained
    return np.asarray(np.clip([estimate, low, high], 0, 1))


def _main_effects(
    mean_at: Callable[[Array], Array],
    prior: Prior,
    factors: Factors,
    tied: Mapping[Factor, Regression],
    sample: tuple[Array, Array],
    rng: Rng,
) -> list[tuple[Array, Array]]:
    """An input that depends on others has its effect only over the values that it takes."""
    backgrounds, effects = prior.draw(_BACKGROUNDS, rng), []
    for factor, column in zip(factors.every, prior.varying_columns, strict=False):
        spec, taken = prior.space.inputs[factor.name], sample[0][:, column]
        low, high = np.quantile(taken, [0.005, 0.995]) if factor in tied else (0, 1)
        grid = np.unique(spec.snap(np.linspace(low, high, _GRID)))
        if spec.choices:
            grid = np.unique(spec.snap(taken)) if factor in tied else spec.to_unit(spec.choices)
        points = np.tile(backgrounds, (len(grid), 1, 1))
        points[:, :, column] = grid[:, None]
        if factor in tied:
            effects.append((grid, tied[factor].mean(*sample, points[:, 0])))
        else:
            effects.append((grid, mean_at(points).mean(axis=1)))
    return effects
