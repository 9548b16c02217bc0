"""From a normal forecast to one with its output's skew and range.

The adjustment is linear: it forecasts v = h(m) + a e + eps, where the output is h(m + s e) + eps on
its emulated scale h. So v is bent back by what the tangent leaves out at the expected e given v.
"""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from nroy.arrays import Array
from nroy.emulators.transforms import NONE, backward
from nroy.inference.system import System
from nroy.matching.prediction import Moments

_NEGLIGIBLE = 5.0  # in sds: a limit this far away changes nothing


@dataclass(frozen=True, eq=False)
class Shapes:
    """A row for each input, and a column for each quantity."""

    kind: Array  # of h
    unit: Array  # that h multiplies by
    m: Array  # the emulator's mean, on its scale
    s: Array  # and its sd there
    a: Array  # its sd in the user's units: the slope of the tangent in the standard normal e
    centre: Array  # E[v] before the observations
    gain: Array  # of the expected e on v
    least: Array
    most: Array

    @classmethod
    def of(cls, system: System, wanted: Array, moments: Moments) -> Self:
        a, centre = moments.sd[:, wanted], moments.mean[:, wanted]
        scales = np.zeros((4, *a.shape)) if moments.scales is None else moments.scales[..., wanted]
        gain = a / np.maximum(a**2 + system.discrepancy.diagonal()[wanted], 1e-300)
        limits = [system.limits.get(system.quantities[k].output, (-np.inf, np.inf)) for k in wanted]
        least, most = (np.broadcast_to(end, a.shape) for end in np.reshape(limits, (-1, 2)).T)
        return cls(scales[0], scales[1], scales[2], scales[3], a, centre, gain, least, most)

    def matter(self, mean: Array, sd: Array) -> list[int]:
        """The columns in which a normal forecast would change."""
        reach = _NEGLIGIBLE * sd
        changed = (self.kind != NONE) | (mean - reach < self.least) | (mean + reach > self.most)
        return np.flatnonzero(changed.any(axis=0)).tolist()

    def __call__(self, column: int, v: Array) -> Array:
        """For a row of values at each input."""
        kinds, unit, m, s, a, centre, gain, least, most = (
            getattr(self, one.name)[:, column, None] for one in fields(self)
        )
        y, e = v.copy(), (v - centre) * gain
        for kind in set(np.unique(kinds).astype(int).tolist()) - {NONE}:
            rows = kinds[:, 0] == kind
            moved, start = (backward(kind, m[rows] + s[rows] * step) for step in (e[rows], 0.0))
            y[rows] += np.minimum(moved - start, 1e100) * unit[rows] - a[rows] * e[rows]
        return np.asarray(y.clip(least, most))
