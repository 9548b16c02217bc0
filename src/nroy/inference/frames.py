"""Coordinates in which a sampler starts at the size of the region, however small that is.

A frame maps the sampler's cube onto the inputs, with density q. Sampling prior * L / sum(q) in
each frame, and pooling, gives the posterior whatever the frames are: they only save work.
"""

import warnings
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import expit, logit, ndtr, ndtri
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from nroy.arrays import Array, Rng

_MOST_PIECES = 8
_GAIN = 1.5  # in log volume, for which one more piece is worth its own run
_WIDTH = 0.7  # a logistic of this scale has 1.27 times the sd of the piece, and heavier tails


class Frame(Protocol):
    def quantile(self, probabilities: Array, /) -> Array: ...

    def cdf(self, moving: Array, /) -> Array: ...

    def log_density(self, moving: Array, /) -> Array: ...


@dataclass(frozen=True, eq=False)
class Piece:
    """probit(x) = centre + root logit(u). An input that is unconstrained is normal there."""

    centre: Array
    root: Array

    @classmethod
    def around(cls, probits: Array) -> Self:
        centre = probits.mean(axis=0)
        # From a QR factorisation: a covariance would square the thinness of the piece.
        upper = np.asarray(np.linalg.qr(probits - centre, mode="r"))
        upper *= np.where(upper.diagonal() < 0, -1.0, 1.0)[:, None]
        return cls(centre, _WIDTH * upper.T / np.sqrt(len(probits)) + 1e-15 * np.eye(len(centre)))

    @property
    def log_volume(self) -> float:
        return float(np.log(self.root.diagonal()).sum())

    def _logits(self, probits: Array) -> Array:
        return np.asarray(solve_triangular(self.root, (probits - self.centre).T, lower=True).T)

    def quantile(self, probabilities: Array) -> Array:
        return np.asarray(ndtr(self.centre + logit(_inside(probabilities)) @ self.root.T))

    def cdf(self, moving: Array) -> Array:
        return _inside(expit(self._logits(ndtri(_inside(moving)))))

    def log_density(self, moving: Array) -> Array:
        probits = ndtri(_inside(moving))
        logits = self._logits(probits)
        logistic = -np.logaddexp(0, logits) - np.logaddexp(0, -logits)
        normal = -(probits**2) / 2 - np.log(2 * np.pi) / 2
        return np.asarray((logistic - normal).sum(axis=1) - self.log_volume)


def _inside(unit: Array) -> Array:
    return np.asarray(np.clip(unit, 1e-16, 1 - 1e-16))


def pieces(points: Array, rng: Rng) -> list[Piece]:
    """Frames around a uniform sample of a region: one for each part that lies well apart."""
    probits = ndtri(_inside(points))
    best = [Piece.around(probits)]
    cost, fewest = best[0].log_volume + _GAIN, 2 * points.shape[1] + 5
    scaled = (probits - probits.mean(axis=0)) / np.maximum(probits.std(axis=0), 1e-300)
    for count in range(2, _MOST_PIECES + 1):
        labels = _clusters(scaled, count, rng)
        groups = [probits[labels == label] for label in np.unique(labels)]
        if min(len(np.unique(group, axis=0)) for group in groups) < fewest:
            continue
        found = [Piece.around(group) for group in groups]
        volume = np.logaddexp.reduce([piece.log_volume for piece in found])
        if volume + _GAIN * len(found) < cost:
            best, cost = found, volume + _GAIN * len(found)
    return best


def _clusters(points: Array, count: int, rng: Rng) -> Array:
    seed = int(rng.integers(2**31))
    mixture = GaussianMixture(
        count, tol=0.01, reg_covar=1e-9, n_init=2, init_params="k-means++", random_state=seed
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # any clustering is valid here
        return np.asarray(mixture.fit(points[:1000]).predict(points))
