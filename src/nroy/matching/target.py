"""The observations as the simulator should meet them: V(x) = M (Psi(x) + Sigma) M^T + D."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nroy.arrays import Array
from nroy.numerics.whitening import Factors
from nroy.problem.discrepancy import Component
from nroy.problem.observations import Observations

_CELLS = 2**20  # of variance matrices held at a time


@dataclass(frozen=True, eq=False)
class Target:
    OPEN = 1e300  # stands for an infinite end, which compiled code does not expect

    observations: Observations
    shift: Array  # M E[eps]
    discrepancy: Array  # M Sigma M^T
    components: dict[str, Array]  # each component's part of that diagonal

    @classmethod
    def of(
        cls, observations: Observations, components: list[Component], outputs: list[str]
    ) -> "Target":
        incidence = observations.on_outputs(outputs)
        shift, total = np.zeros(len(observations)), np.zeros((len(observations),) * 2)
        variances = {}
        for component in components:
            covariance = incidence @ component.covariance @ incidence.T
            shift += incidence @ component.mean
            total += covariance
            variances[component.name] = covariance.diagonal().copy()
        return cls(observations, shift, total, variances)

    def __len__(self) -> int:
        return len(self.observations)

    def only(self, rows: Iterable[int]) -> "Target":
        kept = np.fromiter(rows, int)
        return Target(
            self.observations.only(kept),
            self.shift[kept],
            self.discrepancy[np.ix_(kept, kept)],
            {name: variances[kept] for name, variances in self.components.items()},
        )

    def with_variance(self, variances: Array) -> "Target":
        """With further independent variance on each observation."""
        return replace(self, discrepancy=self.discrepancy + np.diag(variances))

    @cached_property
    def fixed(self) -> Array:
        """M Sigma M^T + D: the part of V that no run can change."""
        fixed: Array = self.discrepancy + self.observations.covariance
        return fixed

    @cached_property
    def unexplained(self) -> Array:
        """The share of each diagonal of `fixed` that is left when the other errors are known."""
        sd = np.sqrt(self.fixed.diagonal()) + 1e-150
        correlation = self.fixed / np.outer(sd, sd)
        np.fill_diagonal(correlation, 1 + 1e-9)
        return np.asarray(1 / np.linalg.inv(correlation).diagonal())

    @cached_property
    def columns(self) -> list[Array]:
        """The quantities that each observation is made of."""
        return [np.flatnonzero(row) for row in self.observations.incidence]

    @cached_property
    def rows(self) -> Array:
        """For each observation of one quantity: its weight, the least and most of the quantity
        that meet it, and the fixed variance for a prediction below and above those.
        """
        seen = self.observations
        weights = np.array(
            [row.sum() if np.count_nonzero(row) == 1 else 1 for row in seen.incidence]
        )
        ends = np.sort((np.array([seen.lower, seen.upper]) - self.shift) / weights, axis=0)
        variances = [
            [self.fixed_variance(row, side * weight) for row, weight in enumerate(weights)]
            for side in (1.0, -1.0)
        ]
        return np.column_stack([weights, *ends.clip(-self.OPEN, self.OPEN), *variances])

    @cached_property
    def direct_rows(self) -> dict[int, int]:
        """For each quantity that is observed by itself, the most precise such observation."""
        weights = np.abs(self.observations.incidence).sum(axis=1)
        widths = np.sqrt(self.fixed.diagonal()) + self.observations.upper - self.observations.lower
        rows = np.argsort(-widths / weights, kind="stable").tolist()
        return {int(self.columns[row][0]): row for row in rows if len(self.columns[row]) == 1}

    def residual(self, row: int, centres: Array) -> Array:
        """r_i, given a row of values for each of the observation's quantities."""
        observations = self.observations
        predicted = observations.incidence[row, self.columns[row]] @ centres + self.shift[row]
        return observations.residual(predicted, row)

    def nearest(self, row: int, values: Array) -> Array:
        """For an observation of one quantity: the nearest values of it that would meet that."""
        return np.asarray(np.clip(values, *self.rows[row, 1:3]))

    def matching_values(self, row: int, limit: float = 3.0) -> Array:
        """For an observation of one quantity: the least and most of it that are within `limit`."""
        weight, low, high, below, above = self.rows[row]
        return np.asarray([low, high] + limit * np.sqrt([below, above]) * [-1, 1] / abs(weight))

    def fixed_variance(self, row: int, residual: Array) -> Array:
        """The diagonal of `fixed`, with the error bar that faces the prediction."""
        error, rounding = self.observations.facing_sd(residual, row), self.observations.rounding
        return np.asarray(self.discrepancy[row, row] + error**2 + rounding[row] ** 2)

    def as_if_normal(self, row: int, residual: Array, sd: Array, scale: Array) -> Array:
        """The residual that is as improbable, were it normal with the sd `scale`.

        `sd` is that of the prediction alone. An error that is normal leaves the residual as it is.
        """
        if (result := self.observations.not_normal.get(row)) is None:
            return residual
        sd = np.hypot(sd, np.sqrt(max(self.discrepancy[row, row], 0.0)))
        score = result.score(np.nan_to_num(result.value - residual), sd)
        return np.where(np.isnan(residual), np.nan, score * scale)

    def standardised_runs(self, y: Array) -> Array:
        """Signed implausibilities of the simulator's own values, a row for each quantity."""
        signed = np.empty((len(self), y.shape[1]))
        for row, columns in enumerate(self.columns):
            residual = self.residual(row, y[columns])
            scale = np.sqrt(self.fixed_variance(row, residual))
            signed[row] = self.as_if_normal(row, residual, np.zeros(()), scale) / scale
        return signed

    def multivariate(self, signed: Array, sds: Array, correlation: Array) -> Array:
        """r^T V^-1 r over the observations that are values, from each r_i / sqrt(V_ii).

        The points are the columns. `sds` and `correlation` give Psi, by quantity.
        """
        values = ~self.observations.is_interval
        incidence, fixed = self.observations.incidence[values], self.fixed[np.ix_(values, values)]
        forms, size = np.empty(signed.shape[1]), max(1, _CELLS // max(incidence.size, 1))
        for start in range(0, len(forms), size):
            tile = slice(start, start + size)
            weighted = incidence * sds.T[tile, None]
            factors = Factors.of(weighted @ correlation @ weighted.mT + fixed)
            forms[tile] = factors.quadratic_form(signed[values, tile].T * factors.sd)
        return forms
