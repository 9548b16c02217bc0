"""The rules that turn implausibilities into a verdict, and their default cutoffs."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from nroy.arrays import Array
from nroy.problem.settings import Matching

RANKS = {"maximum": 1, "second": 2, "third": 3}
USUAL_CUTOFF = 3.0
"""At least 95% of any distribution with one mode lies within this many sd of its mean."""
_TAIL = 0.005  # the chance that the second, third or multivariate rule rules out the true input
_DRAWS = 20_000  # from which a cutoff is simulated


@dataclass(frozen=True)
class Rules:
    """A point is ruled out if any rule's measure exceeds its cutoff.

    `slack` raises every cutoff, in sds: the multivariate one through its square root.
    """

    cutoffs: dict[str, float]

    def ranked(self, slack: float) -> dict[int, float]:
        """For each univariate rule, how many implausibilities must pass what limit."""
        return {RANKS[rule]: c + slack for rule, c in self.cutoffs.items() if rule in RANKS}

    def multivariate(self, slack: float) -> float | None:
        """The limit on the square root of r^T V^-1 r."""
        cutoff = self.cutoffs.get("multivariate")
        return None if cutoff is None else float(np.sqrt(cutoff)) + slack

    def excess(self, implausibilities: Array, form: Array | None) -> Array:
        """The slack at which each point, a column of `implausibilities`, would just pass."""
        excess = np.full(implausibilities.shape[1], -np.inf)
        ordered = np.sort(implausibilities, axis=0)
        for rank, limit in self.ranked(0.0).items():
            if rank <= len(ordered):
                excess = np.maximum(excess, ordered[-rank] - limit)
        if form is not None and (root := self.multivariate(0.0)) is not None:
            excess = np.maximum(excess, np.sqrt(form) - root)
        return excess


def maximum_cutoff(observations: int) -> float:
    """3, raised until independent errors rule out the true input at most one time in twenty."""
    return max(USUAL_CUTOFF, -NormalDist().inv_cdf((1 - 0.95 ** (1 / max(observations, 1))) / 2))


def resolve_rules(
    matching: Matching, rules: Sequence[str], in_study: int, variance: Array, is_interval: Array
) -> Rules:
    """`variance` is a typical V for the wave's observations, of `in_study` in all."""
    from scipy.special import chdtri  # not above, so that `status` can apply rules without SciPy

    sd = np.sqrt(np.maximum(variance.diagonal(), 1e-300))
    correlation = variance / np.outer(sd, sd)
    np.fill_diagonal(correlation, 1.0)
    cutoffs = {}
    for rule in rules:
        if rule == "maximum":
            cutoffs[rule] = matching.cutoff or maximum_cutoff(in_study)
        elif rule == "multivariate" and not is_interval.all():
            values = correlation[np.ix_(~is_interval, ~is_interval)]
            rank = np.linalg.matrix_rank(values, tol=1e-11, hermitian=True)
            cutoffs[rule] = matching.multivariate_cutoff or float(chdtri(rank, _TAIL))
        elif rule in RANKS and RANKS[rule] <= len(variance):
            stated = getattr(matching, f"{rule}_cutoff")
            cutoffs[rule] = stated or _simulated_cutoff(correlation, RANKS[rule])
    return Rules(cutoffs)


def _simulated_cutoff(correlation: Array, rank: int) -> float:
    """The observations are first put in an order of their own, so that a file's cannot matter."""
    order = np.argsort(np.abs(correlation).sum(axis=1).round(9), kind="stable")
    spectrum, vectors = np.linalg.eigh(correlation[np.ix_(order, order)])
    root = (vectors * np.sqrt(np.maximum(spectrum, 0))) @ vectors.T
    rng = np.random.default_rng(0)
    ranked = [
        np.sort(np.abs(rng.standard_normal((_DRAWS // 10, len(root))) @ root), axis=1)[:, -rank]
        for _ in range(10)
    ]
    return float(np.quantile(ranked, 1 - _TAIL))
