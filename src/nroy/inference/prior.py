"""The prior, as a distribution on the unit cube."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtr, ndtri

from nroy.arrays import Array, Rng
from nroy.errors import InputError
from nroy.inference.joint import Joint, joint
from nroy.inference.marginals import Cells, Truncated, marginal
from nroy.problem.domain import Domain
from nroy.problem.inputs import Space
from nroy.sampling.restricted import Measured, by_rejection, drawing, settled, sobol
from nroy.sampling.tempering import tempered

_POPULATION, _MOST_HEATINGS = 4096, 100  # of the tempering that finds a narrow prior
_TYPICAL, _STRATA = 2**13, 2**14  # draws for a mean: of all the inputs, and of one alone
_SPAN = 16.0  # in sds, of the cube of normal scores


@dataclass(frozen=True, eq=False)
class Prior:
    """The stated priors, cut to the constraints. Some inputs may be `held` at a unit coordinate.

    A `point` has a column for each input of the space. `moving` has only those that are neither
    held nor decided by an equality.
    """

    space: Space
    held: Mapping[str, float] = field(default_factory=dict)
    known_mass: float | None = None  # `log_mass`, if it has been measured before

    @cached_property
    def varying(self) -> list[str]:
        """The inputs that are not held."""
        return [name for name in self.space.names if name not in self.held]

    @cached_property
    def varying_columns(self) -> list[int]:
        return [self.space.names.index(name) for name in self.varying]

    @cached_property
    def _whole(self) -> Domain:
        held = {self.space.names.index(name): unit for name, unit in self.held.items()}
        return self.space.domain.given(held)

    @cached_property
    def names(self) -> list[str]:
        """Of the inputs that move."""
        return [self.varying[i] for i in self._whole.columns]

    @cached_property
    def columns(self) -> list[int]:
        return [self.space.names.index(name) for name in self.names]

    @property
    def domain(self) -> Domain:
        """Of the inputs that move."""
        return self._whole.chart

    @cached_property
    def marginals(self) -> dict[str, Cells | Truncated]:
        """What is stated of each varying input by itself."""
        return {name: marginal(name, self.space.inputs[name]) for name in self.varying}

    @cached_property
    def _joints(self) -> list[Joint]:
        if (stated := self.space.relations) is None:
            return []
        rest = stated.constraints, self.space.inputs, self.held, self.names
        return [joint(one, *rest) for one in stated.priors]

    @property
    def is_independent(self) -> bool:
        return self.domain.is_box and not self._joints

    @cached_property
    def _is_uniform(self) -> bool:
        return not self._joints and not any(self.space.inputs[k].prior for k in self.varying)

    def dependent_sets(self) -> list[list[str]]:
        """The varying inputs, in sets that are independent of each other."""
        ties = self._whole.ties()
        ties += [[i for i, k in enumerate(self.varying) if k in one.names] for one in self._joints]
        tied = np.eye(len(self.varying), dtype=bool)
        for columns in ties:
            tied[np.ix_(columns, columns)] = True
        count, sets = connected_components(tied)
        return [[self.varying[i] for i in np.flatnonzero(sets == k)] for k in range(count)]

    def complete(self, moving: Array) -> Array:
        """Points, with the inputs that are held or decided filled in."""
        points = np.tile([self.held.get(name, 0.0) for name in self.space.names], (len(moving), 1))
        points[:, self.varying_columns] = self._whole.lift(moving)
        return points

    def _each(self, method: str, values: Array) -> Array:
        """Each column through that method of its input's marginal."""
        result = np.empty(values.shape)
        for column, name in enumerate(self.names):
            result[:, column] = getattr(self.marginals[name], method)(values[:, column])
        return result

    def _moving(self, one: Joint) -> list[int]:
        return [self.names.index(name) for name in one.names if name in self.names]

    def _mapped(self, method: str, values: Array) -> Array:
        """Through "quantile" or its inverse "cdf", of the joint priors too."""
        result = self._each(method, values)
        for one in self._joints:
            result[:, self._moving(one)] = getattr(one, method)(values[:, self._moving(one)])
        return result

    def quantile(self, probabilities: Array) -> Array:
        """It gives the prior itself only if the inputs are independent, and else a proposal."""
        return self._mapped("quantile", probabilities)

    def log_density(self, moving: Array) -> Array:
        """At points of the `domain`."""
        if self._is_uniform:
            return np.full(len(moving), -self.log_mass)
        return self._log_stated(moving) - self.log_mass

    def _log_stated(self, moving: Array) -> Array:
        """Up to a constant."""
        points, place = self.complete(moving).clip(0, 1), self.space.names.index
        log = np.zeros(len(points))
        for name in (name for name in self.varying if self.space.inputs[name].prior):
            log += self.marginals[name].log_density(points[:, place(name)])
        for one in self._joints:
            log += one.log_density(points[:, [place(name) for name in one.names]])
        return log

    def _log_weight(self, probabilities: Array) -> Array:
        """The prior's density over that of the proposal."""
        log = np.full(len(probabilities), -np.inf)
        rows = np.flatnonzero(Domain(len(self.names)).contains(probabilities))
        moving = self.quantile(probabilities[rows])
        inside = self.domain.contains(moving)
        rows, moving = rows[inside], moving[inside]
        drawn = self._each("log_density", moving).sum(axis=1)
        drawn += sum(one.log_drawn(moving[:, self._moving(one)]) for one in self._joints)
        possible = np.isfinite(drawn)
        log[rows[possible]] = self._log_stated(moving[possible]) - drawn[possible]
        return log

    def _log_scored(self, scores: Array) -> Array:
        """The same weight, on a cube of normal scores. Walks need it: they cannot follow a tail
        that is squeezed against a probability of 1.
        """
        z, log = _SPAN * (scores - 0.5), np.full(len(scores), -np.inf)
        inside = Domain(len(self.names)).contains(scores)
        log[inside] = self._log_weight(ndtr(z[inside]))
        return np.asarray(log + (np.log(_SPAN / np.sqrt(2 * np.pi)) - z**2 / 2).sum(axis=1))

    @cached_property
    def _measured(self) -> Measured:
        """How to draw from it: by rejection if enough proposals pass, and else by walking."""
        rng = np.random.default_rng(0)
        points = self.domain.sample(_POPULATION, rng)  # it refuses constraints that nothing meets
        if easy := by_rejection(self._log_weight, len(self.names), rng):
            return easy

        def log_density(moving: Array) -> Array:
            log, inside = np.full(len(moving), -np.inf), self.domain.contains(moving)
            log[inside] = self._log_stated(moving[inside])
            return log

        starts = self._mapped("cdf", tempered(points, log_density, rng, _MOST_HEATINGS))
        starts = ndtri(starts.clip(1e-16, 1 - 1e-16)) / _SPAN + 0.5
        starts = starts[np.isfinite(self._log_scored(starts))]
        if len(starts) < _POPULATION // 2:
            raise InputError(
                "study.toml: the priors give no weight to what the constraints allow. "
                "Correct either."
            )
        return settled(self._log_scored, starts, rng)

    @cached_property
    def log_mass(self) -> float:
        """Of the stated densities, over what the constraints allow."""
        if self.known_mass is not None:
            return self.known_mass
        if self.is_independent:
            return 0.0
        log_volume = float(np.log(self.domain.volume))
        if self._is_uniform or not self.names:
            return log_volume + float(self._log_stated(np.zeros((1, len(self.names))))[0])
        return self._measured.log_mass

    def draw(self, count: int, rng: Rng) -> Array:
        """Points that cover the prior evenly."""
        if not self.names:
            return self.complete(np.empty((count, 0)))
        if self.is_independent:
            spread = self.domain.sequence(rng)(2 ** (count - 1).bit_length())
            return self.complete(self.quantile(spread[:count]))
        if self._is_uniform:
            return self.complete(self.domain.sequence(rng)(count))
        walking, cube = self._measured.population is not None, sobol(len(self.names), rng)
        weight = self._log_scored if walking else self._log_weight
        drawn = drawing(weight, self._measured, cube, rng)(count)
        return self.complete(self.quantile(ndtr(_SPAN * (drawn - 0.5)) if walking else drawn))

    @cached_property
    def _typical(self) -> Array:
        return self.draw(_TYPICAL, np.random.default_rng(0))

    def centre(self, name: str) -> float:
        """The coordinate of the mean, or of the likeliest of some choices that have no order."""
        spec = self.space.inputs[name]
        unit = marginal(name, spec).quantile((np.arange(_STRATA) + 0.5) / _STRATA)
        if not self.is_independent:
            unit = self._typical[:, self.space.names.index(name)]
        if spec.choices is None:
            return float(spec.snap(spec.to_unit([spec.from_unit(unit).mean()]))[0])
        if not spec.ordered:
            return spec.commonest(unit)
        middles = spec.to_unit(spec.choices)
        gaps = np.abs(spec.features(middles) - spec.features(unit).mean())
        return float(middles[gaps.argmin()])
