"""A posterior of the inputs, and its draws in the user's units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nroy.arrays import Array
from nroy.errors import StateError, spelled
from nroy.inference.beliefs import Beliefs, Setting, stated_values
from nroy.inference.posterior import FEWEST_EFFECTIVE, sample_posterior
from nroy.problem.inputs import Space
from nroy.problem.statement import Problem

_NOTABLY_OUTSIDE = 0.05  # of the posterior, beyond the region


@dataclass(frozen=True, eq=False)
class Calibration:
    points: Array  # of the region's cube: enough for a forecast, however few were asked for
    held: dict[str, float]
    details: dict[str, Any]


def calibration(
    beliefs: Beliefs,
    held: dict[str, float],
    count: int = FEWEST_EFFECTIVE,
    perfect: bool = False,
    effort: float = 1.0,
    seed: int | None = None,
) -> Calibration:
    history, context, prior = beliefs.history, beliefs.context, beliefs.prior(held)
    require_observations(beliefs.problem, "calibrate")
    found = beliefs.history.found
    posterior = sample_posterior(
        beliefs.density(prior, perfect),
        found if history.waves else None,
        max(count, FEWEST_EFFECTIVE),
        context.rng("calibrate", seed),
        effort,
        context.progress,
    )
    details = {key: value for key, value in vars(posterior).items() if key != "points"}
    details["held"] = stated_values(beliefs.problem.space, held)
    context.say(_describe(details, bool(history.waves)))
    return Calibration(posterior.points, held, details)


def require_observations(problem: Problem, verb: str) -> None:
    if not len(problem.observations):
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


def restored(space: Space, tables: Sequence[pd.DataFrame], details: dict[str, Any]) -> Calibration:
    """From tables of draws."""
    columns = [
        spec.to_unit([value for table in tables for value in table[name]])
        for name, spec in space.free.inputs.items()
    ]
    held = Setting.of(space, details["held"]).held
    return Calibration(np.clip(np.column_stack(columns), 0, 1), held, details)
