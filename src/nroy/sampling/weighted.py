"""A weighted sample."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from nroy.arrays import Array, Rng


@dataclass(frozen=True, eq=False)
class Weighted:
    points: Array
    log_weights: Array

    @cached_property
    def log_mass(self) -> float:
        return float(logsumexp(self.log_weights))

    @cached_property
    def shares(self) -> Array:
        return np.asarray(np.exp(self.log_weights - self.log_mass))

    @property
    def effective(self) -> float:
        """Kish's effective sample size."""
        return float(1 / (self.shares**2).sum())

    def draw(self, count: int, rng: Rng) -> Array:
        """Equally weighted points, in random order, by systematic resampling."""
        cumulative = np.cumsum(self.shares)
        places = (np.arange(count) + rng.random()) / count * cumulative[-1]
        rows = np.searchsorted(cumulative, places, "right")
        return np.asarray(self.points[rng.permutation(rows)])


def disagreement(first: Weighted, second: Weighted) -> Array:
    """For each column, the largest gap between the two distribution functions."""
    order = np.argsort(np.vstack([first.points, second.points]), axis=0)
    signed = np.concatenate([first.shares, -second.shares])
    return np.asarray(np.abs(np.cumsum(signed[order], axis=0)).max(axis=0))
