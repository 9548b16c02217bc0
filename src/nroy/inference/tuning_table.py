"""The weighted least-squares input, with the full analysis beside it."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from nroy.arrays import Array
from nroy.errors import counted, spelled
from nroy.inference import tuning
from nroy.inference.beliefs import Beliefs, Setting, control_columns, stated_values
from nroy.inference.calibration import Calibration, in_user_units
from nroy.inference.forecaster import Forecaster, side_by_side
from nroy.inference.forecasting import QUANTILES
from nroy.interface import command
from nroy.problem.input_spec import Input
from nroy.problem.observations import Quantity


def tuning_table(
    beliefs: Beliefs,
    setting: Setting,
    outputs: str | Sequence[str] | None,
    posterior: Calibration | None,
) -> pd.DataFrame:
    space, observations = beliefs.problem.space, beliefs.problem.observations
    names, history, context = beliefs.outputs(outputs), beliefs.history, beliefs.context
    uncertain = (name for name, spec in space.inputs.items() if spec.role == "uncertain")
    held = {name: beliefs.prior({}).centre(name) for name in uncertain} | setting.held
    hints = np.vstack([history.explored.points, history.explored.closest])
    fits, prior = [], beliefs.prior(held)
    has_modes = history.predictor.has_modes(observations.outputs, beliefs.level)
    for mode in (0, 1) if has_modes else [None]:
        means = partial(history.predictor.means, level=beliefs.level, mode=mode)
        simulate = partial(means, observations.quantities)
        asked = simulate, observations, prior, history.failures, hints
        fits.append((tuning.tune(*asked, context.rng("tune")), means))
    tuned, means = min(fits, key=lambda fit: fit[0].chi_squared)
    context.say(_describe(beliefs, tuned, held))

    wanted = [Quantity(name, controls) for controls in setting.controls for name in names]
    point = tuned.point[None]
    rows = [("tuned", in_user_units(space.free, point, held), means(wanted, point)[0])]
    rows += _full_analysis(beliefs, wanted, setting, posterior)
    controls = control_columns(space, setting.controls)
    table = pd.concat(
        [
            side_by_side(
                pd.DataFrame({"analysis": [label] * len(controls)}),
                pd.concat([inputs] * len(controls), ignore_index=True),
                controls,
                pd.DataFrame(predicted.reshape(len(controls), -1), columns=names),
            )
            for label, inputs, predicted in rows
        ],
        ignore_index=True,
    )
    table.attrs = {"chi_squared": tuned.chi_squared}
    return table


def _describe(beliefs: Beliefs, tuned: tuning.Tuned, held: dict[str, float]) -> str:
    space, count = beliefs.problem.space.free, len(beliefs.problem.observations)
    moving = [name for name in space.names if name not in held]
    lines = [
        f"Tuned {counted(len(moving), 'input')} to {counted(count, 'observation')}: chi-squared "
        f"{tuned.chi_squared:.3g}. This ignores priors, discrepancy and emulator error."
    ]
    if held:
        lines.append(f"Held {spelled(stated_values(space, held))}.")
    if count < len(moving):
        lines.append("With fewer observations than inputs, other inputs fit as well.")
    if not beliefs.history.region.contains(tuned.point[None])[0]:
        lines.append("The waves rule this input out.")
    return "\n  ".join(lines)


def _full_analysis(
    beliefs: Beliefs, wanted: list[Quantity], setting: Setting, posterior: Calibration | None
) -> list[tuple[str, pd.DataFrame, Array]]:
    """Quantiles of the stored posterior and of its forecast, if it answers the same question."""
    space = beliefs.problem.space
    if posterior is None or posterior.details["held"] != stated_values(space, setting.held):
        beliefs.context.say(f"Run {command('calibrate')} to see the full analysis beside it.")
        return []
    mixture = Forecaster(beliefs, wanted, posterior.held, posterior).mixture
    rows = []
    for label, probability in QUANTILES.items():
        columns = zip(space.free.inputs.values(), posterior.points.T, strict=True)
        point = np.array([[_quantile(spec, unit, probability) for spec, unit in columns]])
        inputs = in_user_units(space.free, point, posterior.held)
        rows.append((label, inputs, mixture.quantile(probability)))
    return rows


def _quantile(spec: Input, unit: Array, probability: float) -> float:
    """Choices with no order have no quantiles, so the likeliest stands in."""
    if spec.choices and not spec.ordered:
        return spec.commonest(unit)
    return float(np.quantile(unit, probability, method="inverted_cdf"))
