"""`calibrate`, and the stored posterior."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from nroy.errors import InputError, StateError, listing
from nroy.inference.beliefs import Beliefs, Setting
from nroy.inference.calibration import Calibration, calibration, in_user_units, restored
from nroy.inference.forecaster import side_by_side
from nroy.inference.shifts import shift_draws, stated_shifts
from nroy.interface import command, option
from nroy.study.arguments import require_count
from nroy.study.results import Kept, keep, recall
from nroy.study.workspace import Workspace

MOST_DRAWS = 200_000


def calibrate(
    workspace: Workspace,
    n: int,
    values: Mapping[str, Any] | None,
    perfect: bool,
    effort: float,
    seed: int | None,
    discrepancy: bool,
) -> pd.DataFrame:
    require_count(n, MOST_DRAWS)
    if not 0 < effort <= 1000:
        raise InputError(f"{option('effort')} is {effort:g}. Give a number above 0 and up to 1000.")
    space = workspace.space
    held = Setting.of(space, values).held
    if controls := [name for name in values or () if name in space.controls]:
        workspace.console.say(
            f"Setting {listing(controls)} leaves the posterior as it is: each observation keeps "
            "the controls under which it was made."
        )
    beliefs = Beliefs(workspace.history)
    if discrepancy and perfect:
        raise InputError(f"{option('perfect')} leaves no discrepancy to draw. Give one of the two.")
    if discrepancy:
        stated_shifts(beliefs)
    found = calibration(beliefs, held, n, perfect, effort, seed)
    if perfect:
        workspace.console.say("This ignores the discrepancy, so it is not stored.")
    else:
        store(workspace, beliefs, found, n)
    draws = in_user_units(space.free, found.points[:n], held)
    if discrepancy:
        draws = side_by_side(draws, shift_draws(beliefs, found.points[:n], seed))
    draws.attrs = dict(found.details)
    return draws


def store(workspace: Workspace, beliefs: Beliefs, found: Calibration, count: int) -> None:
    space = workspace.space.free
    before = beliefs.prior(found.held).draw(2048, workspace.rng("prior"))
    samples = {"draws": found.points[:count], "reserve": found.points[count:], "prior": before}
    tables = {name: in_user_units(space, points, found.held) for name, points in samples.items()}
    keep(workspace, "posterior", tables, **found.details)


def fresh_posterior(workspace: Workspace) -> Kept | None:
    """None if none is stored. A stale one is an error."""
    workspace.require_fresh()
    kept = recall(workspace, "posterior")
    if kept is not None and kept.stale:
        raise StateError(
            f"The stored posterior is stale: {listing(kept.stale)}. "
            f"Run {command('calibrate')} again."
        )
    return kept


def stored_posterior(workspace: Workspace, must_be_fresh: bool = False) -> Calibration | None:
    """None if none is stored, or if it is stale and that is no error."""
    kept = fresh_posterior(workspace) if must_be_fresh else recall(workspace, "posterior")
    if kept is None or kept.stale:
        return None
    return restored(workspace.space, [kept.tables["draws"], kept.tables["reserve"]], kept.details)
