"""The region: the points that pass every cut."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from nroy.arrays import Array, Map
from nroy.matching.cut import Cut
from nroy.matching.sieve import Sieve
from nroy.matching.sweep import passes
from nroy.problem.domain import Domain

TILE = 2**14
LARGEST_TILE = 2**16  # long sweeps need this many points at a time to hide the interpreter
_U = TypeVar("_U")


@dataclass(frozen=True, eq=False)
class Judgement:
    """Why points are in the region or not."""

    implausibility: Array  # the largest, in any cut that judged the point; NaN if none did
    ruled_out: Array
    ruled_out_by: Array  # the observation's name, or ""


@dataclass(frozen=True, eq=False)
class Region:
    """Points have a unit coordinate for each input that is not a control.

    The cuts run from coarse to fine, and each judges what those before it left.
    """

    cuts: tuple[Cut, ...]
    domain: Domain
    slack: float = 0.0  # on every cutoff
    sieve: Sieve | None = None

    def sieved(self, landmarks: Array) -> "Region":
        """Quicker in long sweeps. `landmarks` are all its runs, and a uniform sample of it."""
        return replace(self, sieve=Sieve(self.cuts[0], landmarks)) if self.cuts else self

    def sieve_for(self, count: int) -> Sieve | None:
        """If it has one that still holds, and is worth using on so many points."""
        sieve = self.sieve
        holds = sieve is not None and self.slack <= 0 and self.cuts[:1] == (sieve.cut,)
        return sieve if sieve and holds and sieve.serves(count) else None

    def relaxed(self, slack: float) -> "Region":
        return replace(self, slack=slack)

    @property
    def charted(self) -> "Region":
        """For samplers: its points lack the inputs that equalities decide."""
        return replace(self, domain=self.domain.chart)

    def with_cut(self, cut: Cut) -> "Region":
        return replace(self, cuts=(*self.cuts, cut))

    @property
    def rules_out(self) -> bool:
        """Whether any cut has a rule to cut by."""
        return any(cut.rules.cutoffs for cut in self.cuts)

    def _survived(self, cuts: tuple[Cut, ...], points: Array) -> Array:
        """How many of the cuts, in order, each point passes."""
        count, rows = np.zeros(len(points), int), np.arange(len(points))
        for cut in cuts:
            rows = rows[
                passes(cut, points if len(rows) == len(points) else points[rows], self.slack)
            ]
            count[rows] += 1
        return count

    def domains(self, points: Array, mapper: Map = map) -> Array:
        """A row for each cut: whether each point lies in the domain that it was fitted for."""
        survived = self._mapped(partial(self._survived, self.cuts[:-1]), points, mapper)
        rows = [(survived >= k) & cut.inside(points) for k, cut in enumerate(self.cuts)]
        return np.array(rows, bool).reshape(len(self.cuts), len(points))

    def contains(self, points: Array, mapper: Map = map) -> Array:
        """Whether the points pass every cut, be they in the domain or not."""
        if (sieve := self.sieve_for(len(points))) is None:
            return self._pass(points, mapper)
        inside = self._mapped(sieve.keeps, points, mapper)
        inside[inside] = self._pass(points[inside], mapper)
        return inside

    def _pass(self, points: Array, mapper: Map) -> Array:
        survived = self._mapped(partial(self._survived, self.cuts), points, mapper)
        return np.asarray(survived == len(self.cuts))

    def admits(self, points: Array, mapper: Map = map) -> Array:
        """Whether they are in the domain too. It is the quicker test for points near the region."""
        inside = self.domain.contains(points)
        inside[inside] = self._mapped(self._finest_first, points[inside], mapper)
        return inside

    def _finest_first(self, points: Array) -> Array:
        inside = np.ones(len(points), bool)
        for cut in reversed(self.cuts):
            inside[inside] = passes(cut, points[inside], self.slack)
        return inside

    def excess(self, points: Array, mapper: Map = map, emulator_variance: bool = True) -> Array:
        """The least slack that would put each point in the region: at most 0 for those in it."""
        return self._mapped(partial(self._excess, emulator_variance), points, mapper)

    def _excess(self, emulator_variance: bool, points: Array) -> Array:
        each = [
            np.full(len(points), -np.inf),
            *(cut.assess(points, emulator_variance).excess for cut in self.cuts),
        ]
        return np.asarray(np.max(each, axis=0))

    def judge(self, points: Array, mapper: Map = map, emulator_variance: bool = True) -> Judgement:
        parts = list(self.tiled(partial(self._judge, emulator_variance), points, mapper))
        return Judgement(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    def _judge(self, emulator_variance: bool, points: Array) -> tuple[Array, Array, Array]:
        largest = np.full(len(points), np.nan)
        out, by = np.zeros(len(points), bool), np.full(len(points), "", object)
        for cut in (cut for cut in self.cuts if len(cut.target)):
            rows = np.flatnonzero(~out & cut.judges(points))
            found = cut.assess(points[rows], emulator_variance)
            names = np.array(cut.target.observations.names, object)
            largest[rows] = np.fmax(largest[rows], found.implausibilities.max(axis=0))
            out[rows] = found.excess > self.slack
            by[rows] = np.where(out[rows], names[found.implausibilities.argmax(axis=0)], "")
        return largest, out, by

    def implausibilities(
        self, points: Array, mapper: Map = map, emulator_variance: bool = True
    ) -> dict[str, Array]:
        """By observation, from the finest cut that uses it and judges the point; else NaN."""
        found: dict[str, Array] = {}
        for cut, judged in zip(self.cuts, self.domains(points, mapper), strict=True):
            assess = partial(cut.assess, emulator_variance=emulator_variance)
            parts = [part.implausibilities for part in self.tiled(assess, points[judged], mapper)]
            for name, values in zip(cut.target.observations.names, np.hstack(parts), strict=True):
                found.setdefault(name, np.full(len(points), np.nan))[judged] = values
        return found

    def _mapped(self, function: Callable[[Array], Array], points: Array, mapper: Map) -> Array:
        return np.concatenate(list(self.tiled(function, points, mapper)))

    def tiled(self, function: Callable[[Array], _U], points: Array, mapper: Map) -> Iterator[_U]:
        """The tiles do not depend on the number of threads, so neither do the results."""
        quantities = max((len(cut.quantities) for cut in self.cuts), default=0)
        size = min(LARGEST_TILE, max(1024, 2**21 // (1 + quantities)))
        tiles = max(-(-len(points) // size), 2 if len(points) >= 1024 and mapper is not map else 1)
        parts = np.array_split(self.domain.expand(points), tiles)
        return iter(mapper(function, parts) if tiles > 1 else map(function, parts))
