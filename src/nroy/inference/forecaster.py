"""A forecast of the real system, as a summary or as joint draws."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from nroy.arrays import Array
from nroy.errors import InputError, listing
from nroy.inference import forecasting
from nroy.inference.attribution import input_share
from nroy.inference.beliefs import Beliefs, control_columns
from nroy.inference.calibration import Calibration, in_user_units
from nroy.inference.system import System
from nroy.problem.observations import Quantity

_POINTS = 2048  # draws of the prior that a summary averages over
_MOST_POINTS = 10 * _POINTS  # of the posterior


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
            return self.beliefs.prior(self.held).draw(count, self.beliefs.context.rng("prior"))
        return self.posterior.points[np.arange(count) % len(self.posterior.points)]

    def at(self, points: Array) -> forecasting.Forecast:
        return forecasting.forecast(*self._system, points, self.beliefs.context.mapper)

    @cached_property
    def mixture(self) -> forecasting.Forecast:
        return self.at(self._summarised)

    @cached_property
    def _summarised(self) -> Array:
        return self.posterior.points[:_MOST_POINTS] if self.posterior else self._inputs(_POINTS)

    def summary(self) -> pd.DataFrame:
        beliefs, prior = self.beliefs, self.beliefs.prior(self.held)
        share = input_share(
            lambda points: self.at(points).mean,
            self._summarised,
            prior,
            beliefs.density(prior, self.perfect) if self.posterior else None,
            beliefs.context.rng("forecast"),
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
        rng, space = beliefs.context.rng("forecast draws"), beliefs.problem.space
        values = forecasting.joint_draws(*self._system, points, rng, beliefs.context.mapper)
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


def name_the_perfect(beliefs: Beliefs, names: list[str]) -> None:
    """Say which of these outputs have no discrepancy."""
    problem = beliefs.problem
    variances = np.zeros(len(problem.outputs))
    for component in problem.discrepancy(beliefs.level, beliefs.history.simulated):
        variances += component.covariance.diagonal()
    stated = dict(zip(problem.outputs, variances, strict=True))
    if perfect := [name for name in names if not stated[name]]:
        beliefs.context.say(
            f"No discrepancy is stated for {listing(perfect, most=len(perfect))}, so there the "
            "simulator is taken to be perfect, and the forecast is likely to be too narrow."
        )
