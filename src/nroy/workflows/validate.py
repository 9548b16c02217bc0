"""`validate`: how well each emulator predicts runs that it has not seen."""

from typing import Any

import numpy as np
import pandas as pd

from nroy.arrays import Array
from nroy.emulation.diagnostics import Tested, better_transform, cross_validated, structure
from nroy.errors import StateError, listing
from nroy.matching.building import Fits
from nroy.matching.checks import objection
from nroy.problem.run_table import RunTable
from nroy.tables import TableSource
from nroy.workflows.add import read_levels, read_outputs, read_runs
from nroy.workflows.fitted import Fitted
from nroy.workflows.workspace import Workspace


def current_fits(fitted: Fitted) -> tuple[Fits, RunTable]:
    """The last wave's emulators, or else fits over the whole box, and the runs they were given."""
    workspace, runs = fitted.workspace, fitted.runs
    if not len(runs):
        raise StateError("The study has no completed runs to validate. Add some first.")
    if workspace.stale or not workspace.summaries:
        return fitted.whole_box_fits(runs.outputs), runs
    wave, summary = fitted.region.waves[-1], workspace.summaries[-1]
    fits: Fits = {**summary.set_aside, **wave.fits}
    given = workspace.table([workspace.ledger.runs[run] for run in wave.runs])
    return {name: fits[name] for name in summary.emulated}, given.smoothed(workspace.problem)


def validate(
    workspace: Workspace, source: TableSource | None = None, suggest: bool = True
) -> pd.DataFrame:
    """A row for each output and level. `suggest` also tries the other transforms."""
    workspace.require_outputs()
    fitted, names = Fitted(workspace), workspace.settings.level_names
    held_out = None if source is None else _held_out(workspace, source)
    fits, runs = current_fits(fitted)
    suggestions = _suggestions(fitted, fits, runs) if suggest and held_out is None else {}
    tests = _tests(fitted, fits, held_out) if held_out is not None else {}
    rows: list[dict[str, Any]] = []
    for name, emulator in fits.items():
        if isinstance(emulator, str):
            rows.append({"output": name, "valid": False, "note": emulator})
            continue
        x = fitted.encoding.columns(name, runs.unit)
        for level in filter(emulator.reaches, emulator.stages):
            tested = (
                tests.get((name, level))
                if held_out is not None
                else cross_validated(emulator, level, x)
            )
            if tested is None and held_out is not None:
                continue
            active = np.array(workspace.space.names)[emulator.active(level)]
            reason = objection(emulator, level, names[level])
            rows.append(
                {"output": name, "level": names[level] or "default"}
                | (
                    _scores(tested, runs.ids if held_out is None else held_out.ids)
                    if tested
                    else {"runs": 0}
                )
                | {"active": "; ".join(active), **structure(emulator, level)}
                | {
                    "suggested_transform": suggestions.get(name),
                    "valid": not reason,
                    "note": reason,
                }
            )
    for transform in sorted(set(suggestions.values())):
        better = [name for name, found in suggestions.items() if found == transform]
        workspace.console.say(
            f'transform = "{transform}" would validate better for {listing(better, 20)}.'
        )
    return pd.DataFrame(rows)


def _scores(tested: Tested, ids: Array) -> dict[str, Any]:
    errors = tested.actual - tested.mean
    size = np.abs(tested.standardised)
    rmse, spread = float(np.sqrt(np.mean(errors**2))), float(tested.actual.std())
    worst = (
        f"{ids[tested.rows[i]]} ({tested.standardised[i]:+.1f})" for i in np.argsort(-size)[:3]
    )
    return {
        "runs": len(errors),
        "rmse": rmse,
        "error": rmse / spread if spread else np.nan,
        "cover": float(np.mean(size <= 3)),
        "sharpness": float(np.sqrt(np.mean(size**2))),
        "worst_runs": "; ".join(worst),
    }


def _held_out(workspace: Workspace, source: TableSource) -> RunTable:
    table, outputs = read_runs(workspace, source), tuple(workspace.problem.outputs)
    columns, names = read_outputs(workspace, table), workspace.settings.level_names
    y = np.column_stack([columns.get(name, np.full(len(table), np.nan)) for name in outputs])
    levels = np.full(len(table), workspace.problem.matched_level)
    if "level" in table:
        levels = np.array([names.index(level) for level in read_levels(workspace, table)])
    places = np.array([table.place(row).rpartition(", ")[2] for row in range(len(table))])
    y = np.where(np.isfinite(y), y, np.nan)
    runs = RunTable(
        places, levels, workspace.space.read(table), y, np.full(y.shape, np.nan), outputs
    )
    return runs.smoothed(workspace.problem)


def _tests(fitted: Fitted, fits: Fits, runs: RunTable) -> dict[tuple[str, int], Tested]:
    """Held-out runs against what `predict` gives for them."""
    tests = {}
    for name, emulator in fits.items():
        for level in np.unique(runs.level).tolist():
            rows = np.flatnonzero((runs.level == level) & np.isfinite(runs.column(name)))
            if len(rows) and not isinstance(emulator, str) and emulator.reaches(level):
                moments = fitted.predictor.moments_at([name], runs.unit[rows], level, fitted.mapper)
                actual, mean = runs.column(name)[rows], moments.mean[:, 0]
                sd = np.sqrt(np.maximum(moments.variance[:, 0], 1e-200))
                tests[name, level] = Tested(rows, actual, mean, sd, (actual - mean) / sd)
    return tests


def _suggestions(fitted: Fitted, fits: Fits, runs: RunTable) -> dict[str, str]:
    outputs, progress = fitted.workspace.problem.outputs, fitted.workspace.console.progress
    free = [
        name
        for name, emulator in fits.items()
        if not (isinstance(emulator, str) or emulator.constant or emulator.scaling.anchored)
        and not outputs[name].monotone
    ]
    zero = np.zeros(len(runs))
    trainings = (fitted.encoding.training(name, runs, zero, runs.unit) for name in free)
    found = {}
    for done, (name, better) in enumerate(
        zip(free, fitted.mapper(better_transform, trainings), strict=True)
    ):
        progress("Trying transforms", done + 1, len(free))
        if better is not None:
            found[name] = better
    return found
