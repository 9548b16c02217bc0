"""What makes one experiment better than another, judged by the points that it leaves."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from nroy.arrays import Array
from nroy.planning.experiments.trials import Survivors, Trials

Figures = dict[str, float]


class Criterion(ABC):
    name: str  # of the column that holds its score
    is_share = True  # whether the score runs from 0 to 1

    def __init__(self, *trials: Trials) -> None:
        self.trials = trials

    def after(
        self, rows: Iterable[int], before: Sequence[Survivors] | None = None
    ) -> list[Survivors]:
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
        centred = [values - values.mean(axis=0) for values in targets.values()]
        scaled = [v / max(np.sqrt(v.var(axis=0, ddof=1).sum()), 1e-300) for v in centred]
        squares = [(values**2).sum(axis=1) for values in scaled]
        self._varies = np.array([square.any() for square in squares])
        self._starts = np.cumsum([0, *(values.shape[1] for values in scaled[:-1])])
        self._terms = np.column_stack([*squares, *scaled])

    def _gains(self, left: Survivors) -> Array:
        """A row for each truth that leaves points enough for an sd, a column for each target."""
        enough = left.counts >= 2
        if not enough.any():
            return np.tile(self._varies.astype(float), (2, 1))
        sums = np.vstack([block.astype(float) @ self._terms for block in left.blocks()])[enough]
        counts = left.counts[enough, None]
        squares, totals = np.hsplit(sums, [len(self._names)])
        variance = (squares - np.add.reduceat(totals**2, self._starts, 1) / counts) / (counts - 1)
        return np.where(self._varies, 1 - np.sqrt(np.maximum(variance, 0)), 0.0)

    def score(self, left: Sequence[Survivors]) -> float:
        return float(self._gains(left[0]).mean())

    def figures(self, left: Sequence[Survivors], quantile: float) -> Figures:
        gains = self._gains(left[0])
        figures = _summary(self.name, gains.mean(axis=1), quantile)
        if len(self._names) > 1:
            each = zip(self._names, gains.mean(axis=0).tolist(), strict=True)
            figures |= {f"{self.name}_of_{name}": gain for name, gain in each}
        return figures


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
        return _summary(self.name, self._values(left[0]), quantile)


def _summary(name: str, gains: Array, quantile: float) -> Figures:
    return {
        name: float(gains.mean()),
        f"{name}_se": float(gains.std() / np.sqrt(len(gains))),
        f"{name}_pessimistic": float(np.quantile(gains, quantile)),
    }
