"""A study's stored fits, loaded for use."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from nroy.arrays import Array, Rng
from nroy.emulation.output import OutputEmulator
from nroy.emulation.transforms import TRANSFORMS
from nroy.errors import InputError, StateError, listing
from nroy.matching.building import Fits, fit_outputs
from nroy.matching.encoding import Encoding
from nroy.matching.prediction import Predictor
from nroy.matching.region import Region
from nroy.matching.search import POPULATION, Exploration, sample
from nroy.matching.selection import blow_ups, distances, near
from nroy.matching.target import Target
from nroy.matching.wave import Wave
from nroy.problem.run_table import RunTable
from nroy.storage.archive import unpack
from nroy.workflows.cache import cached_fits
from nroy.workflows.workspace import Workspace

FAR_OUTSIDE = 1.0
"""A run further than this many ranges outside the box is kept, but not fitted to."""


class Fitted:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.encoding = Encoding(workspace.problem)
        self.mapper = workspace.mapper
        self.dimension = len(workspace.space.free.names)

    def stored(self, number: int) -> tuple[Wave, Exploration]:
        """A wave, counted from 1, and the region as it left it. It is not checked for staleness."""
        workspace = self.workspace
        name = f"waves/{workspace.wave_names[number - 1]}"
        if name not in workspace.loaded:
            workspace.loaded[name] = unpack(workspace.folder.path / name, encoding=self.encoding)
        wave, found = workspace.loaded[name]
        return replace(wave, encoding=self.encoding), found

    def after(self, count: int) -> tuple[Region, Exploration]:
        """The region that the first `count` waves leave."""
        stored = [self.stored(number) for number in range(1, count + 1)]
        region = Region(tuple(wave for wave, _ in stored), self.dimension)
        if stored:
            return region, stored[-1][1]
        points = self.workspace.rng("box").random((2 * POPULATION, self.dimension))
        return region, Exploration(1.0, 0.0, points, points[:0])

    @cached_property
    def _current(self) -> tuple[Region, Exploration]:
        self.workspace.require_fresh()
        return self.after(len(self.workspace.wave_names))

    @property
    def region(self) -> Region:
        return self._current[0]

    @property
    def found(self) -> Exploration:
        """The region's volume and a few thousand uniform points of it. It must not be empty."""
        if self._current[1].empty:
            conflict = self.workspace.summaries[-1].conflict or {}
            raise StateError(
                f"The region is empty: no input meets {listing(conflict['observations'])} "
                "together. `nroy status` says how much more discrepancy would reconcile them."
            )
        return self._current[1]

    def sample(self, count: int, rng: Rng) -> Array:
        """Distinct points of the region's cube."""
        progress = self.workspace.console.progress
        return sample(self.region, self.found, count, rng, self.mapper, progress)

    def with_controls(self, points: Array, rng: Rng) -> Array:
        """Points over all the inputs, with the controls varied across their ranges."""
        space = self.workspace.space
        return space.snap(space.complete(points, rng.random((len(points), len(space.controls)))))

    def target(self, level: int, simulated: dict[str, float] | None = None) -> Target:
        """All of the study's observations. `simulated` is by default that of the last wave."""
        problem = self.workspace.problem
        components = problem.discrepancy(level, self.simulated if simulated is None else simulated)
        return Target.of(problem.observations, components, list(problem.outputs))

    @property
    def simulated(self) -> dict[str, float]:
        """Each output's typical value, for discrepancies where nothing is observed."""
        summaries = self.workspace.summaries
        return typical_values(self.runs) | (summaries[-1].simulated if summaries else {})

    @cached_property
    def runs(self) -> RunTable:
        return self.usable(self.workspace.completed())[0]

    def usable(self, runs: RunTable) -> tuple[RunTable, list[str]]:
        """The runs that emulators can learn from, smoothed as asked, and notes on the others."""
        runs, notes = runs[~runs.failed], []
        self._require_transformable(runs)
        far = np.abs(runs.unit - 0.5).max(axis=1, initial=0.0) > 0.5 + FAR_OUTSIDE
        if far.any():
            notes.append(f"Left out {listing(runs.ids[far])}: far outside the declared ranges.")
        runs = runs[~far]
        blown = blow_ups(runs, self.workspace.problem)
        for row in np.flatnonzero(blown.any(axis=1)):
            column = blown[row].argmax()
            notes.append(
                f"Set aside run {runs.ids[row]}: it blew up, with {runs.outputs[column]} = "
                f"{runs.y[row, column]:.3g}."
            )
        runs = runs[blown.sum(axis=1) == 0].smoothed(self.workspace.problem)
        self._require_transformable(runs, " after smoothing")
        return runs, notes

    def _require_transformable(self, runs: RunTable, when: str = "") -> None:
        for name, spec in self.workspace.problem.outputs.items():
            values, transform = runs.column(name), TRANSFORMS[spec.transform]
            for row in np.flatnonzero(np.isfinite(values) & ~transform.takes(values))[:1]:
                raise InputError(
                    f"Run {runs.ids[row]}: {name} is {values[row]:g}{when}, but its transform "
                    f'"{spec.transform}" needs values {transform.needs}. Change the transform, '
                    "or withdraw the run."
                )

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.encoding, self.region, self.whole_box)

    def whole_box(self, outputs: Sequence[str], level: int) -> dict[str, OutputEmulator]:
        """Emulators fitted to every run, which must reach `level`."""
        return self.reaching(self.whole_box_fits(outputs), level)

    def reaching(self, fits: Fits, level: int) -> dict[str, OutputEmulator]:
        """The emulators, if all of them reach `level`."""
        for reason in self._shortfalls(fits, level).values():
            raise StateError(reason)
        return {name: fit for name, fit in fits.items() if not isinstance(fit, str)}

    def predictable(self, outputs: Sequence[str], level: int) -> list[str]:
        """Those that can be emulated at `level`, of which there must be one. The rest are named."""
        waves = () if self.workspace.stale else self.region.waves
        reached = {name for w in waves for name, fit in w.emulators.items() if fit.reaches(level)}
        doubtful = [name for name in outputs if name not in reached]
        reasons = self._shortfalls(self.whole_box_fits(doubtful), level)
        if reasons:
            first = next(iter(reasons.values()))
            if len(reasons) == len(outputs):
                raise StateError(first)
            self.workspace.console.say(f"Left out {listing(reasons)}. {first}")
        return [name for name in outputs if name not in reasons]

    def _shortfalls(self, fits: Fits, level: int) -> dict[str, str]:
        """For each output that has no emulator at `level`, the cause and the remedy."""
        reasons, levels = {}, self.workspace.settings.level_names
        for name, fit in fits.items():
            if isinstance(fit, str):
                reasons[name] = f"{name} cannot be emulated: {fit}. Add runs."
            elif (gap := fit.first_unlinked(level)) is not None:
                reasons[name] = (
                    f'{name} has too few runs at level "{levels[gap]}". Add runs there, or state '
                    "the level's link in study.toml."
                )
        return reasons

    def whole_box_fits(self, outputs: Sequence[str]) -> Fits:
        workspace, runs, first = self.workspace, self.runs, self._first_wave_fits()

        def fit(missing: list[str]) -> Fits:
            rng = workspace.rng("whole box")
            domain = self.with_controls(rng.random((512, self.dimension)), rng)
            return self.fit(missing, runs, np.zeros(len(runs)), domain)

        others = [output for output in outputs if output not in first]
        fits = first | cached_fits(workspace, others, runs, fit)
        return {output: fits[output] for output in outputs}

    def near_region(self, region: Region, runs: RunTable) -> tuple[RunTable, Array]:
        """The runs that a wave would learn from in `region`, and their distances from it."""
        space = self.workspace.space
        distance = distances(region, runs, runs.unit[:, space.free_columns])
        chosen = near(runs, distance, len(space.names))
        return runs[chosen], distance[chosen]

    def fit(self, outputs: Sequence[str], runs: RunTable, distance: Array, domain: Array) -> Fits:
        """`domain` is a sample, over all the inputs, of where the emulators will be used."""
        mapper, progress = self.workspace.bulk_mapper, self.workspace.console.progress
        return fit_outputs(self.encoding, outputs, runs, distance, domain, mapper, progress)

    def _first_wave_fits(self) -> dict[str, OutputEmulator]:
        """They span the whole box, so they serve while the runs are those that they were given."""
        workspace = self.workspace
        if not workspace.summaries or 1 in workspace.stale:
            return {}
        first, stored = workspace.summaries[0], workspace.ledger.runs
        if first.run_ids != list(self.runs.ids) or any(
            stored[run].changed > first.event for run in first.run_ids
        ):
            return {}
        return self.stored(1)[0].fits


def typical_values(runs: RunTable) -> dict[str, float]:
    """Each output's median over the runs."""
    columns = zip(runs.outputs, runs.y.T, strict=True)
    return {name: float(np.nanmedian(y)) for name, y in columns if np.isfinite(y).any()}
