"""A region from all the runs so far: one cut over the whole box, and finer ones near the match.

Each finer cut is fitted to the runs in and near what the cuts before it leave, and can only take
more away. Every wave builds its cascade afresh, so no cut is final.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from nroy.arrays import Array, Rng
from nroy.emulators.protocol import GroupEmulator
from nroy.errors import StateError
from nroy.matching.budget import SETTLED, variance_budget
from nroy.matching.building import assemble, with_screen
from nroy.matching.explored import Explored
from nroy.matching.history import History, first_unlinked
from nroy.matching.readmission import readmitting
from nroy.matching.region import Region
from nroy.matching.selection import distances, near
from nroy.problem.run_table import RunTable
from nroy.problem.statement import Problem

_MOST_CUTS = int(os.environ.get("CUTS", 4))
_FINER = float(
    os.environ.get("FINER", 0.8)
)  # the largest share of a cut's runs with which a finer one is worth fitting
_ENOUGH_PROBES = 100


class MoreRunsNeededError(StateError):
    """The runs give no emulator yet, or none that reaches the matched level."""


@dataclass
class Cascade:
    """Builds the region, one cut at a time."""

    history: History
    runs: RunTable
    rules: Sequence[str]
    ranges: Mapping[str, tuple[float, float]]  # in unit coordinates, before any was widened
    rng: Rng
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        history = self.history
        self.region, self.distance = history.after(0).region, np.zeros(len(self.runs))
        self.simulated = self.runs.typical_values()
        self._samples = [self.region.domain.sample(2048, self.rng)]
        self._samples += [wave.found.points[:512] for wave in history.waves]

    def build(self, outputs: Sequence[str], finest: Sequence[str]) -> Region:
        """With all of `outputs`, and then with the `finest` alone if those are fewer."""
        rows = np.ones(len(self.runs), bool)
        while True:
            self._cut(outputs, rows)
            before, rows = rows, self._nearer()
            if len(self.region.cuts) == _MOST_CUTS or not self._worth_refining(before, rows):
                break
        if len(finest) < len(outputs):
            self._cut(finest, rows)
        return self.region

    @property
    def probes(self) -> Array:
        """Roughly uniform over the region so far: the coarsest sample of which enough is left."""
        fullest = max(self._samples, key=len)
        return next((one for one in self._samples if len(one) >= _ENOUGH_PROBES), fullest)

    def _cut(self, outputs: Sequence[str], rows: Array) -> None:
        history, problem, space = self.history, self.history.problem, self.history.problem.space
        runs, probes, first = self.runs[rows], self.probes, not self.region.cuts
        emulator = history.kind.fit(
            history.ensemble(outputs, runs, self.distance[rows], probes, self.rng)
        )
        if first:
            _require_an_emulator(problem, emulator)
        self.simulated |= _emulated_means(problem, emulator, probes[:200])
        target = history.target(problem.matched_level, self.simulated)
        explored = Explored.by(runs.unit[:, space.free_columns], probes, space.free, self.ranges)
        cut = assemble(problem, emulator, runs, target, self.rules, probes, explored)
        cut, notes = readmitting(
            with_screen(cut, probes, self.rng) if first else cut, self.runs, target
        )
        self.region, self.notes = self.region.with_cut(cut), self.notes + notes
        alone = Region((cut,), self.region.domain)
        left = [one[alone.contains(one, history.context.mapper)] for one in self._samples]
        self._samples = (
            left
            if any(map(len, left))
            else [probes[np.argsort(alone.excess(probes))[:_ENOUGH_PROBES]]]
        )

    def _nearer(self) -> Array:
        """The runs for the next cut."""
        last = self.region.cuts[-1]
        self.distance = np.maximum(self.distance, distances(last, self.runs))
        return near(self.runs, self.distance, last)

    def _worth_refining(self, before: Array, after: Array) -> bool:
        cut, probes = self.region.cuts[-1], self.probes[:200]
        if not cut.rules.cutoffs or after.sum() > _FINER * before.sum():
            return False
        return bool(cut.set_aside) or variance_budget(cut, probes).removable.max() > SETTLED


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
    level, unit = (
        problem.matched_level,
        problem.space.complete(points, problem.space.control_setting()),
    )
    return {
        name: float(emulator.transform(name).backward(emulator.mean(name, unit, level)).mean())
        for name in emulator.outputs
        if emulator.reaches(name, level)
    }
