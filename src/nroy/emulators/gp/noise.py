"""Variances that change across the inputs: the nugget, and a simulator's own noise."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from nroy.arrays import Array
from nroy.emulators.gp.kernel import Kernel, as_features

STATED_DEGREES = 20.0
"""A stated sd counts as much as one measured with this many degrees of freedom."""
FEWEST_FOR_SLOPES = 8
"""Points with a measured variance, that can show how it changes."""
_TILE = 512


@dataclass(frozen=True, eq=False)
class Bend:
    """A smooth function of the inputs and of the output's mean, less `centre` and over `scale`."""

    kernel: Kernel
    features: Array
    weights: Array
    centre: float = 0.0
    scale: float = 1.0

    def at(self, x: Array, mean: Array) -> Array:
        features = as_features(x, (mean - self.centre) / self.scale)
        tiles = np.array_split(features, 1 + len(x) // _TILE)
        return np.concatenate([self.weights @ self.kernel.matrix(self.features, t) for t in tiles])


@dataclass(frozen=True, eq=False)
class Noise:
    """variance * exp(slopes . [x, mean / 2] + bend), held within the range seen at the runs."""

    variance: float
    slopes: Array | None = None
    lowest: float = 0.0
    highest: float = 0.0
    bend: Bend | None = None
    measured: bool = False  # by so many replicates that the emulator's own errors do not widen it

    @classmethod
    def sloped(cls, variance: float, slopes: Array, predictors: Array) -> "Noise":
        seen = predictors @ slopes
        return cls(variance, slopes, float(seen.min()), float(seen.max()))

    def at(self, x: Array, mean: Array) -> Array:
        if self.slopes is None:
            return np.full(len(x), self.variance)
        exponent = noise_predictors(x, mean) @ self.slopes
        if self.bend is not None and len(x):
            exponent += self.bend.at(x, mean)
        noise: Array = self.variance * np.exp(np.clip(exponent, self.lowest, self.highest))
        return noise

    def rescaled(self, centre: float, scale: float) -> "Noise":
        """For the output centre + scale y."""
        if self.slopes is None:
            return self.times(scale**2)
        slopes = np.append(self.slopes[:-1], self.slopes[-1] / scale)
        shift = float(np.clip(slopes[-1] * centre / 2, -300, 300))
        variance = self.variance * scale**2 * float(np.exp(-shift))
        bend = self.bend and replace(
            self.bend, centre=centre + scale * self.bend.centre, scale=scale * self.bend.scale
        )
        ends = self.lowest + shift, self.highest + shift
        return Noise(variance, slopes, *ends, bend, self.measured)

    def times(self, factor: float) -> "Noise":
        """A guess at other noise, which is therefore not measured."""
        return replace(self, variance=self.variance * factor, measured=False)


def noise_predictors(x: Array, mean: Array) -> Array:
    return np.column_stack([x, mean / 2])


def slope_sds(width: int) -> Array:
    """Prior sds of the slopes. Noise most often follows the output itself, as counts do."""
    return np.append(np.full(width, min(1.0, 3 / np.sqrt(width))), 3.0)


def measured_noise(x: Array, mean: Array, variances: Array, degrees: Array, prior: Noise) -> Noise:
    """The noise that replicates and stated sds show, by gamma regression.

    With little evidence, `prior` is rescaled instead, and counts as two degrees of freedom.
    """
    known = degrees > 0
    if not known.any():
        return prior
    x, mean, variances, degrees = x[known], mean[known], variances[known], degrees[known]
    pooled = float(np.average(variances, weights=degrees))
    if pooled == 0:
        return Noise(0.0)
    if len(x) < FEWEST_FOR_SLOPES:
        if prior.variance == 0:
            return Noise(pooled)
        ratios = variances / prior.at(x, mean)
        return prior.times(float(2 + degrees @ ratios) / float(2 + degrees.sum()))

    predictors = noise_predictors(x, mean)
    precisions = slope_sds(x.shape[1]) ** -2 * 4
    shares = np.maximum(variances / pooled, 1e-8)

    def objective(values: Array) -> tuple[float, Array]:
        logs = np.clip(values[0] + predictors @ values[1:], -50, 50)
        ratios = shares * np.exp(-logs)
        pull = degrees * (1 - ratios) / 2
        value = degrees @ (logs + ratios) / 2 + precisions @ values[1:] ** 2 / 2
        return value, np.append(pull.sum(), pull @ predictors + precisions * values[1:])

    best = scipy.optimize.minimize(
        objective, np.zeros(predictors.shape[1] + 1), jac=True, method="L-BFGS-B"
    ).x
    return Noise.sloped(pooled * float(np.exp(best[0])), best[1:], predictors)
