"""The integral of a density, from a sample of it, by bridge sampling (Meng and Wong 1996)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from nroy.arrays import Array, Rng
from nroy.sampling.chains import LogDensity
from nroy.sampling.proposals import Mixture, clusters_for

_MOST_POINTS, _ITERATIONS = 4000, 30


@dataclass(frozen=True, eq=False)
class Mass:
    log: float
    log_se: float
    proposal: Mixture  # that was fitted to the sample
    calls: int


def bridged_mass(points: Array, logs: Array, log_density: LogDensity, rng: Rng) -> Mass:
    """With q fitted to half the points, Z = E_q[p / (p + Z q)] / E[q / (p + Z q)].

    The second mean is over the other half. `logs` are log p at the points.
    """
    points, logs = points[-_MOST_POINTS:], logs[-_MOST_POINTS:]
    mixture = Mixture.fit(points[::2], clusters_for(points), rng)
    draws = mixture.draw(min(_MOST_POINTS, 2 * len(points)), rng)
    at_draws = log_density(draws, np.full(len(draws), -np.inf)) - mixture.log_density(draws)
    at_points = logs[1::2] - mixture.log_density(points[1::2])
    log = float(np.median(at_points))
    for _ in range(_ITERATIONS):
        above, below = expit(at_draws - log), expit(log - at_points)
        log += float(np.log(max(above.mean(), 1e-100) / max(below.mean(), 1e-100)))
    spread = sum(part.var() / len(part) / max(part.mean() ** 2, 1e-300) for part in (above, below))
    return Mass(log, float(np.sqrt(spread)), mixture, len(draws))
