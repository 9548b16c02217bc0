"""Emulating a simulator's mean on a curved scale, where the mean of g(y) is not g of the mean."""

import numpy as np

from nroy.arrays import Array, row_groups
from nroy.emulators.transforms import Transform

_ENOUGH, _OF_THE_POINTS = 4, 0.9


def are_enough(points: Array) -> bool:
    """Whether most of these rows of level and inputs have replicates enough to remove the bias."""
    counts = np.bincount(row_groups(points)[1])
    return bool(len(counts) and np.mean(counts >= _ENOUGH) >= _OF_THE_POINTS)


def replicate_means(points: Array, y: Array) -> tuple[Array, Array]:
    """For each run, the mean and the number of the runs at its point."""
    point = row_groups(points)[1]
    counts = np.bincount(point)
    return (np.bincount(point, y) / counts)[point], counts[point]


def pseudo_values(transform: Transform, points: Array, y: Array) -> Array:
    """The jackknife's: at each point they scatter as runs do, about g of the simulator's mean."""
    mean, count = replicate_means(points, y)
    others = (mean + (mean - y) / np.maximum(count - 1, 1)).clip(y.min(), y.max())
    whole = transform.forward(mean.clip(y.min(), y.max()))
    return np.asarray(whole + (count - 1) * (whole - transform.forward(others)))
