"""E[f | some inputs], where they depend on the others, by regression on a sample of the prior."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
from scipy.interpolate import BSpline

from nroy.arrays import Array
from nroy.problem.input_spec import Input
from nroy.problem.inputs import Space

_KNOTS = 12  # of each spline, at quantiles of the sample
_MOST_PRODUCTS = 150  # far fewer than the points of a sample


@dataclass(frozen=True, eq=False)
class Regression:
    """On a spline in each input, and on the products of their first two powers in pairs."""

    columns: Sequence[int]
    specs: Sequence[Input]
    knots: Sequence[Array]

    @classmethod
    def on(cls, names: Sequence[str], space: Space, sample: Array) -> Self:
        columns, specs = [space.names.index(k) for k in names], [space.inputs[k] for k in names]
        shares = np.linspace(0, 1, _KNOTS)
        knots = [
            np.unique(np.quantile(spec.snap(sample[:, column]), shares, method="nearest"))
            for column, spec in zip(columns, specs, strict=True)
        ]
        return cls(columns, specs, knots)

    def _basis(self, points: Array) -> Array:
        parts, powers = [np.ones((len(points), 1))], []
        for column, spec, knots in zip(self.columns, self.specs, self.knots, strict=True):
            if spec.choices:
                parts.append(np.eye(len(spec.choices))[spec.index(points[:, column])])
            elif len(knots) > 1:
                x = spec.snap(points[:, column]).clip(*knots[[0, -1]])
                degree = 1 if spec.count else 2
                parts.append(
                    BSpline.design_matrix(x, np.pad(knots, degree, "edge"), degree).toarray()
                )
            features = spec.features(points[:, column])
            powers.append((features, features**2))
        products = [
            (one[i][:, :, None] * other[k][:, None]).reshape(len(points), -1)
            for i, k in ((0, 0), (0, 1), (1, 0), (1, 1))
            for one, other in combinations(powers, 2)
        ]
        return np.hstack([*parts, np.hstack([parts[0][:, :0], *products])[:, :_MOST_PRODUCTS]])

    def explained(self, points: Array, values: Array) -> Array:
        """Var(E[f | inputs]) / Var(f), as an adjusted R^2, for each row of `values`."""
        basis = self._basis(points)
        coefficients, _, rank, _ = np.linalg.lstsq(basis, values.T, rcond=1e-9)
        left = ((values.T - basis @ coefficients) ** 2).sum(axis=0) / (len(points) - rank)
        return np.asarray(1 - left / np.maximum(values.var(axis=1, ddof=1), 1e-300))

    def mean(self, points: Array, values: Array, at: Array) -> Array:
        return np.asarray(self._basis(at) @ np.linalg.lstsq(self._basis(points), values, 1e-9)[0])
