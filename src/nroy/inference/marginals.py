"""The prior of one input, as a distribution of its unit coordinate."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats

from nroy.arrays import Array
from nroy.errors import InputError
from nroy.problem.input_spec import Input

_EDGE = 1e-15  # a density may be infinite at an end of the range
_MOST_STEPS = 10**6  # integers, beyond which the density is as good as level over each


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
        return bool(self.family.cdf(self.spec.extent[0]) > 0.5)

    def _tail(self, values: Any) -> Array:
        return np.asarray(-self.family.sf(values) if self._upper else self.family.cdf(values))

    @cached_property
    def _start(self) -> float:
        return float(self._tail(self.spec.extent[0]))

    @cached_property
    def mass(self) -> float:
        return float(self._tail(self.spec.extent[1])) - self._start

    def quantile(self, probability: Array) -> Array:
        tail = self._start + probability * self.mass
        values = self.family.isf(-tail) if self._upper else self.family.ppf(tail)
        return np.clip(self.spec.to_unit(np.clip(values, *self.spec.extent)), 0, 1)

    def cdf(self, unit: Array) -> Array:
        return (self._tail(self.spec.unrounded(unit)) - self._start) / self.mass

    def log_density(self, unit: Array) -> Array:
        low, high = self.spec.unrounded(np.array([0.0, 1.0]))
        values = np.clip(
            self.spec.unrounded(np.clip(unit, _EDGE, 1 - _EDGE)),
            np.nextafter(low, high),
            np.nextafter(high, low),
        )
        stretch = self.spec.stretch(values)
        return np.asarray(self.family.logpdf(values) + np.log(stretch) - np.log(self.mass))


@dataclass(frozen=True, eq=False)
class Rounded(Truncated):
    """Each integer has the mass of all that rounds to it, spread evenly over its coordinates."""

    def _cell(self, unit: Array) -> tuple[Array, Array]:
        """The coordinates at which each one's integer starts and ends, and the cdf there."""
        whole = self.spec.from_unit(np.clip(unit, 0, 1))
        ends = np.array([self.spec.to_unit(whole + side) for side in (-0.5, 0.5)])
        return ends, super().cdf(ends)

    def quantile(self, probability: Array) -> Array:
        (start, end), (below, above) = self._cell(super().quantile(probability))
        within = (probability - below) / np.maximum(above - below, 1e-300)
        return np.asarray(start + within.clip(1e-6, 1 - 1e-6) * (end - start))

    def cdf(self, unit: Array) -> Array:
        (start, end), (below, above) = self._cell(unit)
        return np.asarray(below + (unit - start) / (end - start) * (above - below))

    def log_density(self, unit: Array) -> Array:
        (start, end), (below, above) = self._cell(unit)
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(np.maximum(above - below, 0) / (end - start)))


def marginal(name: str, spec: Input) -> Cells | Truncated:
    stated = spec.prior
    if stated is not None and stated.weights is not None:
        return Cells(np.array(stated.weights) / sum(stated.weights))
    if stated is None or spec.min is None or spec.max is None:
        return Cells(np.ones(1))
    low, high = spec.extent
    if stated.normal:
        family = stats.norm(stated.normal.mean, stated.normal.sd)
    elif stated.lognormal:
        family = stats.lognorm(stated.lognormal.log_sd, scale=stated.lognormal.median)
    elif stated.gamma:
        family = stats.gamma(stated.gamma.shape, stated.gamma.loc, stated.gamma.scale)
    elif stated.beta:
        family = stats.beta(stated.beta.a, stated.beta.b, low, high - low)
    elif stated.loguniform:
        family = stats.loguniform(low, high)
    else:
        family = stats.uniform(low, high - low)
    truncated = (Rounded if 0 < (spec.count or 0) <= _MOST_STEPS else Truncated)(spec, family)
    if not truncated.mass > 1e-300:
        raise InputError(
            f"study.toml, inputs.{name}: its prior has no mass between {spec.min:g} and "
            f"{spec.max:g}. State the prior in the input's own units, or correct the range."
        )
    return truncated
