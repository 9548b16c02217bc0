"""`calibrate`, and the stored posterior."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nroy.arrays import Array
from nroy.errors import InputError, StateError, listing
from nroy.inference.posterior import FEWEST_EFFECTIVE, sample_posterior
from nroy.problem.inputs import Space
from nroy.workflows.beliefs import Beliefs, Setting, spelled, stated_values
from nroy.workflows.results import Kept, keep, recall
from nroy.workflows.wording import require_count
from nroy.workflows.workspace import Workspace

MOST_DRAWS = 200_000
_NOTABLY_OUTSIDE = 0.05


@dataclass(frozen=True, eq=False)
class Calibration:
    points: Array  # of the region's cube: enough for a forecast, however few were asked for
    held: dict[str, float]
    details: dict[str, Any]


def calibrate(
    workspace: Workspace,
    n: int = FEWEST_EFFECTIVE,
    values: Mapping[str, Any] | None = None,
    perfect: bool = False,
    effort: float = 1.0,
    seed: int | None = None,
) -> pd.DataFrame:
    require_count(n, MOST_DRAWS)
    if not 0 < effort <= 1000:
        raise InputError(f"--effort is {effort:g}. Give a number above 0 and up to 1000.")
    space = workspace.space
    held = Setting.of(space, values).held
    if controls := [name for name in values or () if name in space.controls]:
        workspace.console.say(
            f"Setting {listing(controls)} leaves the posterior as it is: each observation keeps "
            "the controls under which it was made."
        )
    beliefs = Beliefs(workspace)
    found = calibration(beliefs, held, n, perfect, effort, seed)
    if perfect:
        workspace.console.say("This ignores the discrepancy, so it is not stored.")
    else:
        store(beliefs, found, n)
    draws = in_user_units(space.free, found.points[:n], held)
    draws.attrs = dict(found.details)
    return draws


def calibration(
    beliefs: Beliefs,
    held: dict[str, float],
    count: int = FEWEST_EFFECTIVE,
    perfect: bool = False,
    effort: float = 1.0,
    seed: int | None = None,
) -> Calibration:
    workspace, prior = beliefs.workspace, beliefs.prior(held)
    require_observations(workspace, "calibrate")
    found = beliefs.fitted.found
    posterior = sample_posterior(
        beliefs.density(prior, perfect),
        found if workspace.wave_names else None,
        max(count, FEWEST_EFFECTIVE),
        workspace.rng("calibrate", seed),
        effort,
        workspace.console.progress,
    )
    details = {key: value for key, value in vars(posterior).items() if key != "points"}
    details["held"] = stated_values(workspace.space, held)
    workspace.console.say(_describe(details, bool(workspace.wave_names)))
    return Calibration(posterior.points, held, details)


def require_observations(workspace: Workspace, verb: str) -> None:
    if not len(workspace.problem.observations):
        raise StateError(
            f"The study has no observations to {verb} to. Name their file under [observations] "
            "in study.toml."
        )


def _describe(details: dict[str, Any], has_waves: bool) -> str:
    given = f", given {spelled(details['held'])}" if details["held"] else ""
    lines = [
        f"Posterior{given}: effective sample size {details['effective_sample_size']:,.0f}. "
        f"Two independent runs agree to {details['disagreement']:.3f} in every probability."
        if details["log_evidence_se"]
        else f"Posterior{given}: summed exactly over the choices.",
        f"Log evidence {details['log_evidence']:.2f} ± {details['log_evidence_se']:.2f}.",
    ]
    if has_waves:
        lines.append(f"{details['outside_region']:.1%} of it lies outside the region.")
    if details["outside_region"] > _NOTABLY_OUTSIDE:
        lines.append(
            "That is much: the priors or the observations pull against the waves' cutoffs, and "
            "more may lie beyond where it is sampled. Check them, or raise the cutoff."
        )
    return "\n  ".join(lines)


def in_user_units(space: Space, points: Array, held: Mapping[str, float]) -> pd.DataFrame:
    frame = space.frame(points)
    for name, value in stated_values(space, held).items():
        frame[name] = value
    return frame


def store(beliefs: Beliefs, found: Calibration, count: int) -> None:
    workspace, space = beliefs.workspace, beliefs.workspace.space.free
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
            f"The stored posterior is stale: {listing(kept.stale)}. Run `nroy calibrate` again."
        )
    return kept


def restored(space: Space, kept: Kept) -> Calibration:
    tables = kept.tables["draws"], kept.tables["reserve"]
    columns = [
        spec.to_unit([value for table in tables for value in table[name]])
        for name, spec in space.free.inputs.items()
    ]
    held = Setting.of(space, kept.details["held"]).held
    return Calibration(np.clip(np.column_stack(columns), 0, 1), held, kept.details)
