"""What matching, design, inference and the report may ask of any kind of emulator.

Points are rows of unit coordinates, with a column for every input. Levels are counted from 0, the
cheapest. Means and variances are on the scale that `transform` gives.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from nroy.arrays import Array, Map, Progress, silent
from nroy.emulators.prediction import HeldOut, Prediction
from nroy.emulators.transforms import TRANSFORMS, Transform
from nroy.problem.discrepancy import summed
from nroy.problem.run_table import RunTable
from nroy.problem.statement import Problem

_STEP = 1e-6  # of a unit coordinate, in a central difference


def differenced(function: Callable[[Array], Array], points: Array) -> Array:
    """Its central differences, along a new last axis. None leaves the box from within it."""
    ends = np.minimum(points, 0), np.maximum(points, 1)
    slopes = []
    for step in _STEP * np.eye(points.shape[1]):
        up, down = np.clip(points + step, *ends), np.clip(points - step, *ends)
        slopes.append((function(up) - function(down)) / (up - down).sum(axis=1))
    return np.stack(slopes, axis=-1)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """All that an emulator is fitted to."""

    problem: Problem
    outputs: Sequence[str]
    runs: RunTable
    distance: Array  # of each run from the region: at most 1 inside it
    points: Array  # a sample of where the emulator will be used
    mapper: Map = map
    progress: Progress = silent

    @cached_property
    def _shifts(self) -> dict[str, float]:
        problem = self.problem
        if not any(statement.mean for statement in problem.statements(problem.matched_level)):
            return {}
        components = problem.discrepancy(problem.matched_level, self.runs.typical_values())
        mean, _ = summed(components, np.arange(len(problem.outputs)))
        return dict(zip(problem.outputs, mean, strict=True))

    def observed(self, output: str) -> tuple[float, ...]:
        """Values that its scale must reach: as observed, and less the discrepancy's mean."""
        centres = self.problem.observations.direct_centres.get(output, ())
        return (*centres, *(centre - self._shifts.get(output, 0.0) for centre in centres))

    def hiding(self, hidden: Array) -> Self:
        """With some values missing: `hidden` broadcasts to the runs' rows and outputs."""
        return replace(self, runs=replace(self.runs, y=np.where(hidden, np.nan, self.runs.y)))


class GroupEmulator(ABC):
    """An immutable emulator of a group of outputs. A new kind supplies the abstract methods."""

    kind: ClassVar[str]
    """The name under which it is stored, which must never change."""

    has_modes: ClassVar[bool] = False
    """Whether its `regimes` are the lower and upper modes of a stochastic simulator."""

    @classmethod
    @abstractmethod
    def fit(cls, ensemble: Ensemble) -> "GroupEmulator":
        """Emulate as many of `ensemble.outputs` as the runs allow."""

    @abstractmethod
    def to_record(self) -> dict[str, Any]:
        """All that `from_record` needs, as nested dicts and lists of arrays, numbers and text."""

    @classmethod
    @abstractmethod
    def from_record(cls, record: Mapping[str, Any], problem: Problem) -> Self:
        """The emulator that gave `record`, in a study that now states `problem`."""

    @property
    @abstractmethod
    def outputs(self) -> Sequence[str]:
        """Those that it can predict."""

    @abstractmethod
    def predict(self, output: str, points: Array, level: int) -> Prediction:
        """One new run of `output` at each of the `points`, at `level`."""

    @abstractmethod
    def covariance(
        self, output: str, points: Array, levels: Array, other: tuple[Array, int] | None = None
    ) -> Array:
        """The covariance of its errors in `output`, without noise, between `points` at `levels`.

        Given `other` points and their level, it is between the two sets. Designs condition on it
        to foresee what new runs would teach.
        """

    @property
    def unfitted(self) -> Mapping[str, str]:
        """For each output that it was asked for and cannot predict, the reason."""
        return {}

    @property
    def regimes(self) -> Sequence[tuple["GroupEmulator", Array]]:
        """If it is a mixture: the emulator of each regime, and whether each run lies in it."""
        return [(self, np.array(True))]

    def regime_scores(self, points: Array) -> Array:
        """A row for each regime: the chance that it holds at each point, as a normal quantile."""
        return np.full((1, len(points)), np.inf)

    def mode_log_chances(self, points: Array, level: int) -> Array:
        """If it `has_modes`, a row for each: the log of the chance that a run falls in it."""
        raise NotImplementedError

    def regime_chances(self, points: Array, level: int) -> Array:
        """A row for each regime, or mode: its weight in the mixture at each point."""
        return np.ones((1, len(points)))

    def with_those_of(self, other: "GroupEmulator", outputs: Sequence[str]) -> Self:
        """With another's emulators of some outputs, if it can take them.

        Its own table of runs starts with the other's.
        """
        return self

    def repeating(self) -> Self:
        """For asking the same of one output after another. It may keep what they share."""
        return self

    def transform(self, output: str) -> Transform:
        """The scale on which `output` is emulated."""
        return TRANSFORMS["none"]

    def levels(self, output: str) -> range | None:
        """The levels at which runs, or the user's word, support a prediction. None is all."""
        return None

    def reaches(self, output: str, level: int) -> bool:
        """Whether it can predict `output` at `level`."""
        if output not in self.outputs:
            return False
        levels = self.levels(output)
        return levels is None or level in levels

    def is_constant(self, output: str) -> bool:
        """Whether every run gave `output` the same value."""
        return False

    def mean(self, output: str, points: Array, level: int) -> Array:
        """The mean alone. A sweep needs little else, so a quick one is worth writing."""
        return self.predict(output, points, level).mean

    def gradient(self, output: str, points: Array, level: int) -> Array:
        """Of the mean, with a column for each input."""
        return differenced(lambda at: self.mean(output, at, level), points)

    def prediction_gradient(self, output: str, points: Array, level: int) -> Prediction:
        """The gradient of each part of `predict`. By default both are central differences."""
        slopes = differenced(lambda at: self.predict(output, at, level).stacked(), points)
        return Prediction(*slopes)

    def predict_unseen(self, output: str, points: Array, level: int, rows: Array) -> Prediction:
        """At runs, each as if it had not been made. `rows` places them among its own, or is -1."""
        return self.predict(output, points, level)

    def held_out(self, output: str, level: int, points: Array) -> HeldOut | None:
        """Its cross-validation at `level`, if it has any. `points` are those of its runs."""
        return None

    def correlation(self, outputs: Sequence[str], level: int) -> Array:
        """Between its errors in `outputs`, at one point."""
        return np.eye(len(outputs))

    def inheritance(self, output: str, lower: int, upper: int) -> float:
        """The factor with which an error at the `lower` level passes to the `upper`."""
        return 1.0

    def objection(self, output: str, level: int) -> str | None:
        """Why `output` must not be used to rule inputs out, if it must not."""
        return None

    def caveat(self, output: str, level: int) -> str | None:
        """What cross-validation cannot test about `output`, if the design hides anything."""
        return None

    def tail_factor(self, output: str, level: int) -> float:
        """How many times further than 3 sd its errors have the mass that a normal has there."""
        return 1.0

    def measures_noise(self, output: str, level: int) -> bool:
        """Whether replicates have measured the noise, so that its own errors say nothing of it."""
        return False

    def margin(self, output: str, level: int) -> float:
        """The factor that a cut puts on the sd that more runs could remove."""
        return 1.0

    def least_variance(self, output: str, level: int) -> float:
        """The least that a cut may take its variance to be, anywhere."""
        return 0.0

    def input_shares(self, output: str, level: int) -> Array | None:
        """Each input's total effect as a share of the variance, NaN if no run varies it."""
        return None

    def describe(self, output: str, level: int) -> dict[str, Any]:
        """Its structure, as columns for `validate` and the report."""
        return {}

    def better_transforms(self, ensemble: Ensemble) -> dict[str, str]:
        """By output, another transform that would predict the runs clearly better."""
        return {}
