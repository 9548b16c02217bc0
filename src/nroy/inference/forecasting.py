"""The real system, given the observations. At an input x, with C = Psi(x) + Sigma:

E[y] = E[f(x)] + E[eps] + C M^T V^-1 r        Var[y] = C - C M^T V^-1 M C
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import ndtr

from nroy.arrays import Array, Map, Rng
from nroy.inference.likelihood import misfit
from nroy.inference.system import System
from nroy.numerics.whitening import Factors

QUANTILES = {"q05": 0.05, "q50": 0.5, "q95": 0.95}


@dataclass(frozen=True, eq=False)
class Forecast:
    """An equal mixture of normals: a row for each input, a column for each quantity."""

    mean: Array
    variance: Array
    structural: Array  # the variance that would be left if the emulators were exact

    def quantile(self, probability: float) -> Array:
        sd = np.sqrt(self.variance)
        low, high = (self.mean - 6 * sd).min(axis=0), (self.mean + 6 * sd).max(axis=0)
        sd = np.maximum(sd, 1e-15 * (high - low) + 1e-300)
        for _ in range(36):
            middle = (low + high) / 2
            short = ndtr((middle - self.mean) / sd).mean(axis=0) < probability
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        return np.asarray((low + high) / 2)

    def summary(self, input_share: Array | float = 0.0) -> dict[str, Array]:
        """The four variances add to sd^2. `input_share` divides the variance of the means."""
        between, within = self.mean.var(axis=0), self.variance.mean(axis=0)
        structural = np.minimum(self.structural.mean(axis=0), within)
        return {
            "mean": self.mean.mean(axis=0),
            "sd": np.sqrt(between + within),
            **{name: self.quantile(probability) for name, probability in QUANTILES.items()},
            "parametric": between * (1 - input_share),
            "input": between * input_share,
            "emulator": within - structural,
            "structural": structural,
        }


def forecast(system: System, wanted: Array, points: Array, mapper: Map = map) -> Forecast:
    """`wanted` indexes the system's quantities. With no observations nothing is adjusted."""
    parts = system.tiled(partial(_forecast, system, wanted), system.moments(points), mapper)
    return Forecast(*(np.vstack(arrays) for arrays in zip(*parts, strict=True)))


def _forecast(system: System, wanted: Array, mean: Array, sd: Array) -> tuple[Array, Array, Array]:
    found, exact = misfit(system, mean, sd), np.zeros_like(sd)
    factors = Factors.of(found.variance)
    cross = _cross(system, wanted, sd, factors)
    shift = (cross * factors.whiten(found.residual[:, :, None])).sum(axis=1)
    alone = Factors.of(system.measured_covariance(exact) + found.error)
    discrepancy = system.discrepancy.diagonal()[wanted]
    return (
        mean[:, wanted] + shift,
        np.maximum(sd[:, wanted] ** 2 + discrepancy - (cross**2).sum(axis=1), 0.0),
        np.maximum(discrepancy - (_cross(system, wanted, exact, alone) ** 2).sum(axis=1), 0.0),
    )


def _cross(system: System, wanted: Array, sd: Array, factors: Factors) -> Array:
    """Cov(z, y), whitened."""
    covariance = system.measured(system.covariance(sd, wanted, system.observed))
    return factors.whiten(covariance.swapaxes(1, 2))


def joint_draws(system: System, wanted: Array, points: Array, rng: Rng, mapper: Map = map) -> Array:
    """One draw of all the wanted quantities at each point."""
    moments = system.moments(points)
    return np.vstack(
        [
            mean + (roots @ rng.standard_normal((*mean.shape, 1)))[:, :, 0]
            for mean, roots in system.tiled(partial(_joint, system, wanted), moments, mapper)
        ]
    )


def _joint(system: System, wanted: Array, mean: Array, sd: Array) -> tuple[Array, Array]:
    """The mean and a square root of the variance, which exact observations make singular."""
    found = misfit(system, mean, sd)
    factors = Factors.of(found.variance)
    cross = _cross(system, wanted, sd, factors)
    shift = (cross * factors.whiten(found.residual[:, :, None])).sum(axis=1)
    before = system.covariance(sd, wanted, wanted)
    scale = np.sqrt(np.maximum(before.diagonal(axis1=1, axis2=2), 1e-300))[:, :, None]
    after = (before - cross.swapaxes(1, 2) @ cross) / scale / scale.swapaxes(1, 2)
    spectrum, vectors = np.linalg.eigh(after)
    return mean[:, wanted] + shift, scale * vectors * np.sqrt(np.maximum(spectrum, 0))[:, None]
