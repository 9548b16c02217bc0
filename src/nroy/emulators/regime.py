"""One regime's emulator, which is less sure of itself towards the regime's edge.

An output changes ever faster as it nears a fold, and the runs further in show nothing of that.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from nroy.arrays import Array
from nroy.emulators.prediction import Prediction
from nroy.emulators.protocol import GroupEmulator
from nroy.emulators.separate import SeparateEmulators

_AT_THE_EDGE = 3.0  # the factor on its sd where the regime is no likelier than not
_FADING = 2.0  # the score over which that factor fades


@dataclass(frozen=True, eq=False)
class Edge:
    jumping: Sequence[str]  # the outputs that jump there
    scores: Callable[[Array], Array]  # the chance of being on this side, as a normal quantile
    score_slopes: Callable[[Array], Array]

    def factor(self, points: Array) -> Array:
        nearness = np.minimum(2 * ndtr(-self.scores(points) / _FADING), 1)
        return np.asarray(1 + (_AT_THE_EDGE - 1) * nearness)

    def slopes(self, points: Array) -> Array:
        """Of the `factor`."""
        t = self.scores(points) / _FADING
        fall = (t > 0) * 2 * np.exp(-(t**2) / 2) / np.sqrt(2 * np.pi) / _FADING
        return np.asarray(-(_AT_THE_EDGE - 1) * fall[:, None] * self.score_slopes(points))


@dataclass(frozen=True, eq=False)
class Regime(SeparateEmulators):
    """For cuts and designs to use. It is fitted and stored as part of its mixture."""

    edges: tuple[Edge, ...]

    @classmethod
    def bounded(cls, emulator: GroupEmulator, edge: Edge) -> "Regime":
        assert isinstance(emulator, SeparateEmulators)
        edges = (*emulator.edges, edge) if isinstance(emulator, Regime) else (edge,)
        return cls(emulator.encoding, emulator.fits, emulator.reasons, emulator.run_count, edges)

    def predict(self, output: str, points: Array, level: int) -> Prediction:
        return self._widened(output, points, super().predict(output, points, level))

    def predict_unseen(self, output: str, points: Array, level: int, rows: Array) -> Prediction:
        return self._widened(output, points, super().predict_unseen(output, points, level, rows))

    def prediction_gradient(self, output: str, points: Array, level: int) -> Prediction:
        slopes = super().prediction_gradient(output, points, level)
        if not (edges := [edge for edge in self.edges if output in edge.jumping]):
            return slopes
        at, factors = super().predict(output, points, level), [e.factor(points) for e in edges]
        nearest = np.argmax(factors, axis=0), np.arange(len(points))
        factor = np.array(factors)[nearest]
        rise = np.array([e.slopes(points) for e in edges])[nearest]
        removable = (slopes.adjusted_variance + slopes.inactive) * factor[:, None] ** 2
        removable += (2 * factor * (at.adjusted_variance + at.inactive))[:, None] * rise
        return replace(slopes, adjusted_variance=removable - slopes.inactive)

    def _widened(self, output: str, points: Array, prediction: Prediction) -> Prediction:
        factors = [edge.factor(points) for edge in self.edges if output in edge.jumping]
        if not factors:
            return prediction
        removable = (prediction.adjusted_variance + prediction.inactive) * np.max(factors, 0) ** 2
        return replace(prediction, adjusted_variance=removable - prediction.inactive)
