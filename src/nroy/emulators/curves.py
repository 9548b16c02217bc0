"""Each curve is emulated jointly, where that predicts runs better."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from nroy.arrays import Array
from nroy.emulators.gp import checks
from nroy.emulators.gp.diagnostics import caveat, structure
from nroy.emulators.joint.curve import Curve, margin
from nroy.emulators.joint.fitting import informative
from nroy.emulators.joint.keeping import Kept
from nroy.emulators.joint.rivalry import fit_curve, joint_groups, without_rivals
from nroy.emulators.prediction import HeldOut, Prediction
from nroy.emulators.protocol import Ensemble, GroupEmulator
from nroy.emulators.regimes import RegimeEmulators
from nroy.emulators.separate import SeparateEmulators
from nroy.emulators.transforms import Transform
from nroy.problem.statement import Problem

_T = TypeVar("_T", float, Array)


@dataclass(frozen=True, eq=False)
class CurveEmulators(GroupEmulator):
    """A point's prediction is the joint model's, its own emulator's, or the average of the two.

    The average's variance is the average of theirs, which bounds it however their errors correlate.
    """

    kind = "curves"

    separate: SeparateEmulators
    joint: Mapping[str, tuple[Curve, int]]  # the outputs that use a curve, and their places on it
    order: Sequence[str]

    @classmethod
    def fit(cls, ensemble: Ensemble) -> GroupEmulator:
        """With no curve, or with runs in several regimes, every output is emulated by itself."""
        groups = joint_groups(ensemble)
        unrivalled = without_rivals(groups)
        rivalled = [name for name in ensemble.outputs if name not in unrivalled]
        separate = RegimeEmulators.fit(replace(ensemble, outputs=rivalled) if groups else ensemble)
        if not groups or not isinstance(separate, SeparateEmulators):
            return RegimeEmulators.fit(ensemble) if unrivalled else separate
        joint: dict[str, tuple[Curve, int]] = {}
        for done, names in enumerate(groups):
            ensemble.progress("Fitting curves", done, len(groups))
            curve, separate = fit_curve(names, separate, ensemble)
            if curve is not None:
                joint |= {name: (curve, k) for k, name in enumerate(names) if curve.shares[k]}
        ensemble.progress("Fitting curves", len(groups), len(groups))
        return cls(separate, joint, ensemble.outputs)

    def with_those_of(self, other: GroupEmulator, outputs: Sequence[str]) -> Self:
        if isinstance(other, SeparateEmulators):
            other = CurveEmulators(other, {}, other.outputs)
        if not isinstance(other, CurveEmulators):
            return self
        fitted = [name for name in outputs if name in other.separate.fits]
        joint = {name: place for name, place in self.joint.items() if name not in outputs}
        joint |= {name: other.joint[name] for name in outputs if name in other.joint}
        return replace(
            self, separate=self.separate.with_those_of(other.separate, fitted), joint=joint
        )

    def repeating(self) -> Self:
        kept, curves = Kept(), {curve for curve, _ in self.joint.values()}
        copies = {curve: replace(curve, model=replace(curve.model, kept=kept)) for curve in curves}
        return replace(self, joint={name: (copies[c], k) for name, (c, k) in self.joint.items()})

    def to_record(self) -> dict[str, Any]:
        curves = list(dict.fromkeys(curve for curve, _ in self.joint.values()))
        return {
            "separate": self.separate.to_record(),
            "curves": [curve.to_record() for curve in curves],
            "joint": {name: [curves.index(curve), k] for name, (curve, k) in self.joint.items()},
            "order": self.order,
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any], problem: Problem) -> Self:
        curves = [Curve.from_record(one) for one in record["curves"]]
        joint = {name: (curves[curve], k) for name, (curve, k) in record["joint"].items()}
        return cls(
            SeparateEmulators.from_record(record["separate"], problem), joint, record["order"]
        )

    @property
    def outputs(self) -> Sequence[str]:
        return [name for name in self.order if self._has(name)]

    def _has(self, output: str) -> bool:
        return output in self.joint or output in self.separate.fits

    @property
    def unfitted(self) -> Mapping[str, str]:
        return {name: why for name, why in self.separate.unfitted.items() if name not in self.joint}

    def _share(self, output: str) -> float:
        curve, point = self.joint.get(output, (None, 0))
        return float(curve.shares[point]) if curve else 0.0

    def _blend(self, output: str, joint: Callable[[Curve, int], _T], own: Callable[[], _T]) -> _T:
        if not (share := self._share(output)):
            return own()
        found = joint(*self.joint[output])
        return found if share == 1 else share * found + (1 - share) * own()

    def _x(self, output: str, points: Array, levels: Array | int) -> Array:
        return self.separate.encoding.columns(output, points, levels)

    def transform(self, output: str) -> Transform:
        if output in self.joint:
            return self.joint[output][0].transform
        return self.separate.transform(output)

    def levels(self, output: str) -> range:
        if output not in self.joint:
            return self.separate.levels(output)
        curve, point = self.joint[output]
        reached = [k for k in curve.model.remainders if curve.model.reaches(k)]
        start, stop = max(min(reached), int(curve.model.cheapest[point])), max(reached) + 1
        own = self.separate.levels(output) if output in self.separate.fits else range(stop)
        return range(max(start, own.start), min(stop, own.stop))

    def reaches(self, output: str, level: int) -> bool:
        return self._has(output) and level in self.levels(output)

    def is_constant(self, output: str) -> bool:
        return output not in self.joint and self.separate.is_constant(output)

    def mean(self, output: str, points: Array, level: int) -> Array:
        return self._blend(
            output,
            lambda curve, k: curve.model.mean(
                self._x(output, points, level), level, slice(k, k + 1)
            )[:, 0],
            lambda: self.separate.mean(output, points, level),
        )

    def predict(self, output: str, points: Array, level: int) -> Prediction:
        return self._predicted(output, points, level, None)

    def gradient(self, output: str, points: Array, level: int) -> Array:
        def joint(curve: Curve, k: int) -> Array:
            chain = self.separate.encoding.chain(output, points, level)
            return chain(curve.model.gradient(self._x(output, points, level), level, k))

        return self._blend(output, joint, lambda: self.separate.gradient(output, points, level))

    def prediction_gradient(self, output: str, points: Array, level: int) -> Prediction:
        def joint(curve: Curve, k: int) -> Array:
            found = curve.model.slopes(self._x(output, points, level), level, k)
            return found.mapped(self.separate.encoding.chain(output, points, level)).stacked()

        own = partial(self.separate.prediction_gradient, output, points, level)
        return Prediction(*self._blend(output, joint, lambda: own().stacked()))

    def predict_unseen(self, output: str, points: Array, level: int, rows: Array) -> Prediction:
        return self._predicted(output, points, level, rows)

    def _predicted(self, output: str, points: Array, level: int, rows: Array | None) -> Prediction:
        def joint(curve: Curve, k: int) -> Array:
            found = curve.model.predict(
                self._x(output, points, level), level, slice(k, k + 1), rows
            )
            return found.stacked()[:, :, 0]

        def own() -> Array:
            if rows is None:
                return self.separate.predict(output, points, level).stacked()
            return self.separate.predict_unseen(output, points, level, rows).stacked()

        return Prediction(*self._blend(output, joint, own))

    def covariance(
        self, output: str, points: Array, levels: Array, other: tuple[Array, int] | None = None
    ) -> Array:
        paired = other and (self._x(output, *other), other[1])
        return self._blend(
            output,
            lambda curve, k: curve.model.covariance(
                k, self._x(output, points, levels), levels, paired
            ),
            lambda: self.separate.covariance(output, points, levels, other),
        )

    def held_out(self, output: str, level: int, points: Array) -> HeldOut | None:
        if output not in self.joint:
            return self.separate.held_out(output, level, points)
        curve, k = self.joint[output]
        test = curve.tests.get(level)
        if test is None or not (kept := test.checked & np.isfinite(test.errors[:, k])).any():
            return None
        columns = (values[kept, k] for values in (test.y, test.errors, test.variance))
        return HeldOut.of(curve.transform, test.rows[kept], *columns)

    def correlation(self, outputs: Sequence[str], level: int) -> Array:
        """That of the cross-validation errors. Along a curve, at a level with too few runs to
        show it, it is the joint model's: there the errors of its few components dominate.
        """
        errors, count = np.zeros((self.separate.run_count, len(outputs))), self.separate.run_count
        blocks: dict[Curve, dict[int, int]] = {}
        for column, name in enumerate(outputs):
            if name not in self.joint:
                fit = self.separate.fits[name]
                errors[:, column] = checks.standardised_errors([fit], count, level)[:, 0]
                continue
            curve, k = self.joint[name]
            blocks.setdefault(curve, {})[column] = k
            for test in map(curve.tests.__getitem__, informative(curve.tests, level)):
                own = test.errors[:, k] / np.sqrt(test.variance[:, k])
                errors[test.rows, column] = np.nan_to_num(own).clip(*checks.TAMED)
        found, turn = checks.shrunk_correlation(errors), np.eye(len(outputs))
        for curve, places in blocks.items():
            block, points = np.ix_(list(places), list(places)), list(places.values())
            if (modelled := curve.correlation(points, level)) is not None:
                share = curve.shares[points].mean()
                wanted = share * modelled + (1 - share) * found[block]
                turn[block] = _power(wanted, 0.5) @ _power(found[block], -0.5)
        return np.asarray(turn @ found @ turn.T)

    def inheritance(self, output: str, lower: int, upper: int) -> float:
        return self._blend(
            output,
            lambda curve, _: curve.model.components[0].inheritance(lower, upper),
            lambda: self.separate.inheritance(output, lower, upper),
        )

    def objection(self, output: str, level: int) -> str | None:
        if output not in self.joint:
            return self.separate.objection(output, level)
        curve, point = self.joint[output]
        return curve.objection(point, level)

    def caveat(self, output: str, level: int) -> str | None:
        if output not in self.joint:
            return self.separate.caveat(output, level)
        return caveat(self.joint[output][0].model.components[0])

    def tail_factor(self, output: str, level: int) -> float:
        if output not in self.joint:
            return self.separate.tail_factor(output, level)
        curve, point = self.joint[output]
        return curve.tail_factor(point, level)

    def measures_noise(self, output: str, level: int) -> bool:
        return output not in self.joint and self.separate.measures_noise(output, level)

    def margin(self, output: str, level: int) -> float:
        spec = self.separate.encoding.problem.outputs.get(output)
        if spec is None or spec.curve is None:
            return self.separate.margin(output, level)
        return self._blend(
            output,
            lambda curve, _: margin(curve.model.components[0]),
            lambda: margin(self.separate.fits[output]),
        )

    def least_variance(self, output: str, level: int) -> float:
        return self._blend(
            output,
            lambda curve, point: curve.least_variance(point, level),
            lambda: self.separate.least_variance(output, level),
        )

    def input_shares(self, output: str, level: int) -> Array:
        def joint(curve: Curve, point: int) -> Array:
            model = curve.model
            sizes = model.loadings[:, point] * [one.scaling.y_scale for one in model.components]
            weights = sizes**2 / (sizes @ sizes + 1e-300)
            return np.asarray(weights @ model.input_shares(level))

        return self._blend(output, joint, lambda: self.separate.input_shares(output, level))

    def describe(self, output: str, level: int) -> dict[str, Any]:
        if output not in self.joint:
            return self.separate.describe(output, level) | {"joint_share": 0.0}
        curve = self.joint[output][0]
        inflation = curve.model.remainders[level].inflation[self.joint[output][1]]
        leading = structure(curve.model.components[0], level)
        return leading | {
            "transform": curve.transform.name,
            "inflation": float(inflation) * float(leading["inflation"]),
            "joint_share": self._share(output),
        }

    def better_transforms(self, ensemble: Ensemble) -> dict[str, str]:
        return self.separate.better_transforms(ensemble)


def _power(matrix: Array, exponent: float) -> Array:
    spectrum, vectors = np.linalg.eigh(matrix)
    return np.asarray(vectors * np.maximum(spectrum, 1e-12) ** exponent @ vectors.T)
