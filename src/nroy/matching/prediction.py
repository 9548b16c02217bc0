"""Predicting an output anywhere, from the finest valid emulator whose domain holds the point."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from nroy.arrays import Array, Map
from nroy.emulators.protocol import GroupEmulator
from nroy.emulators.transforms import NONE, Transform
from nroy.matching.cut import Cut
from nroy.matching.direct import linearised
from nroy.matching.region import Region
from nroy.matching.target import Target
from nroy.problem.inputs import Space
from nroy.problem.observations import Quantity


@dataclass(frozen=True, eq=False)
class Moments:
    """Of one new run, in the user's units: a row for each point, a column for each quantity."""

    mean: Array
    sd: Array
    log_chance: Array | float = 0.0  # of the regime that they hold for, if one was chosen
    scales: Array | None = None  # the transform's kind and unit, and the mean and sd on its scale
    upper: "Moments | None" = None  # those of the upper mode, if these are of the lower
    log_odds: Array | None = None  # of the upper mode; NaN where the emulator has only one


@dataclass(frozen=True, eq=False)
class Source:
    """One emulator, with the quantities and the points that it answers for."""

    emulator: GroupEmulator
    cut: Cut | None
    cells: dict[int, Array]  # by column, the rows

    @property
    def rows(self) -> Array:
        """The points for which it gives any quantity."""
        return np.unique(np.concatenate(list(self.cells.values())))


_Requests = list[tuple[str, Array]]
"""For each column: the output, and the points with all their coordinates."""


class _Predicted(NamedTuple):
    """One quantity in one regime, at the points for which its source answers."""

    mean: Array
    sd: Array
    log_density: Array | float  # of any observation of it alone
    scales: Array  # as in `Moments`


@dataclass(frozen=True, eq=False)
class Predictor:
    space: Space
    region: Region
    whole_box: Callable[[Sequence[str], int], GroupEmulator]
    """A fit to all the runs, of some outputs that are wanted at a level."""

    def sources(
        self, outputs: Sequence[str], points: Array, level: int, mapper: Map = map
    ) -> list[Source]:
        """The emulators that answer for the outputs at the region's points, finest first."""
        left, sources = np.ones((len(outputs), len(points)), bool), []
        for cut, domain in zip(
            self.region.cuts[::-1], self.region.domains(points, mapper)[::-1], strict=True
        ):
            trusted = [column for column, name in enumerate(outputs) if cut.trusts(name, level)]
            cells = {column: np.flatnonzero(left[column] & domain) for column in trusted}
            sources.append(
                Source(cut.emulator, cut, {c: rows for c, rows in cells.items() if len(rows)})
            )
            left[trusted] &= ~domain
        if cells := {c: np.flatnonzero(left[c]) for c in np.flatnonzero(left.any(axis=1)).tolist()}:
            wanted = list(dict.fromkeys(outputs[column] for column in cells))
            sources.append(Source(self.whole_box(wanted, level), None, cells))
        return [source for source in sources if source.cells]

    def moments(
        self,
        quantities: Sequence[Quantity],
        points: Array,
        level: int,
        mapper: Map = map,
        target: Target | None = None,
    ) -> Moments:
        """At points of the region's cube, with each quantity's own controls.

        Given a `target`, whose quantities come first, they are those that make its likelihood
        right: in the regime, and on the tangent to each scale, that meet it best. Each
        mode then has its own, and a quantity that is not observed has the tangent at its median.
        """
        completed = {c: self.space.complete(points, c) for c in {q.controls for q in quantities}}
        requests = [(quantity.output, completed[quantity.controls]) for quantity in quantities]
        return self._moments(requests, points, level, mapper, target)

    def moments_at(
        self, outputs: Sequence[str], unit: Array, level: int, mapper: Map = map
    ) -> Moments:
        """At points that each carry their own controls."""
        requests = [(name, unit) for name in outputs]
        return self._moments(requests, unit[:, self.space.free_columns], level, mapper, None)

    def has_modes(self, outputs: Sequence[str], level: int) -> bool:
        emulators = [cut.emulator for cut in self.region.cuts] or [self.whole_box(outputs, level)]
        return any(emulator.has_modes for emulator in emulators)

    def modes_at(
        self, outputs: Sequence[str], unit: Array, level: int, mapper: Map = map
    ) -> Moments | None:
        """As `moments_at`, for the lower mode and its `upper`, if the emulators have two."""
        requests, points = [(name, unit) for name in outputs], unit[:, self.space.free_columns]
        return self._modes(
            self.sources(outputs, points, level, mapper), requests, level, mapper, None
        )

    def means(
        self,
        quantities: Sequence[Quantity],
        points: Array,
        level: int,
        mapper: Map = map,
        mode: int | None = None,
    ) -> Array:
        """The emulators' means alone, which is far cheaper, taken back to the user's units."""
        means = np.empty((len(points), len(quantities)))
        for source in self.sources([q.output for q in quantities], points, level, mapper):
            for column, rows in source.cells.items():
                output, emulator = quantities[column].output, source.emulator
                if mode is not None and emulator.has_modes:
                    emulator = emulator.regimes[mode][0]
                unit = self.space.complete(points[rows], quantities[column].controls)
                means[rows, column] = emulator.transform(output).backward(
                    emulator.mean(output, unit, level)
                )
        return means

    def _moments(
        self,
        requests: _Requests,
        points: Array,
        level: int,
        mapper: Map,
        target: Target | None,
    ) -> Moments:
        sources = self.sources([output for output, _ in requests], points, level, mapper)
        modes = None if target is None else self._modes(sources, requests, level, mapper, target)
        return modes or self._within(sources, requests, level, mapper, target, None)

    def _modes(
        self,
        sources: list[Source],
        requests: _Requests,
        level: int,
        mapper: Map,
        target: Target | None,
    ) -> Moments | None:
        if not any(source.emulator.has_modes for source in sources):
            return None
        within = partial(self._within, sources, requests, level, mapper, target)
        return replace(within(0), upper=within(1), log_odds=_log_odds(sources, requests, level))

    def _within(
        self,
        sources: list[Source],
        requests: _Requests,
        level: int,
        mapper: Map,
        target: Target | None,
        mode: int | None,
    ) -> Moments:
        """In one of the two modes, or else in the regime that meets the target best."""
        count = len(requests[0][1]) if requests else 0
        found, log_chance = np.zeros((2, count, len(requests))), np.zeros(count)
        forecasts = target is not None and len(requests) > len(target.observations.quantities)
        scales = np.zeros((4, count, len(requests))) if forecasts else None
        for source in reversed(sources):  # so that the finest has the last word on the chance
            regimes = [one for one, _ in source.emulator.regimes] if target else [source.emulator]
            if mode is not None and source.emulator.has_modes:
                regimes = [source.emulator.regimes[mode][0]]
            tasks = [(regime, column) for regime in regimes for column in source.cells]
            results = iter(mapper(partial(_predicted, source, requests, level, target), tasks))
            by_regime = [{column: next(results) for column in source.cells} for _ in regimes]
            best = np.zeros(count, int)
            if len(regimes) > 1:
                rows = source.rows
                chances = log_ndtr(
                    source.emulator.regime_scores(requests[min(source.cells)][1][rows])
                )
                scores = np.zeros((len(regimes), count))
                for score, own in zip(scores, by_regime, strict=True):
                    for column, cell in source.cells.items():
                        score[cell] += own[column].log_density
                best[rows] = (scores[:, rows] + chances).argmax(axis=0)
                log_chance[rows] = np.take_along_axis(chances, best[None, rows], 0)[0]
            for column, cell in source.cells.items():
                each = np.array([(own[column].mean, own[column].sd) for own in by_regime])
                found[:, cell, column] = each[best[cell], :, np.arange(len(cell))].T
                if scales is not None:
                    each = np.array([own[column].scales for own in by_regime])
                    scales[:, cell, column] = each[best[cell], :, np.arange(len(cell))].T
        return Moments(found[0], found[1], log_chance, scales)


def _log_odds(sources: list[Source], requests: _Requests, level: int) -> Array:
    odds = np.full((len(requests[0][1]), len(requests)), np.nan)
    for source in (source for source in sources if source.emulator.has_modes):
        rows, known = source.rows, dict[int, Array]()
        for column, cell in source.cells.items():
            unit = requests[column][1]  # one array for all the outputs at a setting of the controls
            if id(unit) not in known:
                lower, upper = source.emulator.mode_log_chances(unit[rows], level)
                known[id(unit)] = upper - lower
            odds[cell, column] = known[id(unit)][np.searchsorted(rows, cell)]
    return odds


def _predicted(
    source: Source,
    requests: _Requests,
    level: int,
    target: Target | None,
    task: tuple[GroupEmulator, int],
) -> _Predicted:
    (emulator, column), cut = task, source.cut
    output, unit = requests[column]
    prediction = emulator.predict(output, unit[source.cells[column]], level)
    transform = emulator.transform(output)
    variance = prediction.variance * (cut.correction(output) if cut else 1.0) ** 2
    if target is None:  # a run, even if it is the simulator's mean that meets the observations
        variance = variance + prediction.averaged
    row = target.direct_rows.get(column) if target and (cut is None or cut.tangents) else None
    straight = np.broadcast_to(float(NONE), (4, len(variance)))
    forecast = target is not None and column >= len(target.observations.quantities)
    if forecast and transform.kind != NONE:
        return _at_the_median(transform, prediction.mean, np.sqrt(variance))
    if target is None or row is None:
        return _Predicted(*transform.moments(prediction.mean, variance), 0.0, straight)
    mean, sd, residual, scale = linearised(target, row, transform, prediction.mean, variance)
    log_density = -(np.minimum(np.abs(residual) / scale, 1e100) ** 2) / 2 - np.log(scale)
    return _Predicted(mean, sd, log_density, straight)


def _at_the_median(transform: Transform, m: Array, s: Array) -> _Predicted:
    """By the chord over one sd each way, since a square root has no slope at zero."""
    low, median, high = (np.minimum(transform.backward(m + k * s), 1e140) for k in (-1, 0, 1))
    scale = np.array(np.broadcast_arrays(transform.kind, transform.unit, m, s))
    return _Predicted(median, (high - low) / 2, 0.0, scale)
