"""The prior, as a distribution on the unit cube."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats

from nroy.arrays import Array, Rng
from nroy.errors import InputError
from nroy.problem.domain import Domain
from nroy.problem.inputs import Input, Space

_EDGE = 1e-15  # a density may be infinite at an end of the range


@dataclass(frozen=True, eq=False)
class Cells:
    """Constant on each of some equal cells: weights on choices or, with one cell, no preference."""

    shares: Array

    def _cell(self, unit: Array) -> Array:
        return np.asarray(np.clip((unit * len(self.shares)).astype(int), 0, len(self.shares) - 1))

    @cached_property
    def _below(self) -> Array:
        return np.append(0.0, np.cumsum(self.shares)[:-1])

    def quantile(self, probability: Array) -> Array:
        possible = np.flatnonzero(self.shares)
        cell = possible[np.searchsorted(self._below[possible], probability, "right") - 1]
        within = (probability - self._below[cell]) / self.shares[cell]
        margin = 1e-12 * (len(self.shares) > 1)
        return np.asarray((cell + np.clip(within, margin, 1 - margin)) / len(self.shares))

    def cdf(self, unit: Array) -> Array:
        cell = self._cell(unit)
        return np.asarray(self._below[cell] + (unit * len(self.shares) - cell) * self.shares[cell])

    def log_density(self, unit: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.shares * len(self.shares))[self._cell(unit)])


@dataclass(frozen=True, eq=False)
class Truncated:
    """A SciPy distribution in the user's units, cut to an input's range."""

    spec: Input
    family: Any

    @cached_property
    def _upper(self) -> bool:
        """In the upper tail only the survival function keeps its digits."""
        return bool(self.family.cdf(self.spec.min) > 0.5)

    def _tail(self, values: Any) -> Array:
        return np.asarray(-self.family.sf(values) if self._upper else self.family.cdf(values))

    @cached_property
    def _start(self) -> float:
        return float(self._tail(self.spec.min))

    @cached_property
    def mass(self) -> float:
        return float(self._tail(self.spec.max)) - self._start

    def quantile(self, probability: Array) -> Array:
        tail = self._start + probability * self.mass
        values = self.family.isf(-tail) if self._upper else self.family.ppf(tail)
        return np.clip(self.spec.to_unit(np.clip(values, self.spec.min, self.spec.max)), 0, 1)

    def cdf(self, unit: Array) -> Array:
        return (self._tail(self.spec.from_unit(unit)) - self._start) / self.mass

    def log_density(self, unit: Array) -> Array:
        low, high = self.spec.from_unit(np.array([0.0, 1.0]))
        values = np.clip(
            self.spec.from_unit(np.clip(unit, _EDGE, 1 - _EDGE)),
            np.nextafter(low, high),
            np.nextafter(high, low),
        )
        stretch = values * np.log(high / low) if self.spec.scale == "log" else high - low
        return np.asarray(self.family.logpdf(values) + np.log(stretch) - np.log(self.mass))


def marginal(name: str, spec: Input) -> Cells | Truncated:
    stated = spec.prior
    if stated is not None and stated.weights is not None:
        return Cells(np.array(stated.weights) / sum(stated.weights))
    if stated is None or spec.min is None or spec.max is None:
        return Cells(np.ones(1))
    if stated.normal:
        family = stats.norm(stated.normal.mean, stated.normal.sd)
    elif stated.lognormal:
        family = stats.lognorm(stated.lognormal.log_sd, scale=stated.lognormal.median)
    elif stated.gamma:
        family = stats.gamma(stated.gamma.shape, stated.gamma.loc, stated.gamma.scale)
    elif stated.beta:
        family = stats.beta(stated.beta.a, stated.beta.b, spec.min, spec.max - spec.min)
    elif stated.loguniform:
        family = stats.loguniform(spec.min, spec.max)
    else:
        family = stats.uniform(spec.min, spec.max - spec.min)
    truncated = Truncated(spec, family)
    if not truncated.mass > 1e-300:
        raise InputError(
            f"study.toml, inputs.{name}: its prior has no mass between {spec.min:g} and "
            f"{spec.max:g}. State the prior in the input's own units, or correct the range."
        )
    return truncated


@dataclass(frozen=True, eq=False)
class Prior:
    """Independent inputs, of which some may be `held` at a unit coordinate.

    A `point` has a column for each input of the space. `moving` has only those that are not held.
    """

    space: Space
    held: Mapping[str, float] = field(default_factory=dict)

    @cached_property
    def names(self) -> list[str]:
        return [name for name in self.space.names if name not in self.held]

    @cached_property
    def columns(self) -> list[int]:
        return [self.space.names.index(name) for name in self.names]

    @property
    def domain(self) -> Domain:
        """Of the inputs that move."""
        return Domain(len(self.names))

    @cached_property
    def marginals(self) -> list[Cells | Truncated]:
        return [marginal(name, self.space.inputs[name]) for name in self.names]

    def complete(self, moving: Array) -> Array:
        points = np.tile([self.held.get(name, 0.0) for name in self.space.names], (len(moving), 1))
        points[:, self.columns] = moving
        return points

    def _each(self, method: str, values: Array) -> Array:
        result = np.empty(values.shape)
        for column, one in enumerate(self.marginals):
            result[:, column] = getattr(one, method)(values[:, column])
        return result

    def quantile(self, probabilities: Array) -> Array:
        return self._each("quantile", probabilities)

    def cdf(self, moving: Array) -> Array:
        return self._each("cdf", moving)

    def log_density(self, moving: Array) -> Array:
        return np.asarray(self._each("log_density", moving).sum(axis=1))

    def draw(self, count: int, rng: Rng) -> Array:
        """Points that cover the prior evenly."""
        if not self.names:
            return self.complete(np.empty((count, 0)))
        spread = self.domain.sequence(rng)(2 ** (count - 1).bit_length())
        return self.complete(self.quantile(spread[:count]))

    def centre(self, name: str) -> float:
        """The coordinate of the mean, or of the likeliest of some choices that have no order."""
        spec = self.space.inputs[name]
        unit = marginal(name, spec).quantile((np.arange(2**14) + 0.5) / 2**14)
        if spec.choices is None:
            return float(spec.to_unit([spec.from_unit(unit).mean()])[0])
        if not spec.ordered:
            return float(np.bincount(spec.index(unit)).argmax() + 0.5) / len(spec.choices)
        middles = spec.to_unit(spec.choices)
        gaps = np.abs(spec.features(middles) - spec.features(unit).mean())
        return float(middles[gaps.argmin()])
