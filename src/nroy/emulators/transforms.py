"""Scales on which an output can be emulated, and the way back to the user's units."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nroy.arrays import Array

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(31)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()


@dataclass(frozen=True)
class Transform:
    forward: Callable[[Array], Array]
    backward: Callable[[Array], Array]
    slope: Callable[[Array], Array]  # of `forward`
    takes: Callable[[Array], Array]
    needs: str

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The mean and variance in the user's units of a normal on this scale."""
        if self is TRANSFORMS["none"]:
            return mean, variance
        values = self.backward(mean[:, None] + np.sqrt(variance)[:, None] * _NODES)
        centre = values @ _WEIGHTS
        return centre, (values - centre[:, None]) ** 2 @ _WEIGHTS

    def reach(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The variances that put 3 sd on this scale at 3 sd in the user's units: down, and up.

        A single variance would understate a skewed output's long tail, and rule out matches there.
        """
        if self is TRANSFORMS["none"]:
            return variance, variance
        centre, step = self.backward(mean), 3 * np.sqrt(variance)
        down, up = self.backward(mean - step), self.backward(mean + step)
        return ((centre - down) / 3) ** 2, ((up - centre) / 3) ** 2


TRANSFORMS = {
    "none": Transform(lambda y: y, lambda t: t, np.ones_like, np.isfinite, "finite"),
    "log": Transform(
        np.log, lambda t: np.exp(np.minimum(t, 300)), lambda y: 1 / y, lambda y: y > 0, "above 0"
    ),
    "sqrt": Transform(
        np.sqrt,
        lambda t: np.maximum(t, 0) ** 2,
        lambda y: 0.5 / np.sqrt(np.maximum(y, 1e-4 * np.max(y, initial=1e-300))),
        lambda y: y >= 0,
        "at least 0",
    ),
    "logit": Transform(
        lambda y: np.log(y / (1 - y)),
        lambda t: np.exp(-np.logaddexp(0, -t)),
        lambda y: 1 / (y * (1 - y)),
        lambda y: (y > 0) & (y < 1),
        "between 0 and 1",
    ),
}
TRANSFORMS["auto"] = TRANSFORMS["none"]
