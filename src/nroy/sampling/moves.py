"""Markov moves that leave a uniform distribution over a set unchanged, and the set's volume."""

from collections.abc import Callable

import numpy as np

from nroy.arrays import Array, Rng
from nroy.sampling.proposals import Mixture, covariance

_MOST_CLUSTERS = 8


def _clusters(points: Array) -> int:
    return int(np.clip(len(points) // (60 * points.shape[1]), 2, _MOST_CLUSTERS))


def mix(
    points: Array, contains: Callable[[Array], Array], rng: Rng, memory: float, most: int
) -> Array:
    """Move the population until its correlation with where it began is below `memory`.

    Three moves take turns. A draw from a mixture fitted to the population jumps anywhere, between
    pieces too. A step along the difference of two members, once straightened, follows a thin or
    curved set. A fresh value for one coordinate frees inputs that are discrete or unconstrained.
    """
    count, width = points.shape
    current = points.copy()
    whiten = np.linalg.inv(np.linalg.cholesky(covariance(points)))
    moved = np.zeros(count, bool)
    step, jumps = 1.2 / np.sqrt(width), [3, 3]

    def attempt(proposed: Array, allowed: Array | bool = True) -> float:
        rows = np.flatnonzero(np.broadcast_to(allowed, count))
        rows = rows[contains(proposed[rows])]
        current[rows], moved[rows] = proposed[rows], True
        return len(rows) / len(points)

    for cycle in range(most):
        # Each half is moved by a mixture fitted to the other. Copies of a point stay together.
        order = np.argsort(np.sin(1e6 * current @ rng.random(width)))
        halves, clustered = np.array_split(order, 2), cycle % 2
        clusters = _clusters(points) if clustered else 1
        mixtures = [Mixture.fit(current[half], clusters, rng) for half in reversed(halves)]
        pairs = list(zip(halves, mixtures, strict=True))
        proposed, ratio = np.empty_like(current), np.empty(count)
        for _ in range(jumps[clustered]):
            for half, mixture in pairs:
                proposed[half] = mixture.draw(len(half), rng)
                ratio[half] = mixture.log_density(current[half])
                ratio[half] -= mixture.log_density(proposed[half])
            rate = attempt(proposed, np.log(rng.random(count)) < ratio)
        jumps[clustered] = 3 if rate > 0.03 else 1

        for _ in range(4 - jumps[clustered]):
            lengths = step * np.exp(rng.normal(0, 0.7, (count, 1)))
            lengths[rng.random(count) < 0.1] = 1.0
            for (half, mixture), other in zip(pairs, reversed(halves), strict=True):
                straight = mixture.shapes[-1].straightening.straighten(current)
                ends = straight[rng.choice(other, (2, len(half)))]
                shifted = straight[half] + lengths[half] * (ends[0] - ends[1])
                proposed[half] = mixture.shapes[-1].straightening.bend(shifted)
            step *= np.exp(np.clip(4 * (attempt(proposed) - 0.25), -1.2, 0.5))

        if cycle % 3 == 0:
            proposed = current.copy()
            proposed[np.arange(count), rng.integers(width, size=count)] = rng.random(count)
            attempt(proposed)

        travelled = np.mean(((current - points) @ whiten.T) ** 2) / 2
        if travelled > 1 - memory and moved.mean() >= 1 - memory**2:
            break
    return current


def bridged_volume(
    points: Array, contains: Callable[[Array], Array], rng: Rng
) -> tuple[float, float]:
    """A set's volume V and its standard error, from uniform points of it, by bridge sampling.

    With q a density fitted to half the points, V = E_q[inside / (1 + V q)] / E[q / (1 + V q)],
    the second mean being over the other half (Meng and Wong 1996).
    """
    mixture = Mixture.fit(points[::2], _clusters(points), rng)
    draws = mixture.draw(2 * len(points), rng)
    inside = contains(draws)
    at_draws, at_points = (np.exp(mixture.log_density(x)) for x in (draws, points[1::2]))
    volume = float(1 / max(np.median(at_points), 1.0))
    for _ in range(30):
        above, below = inside / (1 + volume * at_draws), at_points / (1 + volume * at_points)
        volume = float(above.mean() / max(below.mean(), 1e-100))
    spread = sum(part.var() / len(part) / max(part.mean() ** 2, 1e-300) for part in (above, below))
    return volume, volume * float(np.sqrt(spread))
