"""Where an output jumps: an emulator for each regime, and a classifier between them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy.special import ndtr

from nroy.arrays import Array, silent
from nroy.emulators.derivatives import user_gradient
from nroy.emulators.gp import records
from nroy.emulators.gp.classifier import Classifier
from nroy.emulators.prediction import HeldOut, MeanPrediction, Prediction
from nroy.emulators.protocol import Ensemble, GroupEmulator
from nroy.emulators.regime import Edge, Regime
from nroy.emulators.separate import SeparateEmulators
from nroy.emulators.splits import Split, splits
from nroy.problem.inputs import Space
from nroy.problem.statement import Problem

_MOST_SPLITS = 2  # one after another, so at most four regimes
_MISSED = 0.3  # of the gap: one emulator that errs by less in all has no need of a split
# The share of an output's cross-validation error that a split may leave: to be made at all, and
# to be used for one more output.
_FAR_BETTER, _BETTER = 0.4, 0.7
_FINITE = -1e150, 1e150  # even when squared


@dataclass(frozen=True, eq=False)
class RegimeEmulators(GroupEmulator):
    """As a whole it predicts the mixture's mean and variance, in the user's units.

    Only the outputs that jump are emulated apart. Each part sees those of the other's runs as
    missing, and shares its emulators of the rest.
    """

    kind = "regimes"

    space: Space
    parts: tuple[GroupEmulator, GroupEmulator]
    sides: Array  # of each run: -1 in the first part, 1 in the second, and 0 in neither
    jumping: tuple[str, ...]
    classifier: Classifier  # of the second part against the first

    @classmethod
    def fit(cls, ensemble: Ensemble) -> GroupEmulator:
        """Where the runs show one regime, the result is that regime's emulator."""
        return cls._parted(SeparateEmulators.fit(ensemble), ensemble, _MOST_SPLITS)

    @classmethod
    def _parted(cls, whole: SeparateEmulators, ensemble: Ensemble, depth: int) -> GroupEmulator:
        for split in splits(ensemble) if depth else ():
            if _error(whole, split.output, ensemble) < _MISSED * split.width:
                continue
            if not _apart(whole, ensemble, split, [split.output], _FAR_BETTER)[0]:
                continue
            jumping, halves = _apart(whole, ensemble, split, whole.outputs, _BETTER)
            lower, upper = (
                cls._parted(
                    whole.with_those_of(half, jumping),
                    _on_side(ensemble, split, side, jumping),
                    depth - 1,
                )
                for half, side in zip(halves, (-1, 1), strict=True)
            )
            space, runs = ensemble.problem.space, ensemble.runs
            known = (split.side != 0) & (runs.level == ensemble.problem.matched_level)
            x, labels = space.features(runs.unit[known]), split.side[known] > 0
            classifier = Classifier.fit(x, labels, space.feature_inputs)
            return cls(space, (lower, upper), split.side, tuple(jumping), classifier)
        return whole

    def to_record(self) -> dict[str, Any]:
        return {
            "parts": [{"kind": part.kind, "fit": part.to_record()} for part in self.parts],
            "sides": self.sides,
            "jumping": self.jumping,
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
        return cls(
            problem.space, (first, second), record["sides"], tuple(record["jumping"]), classifier
        )

    @cached_property
    def _regimes(self) -> list[tuple[GroupEmulator, Array]]:
        edges = {
            side: Edge(self.jumping, partial(self._scores, side), partial(self._score_slopes, side))
            for side in (-1, 1)
        }
        return [
            (Regime.bounded(regime, edges[side]), (self.sides == side) & own)
            for part, side in zip(self.parts, (-1, 1), strict=True)
            for regime, own in part.regimes
        ]

    @property
    def regimes(self) -> Sequence[tuple[GroupEmulator, Array]]:
        return self._regimes

    def _scores(self, side: int, points: Array) -> Array:
        return side * self.classifier.scores(self.space.features(points))

    def _score_slopes(self, side: int, points: Array) -> Array:
        return side * self.space.input_slopes(self.classifier.slopes(self.space.features(points)))

    def _with_slopes(self, points: Array, level: int) -> tuple[Array, Array]:
        """The scores from which the chances come, and their gradients."""
        scores, slopes = [], []
        for part, side in zip(self.parts, (-1, 1), strict=True):
            own, rise = self._scores(side, points)[None], self._score_slopes(side, points)[None]
            if isinstance(part, RegimeEmulators):
                inner, inner_rise = part._with_slopes(points, level)
                own, rise = (
                    np.minimum(inner, own),
                    np.where((inner < own)[..., None], inner_rise, rise),
                )
            scores.append(own)
            slopes.append(rise)
        return np.concatenate(scores), np.concatenate(slopes)

    def gradient(self, output: str, points: Array, level: int) -> Array:
        """Of sum_k p_k m_k, where p_k is in proportion to Phi(score_k)."""
        means, rises = [], []
        for regime, _ in self.regimes:
            asked, transform = (output, points, level), regime.transform(output)
            own = regime.predict(*asked)
            means.append(np.clip(transform.moments(own.mean, own.variance)[0], *_FINITE))
            rises.append(user_gradient(regime, *asked))
        scores, slopes = self._with_slopes(points, level)
        chances = self.regime_chances(points, level)
        densities = np.exp(-(scores**2) / 2) / np.sqrt(2 * np.pi) / ndtr(scores).sum(axis=0)
        pulls = densities * (means - (chances * means).sum(axis=0))
        return np.asarray((chances[..., None] * rises + pulls[..., None] * slopes).sum(axis=0))

    def regime_scores(self, points: Array) -> Array:
        scores = self._scores(1, points)
        sides = zip(self.parts, (-scores, scores), strict=True)
        return np.vstack([np.minimum(part.regime_scores(points), own) for part, own in sides])

    def regime_chances(self, points: Array, level: int) -> Array:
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
        moments = np.empty((5, len(self.regimes), len(points)))
        for row, (regime, _) in enumerate(self.regimes):
            own = regime.predict(output, points, level)
            mean, sd = np.clip(regime.transform(output).moments(own.mean, own.variance), *_FINITE)
            shares = np.array([own.adjusted_variance, own.inactive, own.stochastic, own.averaged])
            moments[:, row] = [mean, *(shares / np.maximum(own.variance, 1e-300) * sd**2)]
        chances = self.regime_chances(points, level)
        mean, adjusted, inactive, stochastic, averaged = (chances * moments).sum(axis=1)
        between = (chances * (moments[0] - mean) ** 2).sum(axis=0)
        if self.has_modes:
            return Prediction(mean, adjusted, inactive, stochastic + between)
        parts = mean, adjusted + between, inactive, stochastic
        return MeanPrediction(*parts, averaged) if averaged.any() else Prediction(*parts)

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
            return np.asarray(self.regime_chances(at, level) / slopes)

        left = weights(points, int(levels.max()))
        right = weights(*other) if other else left
        parts = (regime.covariance(output, points, levels, other) for regime, _ in self.regimes)
        return np.asarray(
            sum(np.outer(a, b) * part for a, b, part in zip(left, right, parts, strict=True))
        )

    def held_out(self, output: str, level: int, points: Array) -> HeldOut | None:
        """Each run is predicted within its own regime."""
        if output not in self.jumping:
            return self.parts[0].held_out(output, level, points)
        found = filter(None, (part.held_out(output, level, points) for part in self.parts))
        columns = list(zip(*(vars(held).values() for held in found), strict=True))
        return HeldOut(*map(np.concatenate, columns)) if columns else None

    @property
    def _largest(self) -> GroupEmulator:
        return max(self.regimes, key=lambda regime: regime[1].sum())[0]

    def correlation(self, outputs: Sequence[str], level: int) -> Array:
        return self._largest.correlation(outputs, level)

    def objection(self, output: str, level: int) -> str | None:
        return next(filter(None, (part.objection(output, level) for part in self.parts)), None)

    def caveat(self, output: str, level: int) -> str | None:
        return self._largest.caveat(output, level)

    def input_shares(self, output: str, level: int) -> Array | None:
        """Its largest share within a regime, or of the boundary between them."""
        shares = [part.input_shares(output, level) for part in self.parts]
        known = [one for one in shares if one is not None]
        boundary = self.classifier.latent.input_shares(0)[: len(self.space.names)]
        return np.asarray(np.fmax.reduce([*known, boundary]))

    def describe(self, output: str, level: int) -> dict[str, Any]:
        return self._largest.describe(output, level) | {"regimes": len(self.regimes)}


def _on_side(ensemble: Ensemble, split: Split, side: int, outputs: Sequence[str]) -> Ensemble:
    """With these outputs missing from the runs on any other side."""
    return ensemble.hiding(np.outer(split.side != side, np.isin(ensemble.runs.outputs, outputs)))


def _apart(
    whole: GroupEmulator, ensemble: Ensemble, split: Split, outputs: Sequence[str], share: float
) -> tuple[list[str], list[SeparateEmulators]]:
    """Those of the outputs whose error a split cuts to this share, and each side's emulators."""
    chosen = replace(ensemble, outputs=outputs, progress=silent)
    halves = [SeparateEmulators.fit(_on_side(chosen, split, side, outputs)) for side in (-1, 1)]
    better = [
        name
        for name in outputs
        if np.hypot.reduce([_error(half, name, ensemble) for half in halves])
        < share * _error(whole, name, ensemble)
    ]
    return better, halves


def _error(emulator: GroupEmulator, output: str, ensemble: Ensemble) -> float:
    """The root of the sum of the squared cross-validation errors, in the user's units."""
    level = ensemble.problem.matched_level
    if not emulator.reaches(output, level):
        return np.inf
    held = emulator.held_out(output, level, ensemble.runs.unit)
    return float(np.hypot.reduce(held.actual - held.mean)) if held else 0.0
