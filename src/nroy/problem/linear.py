"""The linear constraints as arrays, on values in the user's units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from nroy.arrays import Array
from nroy.errors import InputError, listing
from nroy.problem.input_spec import Input
from nroy.problem.relations import StatedConstraint

_ROUNDING = 1e-12  # of the largest size that a sum can have
_NO_ROOM = 1e-9  # of a sum's span


@dataclass(frozen=True, eq=False)
class Linear:
    """lower <= weights @ values <= upper, over the inputs that any of the constraints names."""

    titles: list[str]
    columns: list[int]
    specs: list[Input]
    weights: Array
    lower: Array
    upper: Array
    spans: Array  # of each sum, over the box
    rounding: Array  # by which a sum that can sit exactly on its limit may miss it

    @classmethod
    def of(
        cls,
        stated: Sequence[StatedConstraint],
        inputs: Mapping[str, Input],
        fixed: Mapping[str, Any],
    ) -> Self:
        """`fixed` has the value of every other input that the constraints name."""
        stated = [one for one in stated if one.terms]
        terms = [one.terms or {} for one in stated]
        names = [name for name in inputs if any(one.get(name) for one in terms)]
        specs, shape = [inputs[name] for name in names], (len(terms), len(names))
        weights = np.array([[one.get(name, 0.0) for name in names] for one in terms]).reshape(shape)
        known = np.array([sum(w * fixed[k] for k, w in t.items() if k in fixed) for t in terms])
        lower, upper = np.array([one.limits for one in stated]).reshape(-1, 2).T - known
        ends = _ends(specs)
        smooth = np.array([not (spec.choices or spec.integer) for spec in specs], bool)
        exact = (lower == upper) | ~weights[:, smooth].any(axis=1)
        sizes = np.abs(weights) @ np.abs(ends).max(axis=0) + np.abs(known)
        spans = np.abs(weights) @ np.ptp(ends, axis=0)
        return cls(
            [one.title for one in stated],
            [list(inputs).index(name) for name in names],
            specs,
            weights,
            lower,
            upper,
            np.where(spans > 0, spans, 1.0),
            _ROUNDING * sizes * exact,
        )

    @property
    def equal(self) -> Array:
        return np.asarray(self.lower == self.upper)

    def values(self, points: Array) -> Array:
        """A row for each of its own inputs."""
        values = np.empty((len(self.columns), len(points)))
        for row, column, spec in zip(values, self.columns, self.specs, strict=True):
            row[:] = spec.from_unit(points[:, column])
        return values

    def excess(self, points: Array) -> Array:
        """A row for each constraint: how far it is broken, as a share of its span."""
        sums = self.weights @ self.values(points)
        beyond = np.maximum(self.lower[:, None] - sums, sums - self.upper[:, None])
        return np.asarray((beyond - self.rounding[:, None]) / self.spans[:, None])

    def remainders(self, last: int | None = None) -> "Remainders":
        """An input for each equality, to take what the others leave. `last` is a last resort.

        It must have a linear range, so that which one is taken does not change what uniform means.
        """
        weights = (self.weights / self.spans[:, None])[self.equal]
        scaled = weights * np.ptp(_ends(self.specs), axis=0)

        def preference(i: int) -> tuple[Any, ...]:
            spec = self.specs[i]
            widest = -np.abs(scaled[:, i]).max(initial=0).round(9)
            return spec.integer, self.columns[i] == last, spec.role != "uncertain", widest, -i

        taken: list[int] = []
        for i in sorted(range(len(self.specs)), key=preference):
            suits = not self.specs[i].choices and self.specs[i].scale == "linear"
            if suits and _rank(scaled[:, [*taken, i]]) > len(taken):
                taken.append(i)
        if len(taken) < _rank(scaled):
            titles = [title for title, equal in zip(self.titles, self.equal, strict=True) if equal]
            raise InputError(
                f"study.toml, [[constraints]]: in {quoted(titles)}, no input is free to take what "
                'the others leave. Give one of them a range with scale = "linear", and do not '
                "hold it."
            )
        solver = np.linalg.pinv(scaled[:, taken]) * np.ptp(_ends(self.specs), axis=0)[taken, None]
        slopes = solver @ weights
        slopes[:, taken] = 0.0
        return Remainders(self, taken, solver @ (self.lower / self.spans)[self.equal], slopes)

    def conflict(self) -> list[str]:
        """Constraints that leave no room together, of which none can be spared. Or else none."""
        rows = list(range(len(self.titles)))
        if not rows or self._leave_room(rows):
            return []
        for row in list(rows):
            others = [other for other in rows if other != row]
            rows = rows if not others or self._leave_room(others) else others
        return [self.titles[row] for row in rows]

    def _leave_room(self, rows: list[int]) -> bool:
        """By a linear programme for the widest margin. Steps and choices need no margin."""
        from scipy.optimize import linprog

        low, high = _ends(self.specs)
        smooth = np.array([not (spec.choices or spec.integer) for spec in self.specs], bool)
        scaled = (self.weights * (high - low) / self.spans[:, None])[rows]
        lower, upper = (
            ((limit - self.weights @ low) / self.spans)[rows] for limit in (self.lower, self.upper)
        )
        strict, box = (self.rounding[rows] == 0) & scaled.any(axis=1), np.eye(len(low))
        matrix = np.column_stack(
            [
                np.vstack([scaled, -scaled, box, -box]),
                np.concatenate([strict, strict, smooth, smooth]),
            ]
        )
        limits = np.concatenate([upper, -lower, np.ones(len(low)), np.zeros(len(low))])
        finite, margin = np.isfinite(limits), np.append(np.zeros(len(low)), -1.0)
        found = linprog(margin, matrix[finite], limits[finite], bounds=(0, 1))
        # A log scale has room at values that are next to nothing beside its largest.
        least = 0.0 if any(spec.scale == "log" for spec in self.specs) else _NO_ROOM
        return bool(found.status == 0 and -found.fun >= least)


@dataclass(frozen=True, eq=False)
class Remainders:
    """The inputs that equalities decide: their values are offsets - slopes @ values."""

    linear: Linear
    taken: list[int]  # among the constraints' own inputs
    offsets: Array
    slopes: Array

    @property
    def columns(self) -> list[int]:
        return [self.linear.columns[i] for i in self.taken]

    def half_spaces(self, dimension: int) -> tuple[Array, Array]:
        """Rows of weights @ unit <= limits, in the inputs that no equality decides.

        They are the inequalities, and the decided inputs' ranges, that are linear in those units.
        """
        linear, (low, high) = self.linear, _ends(self.linear.specs)
        own, start = np.eye(len(low)), np.zeros(len(low))  # values = start + own @ the others
        own[self.taken], start[self.taken] = -self.slopes, self.offsets
        sums = np.vstack([linear.weights[~linear.equal], np.eye(len(low))[self.taken]])
        lower, upper = (
            np.append(limit[~linear.equal], end[self.taken]) - sums @ (start + own @ low)
            for limit, end in ((linear.lower, low), (linear.upper, high))
        )
        bent = [bool(spec.count) or spec.scale == "log" for spec in linear.specs]
        weights = np.zeros((len(sums), dimension))
        weights[:, linear.columns] = sums @ own * (high - low)
        straight = np.tile(~(sums @ own)[:, bent].any(axis=1), 2)
        limits = np.concatenate([upper, -lower])
        kept = straight & np.isfinite(limits)
        return np.delete(np.vstack([weights, -weights])[kept], self.columns, axis=1), limits[kept]

    def fill(self, points: Array) -> Array:
        """In place."""
        if self.taken:
            values = self.offsets[:, None] - self.slopes @ self.linear.values(points)
            for i, row in zip(self.taken, values, strict=True):
                points[:, self.linear.columns[i]] = self.linear.specs[i].to_unit(row)
        return points


def quoted(titles: Sequence[str]) -> str:
    return listing(f'"{title}"' for title in titles)


def _ends(specs: Sequence[Input]) -> Array:
    """A row of the inputs' least values, and one of their greatest."""
    values = [np.array(spec.choices or (spec.min, spec.max), float) for spec in specs]
    return np.array([(one.min(), one.max()) for one in values]).reshape(-1, 2).T


def _rank(matrix: Array) -> int:
    return int(np.linalg.matrix_rank(matrix, tol=1e-10)) if matrix.size else 0
