"""The best set of experiments, within a count or a budget."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Protocol, TypeAlias

import numpy as np

from nroy.arrays import Array, Map, Progress, silent
from nroy.design.experiments.criteria import Criterion

Chosen: TypeAlias = tuple[int, ...]

EXHAUSTIVE = 600
"""If no more sets than this are allowed, every one is scored."""

_BATCH = 16  # sets to score in one task of a thread
_WORTHWHILE = 0.01  # of what is left to gain. A useless measurement rules out 0.3%, by chance.


class Objective(Protocol):
    def __call__(self, chosen: Chosen, additions: Sequence[int]) -> Array:
        """The score of `chosen` with each of `additions` in turn."""


class Scores:
    """An objective that scores no set twice. `groups` are the rows of each experiment."""

    def __init__(
        self,
        criterion: Criterion,
        groups: Sequence[Sequence[int]],
        mapper: Map = map,
        progress: Progress = silent,
    ) -> None:
        self.criterion, self.groups = criterion, groups
        self._mapper, self._progress = mapper, progress
        self._known: dict[frozenset[int], float] = {}

    def rows(self, chosen: Iterable[int]) -> list[int]:
        return [row for experiment in chosen for row in self.groups[experiment]]

    def __call__(self, chosen: Chosen, additions: Sequence[int]) -> Array:
        criterion, keys = self.criterion, {one: frozenset((*chosen, one)) for one in additions}
        if unknown := [one for one, key in keys.items() if key not in self._known]:
            before = criterion.after(self.rows(chosen))

            def score(batch: list[int]) -> dict[frozenset[int], float]:
                return {
                    keys[one]: criterion.score(criterion.after(self.groups[one], before))
                    for one in batch
                }

            batches = [unknown[start : start + _BATCH] for start in range(0, len(unknown), _BATCH)]
            for done, scored in enumerate(self._mapper(score, batches), start=1):
                self._known |= scored
                self._progress(f"Scoring sets of {len(chosen) + 1}", done, len(batches))
        return np.array([self._known[key] for key in keys.values()])


@dataclass(frozen=True, eq=False)
class Allowance:
    """The sets that may be chosen: of at most `count` experiments, and within the `budget`."""

    costs: Array
    count: int | None = None
    budget: float | None = None

    def additions(self, chosen: Chosen) -> list[int]:
        """The experiments that could join `chosen`."""
        if len(chosen) == self.count:
            return []
        left = np.inf if self.budget is None else self.budget * (1 + 1e-9)
        affordable = self.costs <= left - self.costs[list(chosen)].sum()
        affordable[list(chosen)] = False
        return np.flatnonzero(affordable).tolist()

    def sets(self, chosen: Chosen = ()) -> Iterator[Chosen]:
        """Every allowed set that extends `chosen`, in ascending order."""
        for one in self.additions(chosen):
            if not chosen or one > chosen[-1]:
                yield (*chosen, one)
                if len(chosen) < np.log2(EXHAUSTIVE):  # a larger set has too many subsets anyway
                    yield from self.sets((*chosen, one))


def value(objective: Objective, chosen: Chosen) -> float:
    return float(objective(chosen[:-1], chosen[-1:])[0])


def best_set(objective: Objective, allowance: Allowance, starts: Iterable[Chosen] = ()) -> Chosen:
    """Greedy choice and then exchange. `starts` are further sets worth improving on."""
    every = list(islice(allowance.sets(), EXHAUSTIVE + 1))
    if len(every) <= EXHAUSTIVE:
        full = (chosen for chosen in every if not allowance.additions(chosen))
        return max(full, key=lambda chosen: value(objective, chosen))
    found = list(_completions(objective, allowance, ()))
    if starts := list(starts):
        found.append(max(starts, key=lambda chosen: value(objective, chosen)))
    improved = (_exchanged(objective, allowance, chosen) for chosen in dict.fromkeys(found))
    return max(improved, key=lambda chosen: value(objective, chosen))


def _completions(
    objective: Objective, allowance: Allowance, start: Chosen, barred: int | None = None
) -> Iterator[Chosen]:
    """Greedily by gain and, under a budget, also by gain per cost. Either alone can be poor."""
    for thrifty in (False, True) if allowance.budget is not None else (False,):
        chosen = start
        while additions := [one for one in allowance.additions(chosen) if one != barred]:
            scores = objective(chosen, additions)
            if thrifty:
                before = value(objective, chosen) if chosen else min(scores.min(), 0.0)
                costs = np.maximum(allowance.costs[additions], 1e-9 * (allowance.budget or 1))
                scores = (scores - before) / costs
            chosen = (*chosen, additions[int(scores.argmax())])
        if chosen:
            yield chosen


def _exchanged(objective: Objective, allowance: Allowance, chosen: Chosen) -> Chosen:
    """Drop the oldest member and fill its place, until a whole round brings no gain."""
    waiting = list(chosen)
    while waiting:
        dropped = waiting.pop(0)
        rest = tuple(one for one in chosen if one != dropped)
        others = _completions(objective, allowance, rest, dropped)
        best = max([chosen, *others], key=lambda option: value(objective, option))
        if best != chosen:
            chosen, waiting = best, list(best)
    return chosen


def in_order(objective: Objective, members: Iterable[int]) -> Chosen:
    """Each next member is the one that adds most to those before it."""
    chosen: Chosen = ()
    left = sorted(members)
    while left:
        chosen = (*chosen, left.pop(int(objective(chosen, left).argmax())))
    return chosen


def without_waste(judges: Sequence[Scores], chosen: Chosen) -> Chosen:
    """Leave out, from the end, each member that is of no use to any judge."""
    for one in reversed(chosen):
        rest = tuple(other for other in chosen if other != one)
        if rest and not any(_gains(scores, rest, chosen) for scores in judges):
            chosen = rest
    return chosen


def _gains(scores: Scores, fewer: Chosen, more: Chosen) -> bool:
    """Whether the larger set is worth its extra experiment."""
    before = value(scores, fewer)
    least = _WORTHWHILE * (1 - before) if scores.criterion.is_share else 0
    return value(scores, more) - before > least
