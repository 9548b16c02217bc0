"""Many points from a few emulated components:

    f_j(x) = offset_j + sum_k loading_kj w_k(x) + remainder_j

Each score w_k has the multilevel emulator that a single output would have.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from nroy.arrays import Array
from nroy.emulators.gp import records
from nroy.emulators.gp.output import OutputEmulator
from nroy.emulators.gp.slopes import mean_slopes, prediction_slopes
from nroy.emulators.joint.keeping import Kept
from nroy.emulators.joint.remainder import Remainder, Scatter
from nroy.emulators.prediction import Prediction
from nroy.records import Fields

EVERY = slice(None)
_REMEMBERED = 4
_MODEL = Fields("loadings", "leverage", "loading_variance", "middle", "cheapest")
_REMAINDER = Fields("offset", "doubt", "step", "centre", "inflation")
_SCATTER = Fields("variance", "slope", "middle", "lowest", "highest")


@dataclass(frozen=True, eq=False)
class JointModel:
    """Results have a row for each x, and a column for each of the `points` asked for."""

    components: tuple[OutputEmulator, ...]
    loadings: Array
    remainders: Mapping[int, Remainder]  # by level
    # The loadings are estimates, which adds loading_variance_j (w - middle)' leverage (w - middle).
    leverage: Array
    loading_variance: Array
    middle: Array  # by level, the mean scores
    cheapest: Array  # the first level that has each point
    kept: Kept | None = None  # what the components gave, if the same x will come again and again
    _recent: list[tuple[Any, Array, Array]] = field(default_factory=list, init=False, repr=False)
    _shares: dict[int, Array] = field(default_factory=dict, init=False, repr=False)

    def reaches(self, level: int) -> bool:
        return all(one.reaches(level) for one in self.components)

    def scores(self, x: Array, level: int, whole: bool, sources: Array | None = None) -> Array:
        """The components' means and, if `whole`, the three parts of their variances.

        A curve's points are asked for one after another at the same x, so the last few are kept.
        """
        key = level, whole, None if sources is None else sources.tobytes()
        for other, at, found in tuple(self._recent):
            if other == key and at.shape == x.shape and np.array_equal(at, x):
                return found
        if not whole:
            found = np.array(self._each(OutputEmulator.mean, x, level)).T[None]
        else:
            each = [
                one.predict(x, level) if sources is None else one.predict_unseen(x, level, sources)
                for one in self.components
            ]
            parts = [[p.mean, p.adjusted_variance, p.inactive, p.stochastic] for p in each]
            found = np.array(parts).transpose(1, 2, 0)
        self._recent[:] = [(key, x.copy(), found), *self._recent[: _REMEMBERED - 1]]
        return found

    def _each(self, method: Callable[..., Array], *arguments: Any) -> list[Array]:
        def compute() -> list[Array]:
            return [method(one, *arguments) for one in self.components]

        question = self.components, method, arguments
        return compute() if self.kept is None else self.kept.get(question, compute)

    def mean(self, x: Array, level: int, points: Array | slice = EVERY) -> Array:
        offset = self.remainders[level].offset[points]
        return np.asarray(offset + self.scores(x, level, False)[0] @ self.loadings[:, points])

    def predict(
        self, x: Array, level: int, points: Array | slice = EVERY, sources: Array | None = None
    ) -> Prediction:
        """Given their `sources`, the rows of x are runs, each as if it had not been made."""
        return self.combined(self.scores(x, level, True, sources), level, points)

    def combined(self, scores: Array, level: int, points: Array | slice = EVERY) -> Prediction:
        remainder, loadings = self.remainders[level], self.loadings[:, points]
        mean = remainder.offset[points] + scores[0] @ loadings
        adjusted, inactive, stochastic = scores[1:] @ loadings**2
        apart = scores[0] - self.middle[level]
        leverage = np.einsum("ik,ik->i", apart @ self.leverage, apart)
        adjusted += remainder.doubt[points] + np.outer(leverage, self.loading_variance[points])
        inactive += remainder.scatter.at(mean, points)
        if remainder.stated:
            stochastic = remainder.stated.at(mean, points)
        inflation = remainder.inflation[points]
        return Prediction(mean, adjusted * inflation, inactive * inflation, stochastic * inflation)

    def gradient(self, x: Array, level: int, point: int) -> Array:
        """Of one point's mean, with a column for each of x's."""
        slopes = np.array([mean_slopes(one, x, level) for one in self.components])
        return np.tensordot(self.loadings[:, point], slopes, 1)

    def slopes(self, x: Array, level: int, point: int) -> Prediction:
        """Of each part of one point's prediction."""
        each = (prediction_slopes(one, x, level) for one in self.components)
        scores = np.array([[p.mean, p.adjusted_variance, p.inactive, p.stochastic] for p in each])
        remainder, loadings = self.remainders[level], self.loadings[:, point]
        rise = np.tensordot(loadings, scores[:, 0], 1)
        adjusted, inactive, stochastic = np.tensordot(loadings**2, scores[:, 1:], 1)
        pull = (self.scores(x, level, False)[0] - self.middle[level]) @ (
            self.leverage + self.leverage.T
        )
        adjusted += self.loading_variance[point] * np.einsum("ik,kic->ic", pull, scores[:, 0])
        mean = self.mean(x, level, slice(point, point + 1))
        inactive += remainder.scatter.slopes(mean, point) * rise
        if remainder.stated:
            stochastic = remainder.stated.slopes(mean, point) * rise
        return Prediction(
            rise, *remainder.inflation[point] * np.array([adjusted, inactive, stochastic])
        )

    def covariance(
        self, point: int, x: Array, levels: Array, other: tuple[Array, int] | None = None
    ) -> Array:
        """Of one point's errors, without noise, as `OutputEmulator.covariance` gives it."""
        each = self._each(OutputEmulator.covariance, x, levels, other)
        total = sum(w**2 * one for one, w in zip(each, self.loadings[:, point], strict=True))
        sides = [self._shared_errors(point, x, levels)]
        sides.append(self._shared_errors(point, other[0], other[1]) if other else sides[0])
        (left, left_factor), (right, right_factor) = sides
        return np.asarray((total + left @ right.T) * np.outer(left_factor, right_factor))

    def _shared_errors(self, point: int, x: Array, levels: Array | int) -> tuple[Array, Array]:
        """How each row loads on the errors of the offsets and the loadings, and its sd's factor."""
        levels = np.broadcast_to(levels, len(x))
        offsets, factor = np.zeros((len(x), len(self.middle))), np.empty(len(x))
        apart = np.empty((len(x), len(self.components)))
        for level in np.unique(levels).tolist():
            rows, remainder = levels == level, self.remainders[level]
            offsets[rows, level] = np.sqrt(remainder.doubt[point])
            factor[rows] = np.sqrt(remainder.inflation[point])
            apart[rows] = self.scores(x[rows], level, False)[0] - self.middle[level]
        root = np.linalg.cholesky(self.leverage) * np.sqrt(self.loading_variance[point])
        return np.hstack([offsets, apart @ root]), factor

    def input_shares(self, level: int) -> Array:
        """A row for each component."""
        if level not in self._shares:
            each = [one.input_shares(level) for one in self.components]
            self._shares[level] = np.array(each)
        return self._shares[level]

    def to_record(self) -> dict[str, Any]:
        remainders = [
            _REMAINDER.of(one)
            | {"level": level, "scatter": _SCATTER.of(one.scatter)}
            | {"stated": one.stated and _SCATTER.of(one.stated)}
            for level, one in self.remainders.items()
        ]
        components = [records.to_record(one) for one in self.components]
        return _MODEL.of(self) | {"components": components, "remainders": remainders}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        remainders = {
            one["level"]: Remainder(
                scatter=Scatter(**_SCATTER.read(one["scatter"])),
                stated=one["stated"] and Scatter(**_SCATTER.read(one["stated"])),
                **_REMAINDER.read(one),
            )
            for one in record["remainders"]
        }
        components = tuple(map(records.from_record, record["components"]))
        return cls(components, remainders=remainders, **_MODEL.read(record))
