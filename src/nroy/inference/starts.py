"""Where the posterior's chains start: spread uniformly over all that is not ruled out."""

from dataclasses import replace

import numpy as np

from nroy.arrays import Array, Rng, silent
from nroy.errors import StateError
from nroy.inference.density import Density
from nroy.interface import option
from nroy.sampling.splitting import POPULATION, Ladder, RegionSample, split

_ENOUGH = 200  # of the region's own points, which the priors must allow


def starting_points(
    density: Density, found: RegionSample | None, rng: Rng
) -> tuple[RegionSample, Array]:
    """A sample of the inputs that move, and the log density at its points.

    The region's own sample serves, unless inputs are held or the priors forbid most of it.
    """
    prior, whole = density.prior, density.prior.domain.volume
    if found is not None and not prior.held:
        points = found.points[:POPULATION, prior.columns]
        start = replace(found, volume=whole * found.volume, points=points)
        if np.isfinite(logs := density(start.points)).sum() >= _ENOUGH:
            return start, logs
    points = prior.domain.sample(2 * POPULATION, rng)
    allowed = np.isfinite(distances := density.distance(points))
    start = RegionSample(whole * float(allowed.mean()), 0.0, points[allowed], points[:0])
    if allowed.any() and (distances <= 0).sum() < POPULATION // 2 and distances[allowed].max() > 0:
        ladder = Ladder(density.distance, lambda slack, x: density.distance(x) <= slack)
        start = split(ladder, start, float(distances[allowed].max()), 0.0, rng, silent)
    if start.empty or np.isfinite(logs := density(start.points)).sum() < _ENOUGH:
        raise nothing_possible()
    return start, logs


def nothing_possible() -> StateError:
    return StateError(
        f"No input that the priors and {option('set')} allow comes near the observations: "
        "the waves rule them all out. Widen the priors, or set other values."
    )
