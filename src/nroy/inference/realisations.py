"""Functions that the simulator could be, given its runs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nroy.arrays import Array, Rng
from nroy.emulators.protocol import GroupEmulator

_TILE = 1024


@dataclass(frozen=True, eq=False)
class Realisations:
    """Each is a joint draw at some anchor points Z, carried elsewhere by the Bayes linear rule:

        f(x) = E_D[f(x)] + Cov_D(f(x), f(Z)) w

    That holds the emulator's long-range uncertainty, which is the part that moves an average.
    """

    emulator: GroupEmulator
    output: str
    level: int
    anchors: Array
    weights: Array  # w, a column for each realisation

    @classmethod
    def of(
        cls, emulator: GroupEmulator, output: str, level: int, anchors: Array, count: int, rng: Rng
    ) -> Self:
        covariance = emulator.covariance(output, anchors, np.full(len(anchors), level))
        spectrum, vectors = np.linalg.eigh(covariance)
        # A negative eigenvalue shows how large the rounding errors are.
        kept = spectrum > max(1e-6 * spectrum[-1], -10 * spectrum[0], 1e-200)
        basis = vectors[:, kept] / np.sqrt(spectrum[kept])
        weights = basis @ rng.standard_normal((len(spectrum), count))[kept]
        return cls(emulator, output, level, anchors, weights)

    def __call__(self, points: Array) -> Array:
        """In the user's units, with a row for each realisation."""
        emulator, output, level = self.emulator, self.output, self.level
        tiles = np.array_split(points, 1 + len(points) // _TILE)
        at_anchors = output, self.anchors, np.full(len(self.anchors), level)
        errors = [
            self.weights.T @ emulator.covariance(*at_anchors, (tile, level)) for tile in tiles
        ]
        values = emulator.mean(output, points, level) + np.hstack(errors)
        return emulator.transform(output).backward(values)
