"""Any number of runs, summarised by what they say of the output at a few of them, the knots.

Given the levels below, let phi(x) be the whitened covariance of f(x) with f at the knots. A run is
phi(x) . u plus an error, where u is f at the knots, whitened. Weighted least squares estimates f at
the knots, and those estimates stand in for the runs.

The error is the run's noise plus what the knots leave of f. Neighbouring runs share the second
part, so with n runs and m knots its variance counts n / m times. Counted once, as in the "fully
independent training conditional" of sparse Gaussian processes, it would average away too fast.

The time is linear in n. The memory, and the time of a prediction, depend on m alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from nroy.arrays import Array
from nroy.numerics.adjustment import JITTER, Adjustment, factorise

if TYPE_CHECKING:
    from nroy.emulators.gp.stage import Stage

_TILE = 1024  # runs at a time


@dataclass(frozen=True, eq=False)
class Regression:
    """Of a stage's runs, less their prior means, on the output at its knots."""

    stage: "Stage"

    @cached_property
    def _exact(self) -> Adjustment:
        """By the levels below, and by the output at the knots with no noise."""
        return self.stage.adjusted_by(0.0)

    def _tiles(self) -> Iterator[tuple[Array, Array, Array, Array]]:
        """phi, with a column for each run; the runs less their prior means; the variance that the
        knots leave; and that of the errors.
        """
        stage, count = self.stage, len(self.stage.blocks[-1])
        for start in range(0, len(stage.y), _TILE):
            tile = slice(start, start + _TILE)
            sites, mean = stage.prior(stage.x[tile])
            whitened, prior = self._exact.whiten(stage.cross(sites)), sites.variance()
            left = np.maximum(prior - np.einsum("ij,ij->j", whitened, whitened), JITTER * prior)
            variance = stage.noise[tile] + len(stage.y) / count * left
            yield whitened[-count:], stage.y[tile] - mean, left, variance

    def _sums(self) -> tuple[Array, Array, Array]:
        """The runs' information about u, their score, and a row for each of their variances."""
        count = len(self.stage.blocks[-1])
        information, score, variances = np.zeros((count, count)), np.zeros(count), []
        for phi, surprise, left, variance in self._tiles():
            weighted = phi / np.sqrt(variance)
            information += weighted @ weighted.T
            score += phi @ (surprise / variance)
            variances.append([left, variance])
        return information, score, np.hstack(variances)

    def estimates(self) -> tuple[Array, Array, Array]:
        """Of f at the knots, less its prior mean; their variance; and the runs' variances."""
        information, score, variances = self._sums()
        runs, count = Adjustment(factorise(information)), len(score)
        root = runs.whiten(self._exact.factor[-count:, -count:].T)
        return runs.whiten(score) @ root, root.T @ root, variances

    def leave_one_out(self) -> tuple[Array, Array]:
        """Each run's error when it is predicted from the others, and f's variance there."""
        information, score, _ = self._sums()
        posterior = Adjustment(factorise(information + np.eye(len(score))))
        u, parts = posterior.solve(score), []
        for phi, surprise, left, variance in self._tiles():
            unknown = (posterior.whiten(phi) ** 2).sum(axis=0)
            others = np.maximum(1 - unknown / variance, JITTER)
            parts.append([(surprise - u @ phi) / others, unknown / others + left])
        errors, variances = np.hstack(parts)
        return errors, variances
