"""Many small variance matrices at once: one for each point."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nroy.arrays import Array

_SINGULAR = 1e-10
"""A variable is determined by those before it if this share of its variance is all that is left."""


@dataclass(frozen=True, eq=False)
class Factors:
    """Cholesky factors of a stack of variances, each scaled to a correlation."""

    sd: Array
    lower: Array

    @classmethod
    def of(cls, variances: Array) -> Self:
        sd = np.sqrt(np.maximum(variances.diagonal(axis1=1, axis2=2), 1e-300))
        correlations = variances / sd[:, :, None] / sd[:, None, :]
        diagonal, jitter = np.arange(sd.shape[1]), 1e-12
        while True:
            correlations[:, diagonal, diagonal] = 1 + jitter
            try:
                return cls(sd, np.linalg.cholesky(correlations))
            except np.linalg.LinAlgError:
                if jitter > 1:
                    raise
                jitter *= 100

    def whiten(self, values: Array) -> Array:
        """W with W^T W = values^T V^-1 values, for a matrix of values at each point."""
        whitened = values / self.sd[:, :, None]
        for row in range(self.sd.shape[1]):
            known = self.lower[:, row, None, :row] @ whitened[:, :row]
            whitened[:, row] = (whitened[:, row] - known[:, 0]) / self.lower[:, row, row, None]
        return np.asarray(whitened)

    @property
    def log_root_determinant(self) -> Array:
        return np.asarray(np.log(self.sd * self.lower.diagonal(axis1=1, axis2=2)).sum(axis=1))

    def quadratic_form(self, residuals: Array) -> Array:
        """r^T V^-1 r for a row of residuals at each point, less any singular direction of V."""
        whitened = self.whiten(residuals[:, :, None])[:, :, 0]
        regular = self.lower.diagonal(axis1=1, axis2=2) ** 2 > _SINGULAR
        return np.asarray((whitened**2 * regular).sum(axis=1))
