"""The default kind of emulator. A stochastic simulator's two modes each get their own.

Where there is one mode, `fit` hands on to the emulators of curves, of regimes, or of each output.

Unlike regimes, both modes occur at one input, so the chance of each is a property of the simulator
and no number of runs removes it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import log_ndtr

from nroy.arrays import Array
from nroy.emulators.curves import CurveEmulators
from nroy.emulators.gp.classifier import Classifier
from nroy.emulators.mode_labels import mode_labels
from nroy.emulators.protocol import Ensemble, GroupEmulator
from nroy.emulators.regimes import RegimeEmulators
from nroy.emulators.separate import SeparateEmulators
from nroy.problem.replicates import is_noisy

_SAFELY_CONSTANT = 60  # runs of a mode that agree, so that under 5% differ, with 95% confidence


@dataclass(frozen=True, eq=False)
class Mode(SeparateEmulators):
    """An outbreak that has died out has no more cases, and that may be relied on."""

    settled: bool

    def is_constant(self, output: str) -> bool:
        return not self.settled and super().is_constant(output)


@dataclass(frozen=True, eq=False)
class ModeEmulators(RegimeEmulators):
    """The lower mode comes first. With levels, the classifier takes the level as an input."""

    kind = "modes"
    has_modes = True

    @classmethod
    def fit(cls, ensemble: Ensemble) -> GroupEmulator:
        """The mean of a simulator is smooth, whatever its modes, so then none are sought."""
        problem, runs = ensemble.problem, ensemble.runs
        if problem.compares_mean:
            return RegimeEmulators.fit(ensemble)
        if not is_noisy(runs, problem) or (sides := mode_labels(runs, problem.space)) is None:
            return CurveEmulators.fit(ensemble)
        lower, upper = (
            SeparateEmulators.fit(ensemble.hiding(~own[:, None])) for own in (sides < 0, sides > 0)
        )
        space, known = problem.space, sides != 0
        x, inputs = space.features(runs.unit[known]), space.feature_inputs
        if len(problem.settings.all_levels) > 1:
            x = np.column_stack([x, np.minimum(runs.level[known], problem.matched_level)])
            inputs = np.append(inputs, inputs.max() + 1)
        classifier = Classifier.of_replicates(x, sides[known] > 0, inputs)
        return cls(space, (lower, upper), sides, tuple(ensemble.outputs), classifier)

    @cached_property
    def _regimes(self) -> list[tuple[GroupEmulator, Array]]:
        found: list[tuple[GroupEmulator, Array]] = []
        for part, own in zip(self.parts, (self.sides < 0, self.sides > 0), strict=True):
            assert isinstance(part, SeparateEmulators)
            settled = bool(own.sum() >= _SAFELY_CONSTANT)
            found.append(
                (Mode(part.encoding, part.fits, part.reasons, part.run_count, settled), own)
            )
        return found

    def _scores(self, side: int, points: Array) -> Array:
        return side * self._level_scores(points, None)

    def _level_scores(self, points: Array, level: int | None) -> Array:
        return self.classifier.scores(self._classified(points, level))

    def _with_slopes(self, points: Array, level: int) -> tuple[Array, Array]:
        slopes = self.space.input_slopes(self.classifier.slopes(self._classified(points, level)))
        return np.outer([-1, 1], self._level_scores(points, level)), np.array([-slopes, slopes])

    def _classified(self, points: Array, level: int | None) -> Array:
        """By default at the matched level. One with no runs is like the nearest that has some."""
        x, latent = self.space.features(points), self.classifier.latent
        if len(latent.inputs) > x.shape[1]:
            features = latent.scaling.features
            seen = latent.top.x[:, -1] / features.stretch[-1] + features.centre[-1]
            wanted = np.clip(np.inf if level is None else level, seen.min(), seen.max())
            x = np.column_stack([x, np.full(len(x), wanted)])
        return x

    def mode_log_chances(self, points: Array, level: int) -> Array:
        return np.asarray(log_ndtr(np.outer([-1, 1], self._level_scores(points, level))))

    def regime_chances(self, points: Array, level: int) -> Array:
        return np.asarray(np.exp(self.mode_log_chances(points, level)))

    @property
    def outputs(self) -> Sequence[str]:
        return [name for name in self.parts[0].outputs if name in self.parts[1].outputs]

    @property
    def unfitted(self) -> Mapping[str, str]:
        reasons = {**self.parts[0].unfitted, **self.parts[1].unfitted}
        return {name: f"in one of its two modes {reason}" for name, reason in reasons.items()}

    def describe(self, output: str, level: int) -> dict[str, Any]:
        return self._largest.describe(output, level) | {"modes": 2}
