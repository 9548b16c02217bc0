"""The discrepancy that a measurement would meet, given what the observations say of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import pinvh

from nroy.arrays import Array, Rng
from nroy.design.experiments.emulators import Emulated, normal_draws
from nroy.problem.discrepancy import Component, summed
from nroy.problem.observations import Observations

_MOST_SDS = 3.0  # by which the observations may move a discrepancy


@dataclass(frozen=True, eq=False)
class Discrepancies:
    """The moments of eps over some outputs."""

    outputs: list[str]
    mean: Array
    covariance: Array

    @classmethod
    def of(cls, components: Sequence[Component], outputs: Sequence[str]) -> "Discrepancies":
        return cls(list(outputs), *summed(components, np.arange(len(outputs))))

    def rows(self, outputs: Sequence[str]) -> Array:
        position = {name: row for row, name in enumerate(self.outputs)}
        return np.array([position[name] for name in outputs], int)

    def only(self, outputs: Sequence[str]) -> "Discrepancies":
        rows = self.rows(outputs)
        return Discrepancies(list(outputs), self.mean[rows], self.covariance[np.ix_(rows, rows)])

    def informative(self, observations: Observations, outputs: Sequence[str]) -> Observations:
        """The observed values whose discrepancy is correlated with that of `outputs`."""
        shared = observations.on_outputs(self.outputs) @ self.covariance[:, self.rows(outputs)]
        return observations.only(np.flatnonzero(shared.any(axis=1) & ~observations.is_interval))

    def draw(self, seen: Observations, emulated: Emulated, rng: Rng) -> tuple[Array, Array]:
        """eps - E[eps] with each point as x*: the part that `seen` reveals, and a draw of the rest.

        With r = z - M (f(x*) + E[eps]) and K = Sigma M^T (M Sigma M^T + D)^-1, the first is K r,
        and the second is eps - K (M eps + e) for fresh draws of eps and e. Without this, to
        measure an output again would seem to teach something, when it meets the same discrepancy.
        """
        count = emulated.run.shape[1]
        fresh = normal_draws(self.covariance, count, rng)
        if not len(seen):
            return np.zeros_like(fresh), fresh
        incidence = seen.on_outputs(self.outputs)
        cross = self.covariance @ incidence.T
        variance = incidence @ cross + seen.covariance
        sd = np.sqrt(variance.diagonal())
        gain = (cross / sd) @ pinvh(variance / np.outer(sd, sd), rtol=1e-6) / sd
        runs = emulated.run[[emulated.quantities.index(quantity) for quantity in seen.quantities]]
        residual = (seen.centres - incidence @ self.mean)[:, None] - seen.incidence @ runs
        # Some points of the region have residuals that are jointly absurd, which K would magnify.
        limit = _MOST_SDS * np.sqrt(np.maximum(np.sum(gain * cross, axis=1, keepdims=True), 0))
        errors = incidence @ fresh + normal_draws(seen.covariance, count, rng)
        return np.clip(gain @ residual, -limit, limit), fresh - gain @ errors
