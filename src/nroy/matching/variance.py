"""The cutting variance: an emulator's variance, as a cut uses it.

Its floor and ceiling are part of the cut, so a sweep that uses them to skip a variance still gives
exact verdicts.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from nroy.arrays import Array, Map, Rng
from nroy.emulators.prediction import Prediction
from nroy.emulators.protocol import GroupEmulator
from nroy.problem.inputs import Space
from nroy.problem.observations import Quantity
from nroy.problem.run_table import RunTable

RELEASED = 1e100  # the variance of an output that may rule nothing out
_FLOOR = 0.05  # the share of the domain in which a variance is raised, which is always safe
_CEILING = 2.0  # over the largest variance that a search of the whole box finds
_ENVELOPE = 1.5  # over the largest, for its distance from the middle, among the probes
_PROBES = 1024


def squared_radius(points: Array) -> Array:
    """The squared distance from the middle of the box."""
    squares = np.einsum("ij,ij->i", points, points)
    return np.asarray(squares - points @ np.ones(points.shape[1]) + points.shape[1] / 4)


@dataclass(frozen=True)
class CuttingVariance:
    """(factor correction)^2 clip(margin^2 adjusted variance + nugget, floor, ceiling)"""

    margin: float = 1.0
    factor: float = 1.0  # infinite if the output may rule nothing out
    floor: float = 0.0
    ceiling: float = np.inf
    envelope: tuple[float, float] | None = None  # a lower ceiling, exp(a + b squared_radius)
    correction: float = 1.0  # that later runs called for; it widens predictions too

    @property
    def released(self) -> bool:
        return bool(np.isinf(self.factor * self.correction))

    def __call__(self, prediction: Prediction, points: Array) -> Array:
        if self.released:
            return np.full(len(points), RELEASED)
        variance = prediction.variance + (self.margin**2 - 1) * prediction.adjusted_variance
        ceiling = self.most(squared_radius(points) if self.envelope else None)
        return np.asarray(np.clip(self._widened(variance), self.least, ceiling))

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


def cutting_variances(
    emulator: GroupEmulator,
    quantities: list[Quantity],
    level: int,
    runs: RunTable,
    space: Space,
    domain: Array,
    whole_box: bool,
    rng: Rng,
    mapper: Map,
) -> dict[str, CuttingVariance]:
    """By output. `domain` is a sample of what is to be cut, and `runs` are the emulator's own."""
    outputs = list(dict.fromkeys(quantity.output for quantity in quantities))
    probes = space.free.domain.sample(_PROBES, rng)
    starts = np.vstack([domain[:128], probes[:256], probes[:256].round()])
    radii = squared_radius(probes)

    def bounded(name: str) -> CuttingVariance:
        count = int(np.isfinite(runs.column(name)[runs.level == level]).sum())
        widening = emulator.widening(name, level, count)
        bare = CuttingVariance(widening.margin)
        settings = [quantity.controls for quantity in quantities if quantity.output == name]

        def variances(points: Array) -> Array:
            units = (space.complete(points, controls) for controls in settings)
            return np.array([bare(emulator.predict(name, unit, level), points) for unit in units])

        floor = float(np.quantile(variances(domain[:256]).min(axis=0), _FLOOR))
        floor = max(floor, widening.floor)
        ceiling = _CEILING * max(floor, _largest(lambda x: variances(x).max(axis=0), starts))
        envelope = None
        if whole_box:
            logs = np.log(variances(probes).max(axis=0) + 1e-300)
            slope = max(float(np.polyfit(radii, logs, 1)[0]), 0.0)
            envelope = float((logs - slope * radii).max() + np.log(_ENVELOPE)), slope
        return CuttingVariance(widening.margin, widening.factor, floor, ceiling, envelope)

    return dict(zip(outputs, mapper(bounded, outputs), strict=True))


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
