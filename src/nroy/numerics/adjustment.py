"""The Bayes linear adjustment, through one Cholesky factor."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from nroy.arrays import Array

JITTER = 1e-12
"""Added to a variance matrix's diagonal, as a share of it, to keep it positive definite."""


def factorise(variance: Array) -> Array:
    """The lower Cholesky factor, with the least jitter that rounding error allows."""
    jitter = JITTER
    while True:
        try:
            return np.linalg.cholesky(variance + np.diag(jitter * np.abs(variance.diagonal())))
        except np.linalg.LinAlgError:
            if jitter > 1:
                raise
            jitter *= 10


@dataclass(frozen=True, eq=False)
class Adjustment:
    """What a set of runs D says about anything correlated with them."""

    factor: Array  # lower Cholesky factor of Var(D)

    def extended(self, cross: Array, variance: Array) -> "Adjustment":
        """With further runs N, given Cov(D, N) and Var(N)."""
        whitened = self.whiten(cross)
        left = variance - whitened.T @ whitened + np.diag(JITTER * variance.diagonal())
        corner = factorise(left) if len(left) else left
        return Adjustment(np.block([[self.factor, np.zeros_like(cross)], [whitened.T, corner]]))

    def whiten(self, cross: Array) -> Array:
        """W with W^T W = Cov(f, D) Var(D)^-1 Cov(D, f), given Cov(D, f)."""
        whitened: Array = solve_triangular(self.factor, cross, lower=True, check_finite=False)
        return whitened

    def solve(self, values: Array) -> Array:
        """Var(D)^-1 values."""
        solved: Array = solve_triangular(
            self.factor, self.whiten(values), lower=True, trans="T", check_finite=False
        )
        return solved

    def precisions(self) -> Array:
        """The diagonal of Var(D)^-1: one over each run's variance, given all the others."""
        precisions: Array = (self.whiten(np.eye(len(self.factor))) ** 2).sum(axis=0)
        return precisions
