"""Markov moves that leave a uniform distribution over a set unchanged, and the set's volume."""

from collections.abc import Callable
from functools import partial

import numpy as np

from nroy.arrays import Array, Rng
from nroy.sampling.bridge import bridged_mass
from nroy.sampling.chains import Chains


def _uniform(contains: Callable[[Array], Array], points: Array, needed: Array) -> Array:
    logs, rows = np.full(len(points), -np.inf), np.flatnonzero(needed < 0)
    logs[rows[contains(points[rows])]] = 0.0
    return logs


def mix(
    points: Array, contains: Callable[[Array], Array], rng: Rng, memory: float, most: int
) -> Array:
    """Move the population until its correlation with where it began is below `memory`."""
    chains = Chains(points, np.zeros(len(points)), partial(_uniform, contains), rng)
    chains.mix(memory, most)
    return chains.points


def bridged_volume(
    points: Array, contains: Callable[[Array], Array], rng: Rng
) -> tuple[float, float]:
    """A set's volume and its standard error, from uniform points of it."""
    mass = bridged_mass(points, np.zeros(len(points)), partial(_uniform, contains), rng)
    volume = float(np.exp(mass.log))
    return volume, volume * mass.log_se
