"""Choosing a batch of runs from what the study knows so far."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nroy.arrays import Array, Rng
from nroy.design.allocation import REFERENCES, Aim, Allocation, Shortlist
from nroy.design.spread import screening_design, well_spread
from nroy.emulators.encoding import Encoding
from nroy.emulators.failures import chance_of_success
from nroy.emulators.separate import TYPICAL, SeparateEmulators
from nroy.errors import InputError, StateError
from nroy.interface import command, option
from nroy.matching.budget import SETTLED
from nroy.matching.history import History
from nroy.problem.run_table import RunTable
from nroy.problem.statement import Problem

_CANDIDATES, _MOST_MADE, _MOST_AIMS = 1200, 600, 12
_MOST_CHOSEN = 300  # at one level; a larger batch is spread evenly instead
_FOR_A_LINK = 3
WAVES = 4
"""A match shares its budget among this many waves, unless they would be too small or too large."""


@dataclass(frozen=True, eq=False)
class Batch:
    levels: list[int]
    unit: Array
    expected: str = ""  # what it should gain, in words
    purpose: str = "emulation"


def level_costs(problem: Problem) -> dict[int, float]:
    """Of the levels that can inform the matched one. A budget needs them all to be stated."""
    levels = problem.settings.all_levels
    for level in levels:
        if level.cost is None:
            raise InputError(
                f'study.toml: a budget needs the cost of level "{level.name}". Add it.'
            )
    return {k: level.cost or 0.0 for k, level in enumerate(levels) if k <= problem.matched_level}


class Planner:
    def __init__(self, history: History, runs: RunTable, rng: Rng) -> None:
        """`runs` are all that stand, be they pending or finished."""
        self.history, self.runs, self.rng = history, runs, rng
        self.problem, self.completed, self.found = history.problem, history.completed, history.found
        self.space, self.matched = self.problem.space, self.problem.matched_level

    def for_match(self, left: float) -> Batch:
        """The next batch of a match that may still spend `left`."""
        share = left / max(1, WAVES - len(self.history.waves))
        share = max(share, (3 * len(self.space.names) + 2) * level_costs(self.problem)[0])
        return self.within(left, aim=left if share > 0.75 * left else share)

    def screening(self, level: int) -> Batch:
        if self.found.volume < 1:
            raise StateError(
                f"A screening design spans the whole box, which is cut. Give {option('n')} instead."
            )
        unit = self.space.snap(screening_design(len(self.space.names)))
        return Batch([level] * len(unit), unit, purpose="screening")

    def acceptable(self, count: int, level: int) -> Batch:
        if not self.history.waves:
            raise StateError(
                f"There is no match to draw acceptable runs from. Run {command('wave')}."
            )
        unit = self.space.complete(
            self.history.sample(count, self.rng), self.space.control_setting()
        )
        return Batch([level] * count, self.space.snap(unit), purpose="acceptable")

    def at_level(self, count: int, level: int) -> Batch:
        if not len(self.runs) and self.found.volume == 1:
            return Batch([level] * count, self._hypercube(count))
        if count > _MOST_CHOSEN or level > self.matched:
            return Batch(
                [level] * count, self._spread(count, self.runs.unit[self.runs.level == level])
            )
        allocation, shortlist = self._allocation([level], {})
        while len(allocation.chosen) < count and allocation.add({level: 1.0}) is not None:
            pass
        batch = self._batch(allocation, shortlist, {})
        if (lacking := count - len(batch.levels)) > 0:  # every discrete setting has been taken
            more = self._spread(lacking, batch.unit)
            batch = Batch([level] * count, np.vstack([batch.unit, more]), batch.expected)
        return batch

    def within(self, budget: float, aim: float | None = None) -> Batch:
        """Never more than `budget`. Given `aim`, stop once that is spent or more would not help."""
        costs, width = level_costs(self.problem), len(self.space.names)
        affordable = [level for level, cost in costs.items() if cost <= budget * (1 + 1e-9)]
        share = budget if aim is None else aim
        most = _MOST_CHOSEN if aim is None else min(_MOST_CHOSEN, 10 * width + 10)
        if not affordable:
            return Batch([], np.empty((0, width)))
        if len(costs) == 1 and (aim is None or not len(self.runs)):
            count = int(budget / costs[0] + 1e-9)
            return self.at_level(
                count if aim is None else min(count, most, round(aim / costs[0])), 0
            )

        first: dict[int, Array] = {}
        if not len(self.runs):
            count = max(
                min(10 * width + 2, int(share / 2 / costs[0])), min(3, int(budget / costs[0]))
            )
            first[0] = self._hypercube(count)
        elif len(costs) > 1:
            first[0] = self._replicates(int(0.05 * share / costs[0]))
        allocation, shortlist = self._allocation(affordable, first)
        counts = Counter({level: len(unit) for level, unit in first.items()})
        required = self._required()
        while True:
            spent = sum(costs[level] * count for level, count in counts.items())
            options = {
                level: costs[level]
                for level in affordable
                if spent + costs[level] <= budget * (1 + 1e-9)
                and counts[level] < (most if level == self.matched else min(2 * most, _MOST_CHOSEN))
            }
            needed = {k: cost for k, cost in options.items() if counts[k] < required.get(k, 0)}
            enough = allocation.removable < SETTLED / 4 and counts.total() > 3 * width
            if not needed and aim is not None and (spent >= aim * (1 - 1e-9) or enough):
                break
            if (level := allocation.add(needed or options)) is None:
                break
            counts[level] += 1
        return self._batch(allocation, shortlist, first)

    def _required(self) -> dict[int, int]:
        """Runs without which no wave could reach the matched level: those of a first link."""
        counts = np.bincount(self.runs.level, minlength=self.matched + 1)
        required = {0: 3 - counts[0]} if counts.max() < 3 else {}
        if (
            self.matched
            and not any(Encoding(self.problem).links[1].stated)
            and not counts[2:].any()
        ):
            required[1] = _FOR_A_LINK - counts[1]
        return required

    def _replicates(self, affordable: int) -> Array:
        """A few cheap runs again, if the nugget matters and nothing says whether it is noise."""
        cheap = self.completed[(self.completed.level == 0) & ~self.completed.failed]
        budgets = self.history.last.budget.values() if self.history.last else ()
        matters = any(sources["nugget"] > 0.25 * sum(sources.values()) for sources in budgets)
        tried = self.runs.unit[self.runs.level == 0]
        if not matters or len(np.unique(tried, axis=0)) < len(tried):
            return cheap.unit[:0]
        inside = self.history.region.contains(cheap.unit[:, self.space.free_columns])
        return cheap.unit[np.argsort(~inside, kind="stable")[: min(affordable, 8)]]

    def _hypercube(self, count: int) -> Array:
        return self.space.snap(self.space.domain.design(count, self.rng))

    def _candidates(self, count: int) -> tuple[Array, Array]:
        """Points of the region where runs should succeed, and the chance that each does."""
        points = self.found.points
        if count > len(points):
            points = self.history.sample(count, self.rng)
        unit = self.space.with_any_controls(points, self.rng)
        unit = self.rng.permutation(np.unique(unit, axis=0))
        runs = self.completed
        success = chance_of_success(self.space, runs.unit, runs.failed, unit)
        kept = np.flatnonzero(success >= min(0.7 * success.max(), np.quantile(success, 0.8)))
        return unit[kept[:count]], success[kept[:count]]

    def _spread(self, count: int, made: Array) -> Array:
        unit, _ = self._candidates(max(min(5 * count, 2 * count + 5000), 2000))
        chosen = well_spread(unit, count, made)
        return unit[np.resize(chosen, count)]  # type: ignore[no-any-return]

    def _allocation(
        self, levels: list[int], first: Mapping[int, Array]
    ) -> tuple[Allocation, Shortlist]:
        """`first` holds runs already chosen for this batch, by level."""
        candidates, success = self._candidates(max(_CANDIDATES // len(levels), 400))
        seen = np.isin(self.runs.ids, list({*self.completed.ids} - self.history.unused))
        unseen = self.runs[~seen & (self.runs.level <= self.matched)]
        unseen = unseen[-_MOST_MADE:]

        settings = {q.controls for q in self.problem.observations.quantities}
        points = self.found.points[-REFERENCES:]
        references = self.space.with_any_controls(points, self.rng)
        if settings and self.space.controls:  # half as observed; the rest serve forecasts
            observed = np.resize(sorted(settings), (REFERENCES // 2, len(self.space.controls)))
            references[::2] = self.space.complete(points[::2], observed)
        unit = np.vstack([references, candidates, unseen.unit, *first.values()])
        made_levels = np.concatenate(
            [unseen.level, *(np.full(len(u), k) for k, u in first.items())]
        )
        offset = REFERENCES + len(candidates)
        shortlist = Shortlist(
            unit,
            dict.fromkeys(levels, np.arange(REFERENCES, offset)),
            {int(k): offset + np.flatnonzero(made_levels == k) for k in np.unique(made_levels)},
            np.concatenate([np.ones(REFERENCES), success, np.ones(len(made_levels))]),
        )
        aims = self._aims(unit)
        noisy = any(
            aim.emulator.predict(aim.output, unit[:1], level).stochastic.any()
            for aim in aims
            for level in range(self.matched + 1)
            if aim.emulator.reaches(aim.output, level)
        )
        return Allocation(aims, shortlist, self.matched, replicates=noisy), shortlist

    def _aims(self, unit: Array) -> list[Aim]:
        """The outputs whose variance matters most, and a typical one for any with no emulator."""
        prior = SeparateEmulators.before_any_run(self.problem, unit[:REFERENCES])
        typical, last = Aim(prior, TYPICAL, 1e6), self.history.last
        if last is None:
            return [typical]
        cut, removable = self.history.region.cuts[-1], dict[str, float]()
        if cut.explored.contains(self.found.points).mean() < 0.9:
            return [typical]
        for row, name in enumerate(cut.target.observations.names):
            for output in cut.target.observations.outputs_of(row):
                removable[output] = max(removable.get(output, 0.0), last.removable[name])
        valid = (name for name in cut.emulator.outputs if name not in cut.set_aside)
        removable = removable or dict.fromkeys(valid, 1.0)
        aims = [
            Aim(cut.emulator, name, removable[name])
            for name in sorted(removable, key=lambda name: -removable[name])
            if not cut.emulator.is_constant(name)
        ][:_MOST_AIMS]
        lacking = not aims or set(self.problem.observations.outputs) - set(removable)
        return [*aims, typical] if lacking else aims

    def _batch(
        self, allocation: Allocation, shortlist: Shortlist, first: Mapping[int, Array]
    ) -> Batch:
        chosen = sorted(allocation.chosen, key=lambda choice: choice[0])
        levels = [level for level, unit in first.items() for _ in unit] + [k for k, _ in chosen]
        unit = np.vstack([*first.values(), shortlist.unit[[row for _, row in chosen]]])
        basis = "the emulators' variance" if self.history.waves else "a typical prior variance"
        expected = f"They should remove about {allocation.reduction:.0%} of {basis} in the region."
        return Batch(levels, unit, expected)
