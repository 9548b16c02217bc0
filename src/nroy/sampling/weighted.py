"""From weighted points to equally weighted ones."""

import numpy as np

from nroy.arrays import Array, Rng


def systematic(weights: Array, count: int, rng: Rng) -> Array:
    """Rows in proportion to their weights, in random order, by systematic resampling."""
    cumulative = np.cumsum(weights)
    places = (np.arange(count) + rng.random()) / count * cumulative[-1]
    return rng.permutation(np.searchsorted(cumulative, places, "right"))
