"""`forecast`: the real system, before and after the observations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nroy.arrays import Array
from nroy.errors import InputError, listing
from nroy.inference import forecasting
from nroy.inference.attribution import input_share
from nroy.inference.system import System
from nroy.problem.observations import Quantity
from nroy.workflows.beliefs import Beliefs, Setting, control_columns, spelled, stated_values
from nroy.workflows.calibrate import (
    MOST_DRAWS,
    Calibration,
    calibration,
    fresh_posterior,
    in_user_units,
    restored,
    store,
)
from nroy.workflows.results import keep
from nroy.workflows.workspace import Workspace

_POINTS = 2048  # inputs that a summary averages over
_BEFORE = ("mean", "sd", *forecasting.QUANTILES)


@dataclass(frozen=True, eq=False)
class Forecaster:
    """From the posterior, or from the prior if there is none."""

    beliefs: Beliefs
    wanted: list[Quantity]
    held: dict[str, float]
    posterior: Calibration | None
    perfect: bool = False

    @cached_property
    def _system(self) -> tuple[System, Array]:
        return self.beliefs.system(self.wanted, self.posterior is not None, self.perfect)

    def _inputs(self, count: int) -> Array:
        if self.posterior is None:
            return self.beliefs.prior(self.held).draw(count, self.beliefs.workspace.rng("prior"))
        return self.posterior.points[np.arange(count) % len(self.posterior.points)]

    def at(self, points: Array) -> forecasting.Forecast:
        return forecasting.forecast(*self._system, points, self.beliefs.fitted.mapper)

    @cached_property
    def mixture(self) -> forecasting.Forecast:
        return self.at(self._summarised)

    @cached_property
    def _summarised(self) -> Array:
        return self.posterior.points[: 10 * _POINTS] if self.posterior else self._inputs(_POINTS)

    def summary(self) -> pd.DataFrame:
        beliefs, prior = self.beliefs, self.beliefs.prior(self.held)
        share = input_share(
            lambda points: self.at(points).mean,
            self._summarised,
            prior,
            beliefs.density(prior, self.perfect) if self.posterior else None,
            beliefs.workspace.rng("forecast"),
        )
        parts = (
            pd.DataFrame({"output": [quantity.output for quantity in self.wanted]}),
            control_columns(beliefs.problem.space, [q.controls for q in self.wanted]),
            pd.DataFrame(self.mixture.summary(share)),
        )
        return side_by_side(*parts)

    def draws(self, count: int, settings: list[tuple[float, ...]]) -> pd.DataFrame:
        """A row for each draw and setting of the controls. A draw is joint across its rows."""
        beliefs, points = self.beliefs, self._inputs(count)
        rng, space = beliefs.workspace.rng("forecast draws"), beliefs.problem.space
        values = forecasting.joint_draws(*self._system, points, rng, beliefs.fitted.mapper)
        outputs = list(dict.fromkeys(quantity.output for quantity in self.wanted))
        draw, setting = np.divmod(np.arange(count * len(settings)), len(settings))
        return side_by_side(
            pd.DataFrame({"draw": draw + 1}),
            in_user_units(space.free, points[draw], self.held),
            control_columns(space, settings).iloc[setting].reset_index(drop=True),
            pd.DataFrame(values.reshape(-1, len(outputs)), columns=outputs),
        )


def side_by_side(*parts: pd.DataFrame) -> pd.DataFrame:
    table = pd.concat(parts, axis=1)
    for name in table.columns[table.columns.duplicated()]:
        raise InputError(f'study.toml: "{name}" is also a column of this table. Rename it.')
    return table


def forecast(
    workspace: Workspace,
    values: Mapping[str, Any] | None = None,
    outputs: str | Sequence[str] | None = None,
    prior: bool = False,
    perfect: bool = False,
    draws: int | None = None,
) -> pd.DataFrame:
    if draws is not None and not 1 <= draws <= MOST_DRAWS:
        raise InputError(f"--draws is {draws}. Give a whole number from 1 to {MOST_DRAWS:,}.")
    setting, beliefs = Setting.of(workspace.space, values), Beliefs(workspace)
    if not prior and len(workspace.problem.observations):
        workspace.require_fresh()
    names = beliefs.outputs(outputs)
    wanted = [Quantity(name, controls) for controls in setting.controls for name in names]
    if not (prior or len(workspace.problem.observations)):
        workspace.console.say("The study has no observations, so this forecast is from the prior.")
        prior = True
    posterior = None if prior else _posterior(beliefs, setting.held, perfect)
    held = posterior.held if posterior else setting.held
    if not perfect:
        _name_the_perfect(beliefs, names)
    chosen = Forecaster(beliefs, wanted, held, posterior, perfect)
    if draws is not None:
        return chosen.draws(draws, setting.controls)
    after = chosen.summary()
    if posterior is None:
        return after
    before = Forecaster(beliefs, wanted, held, None, perfect).summary()
    if not perfect:
        tables = {"posterior": after, "prior": before}
        keep(workspace, "forecast", tables, held=stated_values(workspace.space, held))
    return side_by_side(after, before[list(_BEFORE)].add_prefix("prior_"))


def _posterior(beliefs: Beliefs, held: dict[str, float], perfect: bool) -> Calibration:
    """The stored one, unless another is asked for. Only the plain one is stored on the way."""
    workspace = beliefs.workspace
    if perfect:
        return calibration(beliefs, held, perfect=True)
    if (kept := fresh_posterior(workspace)) is not None:
        given = kept.details["held"]
        if not held and given:
            workspace.console.say(f"The stored posterior takes as known {spelled(given)}.")
        if not held or given == stated_values(workspace.space, held):
            return restored(workspace.space, kept)
    found = calibration(beliefs, held)
    if not held:
        store(beliefs, found, len(found.points))
    return found


def _name_the_perfect(beliefs: Beliefs, names: list[str]) -> None:
    problem = beliefs.problem
    variances = np.zeros(len(problem.outputs))
    for component in problem.discrepancy(beliefs.level, beliefs.fitted.simulated):
        variances += component.covariance.diagonal()
    stated = dict(zip(problem.outputs, variances, strict=True))
    if perfect := [name for name in names if not stated[name]]:
        beliefs.workspace.console.say(
            f"No discrepancy is stated for {listing(perfect, most=len(perfect))}, so there the "
            "simulator is taken to be perfect, and the forecast is likely to be too narrow."
        )
