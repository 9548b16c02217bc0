"""Numbers and inputs that are the same but for the digits with which a table shows them."""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from nroy.arrays import Array
from nroy.study.storage.ledger import Run
from nroy.study.workspace import Workspace

Place: TypeAlias = tuple[float, ...]

_FURTHEST = 0.02
"""The mean share of the ranges by which rounding may move a run that has no id."""


def _last_digit(shown: float) -> float:
    """The place value of the last digit that is not 0."""
    return 10.0 ** int(Decimal(repr(shown)).normalize().as_tuple().exponent)


def rounding_explains(exact: Array, shown: Sequence[float]) -> Array:
    """For each row of `exact`, whether `shown` is it rounded, cut off, or in single precision."""
    step = np.array([_last_digit(float(value)) for value in shown])
    gap, size = np.abs(exact - shown), np.abs(shown)
    cut_off = (np.abs(exact) >= size) & (gap < 0.9999 * step)
    return np.asarray((cut_off | (gap <= np.maximum(0.5001 * step, 2e-7 * size))).all(axis=-1))


def same_number(one: Any, other: Any) -> bool:
    """Whether either cell is the other, saved again with three digits or more."""
    try:
        one, other = float(one), float(other)
    except ValueError:
        return str(one) == str(other)
    if not (math.isfinite(one) and math.isfinite(other)):
        return True  # what is not finite is missing, and contradicts nothing
    # pandas reads 17 digits, and counts the zeros with which a small number starts.
    if math.isclose(one, other, rel_tol=1e-12 if abs(one) < 1 else 1e-14):
        return True
    whole = max(1.0, 1e-5 * abs(one))  # 1200 is a count, not 1203 rounded
    step = min(max(_last_digit(one), _last_digit(other)), whole, 0.01 * abs(one))
    return bool(abs(one - other) <= 0.5001 * step)


def _places(workspace: Workspace, runs: Sequence[Run], values: Sequence[dict[str, Any]]) -> Array:
    """A row for each run: its level, and then the unit coordinates of its `values`."""
    levels = [workspace.level_of(run) if workspace.settings.levels else 0 for run in runs]
    specs = workspace.settings.inputs.items()
    unit = [spec.to_unit([one.get(name, spec.default) for one in values]) for name, spec in specs]
    with np.errstate(over="ignore"):
        return np.column_stack([levels, *unit]).round(10)


def place_keys(workspace: Workspace, runs: Sequence[Run]) -> list[Place]:
    """Equal for runs at the same level and inputs, whatever the inputs' units or offsets."""
    return list(map(tuple, _places(workspace, runs, [run.values for run in runs]).tolist()))


class Designed:
    """The runs that nroy proposed, to be found from their rounded inputs."""

    def __init__(self, workspace: Workspace, runs: Sequence[Run]) -> None:
        ranged = {name: s for name, s in workspace.settings.inputs.items() if not s.choices}
        values = [run.values | run.designed for run in runs]
        self._ids, self._names = [run.id for run in runs], list(ranged)
        self._places = _places(workspace, runs, values)
        self._continuous = np.array([False, *workspace.space.continuous])
        cells = [[one.get(name, spec.default) for name, spec in ranged.items()] for one in values]
        self._exact = pd.DataFrame(cells).apply(pd.to_numeric, errors="coerce").to_numpy(float)

    def near(self, values: dict[str, Any], place: Place) -> list[str]:
        """The ids of those at the same level whose inputs round to `values`, nearest first."""
        if not self._exact.size:
            return []
        shown = [values[name] for name in self._names]
        rows = np.flatnonzero(rounding_explains(self._exact[:, :1], shown[:1]))  # a quick sieve
        rows = rows[rounding_explains(self._exact[rows], shown)]
        gaps = np.abs(self._places[rows] - place)
        distance = gaps[:, self._continuous].mean(axis=1)
        fitting = (distance <= _FURTHEST) & (gaps[:, ~self._continuous] == 0).all(axis=1)
        return [self._ids[row] for row in rows[fitting][distance[fitting].argsort(kind="stable")]]
