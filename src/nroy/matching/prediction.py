"""Predicting an output anywhere, from the latest valid emulator whose domain holds the point."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nroy.arrays import Array, Map
from nroy.emulation.output import OutputEmulator
from nroy.matching.encoding import Encoding
from nroy.matching.region import Region
from nroy.problem.observations import Quantity


@dataclass(frozen=True, eq=False)
class Moments:
    """In the user's units, with no margin: a row for each point, a column for each quantity."""

    mean: Array
    emulator_variance: Array  # all but the simulator's own noise
    noise_variance: Array

    @property
    def variance(self) -> Array:
        """That of one new run."""
        variance: Array = self.emulator_variance + self.noise_variance
        return variance


@dataclass(frozen=True, eq=False)
class Predictor:
    encoding: Encoding
    region: Region
    whole_box: Callable[[Sequence[str], int], dict[str, OutputEmulator]]
    """Fits to all the runs, of some outputs that are wanted at a level."""

    def _sources(
        self, output: str, level: int, judged: Array
    ) -> Iterator[tuple[OutputEmulator | None, Array, float]]:
        """Each emulator, None for the whole-box fit, with its rows and the audit's factor."""
        left = np.ones(judged.shape[1], bool)
        for number in range(len(self.region.waves), 0, -1):
            emulator = self.region.waves[number - 1].emulators.get(output)
            factor = self.region.corrected(number).get(output, 1.0)
            if emulator is not None and emulator.reaches(level) and np.isfinite(factor):
                yield emulator, np.flatnonzero(left & judged[number - 1]), factor
                left &= ~judged[number - 1]
        if left.any():
            yield None, np.flatnonzero(left), 1.0

    def moments(
        self, quantities: Sequence[Quantity], points: Array, level: int, mapper: Map = map
    ) -> Moments:
        """At points of the region's cube, with each quantity's own controls."""
        space = self.encoding.problem.space
        units = {q.controls: None for q in quantities}
        completed = {controls: space.complete(points, controls) for controls in units}
        pairs = [(quantity.output, completed[quantity.controls]) for quantity in quantities]
        return self._moments(pairs, points, level, mapper)

    def moments_at(
        self, outputs: Sequence[str], unit: Array, level: int, mapper: Map = map
    ) -> Moments:
        """At points that each carry their own controls."""
        points = unit[:, self.encoding.problem.space.free_columns]
        return self._moments([(name, unit) for name in outputs], points, level, mapper)

    def _moments(
        self, pairs: list[tuple[str, Array]], points: Array, level: int, mapper: Map
    ) -> Moments:
        judged = self.region.domains(points, mapper)
        sources = [list(self._sources(output, level, judged)) for output, _ in pairs]
        lacking = (
            o for (o, _), found in zip(pairs, sources, strict=True) if found and not found[-1][0]
        )
        wanted = list(dict.fromkeys(lacking))
        fallback = self.whole_box(wanted, level) if wanted else {}
        parts = [
            (column, emulator or fallback[pairs[column][0]], rows, factor)
            for column, found in enumerate(sources)
            for emulator, rows, factor in found
            if len(rows)
        ]
        tasks = (
            (
                emulator,
                self.encoding.columns(pairs[column][0], pairs[column][1][rows]),
                level,
                factor,
            )
            for column, emulator, rows, factor in parts
        )
        values = np.empty((3, len(points), len(pairs)))
        for (column, _, rows, _), result in zip(parts, mapper(_predict, tasks), strict=True):
            values[:, rows, column] = result
        return Moments(*values)


def _predict(task: tuple[OutputEmulator, Array, int, float]) -> tuple[Array, Array, Array]:
    emulator, x, level, factor = task
    prediction = emulator.predict(x, level)
    total = prediction.variance * factor**2
    mean, variance = emulator.transform.moments(prediction.mean, total)
    noise = variance * prediction.stochastic / np.maximum(total, 1e-300)
    return mean, variance - noise, noise
