"""What was measured: z = M y + e."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from nroy.arrays import Array
from nroy.errors import InputError, listing
from nroy.problem.distribution_columns import DISTRIBUTION_COLUMNS, read_results
from nroy.problem.distributions import Result
from nroy.problem.inputs import Space
from nroy.problem.matrices import covariance_matrix, named_matrix
from nroy.problem.optional_columns import at_odds, optional_numbers, optional_text, with_settings
from nroy.tables import Table

COLUMNS = (
    *("output", "name", "value", "sd", "variance", "err_lo", "err_hi", "min", "max"),
    *DISTRIBUTION_COLUMNS,
)
MOST_OBSERVATIONS = 5_000
EVERY = slice(None)
_SDS_AT_ODDS = 0.05  # a relative gap between a stated sd and that of the covariance matrix


@dataclass(frozen=True, order=True)
class Quantity:
    """An output at one setting of the controls, given by their unit coordinates."""

    output: str
    controls: tuple[float, ...] = ()


@dataclass(frozen=True, eq=False)
class Observations:
    """A value is an interval whose ends are equal. An open end is infinite.

    An error that is not normal has the bars of a normal one that rules out the same values at 3 sd.
    """

    names: tuple[str, ...]
    lower: Array
    upper: Array
    bar_below: Array  # as `sd_below`, but it may be NaN where the error is not normal
    bar_above: Array
    covariance: Array  # with the mean of the two error bars
    quantities: tuple[Quantity, ...]
    incidence: Array  # a row for each observation, a column for each quantity
    not_normal: Mapping[int, Result] = field(default_factory=dict)  # by row

    @classmethod
    def none(cls) -> "Observations":
        empty, square = np.empty(0), np.empty((0, 0))
        return cls((), empty, empty, empty, empty, square, (), square)

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def sd_below(self) -> Array:
        """The error bar below the value."""
        return self._completed(self.bar_below, 0)

    @cached_property
    def sd_above(self) -> Array:
        return self._completed(self.bar_above, 1)

    def _completed(self, bars: Array, side: int) -> Array:
        """Only when they are wanted, since that takes SciPy."""
        bars = bars.copy()
        for row in np.flatnonzero(np.isnan(bars)).tolist():
            bars[row] = self.not_normal[row].bars[side]
        return bars

    @cached_property
    def outputs(self) -> list[str]:
        return list(dict.fromkeys(quantity.output for quantity in self.quantities))

    @property
    def is_interval(self) -> Array:
        interval: Array = self.lower < self.upper
        return interval

    @property
    def centres(self) -> Array:
        """The value, the middle of the interval, or the one limit."""
        lower = np.where(np.isfinite(self.lower), self.lower, self.upper)
        centres: Array = (lower + np.where(np.isfinite(self.upper), self.upper, lower)) / 2
        return centres

    def residual(self, predicted: Array, rows: int | slice = EVERY) -> Array:
        """z less the prediction or, for an interval, the way to it. The last axis is `rows`."""
        return np.asarray(np.clip(predicted, self.lower[rows], self.upper[rows]) - predicted)

    def facing_sd(self, residual: Array, rows: int | slice = EVERY) -> Array:
        """The error bar that faces the prediction."""
        below, above = self.sd_below[rows], self.sd_above[rows]
        return np.asarray(below if np.all(below == above) else np.where(residual > 0, below, above))

    @cached_property
    def rounding(self) -> Array:
        """A further sd, so that rounding error alone never misses an exact observation."""
        return np.asarray(1e-13 * np.abs(self.centres) + 1e-150)

    def outputs_of(self, row: int) -> list[str]:
        return [self.quantities[column].output for column in np.flatnonzero(self.incidence[row])]

    def _direct(self) -> Iterator[tuple[int, str, float]]:
        """The row, the output and its weight, of each observation of one output alone."""
        for row in range(len(self)):
            if len(outputs := self.outputs_of(row)) == 1:
                yield row, outputs[0], self.incidence[row].sum()

    @cached_property
    def direct_centres(self) -> dict[str, tuple[float, ...]]:
        """The centres of the observations that are of one output alone, by that output."""
        found: dict[str, tuple[float, ...]] = {}
        centres = self.centres
        for row, output, weight in self._direct():
            found[output] = (*found.get(output, ()), centres[row] / weight)
        return found

    @cached_property
    def direct_ranges(self) -> dict[str, list[tuple[float, float]]]:
        """As `direct_centres`, but the limits of each, or its value give or take one sd."""
        found: dict[str, list[tuple[float, float]]] = {}
        ends = np.column_stack([self.lower - self.sd_below, self.upper + self.sd_above])
        for row, output, weight in self._direct():
            least, most = sorted(ends[row] / weight)
            found.setdefault(output, []).append((least, most))
        return found

    def direct_values(self) -> dict[str, float]:
        """The observed value of each output that is itself observed, at least between limits."""
        values: dict[str, list[float]] = {}
        centres = self.centres
        for row, output, weight in self._direct():
            if np.isfinite(self.upper[row] - self.lower[row]):
                values.setdefault(output, []).append(centres[row] / weight)
        return {name: float(np.mean(seen)) for name, seen in values.items()}

    def on_outputs(self, outputs: list[str]) -> Array:
        """The incidence matrix with a column for each of `outputs`, whatever its controls."""
        matrix = np.zeros((len(self), len(outputs)))
        position = {name: column for column, name in enumerate(outputs)}
        for column, quantity in enumerate(self.quantities):
            matrix[:, position[quantity.output]] += self.incidence[:, column]
        return matrix

    def only(self, rows: Iterable[int]) -> "Observations":
        kept = np.fromiter(rows, int)
        columns = np.flatnonzero(self.incidence[kept].any(axis=0))
        return Observations(
            tuple(self.names[row] for row in kept),
            self.lower[kept],
            self.upper[kept],
            self.bar_below[kept],
            self.bar_above[kept],
            self.covariance[np.ix_(kept, kept)],
            tuple(self.quantities[column] for column in columns),
            self.incidence[np.ix_(kept, columns)],
            {k: self.not_normal[row] for k, row in enumerate(kept) if row in self.not_normal},
        )

    def exact_among_others(self) -> str | None:
        """A caution on an sd of 0 beside others, such as the square root of a count gives."""
        values, sd = ~self.is_interval, self.sd_below + self.sd_above
        if not (exact := values & (sd == 0)).any() or not sd[values].any():
            return None
        return (
            f"The sd of {listing(np.array(self.names)[exact])} is 0, unlike the others, so it "
            "must be met exactly. For counts, give the distribution poisson or negative_binomial."
        )


def control_settings(table: Table, space: Space) -> list[tuple[float, ...]]:
    """Each row's own setting of the controls, which default to `observed_at`."""
    if not space.controls:
        return [()] * len(table)
    controls = Space({name: space.inputs[name] for name in space.controls})
    return [tuple(row) for row in controls.read(table, controls_optional=True).tolist()]


def observation_names(table: Table, space: Space) -> list[str]:
    """The `name` column, or else the output, with the controls and a count where it repeats."""
    table.require(["output"])
    if len(table) > MOST_OBSERVATIONS:
        raise InputError(
            f"{table.source}: the limit is {MOST_OBSERVATIONS} observations. Bin them."
        )
    given, labels = optional_text(table, "name"), with_settings(table, space.controls)
    names: dict[str, None] = {}
    for row, output in enumerate(table.text("output")):
        if not output:
            raise InputError(f"{table.place(row)}: output is empty. Name what was observed.")
        if given[row] in names:
            raise InputError(f'{table.place(row)}: the name "{given[row]}" is taken. Change it.')
        name = stem = given[row] or output
        if name in names:
            name = stem = labels[row]
        count = 1
        while name in names:
            count += 1
            name = f"{stem} #{count}"
        names[name] = None
    return list(names)


def read_observations(
    table: Table, space: Space, covariance: Table | None = None, incidence: Table | None = None
) -> Observations:
    names = observation_names(table, space)
    lower, upper = _limits(table, names)
    below, above = _error_bars(table, names)
    matrix = np.diag(np.nan_to_num((below + above) / 2) ** 2)
    not_normal = read_results(table, lower, upper, below, above)
    for row, result in not_normal.items():
        lower[row] = upper[row] = result.value
        below[row] = above[row] = 0.0
        matrix[row, row] = result.distribution.variance(result.value)
    if covariance is not None:
        stated = covariance_matrix(covariance, names)
        rows = np.array([names.index(name) for name in stated.index])
        for row in sorted(not_normal.keys() & set(rows))[:1]:
            raise InputError(
                f"{covariance.source}: {names[row]} has an error that is not normal, which cannot "
                "be correlated. Leave it out, and state what it shares as a discrepancy."
            )
        sd = np.sqrt(stated.to_numpy().diagonal())
        for i in np.flatnonzero(np.abs((below + above)[rows] / 2 - sd) > _SDS_AT_ODDS * sd)[:1]:
            raise InputError(
                f"{table.place(rows[i])}: the sd of {names[rows[i]]} is not the {sd[i]:g} that "
                f"{covariance.source} gives it. Correct either, or leave the sd empty."
            )
        matrix[np.ix_(rows, rows)] = stated.to_numpy()
        symmetric = ~(np.abs(below - above)[rows] > 0)
        below[rows[symmetric]] = above[rows[symmetric]] = sd[symmetric]
    for row in np.flatnonzero(np.isnan(below) & (lower == upper))[:1]:
        raise InputError(
            f"{table.place(row)}: {names[row]} has a value but no error. Give sd (0 if it is "
            "exact), or err_lo and err_hi, or the distribution of a count."
        )
    quantities, weights = _incidence(table, names, space, incidence)
    below, above = np.nan_to_num(below), np.nan_to_num(above)
    below[list(not_normal)] = above[list(not_normal)] = np.nan
    return Observations(
        tuple(names), lower, upper, below, above, matrix, quantities, weights, not_normal
    )


def _refuse(table: Table, names: list[str], faults: list[tuple[Array, str]]) -> None:
    for wrong, message in faults:
        for row in np.flatnonzero(wrong)[:1]:
            raise InputError(f"{table.place(row)}: {names[row]} {message}.")


def _limits(table: Table, names: list[str]) -> tuple[Array, Array]:
    value, low, high = (optional_numbers(table, name) for name in ("value", "min", "max"))
    limited = np.isfinite(low) | np.isfinite(high)
    faults = [
        (~np.isfinite(value) & ~limited, "has no value. Give value and sd, or min or max"),
        (np.isfinite(value) & limited, "has both a value and a limit. Keep one of them"),
        ((low == np.inf) | (high == -np.inf), "has a limit that nothing can meet. Correct it"),
        (low > high, "has min above max. Swap them"),
    ]
    _refuse(table, names, faults)
    lower = np.where(limited, np.where(np.isfinite(low), low, -np.inf), value)
    return lower, np.where(limited, np.where(np.isfinite(high), high, np.inf), value)


def _error_bars(table: Table, names: list[str]) -> tuple[Array, Array]:
    errors = {
        name: optional_numbers(table, name) for name in ("sd", "variance", "err_lo", "err_hi")
    }
    sd, variance, below, above = errors.values()
    faults = [
        ((values < 0) | np.isinf(values), f"has a negative or infinite {name}. Correct it")
        for name, values in errors.items()
    ]
    faults += [
        (np.isnan(below) != np.isnan(above), "has one of err_lo and err_hi. Give both"),
        (
            (sd < 0.9 * np.minimum(below, above)) | (sd > 1.1 * np.maximum(below, above)),
            "has sd at odds with err_lo and err_hi. Keep one kind",
        ),
        (at_odds(sd, variance), "has sd and variance at odds. Keep one"),
    ]
    _refuse(table, names, faults)
    sd = np.where(np.isnan(sd), np.sqrt(variance), sd)
    return np.where(np.isnan(below), sd, below), np.where(np.isnan(above), sd, above)


def _incidence(
    table: Table, names: list[str], space: Space, incidence: Table | None
) -> tuple[tuple[Quantity, ...], Array]:
    """An observation that has no row in the incidence table is of the output that it names."""
    outputs = table.text("output")
    stated = {}
    if incidence is not None:
        matrix = named_matrix(incidence, {*names, *outputs}, empty=0.0)
        for position, (name, weights) in enumerate(matrix.iterrows()):
            stated[name] = weights[weights != 0].to_dict()
            if not stated[name]:
                raise InputError(f"{incidence.place(position)}: {name} has no weights. Give one.")
    columns: dict[Quantity, int] = {}
    entries = [
        (row, columns.setdefault(Quantity(output, controls), len(columns)), weight)
        for row, controls in enumerate(control_settings(table, space))
        for output, weight in stated.get(
            names[row], stated.get(outputs[row], {outputs[row]: 1.0})
        ).items()
    ]
    result = np.zeros((len(names), len(columns)))
    for row, column, weight in entries:
        result[row, column] = weight
    return tuple(columns), result
