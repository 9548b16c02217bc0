"""The candidates' outputs over a sample of the region, each with what is unknown about it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nroy.arrays import Array, Map, Progress, Rng, silent
from nroy.emulators.protocol import GroupEmulator
from nroy.matching.building import quantity_correlation
from nroy.matching.variance import RELEASED, CuttingVariance
from nroy.problem.inputs import Space
from nroy.problem.observations import Quantity


@dataclass(frozen=True, eq=False)
class Cutting:
    """What a wave would compare with a measurement: a row per quantity, a column per point."""

    centre: Array
    below: Array  # the cutting variance, for a measurement below the centre
    above: Array
    bulk: Array | None = None
    """The share of those variances that is left beside a far larger error. By default, all."""

    def at(self, points: slice) -> "Cutting":
        bulk = None if self.bulk is None else self.bulk[:, points]
        return Cutting(self.centre[:, points], self.below[:, points], self.above[:, points], bulk)


@dataclass(frozen=True, eq=False)
class Emulated:
    """Quantities in the user's units."""

    quantities: Sequence[Quantity]
    correlation: Array  # between the emulators' errors
    now: Cutting
    exact: Cutting  # as if runs had removed the emulators' error; its centre is a draw of f(x)
    run: Array  # that draw, with the simulator's own noise


@dataclass(frozen=True, eq=False)
class Emulators:
    """A fit at the matched level.

    Its `variances` are the least that a wave could use: those beside a measurement of no precision.
    """

    space: Space
    level: int
    emulator: GroupEmulator
    variances: Mapping[str, CuttingVariance]

    def over(
        self,
        quantities: Sequence[Quantity],
        points: Array,
        rng: Rng,
        mapper: Map = map,
        progress: Progress = silent,
    ) -> Emulated:
        correlation = quantity_correlation(
            self.emulator, quantities, self.level, self.space, points
        )
        errors, noises = (normal_draws(correlation, len(points), rng) for _ in range(2))
        parts = np.empty((8, len(quantities), len(points)))
        results = mapper(
            lambda row: self._predict(quantities[row], points, errors[row], noises[row]),
            range(len(quantities)),
        )
        for row, result in enumerate(results):
            parts[:, row] = result
            progress("Predicting the candidates", row + 1, len(quantities))
        now, exact, run = Cutting(*parts[:4]), Cutting(*parts[4:7]), parts[7]
        return Emulated(quantities, correlation, now, exact, run)

    def _predict(self, quantity: Quantity, points: Array, error: Array, noise: Array) -> Array:
        unit = self.space.complete(points, quantity.controls)
        prediction = self.emulator.predict(quantity.output, unit, self.level)
        transform = self.emulator.transform(quantity.output)
        variance = self.variances[quantity.output]
        least, wide = variance(prediction, points), variance.beside(0.0)(prediction, points)
        drawn = prediction.mean + error * np.sqrt(
            prediction.adjusted_variance + prediction.inactive
        )
        return np.array(
            [
                transform.backward(prediction.mean),
                *np.minimum(transform.reach(prediction.mean, wide), RELEASED),
                np.divide(least, wide, out=np.ones(len(points)), where=wide > 0),
                transform.backward(drawn),
                *transform.reach(drawn, prediction.stochastic),
                transform.backward(drawn + noise * np.sqrt(prediction.stochastic)),
            ]
        )


def normal_draws(covariance: Array, count: int, rng: Rng) -> Array:
    """A column for each draw. The covariance may be singular, and its scales may differ widely."""
    sd = np.sqrt(np.maximum(covariance.diagonal(), 0))
    divisor = np.where(sd > 0, sd, 1.0)
    correlation = covariance / np.outer(divisor, divisor)
    np.fill_diagonal(correlation, 1 + 1e-8)
    draws: Array = np.linalg.cholesky(correlation) @ rng.standard_normal((len(sd), count))
    return draws * sd[:, None]
