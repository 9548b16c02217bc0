"""Choosing a batch of runs from what the study knows so far."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nroy.arrays import Array
from nroy.emulation.fitting import prior_output
from nroy.errors import InputError
from nroy.matching.budget import SETTLED
from nroy.planning.allocation import REFERENCES, Aim, Allocation, Pool
from nroy.planning.failures import chance_of_success
from nroy.planning.spread import latin_hypercube, well_spread
from nroy.problem.statement import Problem
from nroy.workflows.fitted import Fitted

_CANDIDATES, _MOST_MADE, _MOST_AIMS = 1200, 600, 12
_MOST_CHOSEN = 300  # at one level; a larger batch is spread evenly instead
_FOR_A_LINK = 3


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
    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.workspace = fitted, fitted.workspace
        self.space, self.matched = self.workspace.space, self.workspace.problem.matched_level
        self.rng = self.workspace.rng("design", len(self.workspace.ledger.runs))
        self.found = fitted.found
        self.runs = self.workspace.table(
            [r for r in self.workspace.ledger.runs.values() if not r.withdrawn]
        )
        self.completed = self.workspace.completed()

    def at_level(self, count: int, level: int) -> Batch:
        if not len(self.runs) and self.found.volume == 1:
            return Batch([level] * count, self._hypercube(count))
        if count > _MOST_CHOSEN or level > self.matched:
            return Batch(
                [level] * count, self._spread(count, self.runs.unit[self.runs.level == level])
            )
        allocation, pool = self._allocation([level], {})
        while len(allocation.chosen) < count and allocation.add({level: 1.0}) is not None:
            pass
        batch = self._batch(allocation, pool, {})
        if (lacking := count - len(batch.levels)) > 0:  # every discrete setting has been taken
            more = self._spread(lacking, batch.unit)
            batch = Batch([level] * count, np.vstack([batch.unit, more]), batch.expected)
        return batch

    def within(self, budget: float, aim: float | None = None) -> Batch:
        """Never more than `budget`. Given `aim`, stop once that is spent or more would not help."""
        costs, width = level_costs(self.workspace.problem), len(self.space.names)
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
        allocation, pool = self._allocation(affordable, first)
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
        return self._batch(allocation, pool, first)

    def _required(self) -> dict[int, int]:
        """Runs without which no wave could reach the matched level: those of a first link."""
        counts = np.bincount(self.runs.level, minlength=self.matched + 1)
        required = {0: 3 - counts[0]} if counts.max() < 3 else {}
        if self.matched and not any(self.fitted.encoding.links[1].stated) and not counts[2:].any():
            required[1] = _FOR_A_LINK - counts[1]
        return required

    def _replicates(self, affordable: int) -> Array:
        """A few cheap runs again, if the nugget matters and nothing says whether it is noise."""
        cheap = self.completed[(self.completed.level == 0) & ~self.completed.failed]
        budgets = self.workspace.summaries[-1].budget.values() if self.workspace.summaries else ()
        matters = any(sources["nugget"] > 0.25 * sum(sources.values()) for sources in budgets)
        tried = self.runs.unit[self.runs.level == 0]
        if not matters or len(np.unique(tried, axis=0)) < len(tried):
            return cheap.unit[:0]
        inside = self.fitted.region.contains(cheap.unit[:, self.space.free_columns])
        return cheap.unit[np.argsort(~inside, kind="stable")[: min(affordable, 8)]]

    def _hypercube(self, count: int) -> Array:
        return self.space.snap(latin_hypercube(count, len(self.space.names), self.rng))

    def _candidates(self, count: int) -> tuple[Array, Array]:
        """Points of the region where runs should succeed, and the chance that each does."""
        points = self.found.points
        if count > len(points):
            points = self.fitted.sample(count, self.rng)
        unit = self.fitted.with_controls(points, self.rng)
        unit = self.rng.permutation(np.unique(unit, axis=0))
        runs = self.completed
        success = chance_of_success(self.space, runs.unit, runs.failed, unit)
        kept = np.flatnonzero(success >= min(0.7 * success.max(), np.quantile(success, 0.8)))
        return unit[kept[:count]], success[kept[:count]]

    def _spread(self, count: int, made: Array) -> Array:
        unit, _ = self._candidates(max(min(5 * count, 2 * count + 5000), 2000))
        chosen = well_spread(unit, count, made)
        return unit[np.resize(chosen, count)]  # type: ignore[no-any-return]

    def _allocation(self, levels: list[int], first: Mapping[int, Array]) -> tuple[Allocation, Pool]:
        """`first` holds runs already chosen for this batch, by level."""
        candidates, success = self._candidates(max(_CANDIDATES // len(levels), 400))
        seen = self.workspace.summaries[-1].run_ids if self.workspace.summaries else []
        last = self.workspace.summaries[-1].event if self.workspace.summaries else 0
        stored = self.workspace.ledger.runs
        fresh = [not 0 < stored[run].settled <= last and run not in seen for run in self.runs.ids]
        failed = np.isin(self.runs.ids, self.completed.ids[self.completed.failed])
        unseen = self.runs[np.array(fresh, bool) & ~failed & (self.runs.level <= self.matched)]
        unseen = unseen[-_MOST_MADE:]

        settings = {q.controls for q in self.workspace.problem.observations.quantities}
        points = self.found.points[-REFERENCES:]
        references = self.fitted.with_controls(points, self.rng)
        if settings and self.space.controls:  # half as observed; the rest serve forecasts
            observed = np.resize(sorted(settings), (REFERENCES // 2, len(self.space.controls)))
            references[::2] = self.space.complete(points[::2], observed)
        unit = np.vstack([references, candidates, unseen.unit, *first.values()])
        made_levels = np.concatenate(
            [unseen.level, *(np.full(len(u), k) for k, u in first.items())]
        )
        offset = REFERENCES + len(candidates)
        pool = Pool(
            unit,
            dict.fromkeys(levels, np.arange(REFERENCES, offset)),
            {int(k): offset + np.flatnonzero(made_levels == k) for k in np.unique(made_levels)},
            np.concatenate([np.ones(REFERENCES), success, np.ones(len(made_levels))]),
        )
        aims = self._aims(unit)
        noisy = any(stage.stochastic.variance for a in aims for stage in a.emulator.stages.values())
        return Allocation(aims, pool, self.matched, replicates=noisy), pool

    def _aims(self, unit: Array) -> list[Aim]:
        """The outputs whose variance matters most, and a typical one for any with no emulator."""
        problem, encoding = self.workspace.problem, self.fitted.encoding
        removable: dict[str, float] = {}
        wave = self.fitted.region.waves[-1] if self.workspace.summaries else None
        if wave is not None:
            ratios = self.workspace.summaries[-1].removable
            for row, name in enumerate(wave.target.observations.names):
                for output in wave.target.observations.outputs_of(row):
                    removable[output] = max(removable.get(output, 0.0), ratios[name])
            removable = removable or dict.fromkeys(wave.emulators, 1.0)
        aims = [
            Aim(wave.emulators[name], encoding.columns(name, unit), removable[name])
            for name in sorted(removable, key=lambda name: -removable[name])
            if wave is not None and not wave.emulators[name].constant
        ][:_MOST_AIMS]
        unexplored = wave is not None and wave.explored.contains(self.found.points).mean() < 0.9
        if not aims or unexplored or set(problem.observations.outputs) - set(removable):
            x = self.space.features(unit)
            typical = prior_output(x[:REFERENCES], self.space.feature_inputs, encoding.links)
            aims = [*([] if unexplored else aims), Aim(typical, x, 1e6)]
        return aims

    def _batch(self, allocation: Allocation, pool: Pool, first: Mapping[int, Array]) -> Batch:
        chosen = sorted(allocation.chosen, key=lambda choice: choice[0])
        levels = [level for level, unit in first.items() for _ in unit] + [k for k, _ in chosen]
        unit = np.vstack([*first.values(), pool.unit[[row for _, row in chosen]]])
        basis = (
            "the emulators' variance" if self.workspace.summaries else "a typical prior variance"
        )
        expected = f"They should remove about {allocation.reduction:.0%} of {basis} in the region."
        return Batch(levels, unit, expected)
