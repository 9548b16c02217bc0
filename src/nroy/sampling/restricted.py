"""Drawing from a fixed weight on the unit cube, such as a constraint or a truncated prior.

Where enough of the cube's own points are accepted, draws are made by rejection. Otherwise a large
population is found once, and each draw is a Metropolis walk from one of its members.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.special import logsumexp
from scipy.stats import qmc

from nroy.arrays import Array, Rng
from nroy.sampling.chains import first_step, retuned
from nroy.sampling.proposals import Mixture, covariance

LogWeight: TypeAlias = Callable[[Array], Array]
Draw: TypeAlias = Callable[[int], Array]

MEMBERS = 8192
_RAREST_ACCEPTED = 1 / 64  # at which rejection costs as much as a walk
_TILE, _PILOT_TILES = 2**15, 4
_ACCEPTED = 0.3  # the share of steps that their length is tuned to have accepted
_STEADY, _MOST_ROUNDS = 1, 60  # of walks
_PARTS = 4  # of a population, whose differences show how exactly its size is known


@dataclass(frozen=True, eq=False)
class Measured:
    """What has been found out about a weight."""

    log_mass: float  # its mean over the cube
    log_ceiling: float  # its largest value
    population: Array | None = None  # draws from it, where rejection is too slow
    step: float = 1.0  # of a walk, as a share of the difference between two members

    @property
    def share(self) -> float:
        """Of the cube's points, that rejection would accept."""
        return float(np.exp(self.log_mass - self.log_ceiling))

    @property
    def cost(self) -> float:
        """The weights that are evaluated for each draw."""
        return 1 / max(self.share, _RAREST_ACCEPTED)


def by_rejection(log_weight: LogWeight, width: int, rng: Rng) -> Measured | None:
    """None if too few points would be accepted."""
    draw = sobol(width, rng)
    logs = np.concatenate([log_weight(draw(_TILE)) for _ in range(_PILOT_TILES)])
    if not np.isfinite(logs).any():
        return None
    measured = Measured(float(logsumexp(logs) - np.log(len(logs))), float(logs.max()))
    return measured if measured.share >= _RAREST_ACCEPTED else None


def by_walking(log_weight: LogWeight, population: Array, log_mass: float, rng: Rng) -> Measured:
    """From a population that follows the weight already."""
    some = population[:1024]
    logs, step = log_weight(some), first_step(some.shape[1])
    for _ in range(12):
        proposed = some + step * _differences(population, len(some), rng)
        rate = np.mean(np.exp(np.minimum(log_weight(proposed) - logs, 0)))
        step = retuned(step, float(rate), _ACCEPTED)
    return Measured(log_mass, float(logs.max()), population, min(step, 1.0))


def spread(log_weight: LogWeight, population: Array, rng: Rng) -> Array:
    """Walk a population that follows the weight only roughly, until its size stops changing."""
    sizes: list[float] = []
    while len(sizes) < _MOST_ROUNDS:
        step = by_walking(log_weight, population, 0.0, rng).step
        population = _walked(population, log_weight, population, step, rng)
        sizes.append(float(np.linalg.slogdet(covariance(population))[1]))
        parts = [np.linalg.slogdet(covariance(population[k::_PARTS]))[1] for k in range(_PARTS)]
        chance = np.std(parts, ddof=1) * np.sqrt(4 / _PARTS)
        if (
            len(sizes) > _STEADY + population.shape[1] // 2
            and abs(sizes[-1] - sizes[len(sizes) // 2]) < chance
        ):
            break
    return population


def settled(log_weight: LogWeight, population: Array, rng: Rng) -> Measured:
    """From a population that follows the weight only roughly. Its mass is by importance."""
    population = spread(log_weight, population, rng)
    mixture = Mixture.fit(population, 4, rng)
    draws = mixture.draw(_TILE, rng)
    log_mass = logsumexp(log_weight(draws) - mixture.log_density(draws)) - np.log(_TILE)
    return by_walking(log_weight, population, float(log_mass), rng)


def sobol(width: int, rng: Rng) -> Draw:
    draw: Draw = qmc.Sobol(width, rng=rng).random
    return draw


def drawing(log_weight: LogWeight, measured: Measured, cube: Draw, rng: Rng) -> Draw:
    """Gives the next so many draws. `cube` gives points of the cube, for rejection."""
    if (population := measured.population) is not None:

        def walk(count: int) -> Array:
            starts = population[np.resize(rng.permutation(len(population)), count)]
            tiles = np.array_split(starts, 1 + count // MEMBERS)
            return np.vstack(
                [_walked(t, log_weight, population, measured.step, rng) for t in tiles]
            )

        return walk

    spare = [cube(1)[:0]]

    def reject(count: int) -> Array:
        while (lacking := count - sum(map(len, spare))) > 0:
            points = cube(min(_TILE, int(1.1 * lacking / measured.share) + 16))
            luck = np.log(rng.random(len(points)) + 1e-300)
            spare.append(points[luck <= log_weight(points) - measured.log_ceiling])
        accepted = np.vstack(spare)
        spare[:] = [accepted[count:]]
        return accepted[:count]

    return reject


def _differences(population: Array, count: int, rng: Rng) -> Array:
    one, other = rng.integers(len(population), size=(2, count))
    return np.asarray(population[one] - population[other])


def _walked(starts: Array, log_weight: LogWeight, guide: Array, step: float, rng: Rng) -> Array:
    """Symmetric steps along differences between members of `guide`, until every point has moved.

    Some are whole differences, which jump between pieces. Some are in one coordinate, which frees
    the inputs that the weight ignores.
    """
    count, width = starts.shape
    points, logs, moved = starts.copy(), log_weight(starts), np.zeros(count, bool)
    steps = 30 + 2 * width
    for turn in range(10 * steps):
        rows = np.arange(count) if turn < steps else np.flatnonzero(~moved)
        if not len(rows):
            break
        change = _differences(guide, len(rows), rng)
        if turn % 4 == 1:
            change *= rng.integers(width, size=(len(rows), 1)) == np.arange(width)
        elif turn % 8 != 3:
            change *= step * np.exp(rng.normal(0, 0.7, (len(rows), 1)))
        proposed = points[rows] + change
        new = log_weight(proposed)
        accepted = np.log(rng.random(len(rows)) + 1e-300) + logs[rows] < new
        rows = rows[accepted]
        points[rows], logs[rows] = proposed[accepted], new[accepted]
        moved[rows] |= change[accepted].all(axis=1)
    return points
