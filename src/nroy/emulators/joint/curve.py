"""The joint model of one curve, and how far each of its points relies on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nroy.arrays import Array
from nroy.emulators.gp import checks
from nroy.emulators.gp.output import OutputEmulator
from nroy.emulators.gp.records import read_transform, transform_record
from nroy.emulators.joint.fitting import Tested, cross_validated, informative
from nroy.emulators.joint.model import JointModel
from nroy.emulators.student import Student
from nroy.emulators.transforms import Transform
from nroy.records import Fields

_SHARES = np.array([0.0, 0.5, 1.0])
# In log density. A point's own emulator has the same runs for far more hyperparameters per value,
# so its cross-validation flatters it more.
_OPTIMISM = np.array([0.0, 0.5, 1.0])
_OTHER_POINTS = 3.0  # how many points' worth the evidence of the rest of the curve counts for
_MOST_COUNTED = 40  # runs of one level, so that many cheap ones do not drown the dear ones
_INDEPENDENT = 0.1  # the share of a modelled variance that is taken as each point's own
_NEIGHBOURS = 5  # points on each side, whose errors are pooled under stated noise
_TESTED = Fields("rows", "checked", "y", "errors", "variance", "noise_share")
_CURVE = Fields("names", "shares", "score_variances", "own_variances")


@dataclass(frozen=True, eq=False)
class Curve:
    names: Sequence[str]  # of its points
    model: JointModel
    transform: Transform
    tests: Mapping[int, Tested]  # by level, of the blend
    shares: Array  # the joint model's weight at each point, against that point's own emulator
    # By level, typical variances where it will be used: of each score, and the rest at each point.
    score_variances: Array
    own_variances: Array

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        model: JointModel,
        transform: Transform,
        tests: Mapping[int, Tested],
        probes: Array,
    ) -> Self:
        scores = np.zeros((len(model.middle), len(model.components)))
        own = np.zeros((len(model.middle), len(names)))
        for level in model.remainders.keys() & model.components[0].stages.keys():
            found, remainder = model.scores(probes, level, True), model.remainders[level]
            scores[level] = found[1 : 3 if remainder.stated else 4].sum(axis=0).mean(axis=0)
            total = model.combined(found, level).variance.mean(axis=0) / remainder.inflation
            own[level] = np.maximum(total - scores[level] @ model.loadings**2, 0.0)
        return cls(names, model, transform, tests, np.ones(len(names)), scores, own)

    def against(self, rivals: Mapping[int, tuple[OutputEmulator, Array]]) -> tuple[Self, float]:
        """Blended with some points' own emulators, each given with the x that it was fitted to.

        Each share is the one whose errors on whole runs left out are least, at that point and on
        the curve at large. Also returns the typical ratio of their errors to the joint model's.
        """
        tests = {
            level: replace(one, errors=one.errors.copy(), variance=one.variance.copy())
            for level, one in self.tests.items()
        }
        found = {point: self._rival(point, *rival) for point, rival in rivals.items()}
        compared = [gains for gains, _, _ in found.values() if np.isfinite(gains).all()]
        usual, shares = np.mean(compared or [np.zeros(3)], axis=0), self.shares.copy()
        for point, (gains, _, theirs) in found.items():
            rival = rivals[point][0]
            allowed = (_SHARES != 0.5) | _is_same(rival.transform, self.transform)
            score = np.where(
                allowed, gains + _OPTIMISM + _OTHER_POINTS * (usual + _OPTIMISM), -np.inf
            )
            shares[point] = share = _SHARES[score.argmax()]
            if self.objection(point, max(rival.stages)):
                shares[point] = share = 0.0
            for level, (errors, variance) in theirs.items() if share else ():
                for own, other in (
                    (tests[level].errors, errors),
                    (tests[level].variance, variance),
                ):
                    own[:, point] = share * own[:, point] + (1 - share) * other
        ratio = float(np.median([ratio for _, ratio, _ in found.values()] or [1.0]))
        return replace(self, shares=shares, tests=tests), ratio

    def _rival(
        self, point: int, rival: OutputEmulator, x: Array
    ) -> tuple[Array, float, dict[int, tuple[Array, Array]]]:
        """Each share's gain in log density, the ratio of errors, and by level the rival's tests.

        On different scales the joint model must do better on both.
        """
        gains, total, theirs = np.zeros((2, len(_SHARES))), 0.0, {}
        for level, test in self.tests.items():
            known = np.isfinite(test.errors[:, point])
            if level not in rival.stages or rival.stages[level].validation is None:
                continue
            mean, *parts = cross_validated(rival, x, test.rows, level)
            y, errors = test.y[:, point], test.errors[:, point]
            theirs[level] = y - mean, np.sum(parts, axis=0)
            used = known & test.checked if (known & test.checked).sum() >= 3 else known
            if not used.any():
                continue
            count = min(int(used.sum()), _MOST_COUNTED)
            values = [self.transform.backward(one[used]) for one in (y, y - errors)]
            values.append(rival.transform.backward(mean[used]))
            # Noisy runs count for less, by their stated noise alone, which favours neither side.
            stated = self.model.remainders[level].stated
            weights = 1 / test.variance[used, point] if stated else np.ones(used.sum())
            for gain, scale in zip(gains, (self.transform, rival.transform), strict=True):
                actual, joint, own = (_on(scale, one, values[0]) for one in values)
                misses = actual - own - _SHARES[:, None] * (joint - own)
                squares = np.minimum(np.abs(misses), 1e100) ** 2 @ (weights / weights.max())
                gain += count / 2 * (np.log(squares[0] + 1e-300) - np.log(squares + 1e-300))
            total += count
        if not total:
            return np.array([0.0, -np.inf, -np.inf]), 1.0, {}
        return gains.min(axis=0), float(np.exp(gains[:, -1].min() / total)), theirs

    def standardised(self, point: int, level: int) -> list[tuple[int, Array]]:
        """The point's errors in and near the region, at each level that bears on this one."""
        found = []
        for k in informative(self.tests, level):
            test = self.tests[k]
            errors = (test.errors[:, point] / np.sqrt(test.variance[:, point]))[test.checked]
            found.append((k, errors[np.isfinite(errors)]))
        return [(k, errors) for k, errors in found if len(errors)]

    def objection(self, point: int, level: int) -> str | None:
        for k, errors in self.standardised(point, level):
            inflation = float(self.model.remainders[k].inflation[point])
            if reason := checks.failed_check(errors * np.sqrt(inflation), inflation):
                return reason
        return checks.objection(self.model.components[0], level)

    def tail_factor(self, point: int, level: int) -> float:
        """Stated noise is each point's own, so under it few runs are pooled along the curve."""
        reaches = [1.0]
        for k, errors in self.standardised(point, level):
            test = self.tests[k]
            share = float(test.noise_share[point])
            if self.model.remainders[k].stated and share > 0.5 and len(errors) < 2 * checks.AMPLE:
                near = slice(max(point - _NEIGHBOURS, 0), point + _NEIGHBOURS + 1)
                errors = (test.errors / np.sqrt(test.variance))[test.checked, near]
                errors = errors[np.isfinite(errors) & (self.shares[near] > 0)]
            reaches.append(Student.fit(errors, share).reach)
        return max(reaches)

    def least_variance(self, point: int, level: int) -> float:
        test, leading = self.tests.get(level), self.model.components[0].stages[level]
        if test is None or self.model.remainders[level].stated or leading.stochastic.variance > 0:
            return 0.0
        known = np.isfinite(test.errors[:, point])
        if known.sum() < checks.AMPLE or not (known & test.checked).any():
            return 0.0
        errors = test.errors[known & test.checked, point]
        return checks.unresolved_variance(errors, test.y[known, point])

    def correlation(self, points: Sequence[int], level: int) -> Array | None:
        """Between its errors, as the model has it. None if the level's own runs can show it."""
        if level in self.tests and len(self.tests[level].rows) >= checks.AMPLE:
            return None
        loadings = self.model.loadings[:, points]
        covariance = loadings.T * self.score_variances[level] @ loadings
        sd = np.sqrt(covariance.diagonal() + self.own_variances[level, points] + 1e-300)
        correlation = (1 - _INDEPENDENT) * covariance / np.outer(sd, sd)
        np.fill_diagonal(correlation, 1.0)
        return np.asarray(correlation)

    def to_record(self) -> dict[str, Any]:
        return _CURVE.of(self) | {
            "model": self.model.to_record(),
            "transform": transform_record(self.transform),
            "tests": [_TESTED.of(one) | {"level": level} for level, one in self.tests.items()],
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        return cls(
            model=JointModel.from_record(record["model"]),
            transform=read_transform(record["transform"]),
            tests={one["level"]: Tested(**_TESTED.read(one)) for one in record["tests"]},
            **_CURVE.read(record),
        )


def _is_same(one: Transform, other: Transform) -> bool:
    return (one.kind, one.unit) == (other.kind, other.unit)


def _on(scale: Transform, values: Array, actual: Array) -> Array:
    """A value that the scale cannot take counts as far below any actual one."""
    return scale.forward(np.where(scale.takes(values), values, np.abs(actual).min() / 1e3 + 1e-300))


def margin(fit: OutputEmulator) -> float:
    """As for a single output, but by the level that has most runs, and less where they are noisy.

    The usual margin allows for hyperparameters being overfitted to runs that are interpolated.
    """
    stage = max(fit.stages.values(), key=lambda one: len(one.y))
    noisy = 0.0
    if (held := stage.validation) is not None and stage.stochastic.variance > 0:
        stochastic = np.maximum(held.noise - stage.inactive.at(stage.x, stage.y), 0.0)
        noisy = float(np.mean(stochastic / (held.variance + held.noise)))
    return 1 + (checks.margin(fit, len(stage.y)) - 1) * (1 - noisy)
