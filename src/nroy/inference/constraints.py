"""What the observations constrained, from a sample that is uniform where they taught nothing."""

from dataclasses import dataclass

import numpy as np

from nroy.arrays import Array
from nroy.problem.inputs import Space


@dataclass(frozen=True, eq=False)
class Constraints:
    """By input. Both shares are 0 for an input about which nothing was learned."""

    alone: Array  # the share of its variance that is gone
    jointly: Array  # the share that is gone once the other inputs are known too
    partner: Array  # the input with which it is most correlated
    correlation: Array


def constraints(space: Space, before: Array, after: Array) -> Constraints:
    """From two samples of unit points. A category's variance is that of its indicators."""
    inputs = space.feature_inputs
    then, now = (_centred(space.features(points)) for points in (before, after))
    left = now.copy()
    for index in range(len(space.names)):
        others = now[:, inputs != index]
        others = _centred(np.hstack([others, others**2]))
        own = now[:, inputs == index]
        left[:, inputs == index] = own - others @ np.linalg.lstsq(others, own)[0]

    def removed(values: Array) -> Array:
        start, end = (np.bincount(inputs, (part**2).mean(axis=0)) for part in (then, values))
        return np.asarray(np.where(start > 1e-20, 1 - end / np.maximum(start, 1e-20), 0.0))

    scaled = now / np.maximum(np.linalg.norm(now, axis=0), 1e-300)
    correlation = np.where(inputs[:, None] == inputs, 0.0, scaled.T @ scaled)
    blocks = [correlation[inputs == index] for index in range(len(space.names))]
    strongest = [np.unravel_index(np.abs(block).argmax(), block.shape) for block in blocks]
    return Constraints(
        removed(now),
        removed(left),
        inputs[[column for _, column in strongest]],
        np.array([block[place] for block, place in zip(blocks, strongest, strict=True)]),
    )


def _centred(values: Array) -> Array:
    return np.asarray(values - values.mean(axis=0))
