"""The same choice under other errors, other discrepancies and other samples of the region."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from nroy.arrays import Array, Rng
from nroy.design.experiments.choice import Allowance, Chosen, Objective, best_set, value
from nroy.design.experiments.measurements import Measurements

_MIXED = 6  # scenarios in which each kind of measurement has its own factor
_TIE_BREAK = 1e-3  # the weight of the mean shortfall, beside the largest


@dataclass(frozen=True, eq=False)
class Scenario:
    """Factors on the sds, one for all measurements or one for each, and a part of the sample."""

    name: str = ""  # for those that get a column
    errors: Array | float = 1.0
    discrepancy: Array | float = 1.0
    points: slice = field(default_factory=lambda: slice(None))

    def applied(self, measurements: Measurements) -> Measurements:
        return measurements.varied(self.errors, self.discrepancy, self.points)


def scenarios(factor: float, kinds: Array, has_discrepancy: bool, rng: Rng) -> list[Scenario]:
    """Besides the stated one. Measurements of one kind, an integer, are misjudged alike.

    A factor on every sd at once seldom reorders the candidates, so in the unnamed scenarios each
    kind has its own, log-uniform between 1 / factor and factor.
    """
    halves = slice(0, None, 2), slice(1, None, 2)
    found = [Scenario("less_error", 1 / factor), Scenario("more_error", factor)]
    if has_discrepancy:
        found += [
            Scenario("less_discrepancy", discrepancy=1 / factor),
            Scenario("more_discrepancy", discrepancy=factor),
        ]
    found += [Scenario(f"half_{k}", points=half) for k, half in enumerate(halves, start=1)]
    # A Latin hypercube, so that every kind is tried across the whole span.
    steps = np.tile(np.linspace(-1, 1, _MIXED), (2, kinds.max() + 1, 1))
    errors, discrepancy = factor ** rng.permuted(steps, axis=2)[:, kinds]
    return found + [
        Scenario("", errors[:, k], discrepancy[:, k], halves[k % 2]) for k in range(_MIXED)
    ]


def robust_set(objectives: Sequence[Objective], allowance: Allowance) -> tuple[Chosen, float]:
    """The set with the least regret: its largest shortfall from a scenario's own best set."""
    favourites = [best_set(objective, allowance) for objective in objectives]
    best = np.array([value(*pair) for pair in zip(objectives, favourites, strict=True)])

    def shortfalls(chosen: Chosen, additions: Sequence[int]) -> Array:
        scores = np.array([objective(chosen, additions) for objective in objectives])
        return best[:, None] - scores  # type: ignore[no-any-return]

    def safety(chosen: Chosen, additions: Sequence[int]) -> Array:
        short = shortfalls(chosen, additions)
        return -short.max(axis=0) - _TIE_BREAK * short.mean(axis=0)  # type: ignore[no-any-return]

    chosen = best_set(safety, allowance, favourites)
    return chosen, max(float(shortfalls(chosen[:-1], chosen[-1:]).max()), 0.0)


def stability(scores: Array, names: Sequence[str]) -> dict[str, Array]:
    """Columns for a ranking, from a row of scores for each scenario."""
    ranks = np.array([np.searchsorted(np.sort(-row), -row) + 1 for row in scores])
    return {
        "best_rank": ranks.min(axis=0),
        "worst_rank": ranks.max(axis=0),
        "regret": (scores.max(axis=1, keepdims=True) - scores).max(axis=0),
    } | span(scores, names)


def span(scores: Array, names: Sequence[str]) -> dict[str, Array]:
    named = {f"if_{name}": row for name, row in zip(names, scores, strict=True) if name}
    return {"lowest": scores.min(axis=0), "highest": scores.max(axis=0)} | named
