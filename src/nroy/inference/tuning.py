"""Tuning: the input that minimises r^T D^-1 r, as if the simulator and its emulators were exact."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from nroy.arrays import Array, Rng
from nroy.emulators.failures import EVEN_CHANCE, Failures
from nroy.inference.prior import Prior
from nroy.matching.search import least
from nroy.numerics.whitening import Factors
from nroy.problem.observations import Observations

_PROBES, _STARTS = 4096, 6  # points that are tried, and the best that are descended from
_STEP = 1e-6  # of a finite difference
_SETTLED = 1e-6  # a relative fall in chi-squared, below which a descent stops
_BARRIER = 1e3  # in sds, for each unit by which a run's log chance of success is below evens
_EXACT = 1e-4  # the error given to an exact observation, as a share of the simulator's spread


@dataclass(frozen=True, eq=False)
class Tuned:
    point: Array
    chi_squared: float


def tune(
    simulate: Callable[[Array], Array],
    observations: Observations,
    prior: Prior,
    failures: Failures,
    hints: Array,
    rng: Rng,
) -> Tuned:
    """`simulate` gives the observed quantities. Of the prior only its held inputs matter.

    It keeps out of where runs are likelier to fail than not, since no run supports a fit there.
    """
    space = prior.space
    drawn = np.vstack([prior.domain.sample(_PROBES, rng), hints[:, prior.columns]])
    drawn = drawn[prior.domain.contains(drawn)]
    probes = space.snap(prior.complete(drawn))
    simulated = simulate(probes)
    weigh = _weighted_residuals(observations, simulated)
    specs = list(space.inputs.values())
    free = np.array([c for c in prior.columns if not specs[c].count], int)
    discrete = [c for c in prior.columns if specs[c].count]

    def residuals(points: Array, simulated: Array) -> Array:
        beyond = np.maximum(EVEN_CHANCE - failures.log_success_as_observed(points), 0.0)
        return np.column_stack([weigh(simulated), _BARRIER * beyond])

    search = _Search(lambda points: residuals(points, simulate(points)), prior, free, discrete)
    ranked = probes[np.argsort((residuals(probes, simulated) ** 2).sum(axis=1), kind="stable")]
    # The best probe at each of the best discrete settings is a start too.
    leaders = np.sort(np.unique(ranked[:, discrete], axis=0, return_index=True)[1])
    starts = ranked[np.union1d(np.arange(_STARTS), leaders[: 2 * _STARTS])]
    if prior.names and (not prior.domain.is_box or any(specs[c].integer for c in discrete)):
        # Least squares can neither follow a constraint's edge nor move an integer.
        evolved = least(search.squares, prior.domain, ranked[:, prior.columns], rng, 0.0)
        starts = np.vstack([space.snap(prior.complete(evolved[None])), starts])
    return min((search.descend(start) for start in starts), key=lambda found: found.chi_squared)


def _weighted_residuals(observations: Observations, probes: Array) -> Callable[[Array], Array]:
    """An interval's residual is the distance to it, and an error bar is the one facing it.

    An error that is not normal has its deviance residual.
    """
    spread = (probes @ observations.incidence.T).std(axis=0)
    floor = np.where(spread > 0, _EXACT * spread, 1.0)
    usual = np.sqrt(observations.covariance.diagonal())
    lower = Factors.of(observations.covariance[None]).lower[0]
    whitening = np.linalg.solve(lower, np.eye(len(lower)))

    def weigh(simulated: Array) -> Array:
        predicted = simulated @ observations.incidence.T
        residual = observations.residual(predicted)
        facing = observations.facing_sd(residual)
        sd = np.where((facing > 0) & (usual > 0), facing, floor)
        standardised = residual / sd
        for row, result in observations.not_normal.items():
            standardised[:, row] = result.deviance_residual(predicted[:, row])
        return np.asarray(standardised @ whitening.T)

    return weigh


@dataclass(frozen=True, eq=False)
class _Search:
    residuals: Callable[[Array], Array]
    prior: Prior
    continuous: Array  # the columns to tune
    discrete: list[int]

    def squares(self, moving: Array) -> Array:
        return np.asarray((self.residuals(self.prior.complete(moving)) ** 2).sum(axis=1))

    def _balanced(self, points: Array) -> Array:
        return self.prior.complete(points[:, self.prior.columns])

    def _allowed(self, points: Array) -> Array:
        return self.prior.domain.contains(points[:, self.prior.columns])

    def descend(self, point: Array) -> Tuned:
        """Least squares in the continuous inputs, and changes of one choice, in turn."""
        while True:
            point = self._polished(point) if len(self.continuous) else point
            near = self._neighbours(point)
            squares = (self.residuals(near) ** 2).sum(axis=1)
            if squares.min() >= squares[0] * (1 - _SETTLED):
                return Tuned(point, float(squares[0]))
            point = near[squares.argmin()]

    def _neighbours(self, point: Array) -> Array:
        """The point itself, and then every change of one choice, and steps in each integer."""
        near, specs = [point], list(self.prior.space.inputs.values())
        for column in self.discrete:
            spec = specs[column]
            values: Any = spec.choices
            if spec.integer:
                steps = 2.0 ** np.arange(np.log2(spec.count or 2))
                values = spec.from_unit(point[[column]]) + np.concatenate([steps, -steps])
                values = values.clip(spec.min, spec.max)
            for unit in spec.to_unit(values):
                near.append(np.where(np.arange(len(point)) == column, unit, point))
        points = self._balanced(np.array(near))
        return np.vstack([point, points[1:][self._allowed(points[1:])]])

    def _polished(self, point: Array) -> Array:
        def at(values: Array) -> Array:
            points = np.tile(point, (len(values), 1))
            points[:, self.continuous] = values
            return self._balanced(points)

        def slopes(values: Array) -> Array:
            steps = np.where(values > 0.5, -_STEP, _STEP)
            residuals = self.residuals(at(np.vstack([values, values + np.diag(steps)])))
            return np.asarray((residuals[1:] - residuals[0]).T / steps)

        found = least_squares(
            lambda values: self.residuals(at(values[None]))[0],
            point[self.continuous],
            slopes,
            bounds=(0, 1),
            ftol=_SETTLED,
            max_nfev=60,
        )
        polished = at(found.x[None])
        return np.asarray(polished[0] if self._allowed(polished)[0] else point)
