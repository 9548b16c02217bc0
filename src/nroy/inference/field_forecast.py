"""The real system's field, by conditional simulation.

For a field f that the simulator could give, a discrepancy d and an error e drawn from their priors,

    y = f + d + Sigma E^-1 (z - f - d - e)

is a draw of the real field given f and the observation z. E is Sigma + D, on the observed cells.
"""

from collections.abc import Sequence

import numpy as np

from nroy.arrays import Array, Rng
from nroy.problem.discrepancy import Discrepancy
from nroy.problem.field_errors import Errors, Grid, ObservedField, Term

DRAWS = 100  # of the inputs, each of which takes a whole field
_STEPS = 150  # the most of conjugate gradients


def forecast_field(
    name: str,
    grid: Grid,
    simulated: Array,
    observed: ObservedField | None,
    statements: Sequence[Discrepancy],
    rng: Rng,
) -> tuple[Array, Array]:
    """Each cell's mean and sd. `simulated` has a row for each draw of the inputs."""
    cells = np.flatnonzero(np.isfinite(simulated).all(axis=0))
    real = simulated[:, cells]
    z = observed.value[cells] if observed else np.full(len(cells), np.nan)
    seen = np.flatnonzero(np.isfinite(z))
    size = np.where(np.isfinite(z), z, real.mean(axis=0))
    terms = [Term.of(one, name, grid, cells, size) for one in statements]
    half = (len(real) + 1) // 2

    def opposed(draws: Array) -> Array:
        """In pairs of opposite sign, so that they leave the mean as it is."""
        return np.vstack([draws, -draws])[: len(real)]

    for term in terms:
        real += term.mean + opposed(term.draws(half, rng))
    if observed and terms and len(seen):
        noise = observed.sd[cells[seen]]
        own = [Term.of(one, name, grid, cells[seen], size[seen]) for one in statements]
        floor = 1e-6 * Errors(noise**2, own).diagonal.mean() + 1e-200
        misses = z[seen] - real[:, seen] - opposed(noise * rng.standard_normal((half, len(seen))))
        weights = np.zeros(real.shape)
        weights[:, seen] = Errors(noise**2 + floor, own).solve(misses, _STEPS)
        real += sum(term.times(weights) for term in terms)
    mean, sd = np.full((2, grid.size), np.nan)
    mean[cells], sd[cells] = real.mean(axis=0), real.std(axis=0, ddof=1)
    return mean, sd
