"""Designs whose runs share coordinates: grids, factorials, and one input at a time.

A plane is a large set of runs with the same value of one input. Leaving out one run of a plane
tests little, since that value stays in the others.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from nroy.arrays import Array

_FEWEST_RUNS = 3  # two may agree by rounding, unless they are a large share of the design
_LEAST_SHARE = 1 / 16  # of the runs, in one plane: a finer grid is as good as scattered runs
_STEPPED = 1 / 3  # the share of the runs in an input's planes, from which they shape the fit


@dataclass(frozen=True, eq=False)
class Planes:
    """For each stepped column, and each run: the rank of its plane, or -1 if it is in none."""

    ranks: dict[int, Array]

    @classmethod
    def of(cls, x: Array, columns: Iterable[int]) -> Self:
        """`x` holds distinct runs, and `columns` are those of continuous inputs."""
        ranks, fewest = {}, max(min(_FEWEST_RUNS, _STEPPED * len(x)), _LEAST_SHARE * len(x), 2)
        for column in columns:
            values = _values(x[:, column])
            large = np.bincount(values) >= fewest
            if values.any() and large[values].mean() >= _STEPPED:
                ranks[column] = np.where(large, np.cumsum(large) - 1, -1)[values]
        return cls(ranks)

    def __bool__(self) -> bool:
        return bool(self.ranks)

    def on(self, rows: Array) -> "Planes":
        return Planes({column: ranks[rows] for column, ranks in self.ranks.items()})

    @property
    def scattered(self) -> Array:
        """Whether each run lies in no plane."""
        return np.asarray(np.all([ranks < 0 for ranks in self.ranks.values()], axis=0))

    def steps(self, x: Array, column: int) -> int:
        """How many values a column takes, apart from those of any scattered runs."""
        return int(_values(x[~self.scattered, column]).max(initial=0)) + 1

    def repeats(self, x: Array) -> float:
        """How many runs there are for each value of a typical column, or 1 without planes."""
        return runs_per_value(x) if self else 1.0

    def largest_share(self, column: int) -> float:
        ranks = self.ranks[column]
        return float(np.bincount(ranks + 1)[1:].max(initial=0) / len(ranks))

    def folds(self, x: Array, count: int) -> Iterator[tuple[Array, Array]]:
        """The runs to hold out, and those of them to score. Each run is scored once.

        An input's planes are dealt into `count` folds, and so are the runs that lie in no plane
        which the design can spare. It cannot spare most of its runs, nor an outer plane, without
        which it would have to extrapolate.
        """
        dealt = np.full((len(self.ranks) + 1, len(x)), -1)
        for row, (column, ranks) in zip(dealt, self.ranks.items(), strict=False):
            values = _values(x[:, column])
            inner = (values > values[~self.scattered].min()) & (
                values < values[~self.scattered].max()
            )
            spare = inner & (ranks >= 0) & (np.bincount(values)[values] <= len(x) / 2)
            row[spare] = ranks[spare] % count
        loose = (dealt < 0).all(axis=0)
        dealt[-1, loose] = np.arange(loose.sum()) % count
        choices = np.cumsum(dealt >= 0, axis=0)
        scoring = (choices > np.arange(len(x)) % choices[-1]).argmax(axis=0)
        for way, row in enumerate(dealt):
            for fold in np.unique(row[scoring == way]):
                yield row == fold, (row == fold) & (scoring == way)


def runs_per_value(x: Array) -> float:
    counts = [_values(column).max() + 1 for column in x.T if np.ptp(column)]
    return len(x) / float(np.mean(counts))


def _values(column: Array) -> Array:
    """The rank of each value. Those within the rounding of a printed table are the same."""
    order = np.argsort(column)
    ranks = np.zeros(len(column), int)
    ranks[order[1:]] = np.cumsum(np.diff(column[order]) > 1e-4)
    return ranks
