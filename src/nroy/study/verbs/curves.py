"""Curves at any x: predictions, and the points that a forecast is asked for."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nroy.arrays import Array
from nroy.errors import InputError, counted, suggestion
from nroy.interface import option
from nroy.problem.interpolation import interpolate
from nroy.problem.shaped import is_summary
from nroy.problem.statement import Problem
from nroy.study.workspace import Workspace
from nroy.tables import Table

_BEYOND = 1.0  # how many steps past its last x a curve is extrapolated
_MOST_WANTED = 500


def single_outputs(problem: Problem, verb: str) -> list[str]:
    """All but the fields' sums. There must be one."""
    found = [name for name, spec in problem.outputs.items() if not is_summary(spec)]
    if problem.settings.fields and not found:
        raise InputError(
            f"The study's outputs are fields, which a table cannot hold. Write them to a file with "
            f"-o FILE.nc or, in Python, call {verb}_fields."
        )
    return found


def hidden_outputs(problem: Problem, table: Table) -> set[str]:
    """Those with no column in a prediction: a field's sums, and points, if the rows have an x."""
    settings = problem.settings
    along = settings.curves if _has_x(problem, table) else {}
    return {k for k, spec in problem.outputs.items() if is_summary(spec) or spec.curve in along}


def _has_x(problem: Problem, table: Table) -> bool:
    return "x" in table and "x" not in problem.settings.inputs


def at_own_x(workspace: Workspace, table: Table, columns: Mapping[str, Array]) -> dict[str, Array]:
    """Each curve at each row's x, from the `columns` of means and sds at the curve's points."""
    problem, curves, found = workspace.problem, workspace.settings.all_curves, dict[str, Array]()
    if not _has_x(problem, table) or not len(table):
        return found
    at = table.numbers("x", missing=True) if curves.declared else table.loose_numbers("x")
    for curve, grid in curves.grids.items():
        places = {x: curves.name(curve, x) for x in problem.derived.nodes.get(curve, grid.values())}
        x = np.array(
            sorted(x for x, k in places.items() if np.isfinite(columns[f"{k}_mean"]).all())
        )
        if not len(x):
            continue
        mean, sd = (
            np.array([columns[f"{places[k]}_{part}"] for k in x]).T for part in ("mean", "sd")
        )
        between = interpolate(x, mean, at[:, None], beyond=_BEYOND)
        nearby = np.array([np.interp(one, x, row) for one, row in zip(at, sd, strict=True)])
        found[f"{curve}_mean"] = between.value[:, 0]
        found[f"{curve}_sd"] = np.hypot(nearby, between.error[:, 0])
        if (outside := np.isnan(between.value[:, 0]) & np.isfinite(at)).any():
            workspace.console.say(
                f"The runs have {curve} from x = {x[0]:g} to {x[-1]:g}, so it is left empty in "
                f"{counted(int(outside.sum()), 'row')}, from {table.place(int(outside.argmax()))}."
            )
    return found


def wanted_points(workspace: Workspace, x: Mapping[str, Any] | Sequence[float]) -> dict[str, Array]:
    """By curve. A plain list is for every curve."""
    grids, found = workspace.settings.all_curves.grids, {}
    if not grids:
        raise InputError(f"{option('x')} needs a curve, and the study has none. Leave it out.")
    for curve, places in (x if isinstance(x, Mapping) else dict.fromkeys(grids, x)).items():
        if curve not in grids:
            raise InputError(
                f'{option("x")}: there is no curve "{curve}". {suggestion(curve, grids)}'
            )
        try:
            found[curve] = np.unique(np.asarray(places, float))
        except (TypeError, ValueError):
            found[curve] = np.empty(0)
        if not (0 < len(found[curve]) <= _MOST_WANTED and np.isfinite(found[curve]).all()):
            raise InputError(f"{option('x')} is {places!r:.60}. Give 1 to {_MOST_WANTED} numbers.")
    return found
