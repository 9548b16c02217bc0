"""The fitted emulator of one output, at every level that it reaches."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nroy.arrays import Array
from nroy.emulators.gp.expansion import evaluate
from nroy.emulators.gp.features import Scaling
from nroy.emulators.gp.kernel import as_features
from nroy.emulators.gp.stage import Sites, Stage
from nroy.emulators.gp.unidentified import Remainder, Unidentified
from nroy.emulators.prediction import HeldOut, MeanPrediction, Prediction
from nroy.emulators.transforms import Transform

_COMPARED = 32  # pairs of runs
_SHOWN = 0.1  # the share of the errors' variance at which an input's effect counts a half


@dataclass(frozen=True, eq=False)
class OutputEmulator:
    scaling: Scaling
    transform: Transform
    cheapest: int  # the first level that has this output
    top: Stage
    inputs: Array  # the input of each column
    unidentified: Unidentified | None = None  # by the design of the cheapest level
    averaged: bool = False  # whether it predicts the simulator's mean, and not one run

    @property
    def constant(self) -> bool:
        return self.scaling.y_scale == 0

    @cached_property
    def stages(self) -> dict[int, Stage]:
        return dict(enumerate((*self.top.chain, self.top), start=self.cheapest))

    @cached_property
    def remainders(self) -> dict[Stage, Remainder]:
        """For each level, what the runs up to it leave unidentified."""
        if self.unidentified is None:
            return {}
        return {
            stage: self.unidentified.given(np.vstack([part.x for part in (*stage.chain, stage)]))
            for stage in self.stages.values()
        }

    @cached_property
    def inputs_shown(self) -> float:
        """How many inputs have effects that show above the cheapest level's errors."""
        base = self.stages[self.cheapest]
        kernel, features = base.kernel, as_features(base.x[:: 1 + len(base.x) // _COMPARED])
        inputs = np.unique(self.inputs)
        if base.validation is None:
            return float(len(inputs))
        changed = np.zeros((len(inputs), 1, features.shape[1]), bool)
        changed[:, 0, : len(self.inputs)] = self.inputs == inputs[:, None]
        moved = np.where(changed, np.roll(features, len(features) // 2, 0), features)
        moved = moved.reshape(-1, features.shape[1])
        shared = kernel.matrix(moved, features).reshape(len(inputs), len(features), -1)
        prior = (kernel.diagonal(moved).reshape(len(inputs), -1) + kernel.diagonal(features)) / 2
        effects = np.maximum(prior - shared.diagonal(axis1=1, axis2=2), 0).mean(axis=1)
        return float(np.sum(effects / (effects + _SHOWN * base.error**2 + 1e-300)))

    def reaches(self, level: int) -> bool:
        """Whether runs or the user's word support a prediction at this level."""
        below = (stage for k, stage in self.stages.items() if k <= level)
        return level in self.stages and all(stage.origin != "assumed" for stage in below)

    def inheritance(self, lower: int, upper: int) -> float:
        """The factor with which an error at the `lower` level passes to the `upper`."""
        below, above = self.stages[lower], self.stages[upper]
        widened = above.tail / below.tail * np.sqrt(above.inflation / below.inflation)
        return float(above.gains[lower - self.cheapest] * widened)

    def mean(self, x: Array, level: int) -> Array:
        """The adjusted mean on the transformed scale: the cheap half of a prediction."""
        offset, factor = self.scaling.y(x)
        mean: Array = offset + factor * self._evaluate(x, level, with_variance=False)[0]
        return mean

    def predict(self, x: Array, level: int) -> Prediction:
        return self._prediction(x, self.stages[level], *self._evaluate(x, level, True))

    def _evaluate(self, x: Array, level: int, with_variance: bool) -> tuple[Array, Array]:
        expansion, features = self.stages[level].expansion, self.scaling.features
        x = np.require(features.columns(x), float, ["C", "W"])  # one type, so one compilation
        means, variance = evaluate(expansion, x, features.centre, features.stretch, with_variance)
        return means[-1], variance

    def predict_unseen(self, x: Array, level: int, sources: Array) -> Prediction:
        """At the runs themselves, each as if it had not been made. `sources` are their rows.

        With s = Var(D)^-1 Cov(D, f) and p the run's precision given the others, leaving it out
        moves the mean by s times its error, and adds s^2 / p to the variance.
        """
        stage = self.stages[level]
        sites, mean = stage.locate(self.scaling.features(x))
        variance = stage.adjusted_variance(sites)
        influence = stage.adjustment.solve(stage.cross(sites))
        start = 0
        for part, gain in zip((*stage.chain, stage), stage.gains, strict=True):
            if (validation := part.validation) is not None:
                _, run, point = np.intersect1d(validation.source, sources, return_indices=True)
                if part.knots is None:
                    weight = influence[start + run, point]
                    total = (validation.variance + validation.noise)[run]
                else:
                    weight, total = (values[run] for values in part.leverages())
                    weight = gain * weight
                mean[point] -= weight * validation.errors[run]
                variance[point] += weight**2 * total
            start += len(part.blocks[-1])
        return self._prediction(x, stage, mean, variance)

    def _prediction(self, x: Array, stage: Stage, mean: Array, variance: Array) -> Prediction:
        offset, factor = self.scaling.y(x)
        scaled, widening = self.scaling.features(x), stage.inflation * factor**2
        if remainder := self.remainders.get(stage):
            variance = variance + stage.gains[0] ** 2 * remainder.variance(scaled)
        noise = stage.stochastic.at(scaled, mean)
        noise = noise * (factor**2 if stage.stochastic.measured else widening)
        parts = (
            offset + factor * mean,
            variance * widening * stage.tail**2,
            stage.inactive.at(scaled, mean) * widening,
        )
        if self.averaged:
            return MeanPrediction(*parts, np.zeros(len(x)), noise)
        return Prediction(*parts, noise)

    def sites(self, x: Array, level: int) -> Sites:
        return self.stages[level].locate(self.scaling.features(x))[0]

    def covariance(self, x: Array, levels: Array, other: tuple[Array, int] | None = None) -> Array:
        """The adjusted covariance, without noise, on the transformed scale.

        The rows of x are at `levels`. They are paired with each other, or with `other` points.
        """
        present = np.unique(levels).tolist()
        own = [(x[levels == level], level) for level in present]
        stage = self.stages[max(present + ([other[1]] if other else []))]
        rows = [self._whitened(stage, *block) for block in own]
        columns = rows if other is None else [self._whitened(stage, *other)]
        covariance = np.block(
            [
                [
                    (a.covariance(b) - wa.T @ wb + la @ lb.T) * np.outer(fa, fb)
                    for b, wb, lb, fb in columns
                ]
                for a, wa, la, fa in rows
            ]
        )
        order = np.argsort(np.argsort(levels, kind="stable"))
        return covariance[order] if other else covariance[np.ix_(order, order)]

    def _whitened(self, top: Stage, x: Array, level: int) -> tuple[Sites, Array, Array, Array]:
        """The sites, their whitened covariance with the runs, their loadings on what the runs
        leave unidentified, and the factor on their sds.
        """
        stage, sites = self.stages[level], self.sites(x, level)
        factor = self.scaling.y(x)[1] * stage.tail * np.sqrt(stage.inflation)
        loadings = np.empty((len(x), 0))
        if remainder := self.remainders.get(top):
            loadings = stage.gains[0] * remainder.loadings(self.scaling.features(x))
        return sites, top.whiten(sites), loadings, np.broadcast_to(factor, len(x))

    def held_out(self, level: int, x: Array) -> HeldOut | None:
        """The level's runs in and near the region. `x` is what the emulator was fitted to."""
        stage = self.stages[level]
        if (held := stage.validation) is None:
            return None
        rows = held.source[held.checked]
        offset, factor = self.scaling.y(x[rows])
        variance = (held.variance * stage.tail**2 + held.noise)[held.checked] * stage.inflation
        return HeldOut.of(
            self.transform,
            rows,
            offset + factor * stage.y[held.checked],
            factor * held.errors[held.checked],
            factor**2 * variance,
        )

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
