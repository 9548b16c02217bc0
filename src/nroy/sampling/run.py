"""One run of the posterior's sampler: annealed chains, followed until they are worth enough."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nroy.arrays import Array, Rng
from nroy.sampling.bridge import Mass, bridged_mass
from nroy.sampling.chains import Chains
from nroy.sampling.tempering import anneal

_BRIDGED = 5  # states of the chains, from which the mass is estimated


@dataclass(frozen=True)
class Effort:
    chains: int
    most_calls: int


@dataclass(frozen=True, eq=False)
class Run:
    points: Array  # with an axis each for the moves, the chains and the coordinates
    logs: Array  # the log density at them
    effective: float
    mass: Mass

    def draw(self, count: int, rng: Rng) -> Array:
        """In random order, and as far apart along the chains as they can be."""
        moves, chains = self.points.shape[:2]
        points = np.concatenate(self.points[spaced(moves, -(-count // chains))])
        return np.asarray(rng.permutation(points)[:count])


def spaced(moves: int, count: int) -> Array:
    """Evenly, back from the last."""
    return np.linspace(moves - 1, 0, count).round().astype(int)


def sample_run(
    chains: Chains, goal: float, effort: Effort, report: Callable[[float], None]
) -> Run | None:
    """From uniform `chains` to an effective size of `goal`. None if the effort runs out first."""
    for _ in anneal(chains, effort.chains):
        report(0.0)
        if chains.calls > effort.most_calls:
            return None
    states, effective = [_state(chains)], 0.0
    while effective < goal:
        if chains.calls > effort.most_calls:
            return None
        states += [_state(chains) for _ in chains.cycle()]
        report(effective := effective_size(np.array(states)))
    record = np.array(states)
    last = np.concatenate(record[spaced(len(record), _BRIDGED)])
    mass = bridged_mass(last[:, :-1], last[:, -1], chains.log_density, chains.rng)
    chains.calls += mass.calls
    return Run(record[:, :, :-1], record[:, :, -1], effective, mass)


def _state(chains: Chains) -> Array:
    return np.column_stack([chains.points, chains.logs])


def effective_size(states: Array) -> float:
    """Of the worst coordinate, from how little the chains' own means differ.

    `states` has an axis each for the moves, the chains and the coordinates.
    """
    overall, between = states.var(axis=(0, 1)), states.mean(axis=0).var(axis=0)
    ratios = overall[between > 0] / between[between > 0]
    return float(states.shape[1] * min(ratios.min(initial=np.inf), len(states)))
