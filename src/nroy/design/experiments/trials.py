"""Which points survive which results, held as one bit for each pair of a truth and a point.

A point survives a measurement if the result lies in an interval. With the results sorted, it
therefore survives one unbroken stretch of them. So its bit is set where that stretch starts and
cleared where it ends, and a running sum fills in the table 64 points at a time. A set of
measurements leaves the AND of their tables.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nroy.arrays import Array
from nroy.design.experiments.measurements import Measurements

_WORD = np.dtype("<u8")
_MOST_PAIRS = 400_000_000  # of a truth and a point, at a bit each
_UNPACKED = 2**19  # cells at a time


@dataclass(frozen=True, eq=False)
class Survivors:
    """A row for each truth. The truth is one of the points, and is never counted."""

    bits: Array
    points: int

    def __and__(self, other: "Survivors") -> "Survivors":
        return Survivors(self.bits & other.bits, self.points)

    @cached_property
    def counts(self) -> Array:
        counts: Array = np.bitwise_count(self.bits).sum(axis=1, dtype=np.int32)
        return counts

    @property
    def shares(self) -> Array:
        return self.counts / (self.points - 1)

    def blocks(self) -> Iterator[Array]:
        """The table as zeros and ones, a few truths at a time."""
        size = max(1, _UNPACKED // self.points)
        for start in range(0, len(self.bits), size):
            packed = self.bits[start : start + size].view(np.uint8)
            yield np.unpackbits(packed, axis=1, count=self.points, bitorder="little")


class Trials:
    """Each measurement made with each truth in turn, and held against every point."""

    def __init__(self, rows: Iterable[tuple[Array, Array, Array]]) -> None:
        """For each measurement: the truths' results, and the least and most that points allow."""
        self._stretches = []
        for measured, lower, upper in rows:
            order = np.argsort(measured, kind="stable")
            start = np.searchsorted(measured[order], lower, "left")
            end = np.searchsorted(measured[order], upper, "right")
            self._stretches.append(
                [part.astype(np.int32) for part in (np.argsort(order), start, end)]
            )
        self.truths, self.points = len(order), len(start)
        self._word, place = np.divmod(np.arange(self.points), 64)
        self._bit = np.ones(1, _WORD) << place.astype(_WORD)

        everywhere = np.zeros(self.points, int), np.full(self.points, self.truths)
        bits, own = self._table(*everywhere), np.arange(min(self.truths, self.points))
        bits[own, self._word[own]] ^= self._bit[own]
        self.untouched = Survivors(bits, self.points)

    @classmethod
    def of(cls, measurements: Measurements, truths: int | None = None) -> "Trials":
        truths = truths or truth_count(measurements.points)

        def row(index: int) -> tuple[Array, Array, Array]:
            centre, (down, up) = measurements.view.centre[index], measurements.reach(index)
            return measurements.measured(index, truths), centre - down, centre + up

        return cls(map(row, range(len(measurements.run))))

    def after(self, rows: Iterable[int], before: Survivors | None = None) -> Survivors:
        """What is left once these measurements are made too."""
        left = before or self.untouched
        for row in rows:
            rank, start, end = self._stretches[row]
            left &= Survivors(self._table(start, end).take(rank, axis=0), self.points)
        return left

    def _table(self, start: Array, end: Array) -> Array:
        """Unsigned sums wrap around, so a bit may be taken from a word that lacks it."""
        words = self._word[-1] + 1
        changes = np.zeros((self.truths + 1, words), _WORD)
        np.add.at(changes.reshape(-1), start * words + self._word, self._bit)
        np.subtract.at(changes.reshape(-1), end * words + self._word, self._bit)
        return np.cumsum(changes, axis=0, out=changes)[:-1]


def truth_count(points: int) -> int:
    """Half of the points, or fewer where one table would pass 50 MB."""
    return min(points // 2, _MOST_PAIRS // points)
