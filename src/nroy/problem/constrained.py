"""The part of the box that the constraints allow."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from nroy.arrays import Array, Rng
from nroy.errors import InputError
from nroy.problem.domain import Domain
from nroy.problem.envelope import Envelope
from nroy.problem.input_spec import Input
from nroy.problem.linear import Linear, Remainders
from nroy.problem.relations import Relations, StatedConstraint

if TYPE_CHECKING:
    from nroy.sampling.restricted import Measured

_CANDIDATES = 3000  # among which a design is chosen
_MOST_CHOSEN = 1000  # runs; a larger design is a plain sequence
_ANCHORS = 2048  # allowed points, towards the nearest of which a forbidden one is moved
_HALVINGS = 10  # of that way, which find the edge to a thousandth of it


@dataclass(frozen=True, eq=False)
class ConstrainedDomain(Domain):
    """`Domain` says what each method is for."""

    inputs: Mapping[str, Input]
    relations: Relations
    fixed: Mapping[str, Any]  # the values of the study's other inputs

    __eq__, __hash__ = object.__eq__, object.__hash__
    is_box = False

    @cached_property
    def linear(self) -> Linear:
        return Linear.of(self.relations.constraints, self.inputs, self.fixed)

    @cached_property
    def functions(self) -> list[StatedConstraint]:
        return [one for one in self.relations.constraints if one.python]

    @cached_property
    def _remainders(self) -> Remainders:
        return self.linear.remainders()

    @cached_property
    def envelope(self) -> Envelope:
        """In the chart."""
        return Envelope.around(*self._remainders.half_spaces(self.dimension))

    @cached_property
    def measured(self) -> "Measured":
        """For rejection, within the `envelope`. It is an error if nothing meets the constraints."""
        from nroy.problem.measuring import measure

        return measure(self)

    def contains(self, points: Array, tolerance: float = 0.0) -> Array:
        """A function is asked only about points that meet all else."""
        inside = super().contains(points, tolerance)
        if self.linear.titles:
            inside[inside] = (self.linear.excess(points[inside]) <= tolerance).all(axis=0)
        for function in self.functions:
            inside[inside] = self.allowed_by(function, points[inside])
        return inside

    def allowed_by(self, function: StatedConstraint, points: Array) -> Array:
        if not len(points):
            return np.zeros(0, bool)
        specs = enumerate(self.inputs.items())
        values = {name: spec.from_unit(points[:, i]) for i, (name, spec) in specs}
        table = pd.DataFrame(values | dict(self.fixed), range(len(points)), copy=False)
        answers = self.relations.evaluate(str(function.python), table)
        if (unclear := (answers != 0) & (answers != 1)).any():
            raise InputError(
                f'study.toml, [[constraints]]: "{function.title}" returned '
                f"{answers[unclear.argmax()]:g}. Make it return true or false for each row."
            )
        return np.asarray(answers == 1)

    def broken(self, points: Array, tolerance: float = 0.0, functions: bool = True) -> Array:
        titles = super().broken(points)
        for title, excess in zip(self.linear.titles, self.linear.excess(points), strict=True):
            titles[(titles == "") & (excess > tolerance)] = title
        for function in self.functions if functions else ():
            rows = np.flatnonzero((titles == "") & super().contains(points, tolerance))
            titles[rows[~self.allowed_by(function, points[rows])]] = function.title
        return titles

    def given(self, held: Mapping[int, float]) -> Domain:
        if not held:
            return self
        names = list(self.inputs)
        values = {
            names[i]: self.inputs[names[i]].from_unit(np.array([unit])).tolist()[0]
            for i, unit in held.items()
        }
        left = {name: spec for name, spec in self.inputs.items() if name not in values}
        return replace(self, dimension=len(left), inputs=left, fixed={**self.fixed, **values})

    @cached_property
    def columns(self) -> list[int]:
        return [i for i in range(self.dimension) if i not in self._remainders.columns]

    def lift(self, charted: Array) -> Array:
        if len(self.columns) == self.dimension:
            return charted
        points = np.zeros((len(charted), self.dimension))
        points[:, self.columns] = charted
        return self._remainders.fill(points)

    def balanced(self, points: Array, keeping: int | None = None) -> Array:
        remainders = self._remainders if keeping is None else self.linear.remainders(keeping)
        return remainders.fill(points.copy())

    @cached_property
    def chart(self) -> Domain:
        return self if len(self.columns) == self.dimension else _Chart(len(self.columns), self)

    @property
    def volume(self) -> float:
        within = self.envelope.log_volume if self.measured.population is None else 0.0
        return float(np.exp(self.measured.log_mass + within))

    @property
    def cost(self) -> float:
        return self.measured.cost

    def log_weight(self, charted: Array) -> Array:
        return np.where(self.chart.contains(charted), 0.0, -np.inf)

    def _drawing(self, cube: Callable[[int], Array], rng: Rng) -> Callable[[int], Array]:
        from nroy.sampling.restricted import drawing

        draw = drawing(
            self.log_weight, self.measured, lambda n: self.envelope.quantile(cube(n)), rng
        )
        return lambda count: self.lift(draw(count))

    def sample(self, count: int, rng: Rng) -> Array:
        return self._drawing(lambda n: rng.random((n, len(self.columns))), rng)(count)

    def sequence(self, rng: Rng) -> Callable[[int], Array]:
        # A generator of its own: how far a pool reads ahead must not change later draws.
        own = np.random.default_rng(rng.integers(2**63))
        return self._drawing(Domain(len(self.columns)).sequence(own), own)

    def design(self, count: int, rng: Rng) -> Array:
        """Each point in turn most lowers the energy distance from a uniform sample.

        That is a greedy form of support points (Mak and Joseph 2018). The distance has a part for
        each input alone, which spreads them as a Latin hypercube would.
        """
        from scipy.spatial.distance import cdist

        points = self.sequence(rng)(count if count > _MOST_CHOSEN else _CANDIDATES)
        if count > _MOST_CHOSEN:
            return points
        scaled = points / np.maximum(points.std(axis=0), 1e-300)
        distances = cdist(scaled, scaled) + cdist(scaled, scaled, "cityblock") / 2
        to_all, to_chosen, chosen = distances.mean(axis=1), np.zeros(len(points)), list[int]()
        for turn in range(count):
            chosen.append(int((to_all - to_chosen / max(turn, 1)).argmin()))
            to_chosen += distances[chosen[-1]]
            to_all[chosen[-1]] = np.inf
        return points[chosen]

    @cached_property
    def _anchors(self) -> Array:
        return self.sample(_ANCHORS, np.random.default_rng(0))

    def moved_inside(self, points: Array) -> Array:
        from scipy.spatial.distance import cdist

        moved = self.balanced(points)
        rows = np.flatnonzero(~self.contains(moved))
        nearest = cdist(points[rows], self._anchors, "sqeuclidean").argmin(axis=1)
        inner, outer = self._anchors[nearest], points[rows]
        for _ in range(_HALVINGS):
            middle = (inner + outer) / 2
            inside = self.contains(level := self.balanced(middle))[:, None]
            inner, outer = np.where(inside, level, inner), np.where(inside, outer, middle)
        moved[rows] = inner
        return moved

    def ties(self) -> list[list[int]]:
        """A function ties the inputs that cannot be swapped between points which it allows."""
        ties = [np.array(self.linear.columns)[row != 0].tolist() for row in self.linear.weights]
        for function in self.functions:
            ties.append([i for i in range(self.dimension) if self._matters(function, i)])
        return ties

    def _matters(self, function: StatedConstraint, column: int) -> bool:
        swapped = self._anchors.copy()
        swapped[:, column] = np.roll(swapped[:, column], 1)
        swapped = self.balanced(swapped, keeping=column)
        meeting = super().contains(swapped) & (self.broken(swapped, functions=False) == "")
        return not meeting.any() or not self.allowed_by(function, swapped[meeting]).all()


@dataclass(frozen=True, eq=False)
class _Chart(Domain):
    """A domain with equalities, in the coordinates that they leave free."""

    whole: ConstrainedDomain

    __eq__, __hash__ = object.__eq__, object.__hash__
    is_box = False

    def contains(self, points: Array, tolerance: float = 0.0) -> Array:
        inside = super().contains(points, tolerance)
        inside[inside] = self.whole.contains(self.whole.lift(points[inside]), tolerance)
        return inside

    def expand(self, points: Array) -> Array:
        return self.whole.lift(points)

    def sample(self, count: int, rng: Rng) -> Array:
        return self.whole.sample(count, rng)[:, self.whole.columns]

    def sequence(self, rng: Rng) -> Callable[[int], Array]:
        draw = self.whole.sequence(rng)
        return lambda count: draw(count)[:, self.whole.columns]

    @property
    def volume(self) -> float:
        return self.whole.volume

    @property
    def cost(self) -> float:
        return self.whole.cost
