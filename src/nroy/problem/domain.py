"""The set of points that the inputs may take."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from nroy.arrays import Array, Rng

PRINTED = 1e-4
"""The share of a range by which the rounding of a printed value may move it."""

_MOST_OPTIMISED = 2000  # runs in a Latin hypercube, beyond which optimising it takes too long


def whole_space(constrained: bool) -> str:
    """What a volume is a share of, in words."""
    return "the allowed space" if constrained else "the box"


@dataclass(frozen=True)
class Domain:
    """In unit coordinates. Searches, designs and priors get their points from here.

    This one is the whole box. Under an equality a domain has no volume in the box, so samplers work
    in its `chart`, which lacks one input for each equality.
    """

    dimension: int
    is_box: ClassVar[bool] = True

    def contains(self, points: Array, tolerance: float = 0.0) -> Array:
        if points.size and -tolerance <= points.min() and points.max() <= 1 + tolerance:
            return np.ones(len(points), bool)  # which is many times quicker to see
        return np.asarray(((points >= -tolerance) & (points <= 1 + tolerance)).all(axis=1))

    def broken(self, points: Array, tolerance: float = 0.0, functions: bool = True) -> Array:
        """For each point, the title of a constraint that it breaks. It is empty if none."""
        return np.full(len(points), "", object)

    def given(self, held: Mapping[int, float]) -> "Domain":
        """Of the other inputs, with these columns held at these coordinates."""
        return Domain(self.dimension - len(held))

    def ties(self) -> list[list[int]]:
        """For each constraint, the columns that it makes dependent."""
        return []

    @property
    def chart(self) -> "Domain":
        """The same set, with only the `columns`."""
        return self

    @property
    def columns(self) -> list[int]:
        """Those that no equality decides."""
        return list(range(self.dimension))

    def lift(self, charted: Array) -> Array:
        """Points of the `chart`, with every column."""
        return charted

    def expand(self, points: Array) -> Array:
        """Its own points with every column, if it is another's chart."""
        return points

    def balanced(self, points: Array, keeping: int | None = None) -> Array:
        """With the equalities restored, if possible without a change to the column `keeping`."""
        return points

    def moved_inside(self, points: Array) -> Array:
        """Points of the box, with any that break a constraint moved to allowed ones nearby."""
        return points

    @property
    def volume(self) -> float:
        """As a share of the box of its chart."""
        return 1.0

    @property
    def cost(self) -> float:
        """Of drawing a point, as a multiple of that in a box."""
        return 1.0

    def sample(self, count: int, rng: Rng) -> Array:
        """Independent and uniform."""
        return rng.random((count, self.dimension))

    def sequence(self, rng: Rng) -> Callable[[int], Array]:
        """Gives the next so many points of a scrambled Sobol' sequence."""
        from scipy.stats import qmc

        draw: Callable[[int], Array] = qmc.Sobol(self.dimension, rng=rng).random
        return draw

    def design(self, count: int, rng: Rng) -> Array:
        """A Latin hypercube, optimised for its centred discrepancy."""
        from scipy.stats import qmc

        optimisation = "random-cd" if count <= _MOST_OPTIMISED else None
        hypercube = qmc.LatinHypercube(self.dimension, optimization=optimisation, rng=rng)
        return np.asarray(hypercube.random(count))
