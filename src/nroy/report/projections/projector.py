"""Minimised implausibility of a region and its variants, from one shared set of evaluations."""

from functools import cached_property, partial

import numpy as np

from nroy.arrays import Array, Map, Rng, evenly
from nroy.matching.assessment import Assessment
from nroy.matching.cut import Cut
from nroy.matching.region import Region
from nroy.report.projections.grid import Grid
from nroy.report.projections.search import CellSearch, Evaluations

_WORK = 5e10  # for one projection, with a prediction from n runs counted as (n + 60)^2
_CUTTERS, _SPREAD = 16, 40  # of a cut's observations, the best and some of every kind are kept
_TILE = 512
_ALLOWED = 2**16  # points that show which cells the constraints allow


def nominal_cutoff(region: Region) -> float:
    """The last cut's first cutoff, in sds. Other rules and cuts are shifted to break there."""
    for cut in reversed(region.cuts):
        if ranked := cut.rules.ranked(0.0):
            return ranked[min(ranked)]
        if root := cut.rules.multivariate(0.0):
            return root
    return 3.0


def implausibility(cutoff: float, excess: Array) -> Array:
    """What every figure shows of a point: the cutoff plus `Region.excess`.

    Under the default rule, that is the largest over all cuts and observations. A point that no
    cut judges, since no run is near it, passes but is not known to fit: it stands at the cutoff.
    """
    return np.asarray(np.clip(cutoff + np.where(np.isneginf(excess), 0.0, excess), 0, 1e12))


class Projector:
    """Every value is attained at a point of its cell, so none is below the true minimum."""

    def __init__(self, region: Region, seeds: Array, rng: Rng, mapper: Map = map) -> None:
        """`seeds` are points in or near the region. Some cut must cut."""
        self.region, self.seeds, self.rng, self.mapper = region, seeds, rng, mapper
        self.cutoff = nominal_cutoff(region)
        self.space = region.cuts[0].space.free
        self._seen: list[dict[bool, Evaluations]] = []

    def affordable(self) -> int:
        """How many evaluations one projection may have."""
        work = sum(len(cut.quantities) * (len(cut.runs) + 60) ** 2 for cut in self.region.cuts)
        return int(np.clip(_WORK / work, 3000, 40_000))

    def nearest(self, count: int) -> Array:
        """The least implausible points tried so far."""
        trials = self._known(False)
        return np.asarray(trials.points[np.argsort(trials.values)[:count]])

    def contains(self, points: Array) -> Array:
        """Slower than the region's own test, but later searches need not repeat the work."""
        return np.asarray(self._tried(False, points).values <= self.cutoff)

    @cached_property
    def _allowed(self) -> Array:
        return self.region.domain.sequence(self.rng)(_ALLOWED)

    def shares(self, grid: Grid) -> Array:
        """Of the domain, in each cell."""
        if self.region.domain.is_box:
            return grid.areas
        counts = sum(
            np.bincount(cells, minlength=len(grid)) for _, cells in grid.members(self._allowed)
        )
        return np.asarray(counts / _ALLOWED)

    def minimised(self, grid: Grid, allowance: int, inside: Array, exact: bool = False) -> Array:
        """For each cell, and infinite where the constraints allow nothing.

        If `exact`, the finest cut has no emulator variance.

        `inside` are any points known to pass.
        """
        trials, evaluate = self._known(exact), partial(self._tried, exact)
        continuous = self.space.continuous
        search = CellSearch(grid, trials, evaluate, continuous, self.cutoff, self.rng, self.mapper)
        if not self.region.domain.is_box:
            search.confine(np.vstack([inside, self._allowed]))
        return search.run(allowance, inside)

    def _known(self, exact: bool) -> Evaluations:
        """All that has been tried, for whatever view."""
        if not self._seen:
            box = self.region.domain.sequence(self.rng)(256)
            self._tried(exact, np.vstack([box, self.seeds[:256]]))
        return Evaluations.joined([part[exact] for part in self._seen])

    def _tried(self, exact: bool, points: Array) -> Evaluations:
        points = self.region.domain.moved_inside(points)
        # An integer keeps its coordinate, since it may span several cells.
        points = np.where(self.space.continuous, points, self.space.snap(points))
        tiles = np.array_split(points, 2 * -(-len(points) // (2 * _TILE)))
        parts = list(self.mapper(self._evaluated, filter(len, tiles)))
        self._seen += parts
        return Evaluations.joined([part[exact] for part in parts])

    def _evaluated(self, points: Array) -> dict[bool, Evaluations]:
        """Both views at once, since they share their predictions."""
        *coarse, finest = self.region.cuts
        before, predictions = (
            [(cut, cut.assess(points)) for cut in coarse],
            finest.predictions(points),
        )
        found = {}
        for exact in (False, True):
            assessed = [
                *before,
                (finest, finest.assess_predictions(points, predictions, not exact)),
            ]
            excess = np.max([assessment.excess for _, assessment in assessed], axis=0)
            values = implausibility(self.cutoff, excess)
            found[exact] = Evaluations(
                points, values, np.hstack([_signed(*one) for one in assessed])
            )
        return found


def _signed(cut: Cut, assessment: Assessment) -> Array:
    """Smooth functions whose largest size follows the cut's implausibility: a column each."""
    spread = evenly(len(cut.order), _SPREAD)
    columns = list(assessment.signed[np.union1d(cut.order[:_CUTTERS], spread)])
    if assessment.multivariate is not None:
        shift = nominal_cutoff(Region((cut,), cut.space.free.domain)) - (
            cut.rules.multivariate(0.0) or 0.0
        )
        columns.append(np.logaddexp(0, 2 * (np.sqrt(assessment.multivariate) + shift)) / 2)
    signed = np.array(columns).reshape(len(columns), len(assessment.excess)).T
    return np.asarray(signed.clip(-1e12, 1e12), np.float32)
