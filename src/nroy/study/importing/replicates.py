"""Recognising rows among the many runs that may be stored at one point."""

from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from heapq import merge
from typing import Any, TypeAlias

import numpy as np

from nroy.arrays import Array
from nroy.study.importing.rounding import COINCIDENCE, Place
from nroy.study.storage.ledger import Run
from nroy.tables.cells import last_digit

_IN_ORDER = 0.9  # the share of a batch that a corrected copy of it repeats, row by row
_Results: TypeAlias = tuple[float | None, ...]


class Crowd:
    """Candidates for a row's run, indexed so that few need to be looked at."""

    def __init__(self, candidates: Sequence[tuple[Run, bool]], taken: set[str]) -> None:
        """`taken` is the caller's own set, which grows."""
        self._candidates, self._taken = candidates, taken
        self._pending = deque(k for k, (run, sure) in enumerate(candidates) if run.pending and sure)
        self._free = np.array([bool(run.settled) for run, _ in candidates], bool)
        self._filled = np.array([run.changed > run.settled for run, _ in candidates], bool)
        self._columns: dict[str, tuple[Array, Array, Array]] = {}

    def shortlist(
        self, values: dict[str, Any], outputs: set[str], every: Collection[str]
    ) -> Iterator[tuple[Run, bool]]:
        """In order: the first that is pending, and those that the `outputs` may agree with."""
        while self._pending and self._candidates[self._pending[0]][0].id in self._taken:
            self._pending.popleft()
        if outputs:
            close = min((self._close(name, values[name]) for name in sorted(outputs)), key=len)
        else:
            empty = np.all(
                [np.isin(range(len(self._free)), self._lacking(k)) for k in every], axis=0
            )
            close = np.flatnonzero(empty | self._filled)
        for k in merge(
            [self._pending[0]] if self._pending else [], np.sort(close[self._free[close]])
        ):
            if self._candidates[k][0].id in self._taken:
                self._free[k] = False
            else:
                yield self._candidates[k]

    def _column(self, name: str) -> tuple[Array, Array, Array]:
        """The order of its values, with missing ones last; the values; and their last digits."""
        if name not in self._columns:
            values = np.array([run.number(name) for run, _ in self._candidates])
            values[np.isinf(values)] = np.nan
            order = np.argsort(values)
            values = values[order][: np.isfinite(values).sum()]
            self._columns[name] = order, values, np.array(list(map(last_digit, values.tolist())))
        return self._columns[name]

    def _lacking(self, name: str) -> Array:
        order, values, _ = self._column(name)
        return order[len(values) :]

    def _close(self, name: str, value: float) -> Array:
        """Every run that `same_number` could accept."""
        order, values, digits = self._column(name)
        reach = 0.51 * min(max(1.0, 1e-5 * abs(value)), 0.01 * abs(value))
        rows = slice(
            np.searchsorted(values, value - reach), np.searchsorted(values, value + reach, "right")
        )
        allowed = np.maximum(digits[rows], last_digit(value)) + 1e-11 * abs(value)
        return np.append(order[rows][np.abs(values[rows] - value) <= allowed], self._lacking(name))


def coincidences(
    stored: Sequence[tuple[Run, Place]],
    rows: Sequence[tuple[dict[str, Any], Place]],
    outputs: Collection[str],
) -> set[str]:
    """Stored runs that a file's rows can equal only by chance, as replicates of counts often do.

    That is so if the file has other results at their inputs too, and is no copy of their batch.
    """
    places = {place for _, place in rows}
    here = [(run, place) for run, place in stored if place in places and run.settled]
    if not here:
        return set()
    shared = [
        k for k in outputs if any(k in v for v, _ in rows) and all(k in r.values for r, _ in here)
    ]

    def results(values: dict[str, Any]) -> _Results:
        cells = (values.get(name) for name in shared)
        return tuple(v if isinstance(v, float) and np.isfinite(v) else None for v in cells)

    given, batches = defaultdict(list), defaultdict(list)
    for values, place in rows:
        given[place].append(results(values))
    for run, place in here:
        if (own := results(run.values)) and all(y is not None and y.is_integer() for y in own):
            batches[0 if run.simulated else run.settled].append((run.id, place, own))
    offered = Counter(
        (place, one) for place, own in given.items() for one in own if None not in one
    )
    known = Counter((place, results(run.values)) for run, place in here)
    occupied = {place for _, place in here}
    if all(place not in occupied for place, _ in offered - known):
        return set()
    copied = partial(_is_copied, given=given, offered=offered)
    return {run for batch in batches.values() if not copied(batch) for run, _, _ in batch}


def _is_copied(
    batch: list[tuple[str, Place, _Results]],
    given: dict[Place, list[_Results]],
    offered: Counter[tuple[Place, _Results]],
) -> bool:
    """Whether the `given` rows hold the batch: corrected, in its order, or beyond coincidence."""
    turns = {place: iter(given[place]) for _, place, _ in batch}
    changed = sum(next(turns[place], own) != own for _, place, own in batch)
    if changed <= max(1, (1 - _IN_ORDER) * len(batch)):
        return True
    needed = Counter((place, own) for _, place, own in batch)
    if needed - offered:
        return False
    in_order = defaultdict(list)
    for _, place, own in batch:
        in_order[place].append(own)
    if all(_stand_together(own, given[place]) for place, own in in_order.items()):
        return True  # as when new rows were put above them
    from scipy.special import gammainc  # which is slow to import, and seldom needed here

    # Fresh rows would give a result about as often as these do, unless theirs seldom repeat.
    alone = Counter(place for (place, _), count in offered.items() if count == 1)
    rates = [offered[place, own] - alone[place] / len(given[place]) for place, own in needed]
    return bool(gammainc(list(needed.values()), rates).prod() < COINCIDENCE)


def _stand_together(part: list[_Results], whole: list[_Results]) -> bool:
    starts = (k for k, one in enumerate(whole) if one == part[0])
    return any(whole[k : k + len(part)] == part for k in starts)
