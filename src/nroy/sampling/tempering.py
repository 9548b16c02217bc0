"""Moving a uniform sample of a set towards a density on it, by sequential Monte Carlo."""

from collections.abc import Callable, Iterator

import numpy as np

from nroy.arrays import Array, Rng
from nroy.sampling.chains import LAST_MEMORY, MEMORY, Chains
from nroy.sampling.weighted import systematic

_EFFECTIVE = 0.3  # the share of the points that each step leaves effective
_MOVES = 3  # after each step of a rough tempering
_CYCLES, _LAST_CYCLES = 8, 24  # of moves, at most: on the way, and at the end


def _heated(logs: Array, heat: float, count: int, rng: Rng) -> tuple[float, Array]:
    """The next power of the density, and `count` rows that sample it."""
    step, below = 1 - heat, logs - logs.max()
    enough = _EFFECTIVE * min(np.isfinite(logs).sum(), count)
    while (weights := np.exp(step * below)).sum() ** 2 < enough * (weights**2).sum():
        step *= 0.8
    return (1.0 if step == 1 - heat else heat + step), systematic(weights, count, rng)


def anneal(chains: Chains, count: int) -> Iterator[None]:
    """Take uniform `chains` all the way, as `count` of them. It pauses after each step."""
    chains.heat = 0.0
    while chains.heat < 1:
        chains.heat, rows = _heated(chains.logs, chains.heat, count, chains.rng)
        chains.keep(rows)
        chains.mix(*((MEMORY, _CYCLES) if chains.heat < 1 else (LAST_MEMORY, _LAST_CYCLES)))
        yield


def tempered(points: Array, log_density: Callable[[Array], Array], rng: Rng, steps: int) -> Array:
    """Quickly and roughly. If `steps` are too few, it gets only part of the way."""
    count, width = points.shape
    logs, heat = log_density(points), 0.0
    for _ in range(steps if np.isfinite(logs).any() else 0):
        heat, rows = _heated(logs, heat, count, rng)
        points, logs = points[rows], logs[rows]
        for _ in range(_MOVES):
            lengths = rng.choice([0.2, 0.6, 1.5], (count, 1)) / np.sqrt(width)
            proposed = points + lengths * (rng.permutation(points) - rng.permutation(points))
            new = log_density(proposed)
            accepted = np.log(rng.random(count)) < heat * (new - logs)
            points[accepted], logs[accepted] = proposed[accepted], new[accepted]
        if heat == 1:
            break
    return points
