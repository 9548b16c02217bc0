"""Numbers and inputs that are the same but for the digits with which a table shows them."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from nroy.arrays import Array, row_groups
from nroy.study.storage.ledger import Run
from nroy.study.workspace import Workspace
from nroy.tables.cells import last_digit

Place: TypeAlias = tuple[float, ...]

_FURTHEST = 0.02
"""The mean share of the ranges by which rounding may move a run that has no id."""

COINCIDENCE = 0.02
"""Rows are taken for known runs only if chance would bring them as near less often."""


def _steps(shown: Array, own: Array) -> Array:
    """Each cell's `own` last digit, unless its column shows more: among 0.782s, 0.8 is 0.800."""
    size = 10.0 ** np.floor(np.log10(np.where(shown == 0, 1, np.abs(shown))))
    decimals = np.quantile(own, 0.5, axis=0, method="lower")
    digits = np.quantile(own / size, 0.5, axis=0, method="lower")
    return np.asarray(np.minimum(own, np.maximum(decimals, digits * size * (shown != 0))))


def rounding_explains(
    exact: Array, shown: Sequence[float] | Array, step: Array | None = None
) -> Array:
    """For each row of `exact`, whether `shown` is it rounded, cut off, or in single precision."""
    if step is None:
        step = np.array([last_digit(value) for value in shown])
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
    step = min(max(last_digit(one), last_digit(other)), whole, 0.01 * abs(one))
    return bool(abs(one - other) <= 0.5001 * step)


def same_result(one: float, other: float) -> bool:
    """As `same_number`, or but for single precision."""
    return same_number(one, other) or math.isclose(one, other, rel_tol=2e-7)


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
        self._ids, self._ranged = [run.id for run in runs], ranged
        self._pending = {run.id for run in runs if run.pending}
        self._open = sum(workspace.state(run) in ("pending", "failed") for run in runs) or len(runs)
        self._places = _places(workspace, runs, values)
        self._continuous = np.array([False, *workspace.space.continuous])
        cells = [[one.get(name, spec.default) for name, spec in ranged.items()] for one in values]
        self._exact = pd.DataFrame(cells).apply(pd.to_numeric, errors="coerce").to_numpy(float)

    def near(self, rows: Sequence[tuple[dict[str, Any], Place]]) -> list[dict[str, bool]]:
        """For each row's values and place, the runs whose inputs round to them, nearest first.

        Each comes with whether that is beyond coincidence. It is for a row with enough digits of
        its own, and in a table where too many rows lie by designed runs for chance to explain.
        """
        if not (self._exact.size and rows):
            return [{} for _ in rows]
        shown = np.array([[values[name] for name in self._ranged] for values, _ in rows], float)
        own = np.array([[last_digit(value) for value in row] for row in shown.tolist()])
        places, steps = [place for _, place in rows], _steps(shown, own)
        first, point = row_groups(np.column_stack([shown, places]))  # replicates are sought once
        points = [places[row] for row in first]
        loose = self._each_rounding_to(shown[first], own[first], points)
        strict = list(map(set, self._each_rounding_to(shown[first], steps[first], points)))
        alone = self._chance(shown, own, self._open) * len(rows) < COINCIDENCE
        alone &= self._widths(shown, own).mean(axis=1) <= 2 * _FURTHEST
        hits = sum(bool(strict[k]) for k in point)
        whole = hits == len(rows) >= max(2, len(self._pending))
        chance = float(self._chance(shown, steps, len(self._ids)).mean())
        together = whole or (hits > 1 and _tail(hits, len(rows), chance) < COINCIDENCE)
        nearest = [
            {run: bool(sure or (together and run in close)) for run in found}
            for found, close, sure in zip(loose, strict, alone[first], strict=True)
        ]
        return [nearest[k] for k in point]

    def _each_rounding_to(self, shown: Array, steps: Array, places: list[Place]) -> list[list[str]]:
        """Most rows of a long table are seen to be near no run by their first input alone."""
        exact, value = np.sort(self._exact[:, 0]), shown[:, 0]
        reach = 2 * np.maximum(steps[:, 0], 2e-7 * np.abs(value))
        near = exact.searchsorted(value - reach) < exact.searchsorted(value + reach, "right")
        rows = enumerate(near.tolist())
        return [
            self._rounding_to(shown[k], steps[k], places[k]) if any_ else [] for k, any_ in rows
        ]

    def _rounding_to(self, shown: Array, step: Array, place: Place) -> list[str]:
        rows = np.flatnonzero(rounding_explains(self._exact[:, :1], shown[:1], step[:1]))  # a sieve
        rows = rows[rounding_explains(self._exact[rows], shown, step)]
        gaps = np.abs(self._places[rows] - place)
        distance = gaps[:, self._continuous].mean(axis=1)
        fitting = (distance <= _FURTHEST) & (gaps[:, ~self._continuous] == 0).all(axis=1)
        return [self._ids[row] for row in rows[fitting][distance[fitting].argsort(kind="stable")]]

    def _widths(self, shown: Array, steps: Array) -> Array:
        """The share of each range that rounds, or is cut off, to each cell."""
        columns = zip(self._ranged.values(), shown.T, steps.T, strict=True)
        shares = [spec.to_unit(x + step) - spec.to_unit(x) for spec, x, step in columns]
        return np.asarray(np.minimum(1.5 * np.column_stack(shares), 1))

    def _chance(self, shown: Array, steps: Array, runs: int) -> Array:
        """For each row, that one of so many runs, spread over the box, would round to it."""
        return np.asarray(np.minimum(runs * self._widths(shown, steps).prod(axis=1), 1))


def _tail(hits: int, trials: int, chance: float) -> float:
    """Chernoff's bound on the probability of so many hits, or more."""
    share = hits / trials
    if share <= chance:
        return 1.0
    misses = (trials - hits) * math.log((1 - chance) / (1 - share)) if share < 1 else 0.0
    return math.exp(hits * math.log(max(chance, 1e-300) / share) + misses)
