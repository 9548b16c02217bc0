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

    That holds the emulator's long-range uncertainty, which is the part that moves an average.
    """

    emulator: OutputEmulator
    level: int
    anchors: Sites
    weights: Array  # w, a column for each realisation
    run_weights: Array  # Var(D)^-1 Cov(D, f(Z)) w

    @classmethod
    def of(cls, emulator: OutputEmulator, level: int, anchors: Array, count: int, rng: Rng) -> Self:
        stage, sites = emulator.stages[level], emulator.sites(anchors, level)
        spectrum, vectors = np.linalg.eigh(stage.adjusted_covariance(sites))
        kept = spectrum > max(1e-6 * spectrum[-1], 1e-11 * sites.variance().max(), 1e-200)
        basis = vectors[:, kept] / np.sqrt(spectrum[kept])
        weights = basis @ rng.standard_normal((len(spectrum), count))[kept]
        run_weights = stage.adjustment.solve(stage.cross(sites) @ weights)
        return cls(emulator, level, sites, weights, run_weights)

    def __call__(self, x: Array) -> Array:
        """In the user's units, with a row for each realisation."""
        emulator, stage, parts = self.emulator, self.emulator.stages[self.level], []
        for start in range(0, len(x), _TILE):
            sites = emulator.sites(x[start : start + _TILE], self.level)
            prior = sites.covariance(self.anchors) @ self.weights
            parts.append(prior - stage.cross(sites).T @ self.run_weights)
        widening = emulator.scaling.y(x)[1] * stage.tail * np.sqrt(stage.inflation)
        values = emulator.mean(x, self.level) + widening * np.vstack(parts).T
        return emulator.transform.backward(values)
