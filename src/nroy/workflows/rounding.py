"""Numbers and inputs that are the same but for the digits with which a table shows them."""

import math
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from nroy.arrays import Array
from nroy.storage.ledger import Run
from nroy.workflows.workspace import Workspace

_FURTHEST = 0.02
"""The mean share of the ranges by which rounding may move a run that has no id."""


def _last_digit(shown: float) -> float:
    """The place value of the last digit that is not 0."""
    return 10.0 ** int(Decimal(repr(shown)).normalize().as_tuple().exponent)


def rounding_explains(exact: Array, shown: float) -> Array:
    """Whether `shown` is `exact` rounded, cut off at its last digit, or in single precision."""
    step, gap = _last_digit(float(shown)), np.abs(exact - shown)
    cut_off = (np.abs(exact) >= abs(shown)) & (gap < 0.9999 * step)
    return np.asarray(cut_off | (gap <= max(0.5001 * step, 2e-7 * abs(shown))))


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


def _inputs(workspace: Workspace, values: Sequence[dict[str, Any]]) -> dict[str, list[Any]]:
    specs = workspace.settings.inputs.items()
    return {name: [one.get(name, spec.default) for one in values] for name, spec in specs}


def place_keys(workspace: Workspace, runs: Sequence[Run]) -> list[tuple[float, ...]]:
    """Equal for runs at the same level and inputs, whatever the inputs' units or offsets."""
    columns = _inputs(workspace, [run.values for run in runs])
    unit = [workspace.settings.inputs[name].to_unit(cells) for name, cells in columns.items()]
    levels = [workspace.level_of(run) if workspace.settings.levels else 0 for run in runs]
    with np.errstate(over="ignore"):
        return list(map(tuple, np.column_stack([levels, *unit]).round(10).tolist()))


class Designed:
    """The runs that nroy proposed, to be found from their rounded inputs."""

    def __init__(self, workspace: Workspace, runs: Sequence[Run]) -> None:
        self._workspace, specs = workspace, workspace.settings.inputs
        self._ranged = {name: spec for name, spec in specs.items() if not spec.choices}
        self._discrete = [0, *(k for k, spec in enumerate(specs.values(), 1) if spec.choices)]
        self._ids = [run.id for run in runs]
        columns = _inputs(workspace, [run.values | run.designed for run in runs])
        self._exact = {
            name: np.array([v if isinstance(v, int | float) else np.nan for v in columns[name]])
            for name in self._ranged
        }
        groups = defaultdict(list)
        for row, key in enumerate(place_keys(workspace, runs)):
            groups[tuple(key[k] for k in self._discrete)].append(row)
        self._groups = {key: np.array(rows) for key, rows in groups.items()}

    def near(self, shown: Run) -> list[str]:
        """The ids of those whose inputs round to the given ones, nearest first."""
        if not self._ids or not self._ranged:
            return []
        rows = self._groups.get(self._setting(shown), np.empty(0, int))
        for name, exact in self._exact.items():
            if len(rows := rows[rounding_explains(exact[rows], shown.values[name])]) == 0:
                return []
        gaps = np.mean(
            [
                np.abs(spec.to_unit(self._exact[name][rows]) - spec.to_unit([shown.values[name]]))
                for name, spec in self._ranged.items()
            ],
            axis=0,
        )
        order = np.argsort(gaps, kind="stable")
        return [self._ids[row] for row in rows[order[gaps[order] <= _FURTHEST]]]

    def _setting(self, run: Run) -> tuple[float, ...]:
        specs = self._workspace.settings.inputs.items()
        choices = [spec.to_unit([run.values[name]])[0] for name, spec in specs if spec.choices]
        return self._workspace.level_of(run), *np.round(choices, 10).tolist()
