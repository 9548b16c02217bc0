"""Where runs fail."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import log_ndtr

from nroy.arrays import Array
from nroy.emulators.gp import records
from nroy.emulators.gp.classifier import Classifier
from nroy.problem.input_spec import Input
from nroy.problem.inputs import Space
from nroy.problem.run_table import RunTable

EVEN_CHANCE = float(np.log(0.5))
"""The log of a chance of success, below which runs are expected to fail."""

_FEWEST_FAILURES = 2  # that can show a pattern
_ENOUGH_POINTS = 50  # to stand for the region


@dataclass(frozen=True, eq=False)
class Failures:
    """Failures that are scattered give a flat answer, and are then ignored."""

    space: Space
    classifier: Classifier | None
    explained: Array  # the runs that failed where runs do

    @classmethod
    def among(cls, runs: RunTable, space: Space) -> Self:
        if runs.failed.sum() < _FEWEST_FAILURES or runs.failed.all():
            return cls(space, None, runs.unit[:0])
        x = space.features(runs.unit)
        classifier = Classifier.fit(x, ~runs.failed, space.feature_inputs)
        if not classifier.is_informative(~runs.failed, x):
            return cls(space, None, runs.unit[:0])
        return cls(space, classifier, runs.unit[runs.failed & (classifier.scores(x) < 0)])

    def to_record(self) -> dict[str, Any]:
        latent = self.classifier and records.to_record(self.classifier.latent)
        return {"classifier": latent, "explained": self.explained}

    @classmethod
    def from_record(cls, record: Mapping[str, Any], space: Space) -> Self:
        latent = record["classifier"]
        return cls(space, latent and Classifier(records.from_record(latent)), record["explained"])

    def viable(self, points: Array) -> Array:
        """Those of the region's points at which runs should succeed, or all if that is too few."""
        likely = self.log_success_as_observed(points) > EVEN_CHANCE
        return points[likely] if likely.sum() >= _ENOUGH_POINTS else points

    def are_likely(self, unit: Array) -> Array:
        """Whether a run at each point is likelier to fail than not."""
        return self.log_success(unit) < EVEN_CHANCE

    def log_success(self, unit: Array) -> Array:
        """The log of the chance that a run at each point gives results."""
        if self.classifier is None:
            return np.zeros(len(unit))
        return np.asarray(log_ndtr(self.classifier.scores(self.space.features(unit))))

    def log_success_as_observed(self, points: Array) -> Array:
        """For points of the region, with the controls at their usual setting."""
        return self.log_success(self.space.complete(points, self.space.control_setting()))

    def describe(self, unit: Array) -> str | None:
        """The failing part of the box that `unit` samples, by the limit that best marks it off."""
        failing = self.are_likely(unit)
        if not failing.any():
            return None
        order = np.argsort(unit, axis=0)
        surplus = np.cumsum(
            np.where(failing[order], 1 / failing.sum(), -1 / max((~failing).sum(), 1)), axis=0
        )
        row, column = np.unravel_index(np.abs(surplus).argmax(), surplus.shape)
        name, spec = list(self.space.inputs.items())[column]
        if spec.choices:
            where = f"is {spec.choices[np.bincount(spec.index(unit[failing, column])).argmax()]}"
        else:
            # The limit is the nearest value at which runs succeed, which matters for an integer.
            below = bool(surplus[row, column] > 0)
            limit = unit[order[min(row + below, len(unit) - 1), column], column]
            where = f"is {'below' if below else 'above'} {_written(spec, limit)}"
        share = f"about {failing.mean():.0%}" if failing.mean() >= 0.01 else "under 1%"
        return (
            f"Runs fail in {share} of the box, chiefly where {name} {where}. "
            "Failing rules nothing out, but designs and posteriors keep away from that part."
        )


def _written(spec: Input, unit: float) -> str:
    """An input's value, with digits enough to place it within a few hundredths of the range."""
    low, value, high = spec.from_unit(np.array([0.0, unit, 1.0]))
    digits = 2 + int(np.ceil(np.log10(max(abs(value) / (high - low), 1.0))))
    return f"{float(f'{value:.{digits}g}'):.{max(digits, 6)}g}"
