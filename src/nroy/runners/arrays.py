"""Checks the curves and fields that a simulator returned. A worker needs no NumPy for it."""

import math
from collections.abc import Collection, Mapping
from typing import Any, TypeAlias

Form: TypeAlias = Mapping[str, Any]
"""A curve's `points`, as pairs of a name and an x, or a field's `shape`. Either may be empty."""


class MisshapenError(Exception):
    """The message completes "The simulator gave ..."."""


def forms_of(wanted: Collection[str]) -> dict[str, Form]:
    """Outputs may be wanted as a dict, with a form for each that is not one number."""
    return {k: form for k, form in wanted.items() if form} if isinstance(wanted, Mapping) else {}


def array_names(wanted: Collection[str]) -> list[str]:
    return [name + ending for name in forms_of(wanted) for ending in ("", "_sd")]


def by_run(value: Any, count: int) -> list[Any]:
    """A batch's curves or fields, which have the runs first. Empty if they do not.

    In a dict of a curve's x, values and sds, the x or the sds may be one row for all the runs.
    """
    value = as_lists(value)
    if not isinstance(value, dict):
        return value if _has_rows(value, count) else []
    if not _has_rows(value.get("value"), count):
        return []
    columns = {key: one if _has_rows(one, count) else [one] * count for key, one in value.items()}
    return [{key: rows[run] for key, rows in columns.items()} for run in range(count)]


def _has_rows(value: Any, count: int) -> bool:
    rows = isinstance(value, list) and len(value) == count
    return rows and all(row is None or isinstance(row, list | dict) for row in value)


def as_lists(value: Any) -> Any:
    """Arrays of NumPy, pandas and xarray as JSON holds them. A masked value becomes None."""
    if hasattr(value, "dims") or (hasattr(value, "to_numpy") and not hasattr(value, "columns")):
        value = value.to_numpy()
    if hasattr(value, "tolist"):
        plain = getattr(getattr(value, "dtype", None), "kind", "O") in "fiu"
        return value.tolist() if plain else as_lists(value.tolist())
    if hasattr(value, "items"):
        return {str(key): as_lists(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple | range):
        return [as_lists(entry) for entry in value]
    return value if value is None or isinstance(value, str | int | float) else repr(value)[:60]


def curve_values(name: str, value: Any, form: Form) -> dict[str, float | None]:
    """A column for each of its points, and for each stated sd."""
    parts = value if isinstance(value, dict) else {"value": value}
    if "value" not in parts or parts.keys() - {"x", "value", "sd"}:
        raise MisshapenError(f"the keys {', '.join(parts):.60} for {name}, not x, value and sd")
    if "x" not in parts and not form["points"]:
        raise MisshapenError(
            f'no x for the curve {name}. State them under [curves.{name}], or return {{"x": ..., '
            '"value": ...}'
        )
    names = [point for point, _ in form["points"]]
    if "x" in parts:
        places, stated = _row(name, "x", parts["x"]), {f"{x:.12g}": k for k, x in form["points"]}
        if None in places:
            raise MisshapenError(f"an x for {name} that is not finite")
        names = [
            stated.get(at, f"{name}@{at}") for at in (f"{(x or 0) + 0.0:.12g}" for x in places)
        ]
        if len(set(names)) < len(names):
            raise MisshapenError(f"the same x twice for {name}")
    values, sds = _row(name, "values", parts["value"]), parts.get("sd")
    sds = _row(name, "sds", sds if isinstance(sds, list) else [sds] * len(names))
    for what, row in (("values", values), ("sds", sds)):
        if len(row) != len(names):
            raise MisshapenError(f"{len(row)} {what} for {name}, which has {len(names)} x")
    if any(sd < 0 for sd in filter(None, sds)):
        raise MisshapenError(f"a negative sd for {name}")
    errors = {f"{point}_sd": sd for point, sd in zip(names, sds, strict=True) if sd is not None}
    return dict(zip(names, values, strict=True)) | errors


def field_values(name: str, value: Any, form: Form) -> Any:
    """Nested lists of numbers and None, or None if no cell has a value."""
    shape, inner = list[int](), value
    while isinstance(inner, list) and inner:
        shape, inner = [*shape, len(inner)], inner[0]
    if not shape or [n for n in shape if n > 1] != [n for n in form["shape"] or shape if n > 1]:
        wanted = f"the shape {tuple(form['shape'])}" if form["shape"] else "cells"
        raise MisshapenError(f"the shape {tuple(shape)} for {name}, which has {wanted}")
    rows: list[list[float | None]] = []

    def checked(part: Any, sizes: list[int]) -> Any:
        if not isinstance(part, list) or len(part) != sizes[0]:
            raise MisshapenError(f"rows of different lengths for {name}")
        if sizes[1:]:
            return [checked(one, sizes[1:]) for one in part]
        rows.append(_row(name, "cells", part))
        return rows[-1]

    cells = checked(value, shape)
    return cells if any(cell is not None for row in rows for cell in row) else None


def _row(name: str, what: str, row: Any) -> list[float | None]:
    if not isinstance(row, list) or not all(
        one is None or type(one) in (int, float) for one in row
    ):
        raise MisshapenError(f"{row!r:.60} for the {what} of {name}, which is no array of numbers")
    return [
        float(one) if one is not None and abs(one) < 1e308 and not math.isnan(one) else None
        for one in row
    ]
