"""The default kind of emulator, which gives each regime its own, with a classifier between them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import ndtr

from nroy.arrays import Array, silent
from nroy.emulators.gp import records
from nroy.emulators.gp.classifier import Classifier
from nroy.emulators.prediction import HeldOut, Prediction
from nroy.emulators.protocol import Ensemble, GroupEmulator
from nroy.emulators.separate import SeparateEmulators
from nroy.emulators.splits import Split, splits
from nroy.problem.inputs import Space
from nroy.problem.statement import Problem

_MOST_SPLITS = 2  # one after another, so at most four regimes
_MISSED = 0.3  # of the gap: one emulator that errs by less in all has no need of a split
_BETTER = 0.4  # the share of the cross-validation error that a split may leave


@dataclass(frozen=True, eq=False)
class RegimeEmulators(GroupEmulator):
    """As a whole it predicts the mixture's mean and variance, in the user's units."""

    kind = "regimes"

    space: Space
    parts: tuple[GroupEmulator, GroupEmulator]
    rows: tuple[Array, Array]  # each part's runs
    classifier: Classifier  # of the second part against the first

    @classmethod
    def fit(cls, ensemble: Ensemble, depth: int = _MOST_SPLITS) -> GroupEmulator:
        """Where the runs show one regime, the result is that regime's emulator."""
        split = next((one for one in splits(ensemble) if depth and _helps(one, ensemble)), None)
        if split is not None:
            space, runs = ensemble.problem.space, ensemble.runs
            lower, upper = (np.flatnonzero(split.upper == side) for side in (0, 1))
            parts = cls.fit(ensemble.on(lower), depth - 1), cls.fit(ensemble.on(upper), depth - 1)
            if set(parts[0].outputs) == set(parts[1].outputs):
                known = np.isfinite(split.upper) & (runs.level == ensemble.problem.matched_level)
                x, labels = space.features(runs.unit[known]), split.upper[known] == 1
                return cls(
                    space, parts, (lower, upper), Classifier.fit(x, labels, space.feature_inputs)
                )
        return SeparateEmulators.fit(ensemble)

    def to_record(self) -> dict[str, Any]:
        return {
            "parts": [{"kind": part.kind, "fit": part.to_record()} for part in self.parts],
            "rows": self.rows,
            "classifier": records.to_record(self.classifier.latent),
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any], problem: Problem) -> Self:
        first, second = (
            (cls if part["kind"] == cls.kind else SeparateEmulators).from_record(
                part["fit"], problem
            )
            for part in record["parts"]
        )
        classifier = Classifier(records.from_record(record["classifier"]))
        return cls(problem.space, (first, second), tuple(record["rows"]), classifier)

    @cached_property
    def _regimes(self) -> list[tuple[GroupEmulator, Array]]:
        pairs = zip(self.parts, self.rows, strict=True)
        return [(regime, rows[own]) for part, rows in pairs for regime, own in part.regimes]

    @property
    def regimes(self) -> Sequence[tuple[GroupEmulator, Array]]:
        return self._regimes

    def regime_scores(self, points: Array) -> Array:
        scores = self.classifier.scores(self.space.features(points))
        sides = zip(self.parts, (-scores, scores), strict=True)
        return np.vstack([np.minimum(part.regime_scores(points), own) for part, own in sides])

    def _chances(self, points: Array) -> Array:
        chances = ndtr(self.regime_scores(points))
        return np.asarray(chances / chances.sum(axis=0))

    @property
    def outputs(self) -> Sequence[str]:
        return self.parts[0].outputs

    @property
    def unfitted(self) -> Mapping[str, str]:
        return self.parts[0].unfitted

    def levels(self, output: str) -> range:
        one, other = (part.levels(output) or range(0) for part in self.parts)
        return range(max(one.start, other.start), min(one.stop, other.stop))

    def predict(self, output: str, points: Array, level: int) -> Prediction:
        moments = np.empty((4, len(self.regimes), len(points)))
        for row, (regime, _) in enumerate(self.regimes):
            own = regime.predict(output, points, level)
            mean, sd = regime.transform(output).moments(own.mean, own.variance)
            parts = np.array([own.adjusted_variance, own.inactive, own.stochastic])
            moments[:, row] = [mean, *(parts / np.maximum(own.variance, 1e-300) * sd**2)]
        chances = self._chances(points)
        mean, adjusted, inactive, stochastic = (chances * moments).sum(axis=1)
        between = (chances * (moments[0] - mean) ** 2).sum(axis=0)
        return Prediction(mean, adjusted + between, inactive, stochastic)

    def covariance(
        self, output: str, points: Array, levels: Array, other: tuple[Array, int] | None = None
    ) -> Array:
        """Within the regimes, to first order. Doubt about which one holds is left out."""

        def weights(at: Array, level: int) -> Array:
            slopes = [
                (scale := regime.transform(output)).slope(
                    scale.backward(regime.mean(output, at, level))
                )
                for regime, _ in self.regimes
            ]
            return np.asarray(self._chances(at) / slopes)

        left = weights(points, int(levels.max()))
        right = weights(*other) if other else left
        parts = (regime.covariance(output, points, levels, other) for regime, _ in self.regimes)
        return np.asarray(
            sum(np.outer(a, b) * part for a, b, part in zip(left, right, parts, strict=True))
        )

    def held_out(self, output: str, level: int, points: Array) -> HeldOut | None:
        """Each run is predicted within its own regime."""
        found = (
            replace(held, rows=rows[held.rows])
            for regime, rows in self.regimes
            if (held := regime.held_out(output, level, points[rows]))
        )
        columns = list(zip(*(vars(held).values() for held in found), strict=True))
        return HeldOut(*map(np.concatenate, columns)) if columns else None

    @property
    def _largest(self) -> GroupEmulator:
        return max(self.regimes, key=lambda regime: len(regime[1]))[0]

    def correlation(self, outputs: Sequence[str], level: int) -> Array:
        return self._largest.correlation(outputs, level)

    def objection(self, output: str, level: int) -> str | None:
        return next(filter(None, (part.objection(output, level) for part in self.parts)), None)

    def input_shares(self, output: str, level: int) -> Array | None:
        """Its largest share within a regime, or of the boundary between them."""
        shares = [part.input_shares(output, level) for part in self.parts]
        known = [one for one in shares if one is not None]
        return np.asarray(np.fmax.reduce([*known, self.classifier.latent.input_shares(0)]))

    def describe(self, output: str, level: int) -> dict[str, Any]:
        return self._largest.describe(output, level) | {"regimes": len(self.regimes)}


def _helps(split: Split, ensemble: Ensemble) -> bool:
    """Whether the output is predicted far better within the two groups than across them."""
    one = replace(ensemble, outputs=[split.output], mapper=map, progress=silent)
    level, groups = (
        ensemble.problem.matched_level,
        [np.flatnonzero(split.upper == side) for side in (0, 1)],
    )

    def squared_errors(rows: Array) -> float:
        own = replace(one.on(rows), distance=np.zeros(len(rows)))
        emulator = SeparateEmulators.fit(own)
        if not emulator.reaches(split.output, level):
            return np.inf
        held = emulator.held_out(split.output, level, own.runs.unit)
        return float(np.sum((held.actual - held.mean) ** 2)) if held else 0.0

    across = squared_errors(np.concatenate(groups))
    return (
        across > (_MISSED * split.width) ** 2
        and sum(map(squared_errors, groups)) < _BETTER**2 * across
    )
