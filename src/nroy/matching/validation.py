"""How well each emulator predicts runs that it has not seen."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from nroy.arrays import Array
from nroy.emulators.prediction import HeldOut, is_active
from nroy.emulators.protocol import GroupEmulator
from nroy.errors import StateError, listing
from nroy.matching.building import objection
from nroy.matching.history import History
from nroy.matching.scores import Scores, sharpness_before_inflation
from nroy.problem.run_table import RunTable


def validation_table(history: History, held_out: RunTable | None, suggest: bool) -> pd.DataFrame:
    """A row for each output and level. `suggest` also tries the other transforms."""
    problem, names = history.problem, history.problem.settings.level_names
    emulator, runs = _current(history)
    suggestions = _suggestions(history, emulator, runs) if suggest else {}
    rows: list[dict[str, Any]] = []
    for name in problem.outputs:
        if name in emulator.unfitted:
            rows.append({"output": name, "valid": False, "note": emulator.unfitted[name]})
        for level in (k for k in range(len(names)) if emulator.reaches(name, k)):
            if held_out is None:
                tested = emulator.held_out(name, level, runs.unit)
            elif (tested := _tested(history, name, level, held_out)) is None:
                continue
            shares = emulator.input_shares(name, level)
            reason = objection(problem, emulator, name, level)
            active = np.array(problem.space.names)[
                slice(None) if shares is None else is_active(shares)
            ]
            scores: dict[str, Any] = (
                _scores(tested, (held_out or runs).ids) if tested else {"runs": 0}
            )
            if tested and held_out is None:
                scores["sharpness"] = sharpness_before_inflation(emulator, name, level, runs.unit)
            rows.append(
                {"output": name, "level": names[level] or "default"}
                | scores
                | {"active": "; ".join(active), **emulator.describe(name, level)}
                | {
                    "suggested_transform": suggestions.get(name),
                    "valid": not reason,
                    "note": reason or (None if held_out else emulator.caveat(name, level)),
                }
            )
    for transform in sorted(set(suggestions.values())):
        better = [name for name, found in suggestions.items() if found == transform]
        history.context.say(
            f'transform = "{transform}" would validate better for {listing(better, 20)}.'
        )
    return pd.DataFrame(rows)


def _current(history: History) -> tuple[GroupEmulator, RunTable]:
    """The finest emulator, or else one over the whole box, and the runs that it was given."""
    if not len(history.runs):
        raise StateError("The study has no completed runs to validate. Add some first.")
    if not history.waves:
        return history.whole_box_fit(history.runs.outputs), history.runs
    cut = history.region.cuts[-1]
    return cut.emulator, history.completed.named(cut.runs)


def _scores(tested: HeldOut, ids: Array) -> dict[str, Any]:
    rows = np.argsort(-np.abs(tested.standardised))[:3]
    worst = (f"{ids[tested.rows[i]]} ({tested.standardised[i]:+.1f})" for i in rows)
    return asdict(Scores.of(tested)) | {"worst_runs": "; ".join(worst)}


def _tested(history: History, output: str, level: int, runs: RunTable) -> HeldOut | None:
    """Held-out runs against what `predict` gives for them."""
    rows = np.flatnonzero((runs.level == level) & np.isfinite(runs.column(output)))
    if not len(rows):
        return None
    moments = history.predictor.moments_at([output], runs.unit[rows], level, history.context.mapper)
    actual, mean = runs.column(output)[rows], moments.mean[:, 0]
    sd = np.maximum(moments.sd[:, 0], 1e-100)
    return HeldOut(rows, actual, mean, sd, (actual - mean) / sd)


def _suggestions(history: History, emulator: GroupEmulator, runs: RunTable) -> dict[str, str]:
    points = runs.unit[:, history.problem.space.free_columns]
    rng = history.context.rng("transforms")
    ensemble = history.ensemble(emulator.outputs, runs, np.zeros(len(runs)), points, rng)
    return emulator.better_transforms(ensemble)
