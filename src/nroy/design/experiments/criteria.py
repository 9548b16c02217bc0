"""What makes one experiment better than another, judged by the points that it leaves."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from nroy.arrays import Array
from nroy.design.experiments.trials import Survivors, Trials

Figures = dict[str, float]


class Criterion(ABC):
    name: str  # of the column that holds its score
    is_share = True  # whether the score runs from 0 to 1

    def __init__(self, *trials: Trials) -> None:
        self.trials = trials

    def after(
        self, rows: Iterable[int], before: Sequence[Survivors] | None = None
    ) -> list[Survivors]:
        """What each of its trials leaves, once these measurements are made too."""
        measurements = list(rows)
        starts = before or [trials.untouched for trials in self.trials]
        return [t.after(measurements, start) for t, start in zip(self.trials, starts, strict=True)]

    @abstractmethod
    def score(self, left: Sequence[Survivors]) -> float:
        """Larger is better."""

    @abstractmethod
    def figures(self, left: Sequence[Survivors], quantile: float) -> Figures:
        """The columns to report. The pessimistic ones are at `quantile`."""


class SpaceReduction(Criterion):
    """The share of the region that is ruled out."""

    name = "space_reduction"

    def score(self, left: Sequence[Survivors]) -> float:
        return 1 - float(left[0].shares.mean())

    def figures(self, left: Sequence[Survivors], quantile: float) -> Figures:
        return {
            self.name: self.score(left),
            f"{self.name}_se": _pairwise_error(left[0]),
            "pessimistic": float(np.quantile(1 - left[0].shares, quantile)),
        }


def _pairwise_error(left: Survivors) -> float:
    """The standard error of a mean over pairs, in which a point may also serve as a truth.

    By Hoeffding's projection, its variance is the sum of each point's squared influence.
    """
    truths, mean = len(left.bits), left.shares.mean()
    survived = sum(block.sum(axis=0, dtype=np.int32) for block in left.blocks())
    influence = (np.asarray(survived) / truths - mean) / left.points
    influence[:truths] += (left.shares - mean) / truths
    return float(np.linalg.norm(influence))


class Narrowing(Criterion):
    """1 - (sd after) / (sd now), averaged over some inputs or outputs.

    Each target has a row for each point, and a column; a categorical input has one per choice.
    """

    name = "narrowing"

    def __init__(self, trials: Trials, targets: Mapping[str, Array]) -> None:
        super().__init__(trials)
        self._names = list(targets)
        scaled = [_standardised(values) for values in targets.values()]
        self._values = np.hstack(scaled)
        self._target = np.repeat(np.arange(len(scaled)), [values.shape[1] for values in scaled])
        self._squares = self._by_target(self._values**2)
        self._varies = self._squares.any(axis=0)

    def _by_target(self, columns: Array) -> Array:
        return columns @ np.eye(len(self._names))[self._target]

    def _spread(self, left: Survivors) -> tuple[Array, Array, Array]:
        """For each truth: its weight, and the survivors' means and sds, in units of the sds now.

        A truth that leaves too few points for an sd has no weight, unless none leaves enough.
        """
        terms = np.hstack([self._squares, self._values])
        counts = np.maximum(left.counts, 2)[:, None]
        sums = np.vstack([block.astype(float) @ terms for block in left.blocks()])
        squares, means = np.hsplit(sums / counts, [len(self._names)])
        variances = (squares - self._by_target(means**2)) * counts / (counts - 1)
        enough = left.counts >= 2
        weights = enough / enough.sum() if enough.any() else np.full(len(enough), 1 / len(enough))
        return weights, means, np.sqrt(np.maximum(variances, 0)) * enough[:, None]

    def score(self, left: Sequence[Survivors]) -> float:
        weights, _, sds = self._spread(left[0])
        return float(np.mean(weights @ (1 - sds) * self._varies))

    def figures(self, left: Sequence[Survivors], quantile: float) -> Figures:
        weights, means, sds = self._spread(left[0])
        gains = (1 - sds) * self._varies
        each, overall = weights @ gains, gains.mean(axis=1)
        influence = self._influence(left[0], weights, means, sds)
        influence[: len(weights)] += weights * (overall - each.mean())
        figures = {
            self.name: float(each.mean()),
            f"{self.name}_se": float(np.linalg.norm(influence)),
            f"{self.name}_pessimistic": float(np.quantile(overall[weights > 0], quantile)),
        }
        names = [f"{self.name}_of_{name}" for name in self._names]
        return figures | (dict(zip(names, each.tolist(), strict=True)) if len(names) > 1 else {})

    def _influence(self, left: Survivors, weights: Array, means: Array, sds: Array) -> Array:
        """Each point's pull on the score, as a survivor and through the sds now.

        Among n points with mean m and sd s, one at v adds ((v - m)^2 - s^2) / (2 n s) to s.
        """
        rates = weights[:, None] * (sds > 0) / np.maximum(2 * left.counts[:, None] * sds, 1e-300)
        constants = np.sum(rates * (self._by_target(means**2) - sds**2), axis=1)
        factors = np.column_stack([rates, -2 * rates[:, self._target] * means, constants])
        terms = np.column_stack([self._squares, self._values, np.ones(left.points)])
        sums, start = np.zeros((factors.shape[1], left.points)), 0
        for block in left.blocks():
            sums += factors[start : start + len(block)].T @ block.astype(float)
            start += len(block)
        now = (self._squares - 1) @ (weights @ sds) / (2 * left.points)
        return (now - np.einsum("ip,pi->p", sums, terms)) / len(self._names)  # type: ignore[no-any-return]


def _standardised(values: Array) -> Array:
    if not np.ptp(values, axis=0).any():
        return np.zeros_like(values)
    return np.asarray((values - values.mean(axis=0)) / np.sqrt(values.var(axis=0, ddof=1).sum()))


class Utility(Criterion):
    """The mean of a function of the survivors' indices, over the results that leave any."""

    name = "utility"
    is_share = False
    TRUTHS = 250  # few, since each costs a call

    def __init__(self, trials: Trials, function: Callable[[Array], float]) -> None:
        super().__init__(trials)
        self._function = function

    def _values(self, left: Survivors) -> Array:
        """Where no result leaves another point, each truth stands alone."""
        kept = [np.flatnonzero(row) for block in left.blocks() for row in block if row.any()]
        return np.array(
            [self._function(rows) for rows in kept or np.arange(len(left.bits))[:, None]]
        )

    def score(self, left: Sequence[Survivors]) -> float:
        return float(self._values(left[0]).mean())

    def figures(self, left: Sequence[Survivors], quantile: float) -> Figures:
        values = self._values(left[0])
        return {
            self.name: float(values.mean()),
            f"{self.name}_se": float(values.std() / np.sqrt(len(values))),
            f"{self.name}_pessimistic": float(np.quantile(values, quantile)),
        }
