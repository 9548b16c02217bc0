"""Tables with a row for each run and x, and a column for each curve."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nroy.arrays import Array
from nroy.emulators.transforms import TRANSFORMS
from nroy.errors import InputError
from nroy.problem.settings import Settings
from nroy.problem.statement import Problem
from nroy.tables import Table

_IDS = {"run", "id", "run_id", "name", "seed", "member", "replicate", "rep", "realisation"}
_IDS |= {"realization", "state", "level"}


class Gathered(NamedTuple):
    """A table with a row for each run, and each run's samples, as further columns."""

    table: Table
    samples: list[dict[str, Any]]


def long_curves(settings: Settings, table: Table) -> list[str]:
    """Those that the table has in long form."""
    found = [curve for curve in settings.all_curves.grids if curve in table]
    if "x" in table and "x" not in settings.inputs:
        return found
    if curve := next((curve for curve in found if curve in settings.curves), ""):
        cause = "x is one of the inputs" if "x" in settings.inputs else "there is no column x"
        raise InputError(
            f"{table.source}: {curve} is a curve, but {cause}. Give a row for each run and x, or "
            f"else a column for each point, named as {curve}@1.5."
        )
    return []


def gathered(problem: Problem, table: Table) -> Gathered:
    """Rows that share a level, inputs and any id or seed are one run."""
    settings = problem.settings
    if not (curves := long_curves(settings, table)):
        return Gathered(table, [{}] * len(table))
    ids = [name for name in table.columns if name.casefold() in _IDS]
    keys = [table.text(name) for name in ids]
    for name, spec in settings.inputs.items():
        if name in table:
            keys.append(
                table.text(name) if spec.choices else _keys(table.numbers(name, missing=True))
            )
    groups: dict[tuple[str, ...], list[int]] = {}
    for row in range(len(table)):
        groups.setdefault(tuple(cells[row] for cells in keys), []).append(row)
    runs, x = list(groups.values()), table.numbers("x", missing=True)
    samples: list[dict[str, Any]] = [{} for _ in runs]
    for curve in curves:
        y, sd = _checked(settings, table, curve, x)
        for rows, own in zip(runs, samples, strict=True):
            for row in (row for row in rows if np.isfinite(y[row])):
                if (name := settings.all_curves.name(curve, x[row])) in own:
                    raise InputError(
                        f"{table.place(row)}: {curve} has x = {x[row]:g} twice at these inputs. If "
                        "they are replicates, tell them apart in a column named run or seed."
                    )
                own[name] = float(y[row])
                if np.isfinite(sd[row]):
                    own[f"{name}_sd"] = float(sd[row])
    along = {"x", *curves, *(f"{curve}_sd" for curve in curves)}
    heads = table.take([rows[0] for rows in runs], without=along)
    for name in (name for name in heads.columns if name not in (*ids, *settings.inputs)):
        heads = _with_one_value(problem, table, heads, runs, name)
    return Gathered(heads, samples)


def _keys(values: Array) -> list[str]:
    return [f"{value + 0.0:.12g}" for value in values]


def _checked(settings: Settings, table: Table, curve: str, x: Array) -> tuple[Array, Array]:
    y, errors = table.numbers(curve, missing=True), f"{curve}_sd"
    sd = table.numbers(errors, missing=True) if errors in table else np.full(len(y), np.nan)
    stated = settings.all_curves.point(curve, 0.0).transform
    y, transform = np.where(settings.runs.is_result(y), y, np.nan), TRANSFORMS[stated]
    faults = [
        (~np.isfinite(x), f"{curve} has a value, but x is empty. Fill it in"),
        (sd < 0, f"{errors} is negative. Correct the value"),
        (
            ~transform.takes(y),
            f'the transform "{stated}" of {curve} needs values {transform.needs}. Correct the '
            "value, empty it, or change the transform",
        ),
    ]
    for wrong, message in faults:
        if (rows := wrong & np.isfinite(y)).any():
            raise InputError(f"{table.place(int(rows.argmax()))}: {message}.")
    return y, sd


def _with_one_value(
    problem: Problem, table: Table, heads: Table, runs: list[list[int]], name: str
) -> Table:
    """Another column may be filled in any of a run's rows. One that varies along x is dropped."""
    cells, chosen = table.text(name), []
    for rows in runs:
        filled = {cells[row]: row for row in rows if cells[row] not in ("", "nan", "NaN", "NA")}
        if len(filled) > 1 and name.removesuffix("_sd") in problem.outputs:
            raise InputError(
                f"{table.place(list(filled.values())[1])}: {name} differs between the rows of one "
                "run. Give it once, or declare it under [curves]."
            )
        if len(filled) > 1:
            note = f"{table.source}: left out {name}, which varies along x and is not a curve."
            return replace(heads.take(range(len(heads)), {name}), notes=(*heads.notes, note))
        chosen.append(next(iter(filled.values()), rows[0]))
    if chosen == [rows[0] for rows in runs]:
        return heads
    return heads.with_column(name, [cells[row] for row in chosen])
