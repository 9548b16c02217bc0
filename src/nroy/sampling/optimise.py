"""A global minimiser that scores a whole population at once, as emulators prefer."""

from collections.abc import Callable

import numpy as np

from nroy.arrays import Array, Rng

MEMBERS = 120
_MOST_GENERATIONS, _PATIENCE = 400, 25


def minimise(score: Callable[[Array], Array], starts: Array, rng: Rng, enough: float) -> Array:
    """Differential evolution in the unit cube, until a point scores `enough`. The best point.

    It gives up once the better half of the population closes under 1% of the gap in a long while.
    """
    scores = score(starts)
    best = np.argsort(scores)[:MEMBERS]
    points, scores = starts[best], scores[best]
    gaps: list[float] = []
    while scores.min() > enough and len(gaps) < _MOST_GENERATIONS:
        gaps.append(float(np.median(scores)) - enough)
        if len(gaps) > _PATIENCE and gaps[-1] > 0.99 * gaps[-_PATIENCE]:
            break
        leaders = points[np.argsort(scores)[rng.integers(len(points) // 8 + 1, size=len(points))]]
        spread = leaders - points + rng.permutation(points) - rng.permutation(points)
        trials = np.clip(points + rng.uniform(0.3, 0.9, (len(points), 1)) * spread, 0, 1)
        better = (tried := score(trials)) < scores
        points[better], scores[better] = trials[better], tried[better]
    return points[scores.argmin()]  # type: ignore[no-any-return]
