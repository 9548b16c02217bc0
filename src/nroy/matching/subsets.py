"""How some points would fare against only some of the observations."""

from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np

from nroy.arrays import Array
from nroy.emulators.prediction import Prediction
from nroy.matching.assessment import Assessment
from nroy.matching.region import Region


class Subsets:
    """Each cut judges by its own cutoffs.

    So a point that some observations rule out is ruled out by any set that holds them. A cut is
    consulted beyond its domain too, with the wider variance that it has there: this explains a
    verdict, and cuts nothing.
    """

    def __init__(self, region: Region, points: Array, emulator_variance: bool = True) -> None:
        self._points, self._emulator_variance = points, emulator_variance
        self._cuts = [cut for cut in region.cuts if cut.rules.cutoffs]
        self._predictions: dict[tuple[int, int], list[Prediction]] = {}
        named = (name for cut in self._cuts for name in cut.target.observations.names)
        self.names = list(dict.fromkeys(named))
        self.has_joint_rules = any(set(cut.rules.cutoffs) != {"maximum"} for cut in self._cuts)

    def excess(self, names: Collection[str]) -> Array:
        """Over the cutoffs, at each point: positive where these observations rule it out."""
        excess, wanted = np.full(len(self._points), -np.inf), set(names)
        for index, cut in enumerate(self._cuts):
            rows = [i for i, name in enumerate(cut.target.observations.names) if name in wanted]
            if rows:
                excess = np.maximum(excess, self._assess(index, rows).excess)
        return excess

    @cached_property
    def implausibilities(self) -> Array:
        """The largest in any cut, with a row for each of `names`."""
        position = {name: row for row, name in enumerate(self.names)}
        largest = np.zeros((len(self.names), len(self._points)))
        for index, cut in enumerate(self._cuts):
            rows = [position[name] for name in cut.target.observations.names]
            values = self._assess(index, range(len(rows))).implausibilities
            largest[rows] = np.maximum(largest[rows], values * cut.judges(self._points))
        return largest

    def by_importance(self) -> list[str]:
        """By implausibility, chiefly at the points that come nearest to passing."""
        excess = np.maximum(self.excess(self.names), 0.0)
        importance = self.implausibilities**2 @ np.exp(excess.min() - excess)
        return [self.names[row] for row in np.argsort(-importance, kind="stable")]

    def _assess(self, index: int, rows: Sequence[int]) -> Assessment:
        cut = self._cuts[index]
        columns = np.flatnonzero(cut.target.observations.incidence[list(rows)].any(axis=0)).tolist()
        for column in columns:
            if (index, column) not in self._predictions:
                self._predictions[index, column] = [
                    one.predict(column, self._points) for one in cut.branches
                ]
        predictions = list(
            zip(*(self._predictions[index, column] for column in columns), strict=True)
        )
        return cut.only(rows).assess_predictions(self._points, predictions, self._emulator_variance)
