"""The cutting variance: an emulator's variance, as a cut uses it.

A stored cut keeps every number with which it was made. Only those of format 1 have an envelope or a
correction.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nroy.arrays import Array, Rng
from nroy.emulators.prediction import SAFELY_CONSTANT, Prediction, is_constant
from nroy.emulators.protocol import GroupEmulator
from nroy.matching.noise import noise_reach
from nroy.problem.domain import Domain
from nroy.problem.replicates import Replicates
from nroy.problem.run_table import RunTable

RELEASED = 1e100  # the variance of an output that may rule nothing out
_CEILING = 2.0  # over the largest variance that a search of the whole box finds
_PROBES = 256
_IN_THE_BULK = 1 / 3  # of a margin's excess over 1; the rest shows only in the errors' tails


def squared_radius(points: Array) -> Array:
    """The squared distance from the middle of the box."""
    squares = np.einsum("ij,ij->i", points, points)
    return np.asarray(squares - points @ np.ones(points.shape[1]) + points.shape[1] / 4)


def thinned(wide: Any, predicted: Any, bulk: float, rest: float) -> Any:
    """N + (W - N) W / (W + rest), as in `CuttingVariance`, for the `wide` variance W.

    N is never below the `predicted` variance. It takes arrays or, once compiled, numbers.
    """
    narrow = np.maximum(bulk * wide, np.minimum(wide, predicted))
    return narrow + (wide - narrow) * (wide / (wide + rest + 1e-300))


@dataclass(frozen=True)
class CuttingVariance:
    """W = (factor correction)^2 clip(F (margin^2 adjusted + inactive) + noise, floor, ceiling)

    F is interpolated in `fronts`, at the prediction's mean.

    W puts 3 sd where the emulator's errors have a normal's tail. Their variance N = bulk W is
    smaller. Adding a normal error of variance `rest` thins the tails, so a cut uses
    N + (W - N) W / (W + rest), which is how the sum's kurtosis falls.
    """

    margin: float = 1.0  # on the sd that more runs could remove
    factor: float = 1.0  # on every sd, for heavy tails; infinite if it may rule nothing out
    floor: float = 0.0
    ceiling: float = np.inf
    envelope: tuple[float, float] | None = None  # a lower ceiling, exp(a + b squared_radius)
    correction: float = 1.0  # that later runs called for; it widens predictions too
    noise: float = 1.0  # on the stochastic part of the nugget, which may have tails of its own
    bulk: float = 1.0  # N / W
    rest: float = 0.0  # the observation's error and the discrepancy, on the emulated scale
    fronts: tuple[tuple[float, ...], ...] = (0.0,), (1.0,)  # rising means, and a factor at each

    @property
    def released(self) -> bool:
        return bool(np.isinf(self.factor * self.correction))

    def __call__(self, prediction: Prediction, points: Array) -> Array:
        if self.released:
            return np.full(len(points), RELEASED)
        systematic = self.margin**2 * prediction.adjusted_variance + prediction.inactive
        steep = np.interp(prediction.mean, self.fronts[0], self.fronts[1])
        variance = steep * systematic + self.noise * prediction.stochastic
        ceiling = self.most(squared_radius(points) if self.envelope else None)
        wide = np.clip(self._widened(variance), self.least, ceiling)
        if not self.rest:
            return np.asarray(wide)
        variance = thinned(wide, prediction.variance, self.bulk, self.rest)
        return np.asarray(np.maximum(variance, self.least))

    def beside(self, rest: float) -> "CuttingVariance":
        """Where a normal error of this variance is added to the emulator's."""
        bulk = (1 + _IN_THE_BULK * (self.margin - 1)) / (self.margin * self.factor)
        return replace(self, bulk=bulk**2, rest=rest)

    def _widened(self, variance: Array | float) -> Array:
        widened = RELEASED if self.released else variance * (self.factor * self.correction) ** 2
        return np.asarray(widened)

    @property
    def least(self) -> Array:
        return self._widened(self.floor)

    def most(self, squared_radii: Array | None = None) -> Array:
        """At points so far from the middle or, by default, anywhere."""
        if self.envelope is None or squared_radii is None:
            return self._widened(self.ceiling)
        height, slope = self.envelope
        envelope = np.exp(np.minimum(height + slope * squared_radii, 400.0))
        return self._widened(envelope.clip(self.floor, self.ceiling))

    def unbounded(self) -> "CuttingVariance":
        return replace(self, floor=0.0, ceiling=np.inf, envelope=None)


def cutting_variance(
    emulator: GroupEmulator, output: str, level: int, runs: RunTable
) -> CuttingVariance:
    """`runs` are the emulator's table, of which it may have learned from only some."""
    if emulator.is_constant(output):
        return CuttingVariance(factor=1.0 if _is_safely_constant(runs, output, level) else np.inf)
    factor, noise = emulator.tail_factor(output, level), 1.0
    if emulator.measures_noise(output, level):
        noise = (noise_reach(emulator, output, level, runs) / factor) ** 2
    return CuttingVariance(
        margin=emulator.margin(output, level),
        factor=factor,
        floor=emulator.least_variance(output, level),
        noise=noise,
    )


def _is_safely_constant(runs: RunTable, output: str, level: int) -> bool:
    """Whether all of the level's runs agree, and at very many inputs.

    A cheap level may be constant where a dear one is not, and a replicate tries no new input.
    """
    runs = runs[(runs.level == level) & np.isfinite(runs.column(output))]
    return len(Replicates.of(runs).first) >= SAFELY_CONSTANT and is_constant(runs.column(output))


def with_ceiling(
    variance: CuttingVariance, at: Callable[[Array], Array], domain: Domain, rng: Rng
) -> CuttingVariance:
    """With a bound on the variance `at` any point, which lets a sweep skip most of them."""
    probes = domain.sample(_PROBES, rng)
    largest = _largest(at, np.vstack([probes, probes.round()]))
    return replace(variance, ceiling=_CEILING * max(largest, variance.floor))


def _largest(variance_at: Callable[[Array], Array], probes: Array) -> float:
    """Climb from the worst probes, by moving one input at a time to an end of its range."""
    width, largest = probes.shape[1], 0.0
    for _ in range(width + 1):
        variances = variance_at(probes)
        if variances.max() <= 1.001 * largest:
            break
        largest = float(variances.max())
        probes = np.repeat(probes[np.argsort(variances)[-3:]], 2 * width, axis=0)
        moves = np.arange(len(probes))
        probes[moves, moves // 2 % width] = moves % 2
    return largest
