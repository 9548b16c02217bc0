"""Minimised implausibility of a region and its variants, from one shared set of evaluations."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.stats import qmc

from nroy.arrays import Array, Map, Rng
from nroy.emulation.output import Prediction
from nroy.matching.projections.grid import Grid
from nroy.matching.projections.search import CellSearch, Trials
from nroy.matching.region import Region
from nroy.matching.wave import Assessment, Wave

_WORK = 5e10  # for one projection, with a prediction from n runs counted as (n + 60)^2
_CUTTERS, _SPREAD = 16, 40  # of a wave's observations, the best and some of every kind are kept
_TILE = 512


def nominal_cutoff(region: Region) -> float:
    """The last wave's first cutoff, in sds. Other rules and waves are shifted to break there."""
    for wave in reversed(region.waves):
        if ranked := wave.rules.ranked(0.0):
            return ranked[min(ranked)]
        if root := wave.rules.multivariate(0.0):
            return root
    return 3.0


@dataclass(frozen=True, eq=False)
class _Evaluated:
    """Each list has an entry for each wave, and one more for the last with no emulator variance."""

    points: Array
    excess: list[Array]  # of the region that the waves so far leave
    signed: list[Array]

    def serves(self, waves: int, exact: bool) -> bool:
        return len(self.excess) - 1 == waves if exact else len(self.excess) > waves

    def trials(self, waves: int, exact: bool, cutoff: float) -> Trials:
        last = waves if exact else waves - 1
        signed = np.hstack([*self.signed[: waves - 1], self.signed[last]])
        excess = np.where(np.isneginf(self.excess[last]), 0.0, self.excess[last])
        return Trials(self.points, np.clip(cutoff + excess, 0, 1e12), signed)


class Projector:
    """The implausibility of a point is the cutoff plus `Region.excess`.

    Under the default rule, that is the largest over all waves and observations. A point that no
    wave judges, since no run is near it, passes but is not known to fit: it stands at the cutoff.
    Every value is attained at a point of its cell, so none is below the true minimum.
    """

    def __init__(self, region: Region, seeds: Array, rng: Rng, mapper: Map = map) -> None:
        """`seeds` are points in or near the region. Some wave must cut."""
        self.region, self.seeds, self.rng, self.mapper = region, seeds, rng, mapper
        self.cutoff = nominal_cutoff(region)
        self.space = region.waves[0].encoding.problem.space.free
        self._seen: list[_Evaluated] = []

    def affordable(self) -> int:
        """How many evaluations one projection may have."""
        work = sum(len(wave.quantities) * (len(wave.runs) + 60) ** 2 for wave in self.region.waves)
        return int(np.clip(_WORK / work, 3000, 40_000))

    def nearest(self, count: int, waves: int) -> Array:
        """The least implausible points tried so far."""
        trials = self._known(waves, False)
        return np.asarray(trials.points[np.argsort(trials.values)[:count]])

    def contains(self, waves: int, points: Array) -> Array:
        """Slower than the region's own test, but later searches need not repeat the work."""
        return np.asarray(self._tried(waves, False, points).values <= self.cutoff)

    def _tried(self, waves: int, exact: bool, points: Array) -> Trials:
        parts = self._evaluate(waves, points)
        return Trials.joined([part.trials(waves, exact, self.cutoff) for part in parts])

    def minimised(
        self,
        grid: Grid,
        allowance: int,
        inside: Array,
        waves: int | None = None,
        exact: bool = False,
    ) -> Array:
        """For each cell, after the first `waves`. If `exact`, the last of them has no variance.

        `inside` are any points known to pass.
        """
        count = waves or len(self.region.waves)
        trials, evaluate = self._known(count, exact), partial(self._tried, count, exact)
        continuous = self.space.continuous
        search = CellSearch(grid, trials, evaluate, continuous, self.cutoff, self.rng, self.mapper)
        return search.run(allowance, inside)

    def _known(self, waves: int, exact: bool) -> Trials:
        """All that has been tried, for whatever view, and says something of this one."""
        if not any(part.serves(waves, exact) for part in self._seen):
            box = qmc.Sobol(self.region.dimension, rng=self.rng).random(256)
            self._evaluate(waves, np.vstack([box, self.seeds[:256]]))
        parts = (part for part in self._seen if part.serves(waves, exact))
        return Trials.joined([part.trials(waves, exact, self.cutoff) for part in parts])

    def _evaluate(self, waves: int, points: Array) -> list[_Evaluated]:
        region = replace(self.region, waves=self.region.waves[:waves])
        tiles = np.array_split(self.space.snap(points), 2 * -(-len(points) // (2 * _TILE)))
        parts = list(self.mapper(partial(_evaluated, region), filter(len, tiles)))
        self._seen += parts
        return parts


def _evaluated(region: Region, points: Array) -> _Evaluated:
    waves = region.waves
    predictions = [[w.predict(c, points) for c in range(len(w.quantities))] for w in waves]
    known: dict[tuple[int, bool, tuple[float, ...]], Assessment] = {}

    def assessed(exact: bool, number: int, wave: Wave) -> Assessment:
        uncertain = not (exact and number == len(waves))
        key = number, uncertain, tuple(wave.caution.values())
        if key not in known:
            known[key] = wave.assess_predictions(points, predictions[number - 1], uncertain)
        return known[key]

    def excess_in(exact: bool, number: int, wave: Wave) -> Array:
        return assessed(exact, number, wave).excess

    excess, signed = [], []
    for count, exact in [*((k, False) for k in range(1, len(waves) + 1)), (len(waves), True)]:
        so_far, wave = replace(region, waves=waves[:count]), waves[count - 1]
        excess.append(so_far.combined_excess(partial(excess_in, exact), len(points)))
        signed.append(_signed(wave, predictions[count - 1], assessed(exact, count, wave)))
    return _Evaluated(points, excess, signed)


def _signed(wave: Wave, predictions: list[Prediction], assessment: Assessment) -> Array:
    """Smooth functions whose largest size follows the wave's implausibility: a column each."""
    columns = []
    spread = np.linspace(0, len(wave.order) - 1, min(len(wave.order), _SPREAD)).astype(int)
    for row in np.union1d(wave.order[:_CUTTERS], spread):
        centres = [
            wave.emulators[wave.quantities[c].output].transform.backward(predictions[c].mean)
            for c in wave.target.columns[row]
        ]
        residual = wave.target.residual(row, np.array(centres))
        columns.append(np.copysign(assessment.implausibilities[row], residual))
    if assessment.multivariate is not None:
        shift = nominal_cutoff(Region((wave,), 0)) - (wave.rules.multivariate(0.0) or 0.0)
        columns.append(np.logaddexp(0, 2 * (np.sqrt(assessment.multivariate) + shift)) / 2)
    signed = np.array(columns).reshape(len(columns), len(assessment.excess)).T
    return np.asarray(signed.clip(-1e12, 1e12), np.float32)
