"""Measurements that could be made: z = M y + e, with z not yet known."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nroy.arrays import Array
from nroy.errors import InputError, suggestion
from nroy.problem.distribution_columns import DISTRIBUTION_COLUMNS, read_distributions
from nroy.problem.distributions import Distribution
from nroy.problem.domain import PRINTED
from nroy.problem.inputs import Space
from nroy.problem.observations import Quantity, control_settings
from nroy.problem.optional_columns import at_odds, optional_numbers, optional_text, with_settings
from nroy.tables import Table
from nroy.tables.headers import folded

COLUMNS = (
    "output",
    "name",
    "sd",
    "variance",
    "discrepancy",
    "cost",
    "group",
    *DISTRIBUTION_COLUMNS,
)
MOST_CANDIDATES = 5_000

Terms = tuple[tuple[Quantity, float], ...]
"""What one row measures: a weighted sum of quantities."""


@dataclass(frozen=True, eq=False)
class Candidates:
    """Each row is a measurement. An experiment is a group of rows, or a row with no group."""

    names: tuple[str, ...]
    terms: tuple[Terms, ...]
    sd: Array
    discrepancy: Array  # an sd, further to the study's own components
    experiments: dict[str, list[int]]  # the rows of each
    costs: Array | None  # of each experiment
    not_normal: dict[int, Distribution]  # by row; these have an sd of 0

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def quantities(self) -> list[Quantity]:
        return sorted({quantity for terms in self.terms for quantity, _ in terms})

    @cached_property
    def outputs(self) -> list[str]:
        return list(dict.fromkeys(quantity.output for quantity in self.quantities))

    @cached_property
    def groups(self) -> list[list[int]]:
        return list(self.experiments.values())


def read_candidates(table: Table, space: Space, outputs: Collection[str]) -> Candidates:
    """`outputs` are those that can be emulated. A column named after one holds weights on it."""
    table.require(
        ["output"] if "variance" in table or "distribution" in table else ["output", "sd"]
    )
    if not len(table):
        raise InputError(f"{table.source} has no rows. List the measurements that could be made.")
    names = _names(table, space)
    terms = _terms(table, space, outputs)
    experiments = _experiments(table, names)
    discrepancy = np.nan_to_num(_amounts(table, "discrepancy"))
    sd, not_normal = _errors(table)
    return Candidates(
        names, terms, sd, discrepancy, experiments, _costs(table, experiments), not_normal
    )


def _amounts(table: Table, column: str) -> Array:
    """NaN where the cell is empty."""
    values = optional_numbers(table, column)
    for row in np.flatnonzero((values < 0) | np.isinf(values))[:1]:
        raise InputError(
            f"{table.place(row)}: {column} is {values[row]:g}. Give a finite number, 0 or more."
        )
    return values


def _errors(table: Table) -> tuple[Array, dict[int, Distribution]]:
    sd, variance = _amounts(table, "sd"), _amounts(table, "variance")
    for row in np.flatnonzero(at_odds(sd, variance))[:1]:
        raise InputError(f"{table.place(row)}: sd and variance are at odds. Keep one of them.")
    sd = np.where(np.isnan(sd), np.sqrt(variance), sd)
    not_normal = read_distributions(table, sd)
    sd[[*not_normal]] = 0.0
    for row in np.flatnonzero(np.isnan(sd))[:1]:
        raise InputError(
            f"{table.place(row)}: sd is empty. Give the error that the measurement would have."
        )
    return sd, not_normal


def _names(table: Table, space: Space) -> tuple[str, ...]:
    """The `name` column, or else the output with its controls, and a count where that repeats."""
    given = optional_text(table, "name")
    stems = with_settings(table, space.controls)
    names: dict[str, None] = {}
    taken, seen = set(given), Counter[str]()
    for row, output in enumerate(table.text("output")):
        if not output:
            raise InputError(f"{table.place(row)}: output is empty. Name what would be measured.")
        if given[row] in names:
            raise InputError(f'{table.place(row)}: the name "{given[row]}" is taken. Change it.')
        stem = stems[row]
        name = given[row] or stem
        while not given[row] and (name in names or name in taken):
            seen[stem] += 1
            name = f"{stem} #{seen[stem] + 1}"
        names[name] = None
    return tuple(names)


def _terms(table: Table, space: Space, outputs: Collection[str]) -> tuple[Terms, ...]:
    weights = {
        name: np.nan_to_num(table.numbers(name, missing=True), posinf=np.inf, neginf=-np.inf)
        for name in sorted(table.columns)
        if name in outputs and name not in COLUMNS
    }
    found = []
    rows = zip(table.text("output"), control_settings(table, space), strict=True)
    for row, (output, setting) in enumerate(rows):
        place = table.place(row)
        stated = {name: float(column[row]) for name, column in weights.items() if column[row]}
        if np.isinf(list(stated.values())).any():
            raise InputError(f"{place}: a weight is infinite. Correct it.")
        if stated and output in outputs:
            raise InputError(
                f"{place}: {output} is an output, but the row also has a weight on "
                f"{next(iter(stated))}. Name the combination otherwise, or remove the weight."
            )
        if not stated and output not in outputs:
            raise InputError(
                f'{place}: there is no output "{output}", and the row has no weights on others. '
                f"{suggestion(output, outputs)}"
            )
        for control, unit in zip(space.controls, setting, strict=True):
            if abs(unit - 0.5) > 0.5 + PRINTED:
                raise InputError(
                    f"{place}: {control} is outside its range, where nothing is "
                    "emulated. Correct it, or widen the range and make runs there."
                )
        found.append(tuple((Quantity(k, setting), w) for k, w in (stated or {output: 1.0}).items()))
    return tuple(found)


def _experiments(table: Table, names: tuple[str, ...]) -> dict[str, list[int]]:
    spellings: dict[str, str] = {}
    groups = [spellings.setdefault(folded(group), group) for group in optional_text(table, "group")]
    experiments: dict[str, list[int]] = {}
    for row, (name, group) in enumerate(zip(names, groups, strict=True)):
        if not group and name in groups:
            raise InputError(
                f'{table.place(row)}: "{name}" also names a group that this row is not in. '
                "Rename either."
            )
        experiments.setdefault(group or name, []).append(row)
    return experiments


def _costs(table: Table, experiments: dict[str, list[int]]) -> Array | None:
    """A group costs the sum of its rows, of which some may be empty."""
    costs = _amounts(table, "cost")
    if np.isnan(costs).all():
        return None
    for name, rows in experiments.items():
        if np.isnan(costs[rows]).all():
            raise InputError(
                f"{table.place(rows[0])}: {name} has no cost, but others do. Give it one."
            )
    return np.array([np.nansum(costs[rows]) for rows in experiments.values()])
