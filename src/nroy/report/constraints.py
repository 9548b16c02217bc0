"""How far a set of points confines each input, alone and given the others."""

from dataclasses import dataclass

import numpy as np

from nroy.arrays import Array
from nroy.problem.input_spec import Input
from nroy.problem.inputs import Space
from nroy.report.wording import numbers, series

_TAIL = 0.005


@dataclass(frozen=True)
class Constraint:
    name: str
    spec: Input
    low: float  # in unit coordinates: the middle 99% of the points lies between these
    high: float
    kept: tuple[int, ...]  # the choices that any point has
    slack: float  # the sd once the other inputs are known, over the sd alone
    unevenness: float  # the Kolmogorov-Smirnov distance from a uniform spread

    @property
    def width(self) -> float:
        """The share of the declared range, or of the choices, that is left."""
        if self.spec.choices:
            return len(self.kept) / len(self.spec.choices)
        return self.high - self.low

    @property
    def verdict(self) -> str:
        if self.width <= 0.5:
            return "pinned down"
        if self.width <= 0.9:
            return "narrowed"
        if self.slack < 0.8:
            return "tied to others"
        return "thinned" if self.unevenness > 0.07 else "free"

    @property
    def left(self) -> str:
        if choices := self.spec.choices:
            return series((str(choices[index]) for index in self.kept), 8)
        return _span(self.spec, self.low, self.high)

    @property
    def pieces(self) -> list[tuple[float, float]]:
        """Where it is left, in unit coordinates: from, and how far."""
        if choices := self.spec.choices:
            return [(index / len(choices), 1 / len(choices)) for index in self.kept]
        return [(self.low, self.high - self.low)]


def declared(spec: Input) -> str:
    if spec.choices:
        return series(map(str, spec.choices), 8)
    return _span(spec, 0.0, 1.0) + (", log" if spec.scale == "log" else "")


def _span(spec: Input, low: float, high: float) -> str:
    return " to ".join(numbers(spec.from_unit(np.array([low, high])).tolist()))


def constraints(space: Space, points: Array, influence: Array) -> list[Constraint]:
    """The most constrained first. `influence` orders those that chance alone could explain."""
    lows, highs = np.quantile(points, [_TAIL, 1 - _TAIL], axis=0)
    lows[lows < 2.5 * _TAIL], highs[highs > 1 - 2.5 * _TAIL] = 0.0, 1.0  # as good as the end
    slacks = _slacks(points)
    even = np.linspace(0, 1, len(points))[:, None]
    unevenness, found = np.abs(np.sort(points, axis=0) - even).max(axis=0), []
    for column, (name, spec) in enumerate(space.inputs.items()):
        kept = tuple(np.unique(spec.index(points[:, column])).tolist()) if spec.choices else ()
        measures = slacks[column], unevenness[column]
        found.append(Constraint(name, spec, lows[column], highs[column], kept, *measures))
    noise = 2 / np.sqrt(len(points))
    scores = np.array([c.width * c.slack**0.25 * (1 - c.unevenness / 2) for c in found])
    return [found[k] for k in np.lexsort((-influence, np.minimum(scores, 1 - noise / 2)))]


def _slacks(points: Array) -> Array:
    """From each input's linear regression on the others: the root of 1 - R^2."""
    if len(points) <= 2 * points.shape[1]:
        return np.ones(points.shape[1])
    scores = (points - points.mean(axis=0)) / (points.std(axis=0) + 1e-300)
    correlation = scores.T @ scores / len(points) + 1e-9 * np.eye(points.shape[1])
    precision = np.linalg.solve(correlation, np.eye(len(correlation))).diagonal()
    return np.asarray(np.minimum(precision**-0.5, 1.0))
