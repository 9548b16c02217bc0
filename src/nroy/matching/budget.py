"""Where each observation's variance comes from, and whether more runs would reduce it."""

from dataclasses import dataclass

import numpy as np

from nroy.arrays import Array
from nroy.matching.cut import Cut

SETTLED = 0.02
"""Runs have done their work once what they could remove is this small a share of the rest.

With the margin, that leaves each implausibility within 2% of its final value.
"""


@dataclass(frozen=True, eq=False)
class Budget:
    """Each observation's variances in the user's units, averaged over the region."""

    emulator: Array
    nugget: Array  # not shown to be stochastic, so runs in a smaller region may yet remove it
    noise: Array
    discrepancy: dict[str, Array]
    measurement: Array
    tolerance: Array  # for an interval: the variance that its own width stands for

    @property
    def rest(self) -> Array:
        """What no run can remove."""
        total = sum(self.discrepancy.values(), self.noise + self.measurement + self.tolerance)
        return np.maximum(total, 1e-300)

    @property
    def removable(self) -> Array:
        """What more runs could remove, as a multiple of the rest."""
        ratio: Array = np.minimum(self.emulator + self.nugget, 1e12 * self.rest) / self.rest
        return ratio


def variance_budget(cut: Cut, points: Array) -> Budget:
    """In the regime that keeps the most of the points."""
    cut = cut.main_branch(points)
    observations = cut.target.observations
    parts = np.zeros((3, len(cut.quantities)))
    centres = np.zeros((len(cut.quantities), len(points)))
    for column, transform in enumerate(cut.transforms):
        p = cut.predict(column, points)
        centres[column], sd = transform.moments(p.mean, p.variance)
        shares = np.array([p.adjusted_variance, p.inactive, p.stochastic])
        parts[:, column] = np.mean(
            shares / np.maximum(p.variance, 1e-300) * np.minimum(sd, 1e140) ** 2, axis=1
        )
    weighted = observations.incidence * np.sqrt(parts)[:, None]
    emulator, nugget, noise = np.einsum("kij,kij->ki", weighted @ cut.correlation, weighted)

    # An open interval is as wide as the predictions reach into it.
    predicted = observations.incidence @ centres + cut.target.shift[:, None]
    lower = np.where(np.isfinite(observations.lower), observations.lower, predicted.min(axis=1))
    upper = np.where(np.isfinite(observations.upper), observations.upper, predicted.max(axis=1))
    tolerance = (np.maximum(upper - lower, 0) / 6) ** 2  # as if it were 3 sd each way
    measurement = observations.covariance.diagonal()
    return Budget(emulator, nugget, noise, cut.target.components, measurement, tolerance)
