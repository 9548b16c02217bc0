"""A history match as it stands: the problem, its runs and its waves. It touches no file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from nroy.arrays import Array, Rng
from nroy.context import Context
from nroy.emulators.failures import Failures
from nroy.emulators.modes import ModeEmulators
from nroy.emulators.protocol import Ensemble, GroupEmulator
from nroy.errors import StateError, listing
from nroy.interface import command
from nroy.matching.prediction import Predictor
from nroy.matching.region import Region
from nroy.matching.search import sample
from nroy.matching.selection import distances, near
from nroy.matching.suspects import usable
from nroy.matching.target import Target
from nroy.matching.wave import Summary, Wave
from nroy.problem.run_table import RunTable
from nroy.problem.statement import Problem
from nroy.sampling.splitting import POPULATION, RegionSample

_PROBES = 512  # points that show an emulator where it will be used


class FitCache(Protocol):
    """Somewhere to keep fits that belong to no wave."""

    def __call__(
        self, ensemble: Ensemble, fit: Callable[[Ensemble], GroupEmulator], /
    ) -> GroupEmulator: ...


def _uncached(ensemble: Ensemble, fit: Callable[[Ensemble], GroupEmulator]) -> GroupEmulator:
    return fit(ensemble)


@dataclass(frozen=True, eq=False)
class History:
    problem: Problem
    completed: RunTable  # the runs that have finished, with those that failed
    waves: tuple[Wave, ...] = ()
    context: Context = Context()  # noqa: RUF009
    kind: type[GroupEmulator] = ModeEmulators
    unused: frozenset[str] = frozenset()  # the runs that are new, or changed, since the last wave
    cache: FitCache = _uncached

    def after(self, count: int) -> "History":
        """With the first `count` waves only."""
        return replace(self, waves=self.waves[:count])

    @property
    def last(self) -> Summary | None:
        return self.waves[-1].summary if self.waves else None

    @cached_property
    def region(self) -> Region:
        return self.waves[-1].region if self.waves else Region((), self.problem.space.free.domain)

    @cached_property
    def explored(self) -> RegionSample:
        """The region's volume and a few thousand uniform points of it, or else the closest."""
        if self.waves:
            return self.waves[-1].found
        points = self.region.domain.sample(2 * POPULATION, self.context.rng("box"))
        return RegionSample(1.0, 0.0, points, points[:0])

    @property
    def found(self) -> RegionSample:
        """As `explored`, for those who need a region that is not empty."""
        self.require_region()
        return self.explored

    def require_region(self) -> None:
        if self.last and self.last.conflict:
            names = self.last.conflict["observations"]
            together, them = (" together", "them") if len(names) > 1 else ("", "it")
            raise StateError(
                f"The region is empty: no input meets {listing(names)}{together}. "
                f"{command('status')} says how much more discrepancy would reconcile {them}."
            )

    def sample(self, count: int, rng: Rng) -> Array:
        """Distinct points, uniform over the region."""
        context = self.context
        return sample(self.region, self.found, count, rng, context.mapper, context.progress)

    def region_at(self, level: int) -> Region:
        """The region as the same emulators would cut it, were it matched at another level."""
        if level == self.problem.matched_level:
            return self.region
        target = self.target(level)
        return replace(self.region, cuts=tuple(c.at_level(level, target) for c in self.region.cuts))

    def ruled_out_since(self, points: Array, level: int, emulator_variance: bool = True) -> Array:
        """For points that are ruled out: the first wave after which none has let them back in."""
        since, rows = np.full(len(points), len(self.waves)), np.arange(len(points))
        for count in range(len(self.waves) - 1, 0, -1):
            region, mapper = self.after(count).region_at(level), self.context.mapper
            if emulator_variance:
                rows = rows[~region.contains(points[rows], mapper)]
            else:
                rows = rows[region.judge(points[rows], mapper, emulator_variance).ruled_out]
            since[rows] = count
        return since

    def target(self, level: int, simulated: dict[str, float] | None = None) -> Target:
        """All of the study's observations. `simulated` is by default that of the last wave."""
        problem = self.problem
        components = problem.discrepancy(level, self.simulated if simulated is None else simulated)
        return Target.of(problem.observations, components, list(problem.outputs))

    @property
    def simulated(self) -> dict[str, float]:
        """Each output's typical value, for discrepancies where nothing is observed."""
        return self.runs.typical_values() | (self.last.simulated if self.last else {})

    @cached_property
    def screened(self) -> tuple[RunTable, dict[str, str]]:
        return usable(self.completed, self.problem)

    @cached_property
    def runs(self) -> RunTable:
        """Those that emulators can learn from, less any that the last wave found contradicted."""
        runs, plain = self.screened
        outliers = {one["run"] for one in (self.last.suspects if self.last else ())} - set(plain)
        return runs[~runs.among(outliers)] if outliers else runs

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.problem.space, self.region, self.whole_box)

    def ensemble(
        self, outputs: Sequence[str], runs: RunTable, distance: Array, points: Array, rng: Rng
    ) -> Ensemble:
        """`points` are a sample of where the emulator will be used."""
        unit, context = self.problem.space.with_any_controls(points[:_PROBES], rng), self.context
        return Ensemble(
            self.problem, outputs, runs, distance, unit, context.bulk_mapper, context.progress
        )

    def near_region(self) -> tuple[RunTable, Array]:
        """The runs that a finer cut would learn from, and their distances from the region."""
        runs, cuts = self.runs, self.region.cuts
        distance = np.max([np.zeros(len(runs)), *(distances(cut, runs) for cut in cuts)], axis=0)
        chosen = near(runs, distance, cuts[-1] if cuts else None)
        return runs[chosen], distance[chosen]

    @cached_property
    def failures(self) -> Failures:
        return Failures.among(self.completed, self.problem.space)

    @cached_property
    def _whole_box_fits(self) -> dict[tuple[str, ...], GroupEmulator]:
        return {}

    def whole_box_fit(self, outputs: Sequence[str]) -> GroupEmulator:
        """An emulator of at least these outputs, as far as they have runs, fitted to every run."""
        for cut in self.region.cuts[:1]:
            tried = {*cut.emulator.outputs, *cut.emulator.unfitted}
            if cut.runs == tuple(self.runs.ids) and not self.unused and tried >= set(outputs):
                return cut.emulator
        for tried_outputs, emulator in self._whole_box_fits.items():
            if set(tried_outputs) >= set(outputs):
                return emulator
        rng = self.context.rng("whole box")
        points, distance = self.region.domain.sample(_PROBES, rng), np.zeros(len(self.runs))
        emulator = self.cache(
            self.ensemble(outputs, self.runs, distance, points, rng), self.kind.fit
        )
        return self._whole_box_fits.setdefault(tuple(outputs), emulator)

    def whole_box(self, outputs: Sequence[str], level: int) -> GroupEmulator:
        """As `whole_box_fit`, where every output must reach `level`."""
        return self.reaching(self.whole_box_fit(outputs), outputs, level)

    def reaching(
        self, emulator: GroupEmulator, outputs: Sequence[str], level: int
    ) -> GroupEmulator:
        if reasons := self._shortfalls(emulator, outputs, level):
            raise StateError(next(iter(reasons.values())))
        return emulator

    def predictable(self, outputs: Sequence[str], level: int) -> list[str]:
        """Those that can be emulated at `level`, of which there must be one. The rest are named."""
        cuts = self.region.cuts
        doubtful = [name for name in outputs if not any(cut.trusts(name, level) for cut in cuts)]
        reasons = (
            self._shortfalls(self.whole_box_fit(doubtful), doubtful, level) if doubtful else {}
        )
        if reasons:
            first = next(iter(reasons.values()))
            if len(reasons) == len(outputs):
                raise StateError(first)
            self.context.say(f"Left out {listing(reasons)}. {first}")
        return [name for name in outputs if name not in reasons]

    def _shortfalls(
        self, emulator: GroupEmulator, outputs: Sequence[str], level: int
    ) -> dict[str, str]:
        """For each output that has no emulator at `level`, the cause and the remedy."""
        reasons = {}
        for name in outputs:
            if name in emulator.unfitted:
                reasons[name] = f"{name} cannot be emulated: {emulator.unfitted[name]}. Add runs."
            elif not emulator.reaches(name, level):
                gap = self.problem.settings.level_names[first_unlinked(emulator, name, level)]
                reasons[name] = (
                    f'{name} has too few runs at level "{gap}". Add runs there, or state '
                    "the level's link in study.toml."
                )
        return reasons


def first_unlinked(emulator: GroupEmulator, output: str, level: int) -> int:
    """The lowest level, on the way up to one that is out of reach, with neither runs nor a link."""
    return min(level, max(emulator.levels(output) or [level]) + 1)
