"""Predicting an output anywhere, from the finest valid emulator whose domain holds the point."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from nroy.arrays import Array, Map
from nroy.emulators.protocol import GroupEmulator
from nroy.matching.region import Region
from nroy.problem.inputs import Space
from nroy.problem.observations import Quantity

_Task: TypeAlias = tuple[GroupEmulator, str, Array, int, float]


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
    space: Space
    region: Region
    whole_box: Callable[[Sequence[str], int], GroupEmulator]
    """A fit to all the runs, of some outputs that are wanted at a level."""

    def _sources(
        self, output: str, level: int, judged: Array
    ) -> Iterator[tuple[GroupEmulator | None, Array, float]]:
        """Each emulator, None for the whole-box fit, with its rows and the factor on its sd."""
        left = np.ones(judged.shape[1], bool)
        for cut, domain in zip(self.region.cuts[::-1], judged[::-1], strict=True):
            if cut.trusts(output, level):
                yield cut.emulator, np.flatnonzero(left & domain), cut.correction(output)
                left &= ~domain
        if left.any():
            yield None, np.flatnonzero(left), 1.0

    def moments(
        self, quantities: Sequence[Quantity], points: Array, level: int, mapper: Map = map
    ) -> Moments:
        """At points of the region's cube, with each quantity's own controls."""
        return Moments(
            *self._each(_moments, self._pairs(quantities, points), points, level, mapper)
        )

    def moments_at(
        self, outputs: Sequence[str], unit: Array, level: int, mapper: Map = map
    ) -> Moments:
        """At points that each carry their own controls."""
        points = unit[:, self.space.free_columns]
        pairs = [(name, unit) for name in outputs]
        return Moments(*self._each(_moments, pairs, points, level, mapper))

    def means(
        self, quantities: Sequence[Quantity], points: Array, level: int, mapper: Map = map
    ) -> Array:
        """The emulators' means alone, which is far cheaper, taken back to the user's units."""
        return np.asarray(
            self._each(_mean, self._pairs(quantities, points), points, level, mapper)[0]
        )

    def _pairs(self, quantities: Sequence[Quantity], points: Array) -> list[tuple[str, Array]]:
        space, settings = self.space, {q.controls for q in quantities}
        completed = {controls: space.complete(points, controls) for controls in settings}
        return [(quantity.output, completed[quantity.controls]) for quantity in quantities]

    def _each(
        self,
        predict: Callable[[_Task], Array | tuple[Array, ...]],
        pairs: list[tuple[str, Array]],
        points: Array,
        level: int,
        mapper: Map,
    ) -> Array:
        judged = self.region.domains(points, mapper)
        sources = [list(self._sources(output, level, judged)) for output, _ in pairs]
        lacking = (
            output
            for (output, _), found in zip(pairs, sources, strict=True)
            if found and not found[-1][0]
        )
        wanted = list(dict.fromkeys(lacking))
        fallback = self.whole_box(wanted, level) if wanted else None
        parts = [
            (column, chosen, rows, factor)
            for column, found in enumerate(sources)
            for emulator, rows, factor in found
            if len(rows) and (chosen := emulator or fallback)
        ]
        tasks = (
            (emulator, pairs[c][0], pairs[c][1][rows], level, factor)
            for c, emulator, rows, factor in parts
        )
        values = np.empty((3, len(points), len(pairs)))
        for (column, _, rows, _), result in zip(parts, mapper(predict, tasks), strict=True):
            values[:, rows, column] = result
        return values


def _mean(task: _Task) -> Array:
    emulator, output, unit, level, _ = task
    return emulator.transform(output).backward(emulator.mean(output, unit, level))


def _moments(task: _Task) -> tuple[Array, Array, Array]:
    emulator, output, unit, level, factor = task
    prediction = emulator.predict(output, unit, level)
    total = prediction.variance * factor**2
    mean, variance = emulator.transform(output).moments(prediction.mean, total)
    noise = variance * prediction.stochastic / np.maximum(total, 1e-300)
    return mean, variance - noise, noise
