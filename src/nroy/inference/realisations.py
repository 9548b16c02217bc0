"""Functions that the simulator could be, given its runs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nroy.arrays import Array, Rng
from nroy.emulation.output import OutputEmulator
from nroy.emulation.stage import Sites

_TILE = 1024


@dataclass(frozen=True, eq=False)
class Realisations:
    """Each is a joint draw at some anchor points Z, carried elsewhere by the Bayes linear rule:

        f(x) = E_D[f(x)] + Cov_D(f(x), f(Z)) w

    That holds the emulator's long-range uncertainty. What it lacks is `unresolved`.
    """

    emulator: OutputEmulator
    level: int
    anchors: Sites
    basis: Array  # B, with B B^T the pseudo-inverse of Var_D[f(Z)]
    weights: Array  # w, a column for each realisation
    through_runs: Array  # Var(D)^-1 Cov(D, f(Z))

    @classmethod
    def of(cls, emulator: OutputEmulator, level: int, anchors: Array, count: int, rng: Rng) -> Self:
        stage, sites = emulator.stages[level], emulator.sites(anchors, level)
        spectrum, vectors = np.linalg.eigh(stage.adjusted_covariance(sites))
        kept = spectrum > max(1e-6 * spectrum[-1], 1e-11 * sites.variance().max(), 1e-200)
        basis = vectors[:, kept] / np.sqrt(spectrum[kept])
        weights = basis @ rng.standard_normal((len(spectrum), count))[kept]
        through_runs = stage.adjustment.solve(stage.cross(sites))
        return cls(emulator, level, sites, basis, weights, through_runs)

    def _covariance_times(self, x: Array, weights: Array) -> Array:
        """Cov_D(f(x), f(Z)) weights, widened and on the output's transformed scale."""
        stage, resolved = self.emulator.stages[self.level], self.through_runs @ weights
        parts = []
        for start in range(0, len(x), _TILE):
            sites = self.emulator.sites(x[start : start + _TILE], self.level)
            parts.append(sites.covariance(self.anchors) @ weights - stage.cross(sites).T @ resolved)
        factor = self.emulator.scaling.y(x)[1] * stage.tail * np.sqrt(stage.inflation)
        return np.asarray(np.vstack(parts) * np.reshape(factor, (-1, 1)))

    def __call__(self, x: Array) -> Array:
        """In the user's units, with a row for each realisation."""
        departures = self._covariance_times(x, self.weights).T
        return self.emulator.transform.backward(self.emulator.mean(x, self.level) + departures)

    def unresolved(self, x: Array) -> float:
        """The mean variance, in the user's units, that is neither in the draws nor stochastic."""
        prediction = self.emulator.predict(x, self.level)
        drawn = (self._covariance_times(x, self.basis) ** 2).sum(axis=1)
        left = np.maximum(prediction.adjusted_variance - drawn, 0.0) + prediction.inactive
        return float(self.emulator.transform.moments(prediction.mean, left)[1].mean())
