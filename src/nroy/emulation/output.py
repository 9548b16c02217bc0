"""The fitted emulator of one output, at every level that it reaches."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nroy.arrays import Array
from nroy.emulation.edges import edge_columns
from nroy.emulation.expansion import evaluate
from nroy.emulation.stage import Sites, Stage
from nroy.emulation.transforms import TRANSFORMS, Transform

MARGIN = 1.5
"""When cutting, the sd that more runs could remove is widened by this, the t factor included."""

_WELL_TESTED = 100  # cross-validated runs, beyond which they measure the tails and the margin fades


@dataclass(frozen=True, eq=False)
class Prediction:
    """One new run, on the output's transformed scale."""

    mean: Array
    adjusted_variance: Array  # what more runs could remove
    inactive: Array  # the nugget, as far as it is not shown to be stochastic
    stochastic: Array
    ceiling: Array | float = np.inf  # that a wave puts on its cutting variance at these points

    @property
    def variance(self) -> Array:
        variance: Array = self.adjusted_variance + self.inactive + self.stochastic
        return variance


@dataclass(frozen=True, eq=False)
class Scaling:
    """From the caller's x and transformed y to the units in which stages are fitted."""

    x_centre: Array
    x_stretch: Array
    y_centre: float
    y_scale: float
    anchored: bool
    edges: Array | None = None  # their columns follow those of x, which then has inputs alone

    def columns(self, x: Array) -> Array:
        return x if self.edges is None else np.hstack([x, edge_columns(x, self.edges)])

    def x(self, x: Array) -> Array:
        x = self.columns(x)
        scaled: Array = (x[:, : len(self.x_centre)] - self.x_centre) * self.x_stretch
        return scaled

    def y(self, x: Array) -> tuple[Array | float, Array | float]:
        """The offset and the factor that turn a scaled output at x into a transformed one."""
        if not self.anchored:
            return self.y_centre, self.y_scale
        return x[:, -2] + x[:, -1] * self.y_centre, x[:, -1] * self.y_scale


@dataclass(frozen=True, eq=False)
class OutputEmulator:
    scaling: Scaling
    transform_name: str
    cheapest: int  # the first level that has this output
    top: Stage
    inputs: Array  # the input of each column

    @property
    def transform(self) -> Transform:
        return TRANSFORMS[self.transform_name]

    @property
    def constant(self) -> bool:
        return self.scaling.y_scale == 0

    @cached_property
    def stages(self) -> dict[int, Stage]:
        return dict(enumerate((*self.top.chain, self.top), start=self.cheapest))

    def reaches(self, level: int) -> bool:
        """Whether runs or the user's word support a prediction at this level."""
        return self.first_unlinked(level) is None

    def first_unlinked(self, level: int) -> int | None:
        """The lowest level, on the way up to this one, that has neither runs nor a link."""
        if level not in self.stages:
            return level
        assumed = (k for k, stage in self.stages.items() if stage.origin == "assumed")
        return next((k for k in assumed if k <= level), None)

    def mean(self, x: Array, level: int) -> Array:
        """The adjusted mean on the transformed scale: the cheap half of a prediction."""
        offset, factor = self.scaling.y(x)
        mean: Array = offset + factor * self._evaluate(x, level, with_variance=False)[0]
        return mean

    def predict(self, x: Array, level: int) -> Prediction:
        return self._prediction(x, self.stages[level], *self._evaluate(x, level, True))

    def _evaluate(self, x: Array, level: int, with_variance: bool) -> tuple[Array, Array]:
        expansion, scaling = self.stages[level].expansion, self.scaling
        x = np.require(scaling.columns(x), float, ["C", "W"])  # one type, so one compilation
        means, variance = evaluate(expansion, x, scaling.x_centre, scaling.x_stretch, with_variance)
        return means[-1], variance

    def margin(self, level: int) -> float:
        stage = self.stages[level]
        tested = int(stage.validation.checked.sum()) if stage.validation else 0
        return max(stage.tail, 1 + (MARGIN - 1) * _WELL_TESTED / max(tested, _WELL_TESTED))

    def cutting_variance(self, prediction: Prediction, level: int) -> Array:
        margin = self.margin(level) / self.stages[level].tail
        variance: Array = prediction.variance + (margin**2 - 1) * prediction.adjusted_variance
        return variance

    def predict_unseen(self, x: Array, level: int, sources: Array) -> Prediction:
        """At the runs themselves, each as if it had not been made. `sources` are their rows.

        With s = Var(D)^-1 Cov(D, f) and p the run's precision given the others, leaving it out
        moves the mean by s times its error, and adds s^2 / p to the variance.
        """
        stage = self.stages[level]
        sites, mean = stage.locate(self.scaling.x(x))
        variance = stage.adjusted_variance(sites)
        influence = stage.adjustment.solve(stage.cross(sites))
        start = 0
        for part in (*stage.chain, stage):
            if (validation := part.validation) is not None:
                _, run, point = np.intersect1d(validation.source, sources, return_indices=True)
                weight = influence[start + run, point]
                mean[point] -= weight * validation.errors[run]
                variance[point] += weight**2 * (validation.variance + validation.noise)[run]
            start += len(part.y)
        return self._prediction(x, stage, mean, variance)

    def _prediction(self, x: Array, stage: Stage, mean: Array, variance: Array) -> Prediction:
        offset, factor = self.scaling.y(x)
        scaled, widening = self.scaling.x(x), stage.inflation * factor**2
        return Prediction(
            offset + factor * mean,
            variance * widening * stage.tail**2,
            stage.inactive.at(scaled, mean) * widening,
            stage.stochastic.at(scaled, mean) * widening,
        )

    def sites(self, x: Array, level: int) -> Sites:
        return self.stages[level].locate(self.scaling.x(x))[0]

    def covariance(self, x: Array, level: int) -> Array:
        """The adjusted covariance between points, without noise, on the transformed scale."""
        stage = self.stages[level]
        factor = np.broadcast_to(self.scaling.y(x)[1], len(x)) * stage.tail
        covariance = stage.adjusted_covariance(self.sites(x, level))
        return np.asarray(covariance * np.outer(factor, factor) * stage.inflation)

    def active(self, level: int) -> Array:
        """Whether each input has a thousandth of the variance, or has never been varied."""
        return ~(self.input_shares(level) < 1e-3)

    def input_shares(self, level: int) -> Array:
        """Each input's total effect on the mean over the runs, as a share of its variance.

        It is NaN for an input that no run has varied, about which nothing can be said.
        """
        stage = self.stages[level]
        x = np.vstack([part.x for part in (*stage.chain, stage)])
        shares = np.zeros(self.inputs.max() + 1)
        if self.constant:
            return shares
        rng = np.random.default_rng(0)
        first, second = x[rng.integers(len(x), size=(2, 512))]
        mean = stage.locate(first)[1]
        for i in range(len(shares)):
            columns = np.flatnonzero(self.inputs == i)
            moved = first.copy()
            moved[:, columns] = second[:, columns]
            change = np.mean((stage.locate(moved)[1] - mean) ** 2) / 2
            shares[i] = (
                change / max(mean.var(), 1e-300) if np.ptp(x[:, columns], 0).any() else np.nan
            )
        return shares
