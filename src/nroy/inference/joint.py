"""Priors on several inputs together.

Each has a density, in the user's units, and a way to draw the inputs that move one after another
from probabilities. Those draws need only be near the prior: a weight makes up the difference.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import gammaln

from nroy.arrays import Array
from nroy.problem.input_spec import Input
from nroy.problem.joint_priors import JointPrior
from nroy.problem.relations import StatedConstraint

_LEAST_SHARE = 1e-11  # below which a remainder is mostly rounding error


@dataclass(frozen=True, eq=False)
class Joint(ABC):
    """Its inputs are in the order: those held, those that move, those that equalities decide."""

    names: list[str]
    specs: list[Input]
    held: Array  # their values
    moving: int

    @abstractmethod
    def _log_density(self, values: Array) -> Array:
        """Up to a constant."""

    @abstractmethod
    def _next(self, before: Array, spec: Input) -> tuple[Any, tuple[Any, ...]]:
        """A SciPy family and its arguments, for the input after those with these values."""

    def _values(self, unit: Array, start: int = 0) -> Array:
        specs = self.specs[start : start + unit.shape[1]]
        return np.array([s.unrounded(u) for s, u in zip(specs, unit.T, strict=True)]).T

    def log_density(self, unit: Array) -> Array:
        """Of the unit coordinates of all its inputs."""
        values = self._values(unit)
        stretches = (np.log(s.stretch(v)) for s, v in zip(self.specs, values.T, strict=True))
        return np.asarray(self._log_density(values) + sum(stretches))

    def _known(self, count: int) -> Array:
        values = np.empty((count, len(self.held) + self.moving))
        values[:, : len(self.held)] = self.held
        return values

    def quantile(self, probabilities: Array) -> Array:
        """A share may fall outside its range, where the prior is 0."""
        values, unit = self._known(len(probabilities)), np.empty(probabilities.shape)
        for i, column in enumerate(range(len(self.held), values.shape[1])):
            spec = self.specs[column]
            family, arguments = self._next(values[:, :column], spec)
            drawn = family.ppf(probabilities[:, i].clip(1e-16, 1 - 1e-16), *arguments)
            values[:, column] = drawn
            unit[:, i] = np.nan_to_num(spec.to_unit(drawn), nan=-1.0)  # 0, on a log scale
        return unit

    def _with_held(self, moving: Array) -> Array:
        values = self._known(len(moving))
        if self.moving:
            values[:, len(self.held) :] = self._values(moving, len(self.held))
        return values

    def _steps(self, moving: Array) -> Iterator[tuple[Input, Array, Any, tuple[Any, ...]]]:
        values = self._with_held(moving)
        for column in range(len(self.held), values.shape[1]):
            spec = self.specs[column]
            yield spec, values[:, column], *self._next(values[:, :column], spec)

    def cdf(self, moving: Array) -> Array:
        parts = [family.cdf(v, *arguments) for _, v, family, arguments in self._steps(moving)]
        return np.array(parts).reshape(self.moving, len(moving)).T

    def log_drawn(self, moving: Array) -> Array:
        """The density with which `quantile` draws."""
        log = np.zeros(len(moving))
        for spec, values, family, arguments in self._steps(moving):
            log += family.logpdf(values, *arguments) + np.log(spec.stretch(values))
        return log


@dataclass(frozen=True, eq=False)
class JointNormal(Joint):
    """Each input is drawn given those before it, and cut to its range."""

    mean: Array
    covariance: Array

    @cached_property
    def _whitening(self) -> Array:
        sd = np.sqrt(self.covariance.diagonal())
        lower = np.linalg.cholesky(self.covariance / sd / sd[:, None])
        return np.asarray(np.linalg.solve(lower, np.diag(1 / sd)))

    def _log_density(self, values: Array) -> Array:
        return np.asarray(-(((values - self.mean) @ self._whitening.T) ** 2).sum(axis=1) / 2)

    def _next(self, before: Array, spec: Input) -> tuple[Any, tuple[Any, ...]]:
        i = before.shape[1]
        sd = 1 / self._whitening[i, i]
        mean = self.mean[i] - sd * (before - self.mean[:i]) @ self._whitening[i, :i]
        low, high = spec.extent
        return stats.truncnorm, ((low - mean) / sd, (high - mean) / sd, mean, sd)


@dataclass(frozen=True, eq=False)
class Dirichlet(Joint):
    """Each share is a beta's part of what those before it leave."""

    concentrations: Array  # with one more than its inputs, if they leave a share
    total: float

    def _log_density(self, values: Array) -> Array:
        logs = self._log_shares(values)[:, : len(self.concentrations)]
        return np.asarray(logs @ (self.concentrations - 1))

    def _log_shares(self, values: Array) -> Array:
        """With what they leave."""
        shares = np.column_stack([values, self.total - values.sum(axis=1)])
        return np.asarray(np.log(np.maximum(shares, _LEAST_SHARE * self.total)))

    def log_drawn(self, moving: Array) -> Array:
        """In one piece, so that it cancels the prior's own poles exactly."""
        if not self.moving:
            return np.zeros(len(moving))
        values, start = self._with_held(moving), len(self.held)
        own, rest = np.split(self.concentrations[start:], [self.moving])
        alpha = np.append(own, rest.sum())
        left = self._log_shares(self.held[None])[0, -1]
        log = self._log_shares(values)[:, start:] @ (alpha - 1) - (alpha.sum() - 1) * left
        for spec, column in list(zip(self.specs, values.T, strict=False))[start:]:
            log += np.log(spec.stretch(column))
        return np.asarray(log + gammaln(alpha.sum()) - gammaln(alpha).sum())

    def _next(self, before: Array, spec: Input) -> tuple[Any, tuple[Any, ...]]:
        i, left = before.shape[1], np.maximum(self.total - before.sum(axis=1), 1e-300)
        return stats.beta, (self.concentrations[i], self.concentrations[i + 1 :].sum(), 0.0, left)


def joint(
    stated: JointPrior,
    constraints: Sequence[StatedConstraint],
    inputs: Mapping[str, Input],
    held: Mapping[str, float],
    moving: Sequence[str],
) -> Joint:
    names = sorted(stated.inputs, key=lambda name: (name not in held, name not in moving))
    order, specs = [stated.inputs.index(name) for name in names], [inputs[k] for k in names]
    values = np.array([inputs[k].unrounded(np.array([held[k]]))[0] for k in names if k in held])
    common = names, specs, values, sum(name in moving for name in names)
    if stated.normal is not None:
        mean, covariance = np.array(stated.normal.mean), stated.normal.matrix
        return JointNormal(*common, mean[order], covariance[np.ix_(order, order)])
    concentrations = np.array(stated.dirichlet)
    concentrations[: len(order)] = concentrations[order]
    return Dirichlet(*common, concentrations, stated.total(constraints) or 1.0)
