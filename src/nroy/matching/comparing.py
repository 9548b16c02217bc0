"""Comparing one observation with predictions of the quantities that it is made of.

r_i is the observation less its prediction, and V_ii is the variance of that, in the user's units.
The predictions' means and variances are on the scales on which the quantities are emulated.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nroy.arrays import Array
from nroy.emulators.transforms import Transform
from nroy.matching.direct import allowed, linearised
from nroy.matching.target import Target
from nroy.matching.variance import RELEASED


class Comparison(NamedTuple):
    """Its last axis is the points."""

    residual: Array  # r_i
    scale: Array  # sqrt(V_ii)
    sds: Array  # of the predictions, with a row for each quantity


@dataclass(frozen=True, eq=False)
class Comparer:
    """The target's observations are its rows, and their quantities its columns."""

    target: Target
    transforms: Sequence[Transform]  # by column
    correlation: Array  # between the columns' errors
    released: frozenset[int]  # the columns that may rule nothing out
    tangents: bool  # as in `Cut`
    _allowed: dict[tuple[int, float], Array] = field(default_factory=dict, init=False, repr=False)

    def allowed(self, row: int, limit: float) -> Array:
        """For an observation of one quantity: the means that are within the limit by themselves."""
        if (row, limit) not in self._allowed:
            transform = self.transforms[self.target.columns[row][0]]
            self._allowed[row, limit] = allowed(self.target, row, transform, limit)
        return self._allowed[row, limit]

    def implausibility(self, row: int, means: Sequence[Array], variances: Sequence[Array]) -> Array:
        """|r_i| / sqrt(V_ii)"""
        found = self.compare(row, means, variances)
        return np.asarray(np.abs(found.residual / found.scale))

    def compare(self, row: int, means: Sequence[Array], variances: Sequence[Array]) -> Comparison:
        """Given the moments of each of the row's quantities.

        In a sum, a variance that is one number for all the points is taken as a ceiling, and V_ii
        is then a bound.
        """
        columns = self.target.columns[row]
        if self.tangents and len(columns) == 1:
            found = self._on_the_tangent(row, means[0], variances[0])
        else:
            found = self._by_reach(row, means, variances)
        pairs = zip(columns, variances, strict=True)
        if any(column in self.released and np.all(one >= RELEASED) for column, one in pairs):
            # No finite variance is vast in every unit: an energy in ergs may be 1e54.
            return found._replace(residual=np.zeros_like(found.residual))
        return found

    def _on_the_tangent(self, row: int, mean: Array, variance: Array) -> Comparison:
        target, column = self.target, self.target.columns[row][0]
        _, sd, residual, scale = linearised(target, row, self.transforms[column], mean, variance)
        weight = target.observations.incidence[row, column]
        return Comparison(target.as_if_normal(row, residual, weight * sd, scale), scale, sd[None])

    def _by_reach(self, row: int, means: Sequence[Array], variances: Sequence[Array]) -> Comparison:
        """Each prediction is its median, with a third of the way that 3 sd reach as its sd.

        One quantity reaches towards the observation. In a sum, each takes its longer side.
        """
        target, columns = self.target, self.target.columns[row]
        weights = target.observations.incidence[row, columns]
        transforms = [self.transforms[column] for column in columns]
        medians = np.array([t.backward(mean) for t, mean in zip(transforms, means, strict=True)])
        residual = target.residual(row, medians)
        sides = [t.reach(*m) for t, *m in zip(transforms, means, variances, strict=True)]
        sds = np.sqrt([np.broadcast_to(np.maximum(*side), residual.shape) for side in sides])
        if len(columns) == 1:
            down, up = sides[0]
            variance = weights[0] ** 2 * np.where(residual * weights[0] > 0, up, down)
        else:
            weighted = sds * weights[:, None]
            correlation = self.correlation[np.ix_(columns, columns)]
            if any(np.ndim(variance) == 0 for variance in variances):  # no errors may cancel
                weighted, correlation = np.abs(weighted), np.abs(correlation)
            variance = np.maximum(np.einsum("ip,ip->p", correlation @ weighted, weighted), 0.0)
        scale = np.sqrt(variance + target.fixed_variance(row, residual))
        return Comparison(target.as_if_normal(row, residual, np.sqrt(variance), scale), scale, sds)
