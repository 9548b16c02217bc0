"""Which columns and terms an emulator may use."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from nroy.arrays import Array
from nroy.emulators.gp.judgements import Judgements

MOST_INTERACTING = 16
"""Only this many inputs, the most relevant, get cross terms. The residual covers the others."""


@dataclass(frozen=True, eq=False)
class Structure:
    """The columns of scaled x: those of the inputs, and then the user's basis functions."""

    inputs: Array  # for each input column, its input; a categorical input has several
    stretch: Array  # for each column, scaled units per unit of x
    judgements: Judgements
    repeats: float = 1.0  # the runs for each value of an input, in a design that has planes
    absent: tuple[int, ...] = ()  # the inputs that the level does not have

    @property
    def active(self) -> list[int]:
        stated = self.judgements.active
        own = [int(i) for i in np.unique(self.inputs) if i not in self.absent]
        return [i for i in own if stated is None or i in stated] or own

    @property
    def basis(self) -> range:
        return range(len(self.inputs), len(self.stretch))

    def columns(self) -> Iterator[tuple[int, int]]:
        """Each active column, with its input."""
        active = self.active
        return ((column, int(i)) for column, i in enumerate(self.inputs) if i in active)

    def continuous_columns(self, discrete: Collection[int]) -> list[int]:
        """The active ones, but for categories and the `discrete` inputs."""
        widths = np.bincount(self.inputs)
        return [column for column, i in self.columns() if widths[i] == 1 and i not in discrete]

    def pairs(self, interacting: Collection[int]) -> Iterator[tuple[int, int, int, int]]:
        """The two columns, then the two inputs, of each second-order term."""
        stated = self.judgements.interactions
        widths = np.bincount(self.inputs)
        for (a, i), (b, k) in combinations_with_replacement(self.columns(), 2):
            if i == k:
                wanted = widths[i] == 1
            elif stated is None:
                wanted = i in interacting and k in interacting
            else:
                wanted = (i, k) in stated or (k, i) in stated
            if wanted:
                yield a, b, i, k

    def stated_precision(self, column: int) -> float | None:
        length = self.judgements.lengths.get(int(self.inputs[column]))
        return None if length is None else float(length * self.stretch[column]) ** -2
