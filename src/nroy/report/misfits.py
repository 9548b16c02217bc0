"""The model against every observation: in the observation's own units, and in its sd."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from nroy.arrays import Array, Rng
from nroy.matching.region import Region
from nroy.matching.runs import Compared
from nroy.matching.target import Target
from nroy.report.emulated import emulated
from nroy.report.observed import SPREAD, observed_row

_POINTS, _QUANTILES = 400, (0.05, 0.5, 0.95)


@dataclass(frozen=True, eq=False)
class Misfits:
    """Every array has a row for each observation, which is NaN where the model says nothing."""

    target: Target
    bands: dict[str, Array]  # the 5%, 50% and 95% points over each set of inputs, widest first
    best: Array  # the values of the run that comes closest
    best_runs: tuple[str, ...]  # one for each setting of the controls

    @classmethod
    def of(
        cls,
        target: Target,
        region: Region,
        samples: dict[str, Array],
        compared: Sequence[Compared],
        rng: Rng,
    ) -> Self:
        """With no `samples` to emulate, the band is that of the runs themselves."""
        quantities, bands = target.observations.quantities, {}
        for whose, points in samples.items():
            drawn = emulated(region, quantities, points[:: -(-len(points) // _POINTS)], rng)
            bands[whose] = _band(_summed(target, drawn))
        best, of_runs, ids = np.full(len(target), np.nan), np.full((len(target), 3), np.nan), []
        for one in (one for one in compared if len(one.runs)):
            rows = np.isin(target.observations.names, one.observations)
            values = _summed(target, np.array([one.runs.column(q.output) for q in quantities]))
            of_runs[rows] = _band(values[rows])
            if np.isfinite(one.excess.min()):
                best[rows] = values[rows, one.excess.argmin()]
                ids.append(one.runs.ids[one.excess.argmin()])
        bands = bands or {"runs": of_runs}
        known = {whose: band for whose, band in bands.items() if np.isfinite(band).any()}
        return cls(target, known, best, tuple(ids))

    def standardised(self, values: Array) -> Array:
        """Model less observation, over the sd of its error and discrepancy, for rows of values.

        An interval has no such sd, so its scale is set to put its limits at 3.
        """
        target, found = self.target, np.empty_like(values)
        for row, own in enumerate(values):
            if target.observations.is_interval[row]:
                found[row] = self._within_interval(row, own)
            else:
                residual = target.observations.residual(own + target.shift[row], row)
                scale = np.sqrt(target.fixed_variance(row, residual))
                found[row] = -target.as_if_normal(row, residual, np.zeros(()), scale) / scale
        return found

    def _within_interval(self, row: int, values: Array) -> Array:
        low, high = observed_row(self.target, row).allowed
        if np.isfinite(high - low):
            return np.asarray(SPREAD * (2 * values - low - high) / (high - low))
        # With one limit, the model's own spread gives the scale, and all that is well inside is 0.
        widest = next(iter(self.bands.values()))[row]
        reach = max(widest[-1] - widest[0], 1e-300)
        if np.isfinite(low):
            return np.asarray(SPREAD * np.minimum((values - low) / reach - 1, 0))
        return np.asarray(SPREAD * np.maximum((values - high) / reach + 1, 0))


def _summed(target: Target, values: Array) -> Array:
    """From a row for each quantity. One that is missing spoils only its own observations."""
    weights = target.observations.incidence
    return np.array([weights[row, own] @ values[own] for row, own in enumerate(target.columns)])


def _band(values: Array) -> Array:
    band = np.full((len(values), len(_QUANTILES)), np.nan)
    for row, own in enumerate(values):
        if len(own := own[np.isfinite(own)]):
            band[row] = np.quantile(own, _QUANTILES)
    return band
