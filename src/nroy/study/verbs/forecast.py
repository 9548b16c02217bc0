"""`forecast`: the real system, before and after the observations."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from nroy.errors import InputError, spelled
from nroy.inference.beliefs import Beliefs, Setting, stated_values
from nroy.inference.calibration import Calibration, calibration
from nroy.inference.forecaster import Forecaster, name_the_perfect, side_by_side
from nroy.inference.forecasting import QUANTILES
from nroy.interface import option
from nroy.problem.observations import Quantity
from nroy.study.arguments import require_count
from nroy.study.results import keep
from nroy.study.verbs.calibrate import MOST_DRAWS, store, stored_posterior
from nroy.study.verbs.curves import single_outputs, wanted_points
from nroy.study.workspace import Workspace

_BEFORE = ("mean", "sd", *QUANTILES)


def forecast(
    workspace: Workspace,
    values: Mapping[str, Any] | None,
    outputs: str | Sequence[str] | None,
    prior: bool,
    perfect: bool,
    draws: int | None,
    x: Mapping[str, Any] | Sequence[float] | None,
) -> pd.DataFrame:
    if x is not None:
        if outputs:
            raise InputError(
                f"{option('x')} names the points itself. Leave out {option('outputs')}."
            )
        places, curves = wanted_points(workspace, x), workspace.settings.all_curves
        workspace = workspace.derived(places)
        outputs = [curves.name(curve, at) for curve in places for at in places[curve]]
    elif not outputs and workspace.settings.fields:
        outputs = single_outputs(workspace.problem, "forecast")
    if draws is not None:
        require_count(draws, MOST_DRAWS, "draws")
    setting = Setting.of(workspace.space, values)
    observed = not prior and len(workspace.problem.observations)
    beliefs = Beliefs(workspace.history if observed else workspace.history_without_stale_waves)
    names = beliefs.outputs(outputs)
    wanted = [Quantity(name, controls) for controls in setting.controls for name in names]
    if not (prior or len(workspace.problem.observations)):
        workspace.console.say("The study has no observations, so this forecast is from the prior.")
        prior = True
    posterior = None if prior else posterior_for(workspace, beliefs, setting.held, perfect)
    held = posterior.held if posterior else setting.held
    if not perfect:
        name_the_perfect(beliefs, names)
    chosen = Forecaster(beliefs, wanted, held, posterior, perfect)
    if draws is not None:
        return chosen.draws(draws, setting.controls)
    after = chosen.summary()
    if x is not None:
        after.insert(1, "x", [workspace.problem.outputs[name].x for name in after["output"]])
    if posterior is None:
        return after
    before = Forecaster(beliefs, wanted, held, None, perfect).summary()
    if not perfect and x is None:
        tables = {"posterior": after, "prior": before}
        keep(workspace, "forecast", tables, held=stated_values(workspace.space, held))
    return side_by_side(after, before[list(_BEFORE)].add_prefix("prior_"))


def posterior_for(
    workspace: Workspace, beliefs: Beliefs, held: dict[str, float], perfect: bool
) -> Calibration:
    """The stored one, unless another is asked for. Only the plain one is stored on the way."""
    if perfect:
        return calibration(beliefs, held, perfect=True)
    if (kept := stored_posterior(workspace, must_be_fresh=True)) is not None:
        given = kept.details["held"]
        if not held and given:
            workspace.console.say(f"The stored posterior takes as known {spelled(given)}.")
        if not held or given == stated_values(workspace.space, held):
            return kept
    found = calibration(beliefs, held)
    if not held:
        store(workspace, beliefs, found, len(found.points))
    return found
