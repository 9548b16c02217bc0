"""A region from all the runs so far: one cut over the whole box, and finer ones near the match.

Each finer cut is fitted to the runs in and near what the cuts before it leave, and can only take
more away. Every wave builds its cascade afresh, so no cut is final.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from nroy.arrays import Array, Rng
from nroy.emulators.protocol import GroupEmulator
from nroy.emulators.separate import SeparateEmulators
from nroy.errors import StateError
from nroy.matching.budget import SETTLED, variance_budget
from nroy.matching.building import Instruction, assemble, with_screen
from nroy.matching.cut import Cut
from nroy.matching.explored import Explored
from nroy.matching.fronts import Evidence
from nroy.matching.history import History, first_unlinked
from nroy.matching.outliers import without_outliers
from nroy.matching.readmission import readmitting
from nroy.matching.region import Region
from nroy.matching.selection import (
    closest,
    distances,
    near,
    neighbours,
    spread_out,
    with_observed_settings,
)
from nroy.matching.sharpest import better_known, is_sharper
from nroy.matching.surprises import surprises
from nroy.problem.replicates import is_noisy
from nroy.problem.run_table import RunTable
from nroy.problem.statement import Problem

_MOST_FINER = 4  # tries at a finer cut
_FINER = 0.8  # the largest share of a cut's runs with which a finer one is worth fitting
_BOX_PROBES, _WAVE_PROBES = 2048, 512  # the samples at the start: of the box, and of each wave
_ENOUGH_PROBES = 100  # left in a sample, for it to stand for the region
_TESTING = 200  # points, over which variances and means are averaged
_LARGE = 0.05  # of the box
_NEGLIGIBLE = SETTLED / 4  # what runs could remove, as a share of the rest


class MoreRunsNeededError(StateError):
    """The runs give no emulator yet, or none that reaches the matched level."""


@dataclass
class Cascade:
    """Builds the region, one cut at a time."""

    history: History
    runs: RunTable
    ranges: Mapping[str, tuple[float, float]]  # in unit coordinates, before any was widened
    rng: Rng
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        history = self.history
        self.region, self._distance = history.after(0).region, dict[str, float]()
        self.outliers: dict[str, str] = {}
        self.simulated = self.runs.typical_values()
        self._noisy = is_noisy(self.runs, history.problem)
        self._samples = [self.region.domain.sample(_BOX_PROBES, self.rng)]
        self._samples += [wave.found.points[:_WAVE_PROBES] for wave in history.waves]

    def build(self, instructions: Sequence[Instruction]) -> Region:
        """Each emulator, from the coarsest to the finest, makes a cut for each instruction."""
        problem = self.history.problem
        outputs = [k for k in problem.outputs if any(k in one.outputs for one in instructions)]
        fit = partial(self._fit, outputs)
        target = self.history.target(problem.matched_level, self.simulated)
        runs = self._thinned(self.runs)
        if (_varying(runs) != _varying(self.runs)).any():
            runs = self.runs  # a cluster is all that shows an output not to be constant
        emulator, self.outliers = without_outliers(fit, runs, target)
        _require_an_emulator(problem, emulator)
        self.runs, runs = (one[~one.among(self.outliers)] for one in (self.runs, runs))
        self._cut(emulator, runs, runs, instructions)
        table, tried = runs, [runs]
        for left in reversed(range(_MOST_FINER)):
            nearer = self._nearer(self.region.cuts[-len(instructions) :])
            if not self._worth_refining():
                break
            options = self._options(nearer, tried[-1], left)
            untried = [one for one in options if all(_differ(one, t) for t in tried)]
            if not untried:
                break
            runs = untried[0]
            tried.append(runs)
            extended, known = table.showing(runs), self._resolved(emulator)
            finer = self._fit([name for name in outputs if name not in known], extended)
            if known and not isinstance(finer, SeparateEmulators):
                finer, known = self._fit(outputs, extended), []
            kept = [*known, *self._better_known(emulator, finer, extended)]
            if set(finer.outputs) - set(kept):
                emulator, table = finer.with_those_of(emulator, kept), extended
                self._cut(emulator, self.runs.named(table.ids.tolist()), runs, instructions)
            if runs is self.runs:
                break
        return self.region

    def _options(self, nearer: RunTable, last: RunTable, left: int) -> list[RunTable]:
        """The runs that the next cut might learn from, best first, with `left` tries after it.

        The last tries are kept for what the first cannot do: being rid of isolated runs, and then
        using all the runs.
        """
        problem, options = self.history.problem, []
        if left > 1:
            options.append(self._thinned(nearer))
        if left == 1:
            options.append(closest(nearer, self.probes, problem.space))
        if left > 0:
            options += [nearer, closest(last, self.probes, problem.space)]
        return [*(with_observed_settings(one, self.runs, problem) for one in options), self.runs]

    def _resolved(self, emulator: GroupEmulator) -> list[str]:
        """The outputs known so well that a finer emulator would cut no more, and is not fitted."""
        cut = self.region.cuts[-1]
        if not isinstance(emulator, SeparateEmulators) or not len(cut.target):
            return []
        removable = variance_budget(cut, self.probes[:_TESTING]).removable
        needy = np.flatnonzero(removable > _NEGLIGIBLE).tolist()
        wanted = {name for row in needy for name in cut.target.observations.outputs_of(row)}
        known = [k for k, one in cut.variances[0].items() if k not in wanted and not one.floor]
        return known if len(known) < len(emulator.outputs) else []

    def _better_known(
        self, coarse: GroupEmulator, fine: GroupEmulator, runs: RunTable
    ) -> Sequence[str]:
        """The outputs for which the coarser emulator stays. A mixture stays or goes as a whole."""
        problem, level = self.history.problem, self.history.problem.matched_level
        points = self.probes[:_ENOUGH_PROBES]
        probes = problem.space.with_any_controls(points, self.rng)
        if len(coarse.regimes) == len(fine.regimes) == 1:
            return better_known(coarse, fine, runs, level, probes)
        last = self.region.cuts[-1]
        main = last.branches.index(last.main_branch(points))
        if coarse.has_modes or fine.has_modes:
            return _better_known_mode(coarse, fine, main, runs, level, probes)
        own = runs.showing(runs[coarse.regime_scores(runs.unit).argmax(axis=0) == main])
        if not (known := ~own.failed).any():
            return []
        regime = int(np.bincount(fine.regime_scores(own.unit[known]).argmax(axis=0)).argmax())
        rivals = coarse.regimes[main][0], fine.regimes[regime][0]
        return fine.outputs if is_sharper(*rivals, own, level, probes, last.target) else []

    @property
    def probes(self) -> Array:
        """Roughly uniform over the region so far: the coarsest sample of which enough is left."""
        fullest = max(self._samples, key=len)
        return next((one for one in self._samples if len(one) >= _ENOUGH_PROBES), fullest)

    def _thinned(self, runs: RunTable) -> RunTable:
        spread = spread_out(runs, self.probes, self.history.problem.space)
        return spread if len(spread) < _FINER * len(runs) else runs

    def _distances(self, runs: RunTable) -> Array:
        return np.array([self._distance.get(run, 0.0) for run in runs.ids])

    def _fit(self, outputs: Sequence[str], runs: RunTable) -> GroupEmulator:
        return self.history.kind.fit(
            self.history.ensemble(outputs, runs, self._distances(runs), self.probes, self.rng)
        )

    def _cut(
        self,
        emulator: GroupEmulator,
        runs: RunTable,
        own: RunTable,
        instructions: Sequence[Instruction],
    ) -> None:
        """`runs` are the emulator's table, of which it has learned from its `own` at least."""
        history, problem, space = self.history, self.history.problem, self.history.problem.space
        probes = self.probes
        self.simulated |= _emulated_means(problem, emulator, probes[:_TESTING])
        target = history.target(problem.matched_level, self.simulated)
        tried = np.where(problem.lacking[own.level], np.nan, own.unit)
        reached = np.vstack([tried, history.failures.explained])[:, space.free_columns]
        explored = Explored.by(reached, probes, space.free, self.ranges)
        every = runs.showing(self.runs)
        judged = self.region.contains(every.unit[:, space.free_columns])
        doubts = surprises(emulator, every, target, judged, problem.matched_level)
        beside = neighbours(self.runs, probes, space)
        shown = Evidence(runs, own, beside[~beside.among(own.ids)])
        for instruction in instructions:
            cut = assemble(problem, emulator, shown, target, instruction, probes, explored, doubts)
            cut = cut if self.region.cuts else with_screen(cut, probes, self.rng)
            cut, notes = readmitting(cut, self.runs, target, problem)
            self.region, self.notes = self.region.with_cut(cut), self.notes + notes
            alone = Region((cut,), self.region.domain)
            self._samples = [
                one[alone.contains(one, history.context.mapper)] for one in self._samples
            ]
        if not any(map(len, self._samples)):
            self._samples = [probes[np.argsort(self.region.excess(probes))[:_ENOUGH_PROBES]]]

    def _nearer(self, cuts: Sequence[Cut]) -> RunTable:
        """The runs in and near what these cuts leave. Their distances are kept for the next fit."""
        before = self._distances(self.runs)
        distance = np.max([before, *(distances(cut, self.runs) for cut in cuts)], axis=0)
        self._distance = dict(zip(self.runs.ids, distance.tolist(), strict=True))
        return self.runs[near(self.runs, distance, cuts[-1])]

    def _worth_refining(self) -> bool:
        """Whether a sharper emulator could rule out noticeably more."""
        cut, probes = self.region.cuts[-1], self.probes[:_TESTING]
        if not (cut.rules.cutoffs or cut.set_aside):
            return False
        if cut.set_aside or any(one.floor for own in cut.variances for one in own.values()):
            return True
        # Under noise, fewer runs seem sharper only by luck, until the region is small.
        if self._noisy and len(self._samples[0]) > _LARGE * _BOX_PROBES:
            return False
        return bool(variance_budget(cut, probes).removable.max() > _NEGLIGIBLE)


def _better_known_mode(
    coarse: GroupEmulator, fine: GroupEmulator, main: int, runs: RunTable, level: int, probes: Array
) -> Sequence[str]:
    """Modes are not given up because the runs near the match are too few to show them."""
    if coarse.has_modes != fine.has_modes:
        return fine.outputs if coarse.has_modes else []
    mode, rows = fine.regimes[main]
    kept = better_known(coarse.regimes[main][0], mode, runs.showing(runs[rows]), level, probes)
    return fine.outputs if 2 * len(kept) > len(fine.outputs) else []


def _varying(runs: RunTable) -> Array:
    """Whether each output has more than one value."""
    return np.asarray(np.fmax.reduce(runs.y) > np.fmin.reduce(runs.y))


def _differ(finer: RunTable, runs: RunTable) -> bool:
    """Whether it has many runs fewer, or many more, or many others."""
    lost, gained = len(set(runs.ids) - set(finer.ids)), len(set(finer.ids) - set(runs.ids))
    return max(lost, gained) > (1 - _FINER) * len(runs)


def _require_an_emulator(problem: Problem, emulator: GroupEmulator) -> None:
    level = problem.matched_level
    if not emulator.outputs:
        name, reason = next(iter(emulator.unfitted.items()))
        raise MoreRunsNeededError(f"No output can be emulated yet. For {name}, {reason}. Add runs.")
    if len(problem.observations) and not any(emulator.reaches(o, level) for o in emulator.outputs):
        name = problem.settings.level_names[first_unlinked(emulator, emulator.outputs[0], level)]
        raise MoreRunsNeededError(
            f'Nothing links the level "{name}" to the runs. Make runs at that level, or '
            "state its link in study.toml, as link = { a_sd = 0.2, b_sd = 0.1, gamma = 0.3 }."
        )


def _emulated_means(problem: Problem, emulator: GroupEmulator, points: Array) -> dict[str, float]:
    level = problem.matched_level
    unit = problem.space.complete(points, problem.space.control_setting())
    return {
        name: float(emulator.transform(name).backward(emulator.mean(name, unit, level)).mean())
        for name in emulator.outputs
        if emulator.reaches(name, level)
    }
