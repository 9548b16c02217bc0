"""How some points would fare against only some of the observations."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from nroy.arrays import Array
from nroy.emulation.output import Prediction
from nroy.matching.region import Region
from nroy.matching.wave import Assessment


class Standing:
    """Each wave, as the audit left it, judges by its own cutoffs.

    So a point that some observations rule out is ruled out by any set that holds them. A wave is
    heard beyond its domain too, with the wider variance that it has there: this explains a
    verdict, and cuts nothing.
    """

    def __init__(self, region: Region, points: Array) -> None:
        self._points = points
        self._waves = [
            wave.widened(region.corrected(number))
            for number, wave in enumerate(region.waves, start=1)
            if wave.rules.cutoffs
        ]
        self._predictions: dict[tuple[int, int], Prediction] = {}
        named = (name for wave in self._waves for name in wave.target.observations.names)
        self.names = list(dict.fromkeys(named))
        self.has_joint_rules = any(set(wave.rules.cutoffs) != {"maximum"} for wave in self._waves)

    def excess(self, names: Collection[str]) -> Array:
        """Over the cutoffs, at each point: positive where these observations rule it out."""
        excess, wanted = np.full(len(self._points), -np.inf), set(names)
        for index, wave in enumerate(self._waves):
            rows = [i for i, name in enumerate(wave.target.observations.names) if name in wanted]
            if rows:
                excess = np.maximum(excess, self._assess(index, rows).excess)
        return excess

    @cached_property
    def implausibilities(self) -> Array:
        """The largest in any wave, with a row for each of `names`."""
        position = {name: row for row, name in enumerate(self.names)}
        largest = np.zeros((len(self.names), len(self._points)))
        for index, wave in enumerate(self._waves):
            rows = [position[name] for name in wave.target.observations.names]
            values = self._assess(index, range(len(rows))).implausibilities
            largest[rows] = np.maximum(largest[rows], values * wave.explored.contains(self._points))
        return largest

    def by_importance(self) -> list[str]:
        """By implausibility, chiefly at the points that come nearest to passing."""
        excess = np.maximum(self.excess(self.names), 0.0)
        importance = self.implausibilities**2 @ np.exp(excess.min() - excess)
        return [self.names[row] for row in np.argsort(-importance, kind="stable")]

    def _assess(self, index: int, rows: Sequence[int]) -> Assessment:
        wave = self._waves[index]
        columns = np.flatnonzero(
            wave.target.observations.incidence[list(rows)].any(axis=0)
        ).tolist()
        for column in columns:
            if (index, column) not in self._predictions:
                self._predictions[index, column] = wave.predict(column, self._points)
        predictions = [self._predictions[index, column] for column in columns]
        correlation = wave.correlation[np.ix_(columns, columns)]
        narrowed = replace(wave, target=wave.target.only(rows), correlation=correlation)
        return narrowed.assess_predictions(self._points, predictions)
