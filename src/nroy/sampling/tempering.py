"""Moving a uniform sample of a set towards a density on it, quickly and roughly."""

from collections.abc import Callable

import numpy as np

from nroy.arrays import Array, Rng

_EFFECTIVE = 0.3  # the share of the points that each step leaves effective
_MOVES = 3


def tempered(points: Array, log_density: Callable[[Array], Array], rng: Rng, steps: int) -> Array:
    """By sequential Monte Carlo. If `steps` are too few, it gets only part of the way."""
    count, width = points.shape
    logs, heat = log_density(points), 0.0
    for _ in range(steps if np.isfinite(logs).any() else 0):
        step, below = 1 - heat, logs - logs.max()
        enough = _EFFECTIVE * np.isfinite(logs).sum()
        while (weights := np.exp(step * below)).sum() ** 2 < enough * (weights**2).sum():
            step *= 0.6
        rows = rng.choice(count, count, p=weights / weights.sum())
        points, logs, heat = points[rows], logs[rows], heat + step
        for _ in range(_MOVES):
            lengths = rng.choice([0.2, 0.6, 1.5], (count, 1)) / np.sqrt(width)
            proposed = points + lengths * (rng.permutation(points) - rng.permutation(points))
            new = log_density(proposed)
            accepted = np.log(rng.random(count)) < heat * (new - logs)
            points[accepted], logs[accepted] = proposed[accepted], new[accepted]
        if heat > 1 - 1e-9:
            break
    return points
