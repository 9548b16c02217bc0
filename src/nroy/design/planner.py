"""Choosing a batch of runs from what the study knows so far."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nroy.arrays import Array, Rng
from nroy.design.aiming import at_the_boundary, challenges, is_surely_empty, least_refuted
from nroy.design.aims import is_unexplored
from nroy.design.allocation import Allocation, Shortlist
from nroy.design.replication import probes, repeats
from nroy.design.shortlisting import CANDIDATES, allocate, likely_to_succeed
from nroy.design.spread import screening_design, well_spread
from nroy.emulators.encoding import Encoding
from nroy.errors import InputError, StateError
from nroy.interface import command, option
from nroy.matching.budget import SETTLED
from nroy.matching.conflict import runs_to_search
from nroy.matching.history import History
from nroy.problem.run_table import RunTable
from nroy.problem.statement import Problem

CONFIRMING = "confirmation"
ROUNDING = 1e-9  # in sums of costs, so that ten runs at 0.1 fit a budget of 1

_MOST_CHOSEN = 300  # at one level; a larger batch is spread evenly instead
_FEWEST_RUNS = 3  # from which a level, or its link to the one below, can be fitted
_FIRST_PER_INPUT = 10  # cheap runs in a first design: the usual rule of thumb
_MOST_PER_INPUT = 20  # runs at one level in a batch of `match`
_FEWEST_PER_INPUT = 3  # runs in a batch, before it may stop because more would not help
_CHALLENGING = 0.12  # the most of a batch that tests what is ruled out
_ROUND_UP = 0.2  # so that a batch of 7 has one such test
_CHECKING = 0.05  # of a batch's cost for cheap replicates, and as much for cheap challenges
_LARGE_NUGGET = 0.25  # of an observation's variance: it is then worth asking whether it is noise
_MOST_REPLICATES = 8  # that ask this


@dataclass(frozen=True, eq=False)
class Batch:
    """Proposed runs: the level of each, and its inputs in unit coordinates."""

    levels: list[int]
    unit: Array
    expected: str = ""  # what it should gain, in words
    purpose: str = "emulation"

    def repeated(self, times: int) -> "Batch":
        levels = [level for level in self.levels for _ in range(times)]
        expected = (
            self.expected
            if times == 1
            else f"Each of {len(self.unit)} points is run {times} times."
        )
        return Batch(levels, self.unit.repeat(times, axis=0), expected, self.purpose)


def level_costs(problem: Problem) -> dict[int, float]:
    """Of the levels that can inform the matched one. A budget needs them all to be stated."""
    levels = problem.settings.all_levels
    for level in levels:
        if level.cost is None:
            raise InputError(
                f'study.toml: a budget needs the cost of level "{level.name}". Add it.'
            )
    return {k: level.cost or 0.0 for k, level in enumerate(levels) if k <= problem.matched_level}


def _new(unit: Array, made: Array) -> Array:
    """Each point once, unless it has been `made`. Discrete inputs have only so many settings."""
    firsts = np.unique(np.vstack([made, unit]), axis=0, return_index=True)[1] - len(made)
    return np.asarray(unit[np.sort(firsts[firsts >= 0])])


class Planner:
    """Each public method proposes a batch for one purpose. None of them records anything."""

    def __init__(self, history: History, runs: RunTable, rng: Rng) -> None:
        """`runs` are all that stand, be they pending or finished."""
        self.history, self.runs, self.rng = history, runs, rng
        self.problem, self.completed = history.problem, history.completed
        self.found = history.explored
        self.space, self.matched = self.problem.space, self.problem.matched_level

    @property
    def answers_every_observation(self) -> bool:
        """Whether the last wave's verdict can stand for the study's."""
        last = self.history.last
        return bool(
            last and (last.conflict or len(last.observations) >= len(self.problem.observations))
        )

    @property
    def _is_unexplored(self) -> bool:
        """Whether much of the region is there only because no run has reached it."""
        return bool(self.history.waves) and is_unexplored(self.history, self.found.points)

    def screening(self, level: int) -> Batch:
        if self.found.volume < 1:
            raise StateError(
                f"A screening design spans the whole box, which is cut. Give {option('n')} instead."
            )
        unit = self.space.domain.moved_inside(screening_design(len(self.space.names)))
        unit = self.space.snap(unit)
        return Batch([level] * len(unit), unit, purpose="screening")

    def acceptable(self, count: int, level: int) -> Batch:
        """Uniform over the region, each kept with the chance that its run succeeds."""
        if not self.history.waves:
            raise StateError(
                f"There is no match to draw acceptable runs from. Run {command('wave')}."
            )
        failures = self.history.failures
        points = self.history.sample(
            count if failures.classifier is None else 10 * count + 1000, self.rng
        )
        unit = self._as_observed(points)
        # A point is kept if its luck is below 0. If too few are, the nearest make up the count.
        luck = np.log(self.rng.random(len(unit))) - failures.log_success(unit)
        kept = np.sort(np.argsort(np.maximum(luck, 0), kind="stable")[:count])
        return Batch([level] * count, unit[kept], purpose="acceptable")

    def at_level(self, count: int, level: int) -> Batch:
        """A few runs that test the cuts, and then those that most reduce the variance."""
        if not len(self.runs) and self.found.volume == 1:
            return Batch([level] * count, self._hypercube(count))
        if self.found.empty:
            return self._if_empty(count, level)
        if count > _MOST_CHOSEN or level > self.matched or self._is_unexplored:
            made = self.runs.unit[self.runs.level == level]
            return Batch([level] * count, self._spread(count, made, level))
        tests = self._challenges(int(_CHALLENGING * count + _ROUND_UP))
        first = {level: np.vstack([tests, self._bounding(count, level)])}
        allocation, shortlist = allocate(self.history, self.runs, [level], first, self.rng)
        for _ in range(count - len(first[level])):
            if allocation.add({level: 1.0}) is None:
                break
        batch = self._batch(allocation, shortlist, first)
        if (lacking := count - len(batch.levels)) > 0:  # every discrete setting has been taken
            more = self._spread(lacking, batch.unit, level)
            batch = Batch([level] * count, np.vstack([batch.unit, more]), batch.expected)
        return batch

    def confirming(self, count: int) -> Batch:
        """Runs at the matched level that would show a verdict to be wrong, if it is."""
        if self.found.empty:
            return self._closest(count, self.matched)
        doubts = self._challenges(count // 2)
        made = self.runs.unit[self.runs.level == self.matched]
        unit = np.vstack([doubts, self._spread(count - len(doubts), made, self.matched)])
        return Batch(
            [self.matched] * count, unit, "They test whether the match has converged.", CONFIRMING
        )

    def searching(self, most: int) -> Batch | None:
        """Up to `most` cheap runs in the gaps of the box, if too few stand behind `empty`."""
        if not self.found.empty:
            return None
        if (count := min(most, runs_to_search(self.runs.unit, self.space))) <= 0:
            return None
        unit = self._viable(self.history.region.domain.sample(CANDIDATES + 5 * count, self.rng))
        unit = _new(unit[well_spread(unit, count, self.runs.unit, whiten=False)], self.runs.unit)
        if not len(unit):
            return None
        return Batch([0] * len(unit), unit, "They look for a match that no run has hinted at.")

    def _if_empty(self, count: int, level: int) -> Batch:
        """The box is searched first. After that, runs are refused if no doubt is left."""
        if level == 0 and (search := self.searching(count)):
            if not (rest := count - len(search.levels)):
                return search
            unit = np.vstack([search.unit, self._closest(rest, level).unit])
            return Batch([level] * count, unit, search.expected)
        if is_surely_empty(self.history, self.rng):
            self.history.require_region()
        return self._closest(count, level)

    def _closest(self, count: int, level: int) -> Batch:
        """Where the region is empty: the input that comes closest, and the least secure others."""
        assert self.history.last and self.history.last.conflict
        closest = self.history.last.conflict["closest"]
        best = np.array(
            [[spec.to_unit([closest[name]])[0] for name, spec in self.space.free.inputs.items()]]
        )
        points = np.vstack(
            [best, self.found.closest, self.history.region.domain.sample(count, self.rng)]
        )
        unit = self._as_observed(points)
        made = self.runs.unit[:, self.space.free_columns]
        likeliest = self._viable(least_refuted(self.history, count // 2, made, self.rng))
        chosen = np.vstack([unit[:2], likeliest])
        chosen = np.vstack([chosen, self._challenges(max(count - len(chosen), 0))])[:count]
        more = unit[well_spread(unit, count - len(chosen), np.vstack([self.runs.unit, chosen]))]
        return Batch(
            [level] * count,
            np.vstack([chosen, more]),
            "They test whether nothing matches.",
            CONFIRMING,
        )

    def _challenges(self, count: int) -> Array:
        """Runs where a cut is most likely to be wrong."""
        if not count or not self.history.region.rules_out:
            return self.runs.unit[:0]
        made, rng = self.runs.unit[:, self.space.free_columns], self.rng
        return self._viable(challenges(self.history, count, made, rng))

    def _bounding(self, batch: int, level: int) -> Array:
        """Runs at the edge of a regime, which only the matched level can place."""
        if not batch or level != self.matched or not self.history.waves:
            return self.runs.unit[:0]
        made = self.runs.unit[self.runs.level == self.matched][:, self.space.free_columns]
        return self._viable(at_the_boundary(self.history, batch, made))

    def _as_observed(self, points: Array) -> Array:
        """Points of the region as runs, with the controls as they were observed."""
        return self.space.snap(self.space.complete(points, self.space.control_setting()))

    def _viable(self, points: Array) -> Array:
        """As runs, less those that are likelier to fail than not."""
        unit = self._as_observed(points)
        return np.asarray(unit[~self.history.failures.are_likely(unit)])

    def within(self, budget: float, aim: float | None = None) -> Batch:
        """Never more than `budget`. Given `aim`, stop once that is spent or more would not help."""
        costs, width = level_costs(self.problem), len(self.space.names)
        affordable = [level for level, cost in costs.items() if cost <= budget * (1 + ROUNDING)]
        share = budget if aim is None else aim
        most = _MOST_CHOSEN if aim is None else min(_MOST_CHOSEN, _MOST_PER_INPUT * (width + 1))
        if not affordable:
            return Batch([], np.empty((0, width)))
        if aim is None and (search := self.searching(int(budget / costs[0] + ROUNDING))):
            return search
        if len(costs) == 1 or self.found.empty:
            top = max(affordable)
            return self._with_repeats(max(1, int(min(budget, share) / costs[top] + ROUNDING)), top)

        first = self._set_apart(budget, share, affordable)
        allocation, shortlist = allocate(self.history, self.runs, affordable, first, self.rng)
        counts = Counter({level: len(unit) for level, unit in first.items()})
        required = self._required()
        while True:
            spent = sum(costs[level] * count for level, count in counts.items())
            options = {
                level: costs[level]
                for level in affordable
                if spent + costs[level] <= budget * (1 + ROUNDING) and counts[level] < most
            }
            needed = {k: cost for k, cost in options.items() if counts[k] < required.get(k, 0)}
            enough = (
                allocation.removable < SETTLED / 4 and counts.total() > _FEWEST_PER_INPUT * width
            )
            if not needed and aim is not None and (spent >= aim * (1 - ROUNDING) or enough):
                break
            if (level := allocation.add(needed or options)) is None:
                break
            counts[level] += 1
        return self._batch(allocation, shortlist, first)

    def _set_apart(self, budget: float, share: float, affordable: list[int]) -> dict[int, Array]:
        """By level, the runs of a batch that are not chosen for the variance that they remove.

        The batch may cost `budget`, and should cost about `share`.
        """
        costs, width = level_costs(self.problem), len(self.space.names)
        if not len(self.runs):
            wanted = min(_FIRST_PER_INPUT * width + 2, int(share / 2 / costs[0]))
            return {0: self._hypercube(max(wanted, min(_FEWEST_RUNS, int(budget / costs[0]))))}
        spare = int(_CHECKING * share / costs[0])
        first = {0: np.vstack([self._replicates(spare), self._challenges(min(spare, width))])}
        for level in affordable:
            count = min(int(min(budget, share) / len(costs) / costs[level]), _MOST_CHOSEN)
            more = repeats(self.history, self.runs, level, count)
            if not len(more):
                more = self._bounding(count, level)
            if len(more):
                first[level] = np.vstack([first.get(level, more[:0]), more])
        return first

    def _with_repeats(self, count: int, level: int) -> Batch:
        """At one level: any runs that should be made again, and new points for the rest."""
        if self.found.empty:
            return self.at_level(count, level)
        asked = self.history, self.runs, level, count
        again = max(repeats(*asked), probes(*asked), key=len)
        if not len(again):
            return self.at_level(count, level)
        new = self.at_level(count - len(again), level)
        expected = f"{len(again)} of them repeat earlier inputs, to measure the simulator's noise."
        return Batch([level] * count, np.vstack([new.unit, again]), expected)

    def _required(self) -> dict[int, int]:
        """Runs without which no wave could reach the matched level: those of a first link."""
        counts = np.bincount(self.runs.level, minlength=self.matched + 1)
        required = {0: _FEWEST_RUNS - counts[0]} if counts.max() < _FEWEST_RUNS else {}
        if (
            self.matched
            and not any(Encoding(self.problem).links[1].stated)
            and not counts[2:].any()
        ):
            required[1] = _FEWEST_RUNS - counts[1]
        return required

    def _replicates(self, affordable: int) -> Array:
        """A few cheap runs again, if the nugget matters and nothing says whether it is noise."""
        cheap = self.completed[(self.completed.level == 0) & ~self.completed.failed]
        budgets = self.history.last.budget.values() if self.history.last else ()
        matters = any(
            sources["nugget"] > _LARGE_NUGGET * sum(sources.values()) for sources in budgets
        )
        tried = self.runs.unit[self.runs.level == 0]
        if not matters or len(np.unique(tried, axis=0)) < len(tried):
            return cheap.unit[:0]
        inside = self.history.region.contains(cheap.unit[:, self.space.free_columns])
        return cheap.unit[np.argsort(~inside, kind="stable")[: min(affordable, _MOST_REPLICATES)]]

    def _hypercube(self, count: int) -> Array:
        return self.space.snap(self.space.domain.design(count, self.rng))

    def _spread(self, count: int, made: Array, level: int) -> Array:
        """Points far from each other and from those `made`, picked from a few times as many."""
        points = self.found.points
        wanted = max(min(5 * count, 2 * count + 5000), min(len(points), 2000))
        if wanted > len(points):
            points = self.history.sample(wanted, self.rng)
        unit, _ = likely_to_succeed(self.history, points, wanted, self.rng)
        own = ~self.problem.lacking[level]
        return np.asarray(unit[np.resize(well_spread(unit[:, own], count, made[:, own]), count)])

    def _batch(
        self, allocation: Allocation, shortlist: Shortlist, first: Mapping[int, Array]
    ) -> Batch:
        chosen = sorted(allocation.chosen, key=lambda choice: choice[0])
        levels = [level for level, unit in first.items() for _ in unit] + [k for k, _ in chosen]
        unit = np.vstack([*first.values(), shortlist.unit[[row for _, row in chosen]]])
        basis = "the emulators' variance" if self.history.waves else "a typical prior variance"
        expected = f"They should remove about {allocation.reduction:.0%} of {basis} in the region."
        return Batch(levels, unit, expected)
