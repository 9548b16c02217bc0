"""Each run's own samples of a curve, and the points at which all the runs are compared."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nroy.arrays import Array
from nroy.problem.interpolation import interpolate
from nroy.problem.shaped import Curves

_MOST_NODES = 1_000  # on one curve
_APART = 0.5  # of a run's own spacing, for one of its x to become a new node
_NEAREST = 0.25  # the share of the runs that show the error of interpolating near an observation


@dataclass(frozen=True, eq=False)
class Samples:
    """Of one curve in one run, in order of x."""

    x: Array
    y: Array
    sd: Array

    def at(self, x: Array, grid: Array) -> Array:
        """Rows of values, stated sds and errors of interpolation.

        A run that keeps to the stated `grid` and lacks one of its points has no value near it.
        """
        found = interpolate(self.x, self.y[None], x, self.sd[None])
        rows = np.vstack([found.value, found.sd, found.error])
        if len(self.x) < len(grid) and np.isin(self.x, grid).all():
            left = grid[(np.searchsorted(grid, x, "right") - 1).clip(0)]
            right = grid[np.searchsorted(grid, x).clip(max=len(grid) - 1)]
            rows[:, ~(np.isin(left, self.x) & np.isin(right, self.x))] = np.nan
        return rows


def samples_of(values: Mapping[str, Any], curves: Curves, missing: Any) -> dict[str, Samples]:
    """By curve, from a run's stored columns. `missing` says which of some values are no result."""
    found: dict[str, dict[float, tuple[float, float]]] = {}
    for name, value in values.items():
        if isinstance(value, float | int) and (place := curves.place(name)):
            sd = values.get(f"{name}_sd")
            stated = abs(sd) if isinstance(sd, float | int) else math.nan
            found.setdefault(place[0], {})[rounded(place[1])] = value, stated
    samples = {}
    for curve, points in found.items():
        x, y, sd = np.array(sorted((x, *pair) for x, pair in points.items())).T
        if (kept := ~missing(y)).any():
            samples[curve] = Samples(x[kept], y[kept], sd[kept])
    return samples


def rounded(x: float) -> float:
    """To the digits that a point's name has."""
    return float(f"{x:.12g}")


def nodes(runs: Iterable[Samples]) -> Array:
    """The first run's x, and each later x that lies in a gap among those before it.

    New runs only ever add nodes, so a stored wave's outputs stay.
    """
    found, seen = np.empty(0), set[bytes]()
    for x in (run.x for run in runs):
        if x.tobytes() in seen or len(found) >= _MOST_NODES:
            continue
        seen.add(x.tobytes())
        x = x[np.unique(np.linspace(0, len(x) - 1, _MOST_NODES).round().astype(int))]
        if len(found) < 2 or len(x) < 2:
            found = np.union1d(found, x) if len(found) < 2 else found
            continue
        # A run's spacing at each x is its mean over three steps to either side.
        low, high = ((np.arange(len(x)) + shift).clip(0, len(x) - 1) for shift in (-3, 3))
        for one, spacing in zip(x, (x[high] - x[low]) / (high - low), strict=True):
            if np.abs(found - one).min() > _APART * spacing * (1 + 1e-9):
                found = np.append(found, one)
    return np.sort(found)


def interpolation_sd(resampled: Sequence[Array], observed: Array) -> Array:
    """At each point, among the runs that come nearest to the value observed there, if any is.

    All the runs may share this error, so no emulator can see it, and more runs do not remove it.
    """
    values, _, errors = np.swapaxes(resampled, 0, 1)
    sds = np.zeros(len(observed))
    for point, wanted in enumerate(observed):
        rows = np.flatnonzero(np.isfinite(values[:, point]))
        if np.isfinite(wanted):
            order = np.argsort(np.abs(values[rows, point] - wanted), kind="stable")
            rows = rows[order[: max(3, int(_NEAREST * len(rows)))]]
        if len(rows):
            sds[point] = np.hypot.reduce(errors[rows, point]) / np.sqrt(len(rows))
    return sds
