"""Scales on which an output can be emulated, and the way back to the user's units.

`forward`, `backward` and `stretch` take arrays or, once compiled, single numbers.
"""

from typing import Any, NamedTuple

import numpy as np

from nroy.arrays import Array

KINDS = ("none", "log", "sqrt", "logit", "asinh")
NONE, LOG, SQRT, LOGIT, ASINH = range(len(KINDS))
_NEEDS = {LOG: "above 0", SQRT: "at least 0", LOGIT: "between 0 and 1"}
_LARGEST_LOG = 690.0
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(31)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()


def forward(kind: int, y: Any) -> Any:
    if kind == LOG:
        return np.log(y)
    if kind == SQRT:
        return np.sqrt(y)
    if kind == LOGIT:
        return np.log(y / (1 - y))
    return np.arcsinh(y) if kind == ASINH else y


def backward(kind: int, t: Any) -> Any:
    if kind == LOG:
        return np.exp(np.minimum(t, _LARGEST_LOG))
    if kind == SQRT:
        return np.maximum(t, 0.0) ** 2
    if kind == LOGIT:
        return 1 / (1 + np.exp(np.minimum(-t, _LARGEST_LOG)))
    return np.sinh(np.maximum(np.minimum(t, _LARGEST_LOG), -_LARGEST_LOG)) if kind == ASINH else t


def stretch(kind: int, y: Any) -> Any:
    """The slope of `backward`, where it gives y."""
    if kind == LOG:
        return y
    if kind == SQRT:
        return 2 * np.sqrt(y)
    if kind == LOGIT:
        return y * (1 - y)
    return np.hypot(1.0, y) if kind == ASINH else 0 * y + 1


class Transform(NamedTuple):
    """t = g(y / unit)"""

    kind: int = NONE
    unit: float = 1.0
    learned: bool = False

    @property
    def name(self) -> str:
        return f"asinh(y / {self.unit:.2g})" if self.kind == ASINH else KINDS[self.kind]

    @property
    def needs(self) -> str:
        return _NEEDS.get(self.kind, "finite")

    @property
    def is_identity(self) -> bool:
        return self.kind == NONE and self.unit == 1

    def takes(self, y: Array) -> Array:
        least = y >= 0 if self.kind == SQRT else y > (0 if self.kind in _NEEDS else -np.inf)
        return np.asarray(least & (y < (self.unit if self.kind == LOGIT else np.inf)))

    def forward(self, y: Array) -> Array:
        return y if self.is_identity else np.asarray(forward(self.kind, y / self.unit))

    def backward(self, t: Array) -> Array:
        return t if self.is_identity else np.asarray(backward(self.kind, t) * self.unit)

    def slope(self, y: Array) -> Array:
        """Of `forward`. That of a square root is held finite at zero."""
        y = np.maximum(y, 1e-4 * np.max(y, initial=1e-300)) if self.kind == SQRT else y
        return np.asarray(1 / stretch(self.kind, y / self.unit) / self.unit)

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The mean and sd in the user's units of a normal on this scale.

        On a learned scale they are the median and the spread about it: the mean of a wide
        prediction would rest on a tail that no run has shown.
        """
        if self.kind == NONE:
            return mean * self.unit, np.sqrt(variance) * self.unit
        values = self.backward(mean[:, None] + np.sqrt(variance)[:, None] * _NODES)
        centre = self.backward(mean) if self.learned else values @ _WEIGHTS
        return centre, np.hypot.reduce((values - centre[:, None]) * np.sqrt(_WEIGHTS), axis=1)

    @property
    def uses_variance(self) -> bool:
        """Whether the mean that `moments` gives depends on it."""
        return self.kind != NONE and not self.learned

    def mean_gradient(
        self, mean: Array, slopes: Array, variance: tuple[Array, Array] | None = None
    ) -> Array:
        """Of that mean, from the `slopes` of the mean on this scale, and a variance and its own."""

        def rise(t: Array) -> Array:
            return np.asarray(stretch(self.kind, backward(self.kind, t)) * self.unit)

        if variance is None or not self.uses_variance:
            return np.asarray(rise(mean[:, None]) * slopes)
        sd = np.sqrt(variance[0])[:, None]
        rises = rise(mean[:, None] + sd * _NODES)
        uneven = (
            ((rises - rises[:, ::-1]) * _NODES) @ _WEIGHTS[:, None] / np.maximum(4 * sd, 1e-150)
        )
        return np.asarray(rises @ _WEIGHTS[:, None] * slopes + uneven * variance[1])

    def reach(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The variances that put 3 sd on this scale at 3 sd in the user's units: down, and up.

        A single variance would understate a skewed output's long tail, and rule out matches there.
        """
        if self.is_identity:
            return variance, variance
        centre, step = self.backward(mean), 3 * np.sqrt(variance)
        down, up = centre - self.backward(mean - step), self.backward(mean + step) - centre
        return np.minimum(down / 3, 1e140) ** 2, np.minimum(up / 3, 1e140) ** 2


TRANSFORMS = {"auto": Transform()} | {name: Transform(KINDS.index(name)) for name in KINDS[:ASINH]}
"""By the names that users give them. Until "auto" has been learned, it takes any value."""
