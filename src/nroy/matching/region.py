"""The region: the points that pass every wave."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from nroy.arrays import Array, Map
from nroy.matching.sweep import passes
from nroy.matching.wave import Assessment, Wave

TILE = 2**14
LARGEST_TILE = 2**16  # long sweeps need this many points at a time to hide the interpreter
_U = TypeVar("_U")


@dataclass(frozen=True, eq=False)
class Judgement:
    """Why points are in the region or not."""

    implausibility: Array  # the largest, in any wave that judged the point; NaN if none did
    ruled_out_in: Array  # the wave, from 1, or 0
    ruled_out_by: Array  # the observation's name, or ""


@dataclass(frozen=True, eq=False)
class Region:
    """Points are in the unit cube of the inputs that are not controls.

    Each wave judges what the waves before it left, and what its audit gave back: the points that
    an earlier wave ruled out but would pass once widened. `slack` raises every cutoff.
    """

    waves: tuple[Wave, ...]
    dimension: int
    slack: float = 0.0
    last_slack: float = 0.0  # on the last wave's cutoffs alone; only `contains` heeds it

    def relaxed(self, slack: float) -> "Region":
        return replace(self, slack=slack)

    @cached_property
    def _appeals(self) -> list[list[tuple[int, Wave, Wave]]]:
        """For each wave, the earlier ones that it corrects: the number, before, and after."""
        standing = dict(enumerate(self.waves, start=1))
        appeals = []
        for wave in self.waves:
            widened = {j: self.waves[j - 1].widened(by) for j, by in wave.corrections.items()}
            appeals.append([(j, standing[j], after) for j, after in sorted(widened.items())])
            standing |= widened
        return appeals

    def corrected(self, number: int) -> dict[str, float]:
        """The audit's latest factors on the sds of a wave."""
        latest = [wave.corrections[number] for wave in self.waves if number in wave.corrections]
        return latest[-1] if latest else {}

    def trace(self, points: Array) -> tuple[Array, Array]:
        """The wave that rules each point out, or 0; and, a row per wave, the points it judged."""
        ruled_out_in = np.zeros(len(points), int)
        judged = np.zeros((len(self.waves), len(points)), bool)
        for index, (wave, appeals) in enumerate(zip(self.waves, self._appeals, strict=True)):
            for number, before, after in appeals:
                rows = np.flatnonzero(ruled_out_in == number)
                if self.slack:  # a relaxed region must hold all that the region itself regains
                    later = np.flatnonzero(ruled_out_in > number)
                    later = later[judged[number - 1, later]]
                    rows = np.append(rows, later[~passes(before, points[later])])
                ruled_out_in[rows[passes(after, points[rows], self.slack)]] = 0
            judged[index] = ruled_out_in == 0
            rows = np.flatnonzero(judged[index])
            subset = points if len(rows) == len(points) else points[rows]
            ruled_out_in[rows[~passes(wave, subset, self.slack)]] = index + 1
        return ruled_out_in, judged

    def domains(self, points: Array, mapper: Map = map) -> Array:
        """A row per wave: whether each point lies in the domain that it was fitted for."""
        if not self.waves:
            return np.zeros((0, len(points)), bool)
        return np.hstack([judged for _, judged in self.tiled(self._uncut.trace, points, mapper)])

    @cached_property
    def _uncut(self) -> "Region":
        """With a last wave that gives back what it does, and cuts nothing."""
        return replace(self, waves=(*self.waves[:-1], self.waves[-1].without_cuts()))

    def _contains(self, points: Array) -> Array:
        inside: Array = self.trace(points)[0] == 0
        return inside

    def _likely_contains(self, points: Array) -> Array:
        """The last wave first: near the region, it is the one that rules most points out."""
        if not self.waves:
            return self._contains(points)
        inside = passes(self.waves[-1], points, self.slack + self.last_slack)
        inside[inside] = self._uncut._contains(points[inside])
        return inside

    def contains(self, points: Array, mapper: Map = map, nearby: bool = False) -> Array:
        """`nearby` says that the points are close to the region, and only affects the speed."""
        test = self._likely_contains if nearby or self.last_slack else self._contains
        return np.concatenate(list(self.tiled(test, points, mapper)))

    def excess(self, points: Array, mapper: Map = map) -> Array:
        """The least slack that would put each point in the region: at most 0 for those in it."""
        return np.concatenate(list(self.tiled(self._excess, points, mapper)))

    def _excess(self, points: Array) -> Array:
        return self.combined_excess(lambda _, wave: wave.assess(points).excess, len(points))

    def combined_excess(self, excess_in: Callable[[int, Wave], Array], count: int) -> Array:
        """`excess_in` gives one wave's excess, from its number and the wave, perhaps widened."""
        so_far = np.full(count, -np.inf)
        reaching: list[Array] = []  # for each wave, the least slack at which it judges a point
        for index, (wave, appeals) in enumerate(zip(self.waves, self._appeals, strict=True)):
            for number, before, after in appeals:
                returned = np.maximum(reaching[number - 1], excess_in(number, after))
                was_out = excess_in(number, before) > 0
                so_far = np.where(was_out, np.minimum(so_far, returned), so_far)
            reaching.append(so_far)
            so_far = np.maximum(so_far, excess_in(index + 1, wave))
        return so_far

    def judge(self, points: Array, mapper: Map = map, emulator_variance: bool = True) -> Judgement:
        parts = list(self.tiled(partial(self._judge, emulator_variance), points, mapper))
        return Judgement(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    def _judge(self, emulator_variance: bool, points: Array) -> tuple[Array, Array, Array]:
        largest = np.full((len(self.waves) + 1, len(points)), np.nan)
        ruled_out_in, by = np.zeros(len(points), int), np.full(len(points), "", object)

        def hear(number: int, wave: Wave, rows: Array) -> None:
            if len(wave.target):
                assessment = wave.assess(points[rows], emulator_variance)
                out = assessment.excess > self.slack
                explored = wave.explored.contains(points[rows])
                largest[number, rows] = np.where(
                    explored, assessment.implausibilities.max(0), np.nan
                )
                ruled_out_in[rows] = np.where(out, number, 0)
                by[rows] = np.where(out, _culprits(wave, assessment), "")

        for index, (wave, appeals) in enumerate(zip(self.waves, self._appeals, strict=True)):
            for number, _, after in appeals:
                hear(number, after, np.flatnonzero(ruled_out_in == number))
            hear(index + 1, wave, np.flatnonzero(ruled_out_in == 0))
        return np.fmax.reduce(largest, axis=0), ruled_out_in, by

    def implausibilities(
        self, points: Array, mapper: Map = map, emulator_variance: bool = True
    ) -> dict[str, Array]:
        """By observation, from the latest wave that uses it and judges the point; else NaN."""
        found: dict[str, Array] = {}
        for wave, judged in zip(self.waves, self.domains(points, mapper), strict=True):
            assess = partial(wave.assess, emulator_variance=emulator_variance)
            parts = [part.implausibilities for part in self.tiled(assess, points[judged], mapper)]
            for name, values in zip(wave.target.observations.names, np.hstack(parts), strict=True):
                found.setdefault(name, np.full(len(points), np.nan))[judged] = values
        return found

    def tiled(self, function: Callable[[Array], _U], points: Array, mapper: Map) -> Iterator[_U]:
        """The tiles do not depend on the number of threads, so neither do the results."""
        quantities = max((len(wave.quantities) for wave in self.waves), default=0)
        size = min(LARGEST_TILE, max(1024, 2**21 // (1 + quantities)))
        tiles = max(-(-len(points) // size), 2 if len(points) >= 1024 and mapper is not map else 1)
        parts = np.array_split(points, tiles)
        return iter(mapper(function, parts) if tiles > 1 else map(function, parts))


def _culprits(wave: Wave, assessment: Assessment) -> Array:
    names = np.array(wave.target.observations.names, object)
    return names[assessment.implausibilities.argmax(axis=0)]  # type: ignore[no-any-return]
