"""The set of points that the inputs may take."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nroy.arrays import Array, Rng

_MOST_OPTIMISED = 2000  # runs in a Latin hypercube, beyond which optimising it takes too long


@dataclass(frozen=True)
class Domain:
    """In unit coordinates. Searches, designs and priors get their points from here."""

    dimension: int

    def contains(self, points: Array, tolerance: float = 0.0) -> Array:
        return np.asarray(((points >= -tolerance) & (points <= 1 + tolerance)).all(axis=1))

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
