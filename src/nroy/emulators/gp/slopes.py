"""The derivatives of an output's prediction, by the chain rule through every level.

Each function gives a row for each point, and a column for each coordinate.
"""

import numpy as np

from nroy.arrays import Array
from nroy.emulators.gp.anova import anova_decay
from nroy.emulators.gp.correlations import ANOVA, correlate_in_place, decay_rate
from nroy.emulators.gp.features import Features
from nroy.emulators.gp.kernel import BELOW, CUBIC, Kernel, as_features, evaluate_terms
from nroy.emulators.gp.noise import Noise
from nroy.emulators.gp.output import OutputEmulator
from nroy.emulators.gp.stage import Sites, Stage
from nroy.emulators.prediction import Prediction
from nroy.numerics.adjustment import JITTER

_ROOT = (4 / 3) ** 0.5


def _terms(terms: Array, features: Array, weights: Array) -> Array:
    """Of sum_t weights_t g_t, in the features. `weights` has a row for each point."""
    slopes = np.zeros(features.shape[::-1])
    first, second = terms[:, 0], terms[:, 1]
    product = second >= BELOW
    u = features[:, first[~product]] * _ROOT
    higher = np.where(second[~product] == CUBIC, 7.5 * u**2 - 1.5, u * (17.5 * u**2 - 7.5)) * _ROOT
    np.add.at(slopes, first[~product], (weights[:, ~product] * higher).T)
    for one, other in ((first, second), (second, first)):
        np.add.at(slopes, one[product], (weights[:, product] * features[:, other[product]]).T)
    return slopes.T


def kernel_slopes(kernel: Kernel, centres: Array, features: Array, weights: Array) -> Array:
    """Of sum_c weights_c k(centre_c, x), in the features. `weights` has a row for each point."""
    loadings = weights @ evaluate_terms(centres, kernel.terms) * kernel.term_variances
    apart = features[:, None] - centres
    pull = np.einsum("pc,pcf->pf", weights, _decay(kernel, apart) * apart)
    residual = -2 * kernel.residual_variance * kernel.precisions * pull
    return np.asarray(_terms(kernel.terms, features, loadings) + residual)


def _decay(kernel: Kernel, apart: Array) -> Array:
    """Minus the correlation's slope in each feature's scaled squared distance."""
    if kernel.correlation == ANOVA:
        return anova_decay(apart**2 * kernel.precisions, kernel.odds)
    squared = np.ascontiguousarray(apart**2 @ kernel.precisions)
    rate = decay_rate(squared, kernel.correlation)
    correlate_in_place(squared.reshape(-1), kernel.correlation)
    return np.asarray((rate * squared)[..., None])


def _in_x(slopes: Array, below: Array | float) -> Array:
    """From slopes in the features, given those of the mean below."""
    return np.asarray(slopes[:, :BELOW] + 0.5 * slopes[:, BELOW, None] * below)


def _covariance(sites: Sites, others: Sites, weights: Array, below: list[Array]) -> Array:
    """Of sum_c weights_c Cov(f(other_c), f(x))."""
    total = np.zeros_like(below[0])
    for j in range(min(len(sites.kernels), len(others.kernels)) if len(others) else 0):
        slopes = kernel_slopes(sites.kernels[j], others.features[j], sites.features[j], weights)
        total += sites.gains[j] * others.gains[j] * _in_x(slopes, below[j])
    return total


def _means(top: Stage, x: Array) -> list[Array]:
    """Of the mean below each stage, and then of the top's own."""
    slopes = [np.zeros(x.shape)]
    for stage in (*top.chain, top):
        sites, own = stage.prior(x)[0], slopes[-1] * (not stage.detached)
        for others, weights in stage.step.items():
            own = own + _covariance(sites, others, np.tile(weights, (len(x), 1)), slopes)
        slopes.append(own)
    return slopes


def _variance(stage: Stage, x: Array, below: list[Array]) -> Array:
    """Var_D = k(x, x) - Cov(f, D) Var(D)^-1 Cov(D, f), but for its floor."""
    sites, prior, resolved = stage.prior(x)[0], np.zeros(x.shape), np.zeros(x.shape)
    for kernel, features, gain, lower in zip(
        sites.kernels, sites.features, sites.gains, below, strict=False
    ):
        values = evaluate_terms(features, kernel.terms) * kernel.term_variances
        prior += 2 * gain**2 * _in_x(_terms(kernel.terms, features, values), lower)
    edges = np.cumsum([len(block) for block in stage.blocks])[:-1]
    influence = np.split(stage.adjustment.solve(stage.cross(sites)), edges)
    for block, weights in zip(stage.blocks, influence, strict=True):
        resolved += 2 * _covariance(sites, block, weights.T, below)
    floored = stage.adjusted_variance(sites) <= JITTER * sites.variance()
    return np.where(floored[:, None], JITTER * prior, prior - resolved)


def _noise(noise: Noise, x: Array, mean: Array, slopes: Array) -> Array:
    """`slopes` are those of the mean."""
    if noise.slopes is None:
        return np.zeros(x.shape)
    exponent = noise.slopes[:-1] + noise.slopes[-1] / 2 * slopes
    if (bend := noise.bend) is not None:
        features = as_features(x, (mean - bend.centre) / bend.scale)
        own = kernel_slopes(
            bend.kernel, bend.features, features, np.tile(bend.weights, (len(x), 1))
        )
        exponent += _in_x(own, slopes / bend.scale)
    values = noise.at(x, mean)
    ends = noise.variance * np.exp([noise.lowest, noise.highest])
    return np.asarray(exponent * (values * (values > ends[0]) * (values < ends[1]))[:, None])


def _unscaled(features: Features, x: Array, slopes: Array) -> Array:
    """From slopes in the scaled columns, of which the last may be edges, to those in x."""
    slopes, found = slopes * features.stretch, np.zeros(x.shape)
    plain = slopes.shape[1] - (0 if features.edges is None else len(features.edges))
    found[:, :plain] = slopes[:, :plain]
    for (column, end, rate), own in zip(
        () if features.edges is None else features.edges, slopes.T[plain:], strict=True
    ):
        found[:, int(column)] += (
            own * rate * np.exp(np.minimum((x[:, int(column)] - end) * rate, 0))
        )
    return found


def mean_slopes(emulator: OutputEmulator, x: Array, level: int) -> Array:
    """Of `emulator.mean`, in the columns of x."""
    stage, scaling = emulator.stages[level], emulator.scaling
    scaled, factor = scaling.features(x), np.reshape(scaling.y(x)[1], (-1, 1))
    slopes = factor * _unscaled(scaling.features, x, _means(stage, scaled)[-1])
    if scaling.anchored:
        slopes[:, -2] += 1.0
        slopes[:, -1] += scaling.y_centre + scaling.y_scale * stage.locate(scaled)[1]
    return np.asarray(slopes)


def prediction_slopes(emulator: OutputEmulator, x: Array, level: int) -> Prediction:
    """Of each part of `emulator.predict`, in the columns of x."""
    stage, scaling = emulator.stages[level], emulator.scaling
    scaled, factor = scaling.features(x), np.reshape(scaling.y(x)[1], (-1, 1))
    means, mean = _means(stage, scaled), stage.locate(scaled)[1]
    adjusted = _variance(stage, scaled, means)
    if remainder := emulator.remainders.get(stage):
        adjusted += stage.gains[0] ** 2 * remainder.slopes(scaled)
    parts = [
        adjusted * stage.inflation * stage.tail**2,
        _noise(stage.inactive, scaled, mean, means[-1]) * stage.inflation,
        _noise(stage.stochastic, scaled, mean, means[-1])
        * (1.0 if stage.stochastic.measured else stage.inflation),
    ]
    parts = [factor**2 * _unscaled(scaling.features, x, part) for part in parts]
    if scaling.anchored:  # every variance has the square of the envelope
        at, envelope = emulator.predict(x, level), np.where(x[:, -1] == 0, np.inf, x[:, -1])
        for part, values in zip(
            parts, (at.adjusted_variance, at.inactive, at.scatter), strict=True
        ):
            part[:, -1] += 2 * values / envelope
    parts[2:2] = [np.zeros(x.shape)] * emulator.averaged
    return Prediction(mean_slopes(emulator, x, level), *parts)
