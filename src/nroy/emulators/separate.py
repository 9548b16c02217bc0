"""A multilevel Bayes linear emulator for each output."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from nroy.arrays import Array
from nroy.emulators.encoding import Encoding
from nroy.emulators.gp import checks, records
from nroy.emulators.gp.diagnostics import better_transform, caveat, structure
from nroy.emulators.gp.fitting import TooFewRunsError, Training, fit_output, prior_output
from nroy.emulators.gp.output import OutputEmulator
from nroy.emulators.gp.slopes import mean_slopes, prediction_slopes
from nroy.emulators.prediction import HeldOut, Prediction
from nroy.emulators.protocol import Ensemble, GroupEmulator
from nroy.emulators.transforms import Transform
from nroy.problem.statement import Problem

TYPICAL = ""
"""The name of the one output that `SeparateEmulators.before_any_run` has."""


@dataclass(frozen=True, eq=False)
class SeparateEmulators(GroupEmulator):
    kind = "separate"

    encoding: Encoding
    fits: Mapping[str, OutputEmulator]
    reasons: Mapping[str, str]  # why the other outputs have none
    run_count: int

    @classmethod
    def fit(cls, ensemble: Ensemble) -> Self:
        encoding, outputs, runs = Encoding(ensemble.problem), ensemble.outputs, ensemble.runs
        trainings = (encoding.training(name, ensemble) for name in outputs)
        fits, reasons = {}, {}
        ensemble.progress("Fitting emulators", 0, len(outputs))
        for name, result in zip(outputs, ensemble.mapper(_fit, trainings), strict=True):
            if isinstance(result, str):
                reasons[name] = result
            else:
                fits[name] = result
            ensemble.progress("Fitting emulators", len(fits) + len(reasons), len(outputs))
        return cls(encoding, fits, reasons, len(runs))

    @classmethod
    def before_any_run(cls, problem: Problem, points: Array) -> Self:
        """A typical output over the space that `points` span, for planning a first design."""
        encoding, space = Encoding(problem), problem.space
        typical = prior_output(
            space.features(points), space.feature_inputs, encoding.links, encoding.absent
        )
        return cls(encoding, {TYPICAL: typical}, {}, 0)

    def with_those_of(self, other: GroupEmulator, outputs: Sequence[str]) -> Self:
        if not isinstance(other, SeparateEmulators):
            return self
        fits = {**self.fits, **{name: other.fits[name] for name in outputs}}
        fits = {name: fits[name] for name in self.encoding.problem.outputs if name in fits}
        reasons = {name: reason for name, reason in self.reasons.items() if name not in fits}
        return replace(self, fits=fits, reasons=reasons)

    def to_record(self) -> dict[str, Any]:
        fits = {name: records.to_record(fit) for name, fit in self.fits.items()}
        return {"outputs": fits, "unfitted": dict(self.reasons), "run_count": self.run_count}

    @classmethod
    def from_record(cls, record: Mapping[str, Any], problem: Problem) -> Self:
        fits = {name: records.from_record(fit) for name, fit in record["outputs"].items()}
        return cls(Encoding(problem), fits, record["unfitted"], record["run_count"])

    @property
    def outputs(self) -> Sequence[str]:
        return list(self.fits)

    @property
    def unfitted(self) -> Mapping[str, str]:
        return self.reasons

    def transform(self, output: str) -> Transform:
        return self.fits[output].transform

    def levels(self, output: str) -> range:
        fit = self.fits[output]
        return range(fit.cheapest, fit.cheapest + sum(map(fit.reaches, fit.stages)))

    def is_constant(self, output: str) -> bool:
        return self.fits[output].constant

    def mean(self, output: str, points: Array, level: int) -> Array:
        return self.fits[output].mean(self.encoding.columns(output, points, level), level)

    def predict(self, output: str, points: Array, level: int) -> Prediction:
        return self.fits[output].predict(self.encoding.columns(output, points, level), level)

    def gradient(self, output: str, points: Array, level: int) -> Array:
        x = self.encoding.columns(output, points, level)
        return self.encoding.chain(output, points, level)(mean_slopes(self.fits[output], x, level))

    def prediction_gradient(self, output: str, points: Array, level: int) -> Prediction:
        x = self.encoding.columns(output, points, level)
        slopes = prediction_slopes(self.fits[output], x, level)
        return slopes.mapped(self.encoding.chain(output, points, level))

    def predict_unseen(self, output: str, points: Array, level: int, rows: Array) -> Prediction:
        return self.fits[output].predict_unseen(
            self.encoding.columns(output, points, level), level, rows
        )

    def covariance(
        self, output: str, points: Array, levels: Array, other: tuple[Array, int] | None = None
    ) -> Array:
        paired = other and (self.encoding.columns(output, *other), other[1])
        return self.fits[output].covariance(
            self.encoding.columns(output, points, levels), levels, paired
        )

    def held_out(self, output: str, level: int, points: Array) -> HeldOut | None:
        return self.fits[output].held_out(level, self.encoding.columns(output, points))

    def correlation(self, outputs: Sequence[str], level: int) -> Array:
        fits = [self.fits[name] for name in outputs]
        return checks.error_correlation(fits, self.run_count, level)

    def inheritance(self, output: str, lower: int, upper: int) -> float:
        return self.fits[output].inheritance(lower, upper)

    def objection(self, output: str, level: int) -> str | None:
        return checks.objection(self.fits[output], level)

    def caveat(self, output: str, level: int) -> str | None:
        return caveat(self.fits[output])

    def tail_factor(self, output: str, level: int) -> float:
        return checks.tail_factor(self.fits[output], level)

    def measures_noise(self, output: str, level: int) -> bool:
        fit = self.fits[output]
        return fit.stages[level].stochastic.measured and not fit.averaged

    def margin(self, output: str, level: int) -> float:
        return checks.margin_at(self.fits[output], level)

    def least_variance(self, output: str, level: int) -> float:
        return checks.least_variance(self.fits[output], level)

    def input_shares(self, output: str, level: int) -> Array:
        return self.fits[output].input_shares(level)

    def describe(self, output: str, level: int) -> dict[str, Any]:
        return structure(self.fits[output], level)

    def better_transforms(self, ensemble: Ensemble) -> dict[str, str]:
        free = [
            name
            for name, fit in self.fits.items()
            if not (fit.constant or fit.scaling.anchored or ensemble.problem.outputs[name].monotone)
            and ensemble.problem.outputs[name].transform != "auto"
        ]
        trainings = (self.encoding.training(name, ensemble) for name in free)
        found: dict[str, str | None] = {}
        for name, better in zip(free, ensemble.mapper(better_transform, trainings), strict=True):
            found[name] = better
            ensemble.progress("Trying transforms", len(found), len(free))
        return {name: better for name, better in found.items() if better}


def _fit(training: Training) -> OutputEmulator | str:
    try:
        return fit_output(training)
    except TooFewRunsError as error:
        return str(error)
