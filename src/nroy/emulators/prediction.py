"""What any kind of emulator says of one output."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from nroy.arrays import Array
from nroy.emulators.transforms import Transform

SAFELY_CONSTANT = 300
"""When runs at this many inputs agree, under 1% of the domain differs, with 95% confidence."""


@dataclass(frozen=True, eq=False)
class Prediction:
    """One new run at each of some points, on the scale on which the output is emulated."""

    mean: Array
    adjusted_variance: Array  # what more runs could remove
    inactive: Array  # the nugget, as far as it is not shown to be stochastic
    stochastic: Array

    @property
    def averaged(self) -> Array:
        """Noise that a run has, and that what is predicted does not."""
        return np.zeros_like(self.stochastic)

    def stacked(self) -> Array:
        """A row for each part, in the order of the fields."""
        return np.array(np.broadcast_arrays(*vars(self).values()))

    def mapped(self, function: Callable[[Array], Array]) -> "Prediction":
        """With the function applied to each part."""
        return Prediction(*map(function, self.stacked()))

    @property
    def scatter(self) -> Array:
        """The variance between replicates."""
        return np.asarray(self.stochastic + self.averaged)

    @property
    def variance(self) -> Array:
        variance: Array = self.adjusted_variance + self.inactive + self.stochastic
        return variance


@dataclass(frozen=True, eq=False)
class MeanPrediction(Prediction):
    """Of the simulator's mean, which has no `stochastic` part."""

    noise: Array

    @property
    def averaged(self) -> Array:
        return self.noise


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Runs beside predictions made without them, in the user's units."""

    rows: Array  # among the runs that the emulator was given
    actual: Array
    mean: Array
    sd: Array
    standardised: Array

    @classmethod
    def of(
        cls, transform: Transform, rows: Array, values: Array, errors: Array, variance: Array
    ) -> Self:
        """From the runs' values, errors and predicted variances on the emulated scale."""
        mean, sd = transform.moments(values - errors, variance)
        standardised = errors / np.sqrt(variance)
        return cls(rows, transform.backward(values), mean, sd, standardised)


def is_constant(y: Array) -> bool:
    """Whether some values differ by no more than rounding error."""
    return bool(np.ptp(y) <= 4 * np.finfo(float).eps * np.abs(y).max())


def is_active(shares: Array) -> Array:
    """Whether each input has a thousandth of the variance, or has never been varied."""
    return ~(shares < 1e-3)
