"""How much of a forecast's spread the uncertain inputs would leave, were the parameters known.

For two draws x and x' that share their parameters, and are otherwise independent,
E[Var(m | parameters)] = E[(m(x) - m(x'))^2] / 2.
"""

from collections.abc import Callable

import numpy as np

from nroy.arrays import Array, Rng
from nroy.inference.density import Density
from nroy.inference.prior import Prior
from nroy.matching.region import Region

_PAIRS = 1000  # of draws, where the second takes Metropolis steps
_SWEEPS = 8  # of those steps; three times as many where the prior cannot propose afresh


def input_share(
    mean_at: Callable[[Array], Array],
    points: Array,
    prior: Prior,
    density: Density | None,
    rng: Rng,
) -> Array | float:
    """`points` are draws from `density`, or from the prior if there is none."""
    uncertain = np.array([prior.space.inputs[name].role == "uncertain" for name in prior.names])
    if uncertain.all() or not uncertain.any():
        return float(uncertain.any())
    if density is None and not prior.is_independent:
        density = Density(prior, lambda x: np.zeros(len(x)), Region((), prior.space.domain))
    if density is None:
        fresh = prior.quantile(rng.random((len(points), len(uncertain))))
        partners = np.where(uncertain, fresh, points[:, prior.columns])
    else:
        points = points[:_PAIRS]
        partners = _redrawn(density, points[:, prior.columns], uncertain, rng)
    first, second = mean_at(points), mean_at(prior.complete(partners))
    total = np.maximum(np.vstack([first, second]).var(axis=0), 1e-300)
    return np.asarray(np.minimum(((first - second) ** 2).mean(axis=0) / 2 / total, 1.0))


def _redrawn(density: Density, moving: Array, uncertain: Array, rng: Rng) -> Array:
    """Metropolis steps in the uncertain inputs alone, which the observations tie to the others."""
    prior, count = density.prior, len(moving)
    current, log = moving.copy(), density(moving)

    def attempt(proposed: Array, correction: Array | float = 0.0) -> None:
        new = density(proposed)
        accepted = np.log(rng.random(count)) + log < new + correction
        current[accepted], log[accepted] = proposed[accepted], new[accepted]

    # Steps are differences between points, less what the parameters explain of them.
    known = np.column_stack([np.ones(count), moving[:, ~uncertain]])
    spread = (moving - known @ np.linalg.lstsq(known, moving)[0]) * uncertain
    for _ in range(_SWEEPS if prior.is_independent else 3 * _SWEEPS):
        if prior.is_independent:
            redrawn = uncertain & (rng.random(current.shape) < max(0.5, 1 / uncertain.sum()))
            proposed = np.where(redrawn, prior.quantile(rng.random(current.shape)), current)
            attempt(proposed, prior.log_density(current) - prior.log_density(proposed))
        # One long step, and then one whose length ranges over two decades.
        for lengths in (1.5, 10 ** rng.uniform(-2, 0, (count, 1))):
            steps = spread[rng.permutation(count)] - spread[rng.permutation(count)]
            attempt(current + lengths * steps / np.sqrt(uncertain.sum()))
    return current
