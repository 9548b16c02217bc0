"""One study's view of a table of candidates: its region sampled, and the candidates emulated."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from nroy.arrays import Array
from nroy.design.experiments.discrepancy import Discrepancies
from nroy.design.experiments.emulators import Emulated, Emulators
from nroy.design.experiments.measurements import Measurements, measurements
from nroy.emulators.protocol import Ensemble, GroupEmulator
from nroy.errors import InputError, StateError, listing
from nroy.interface import command, option
from nroy.matching.building import objection
from nroy.matching.fronts import Evidence, allowing_for_fronts
from nroy.matching.history import History
from nroy.matching.rules import maximum_cutoff
from nroy.matching.variance import CuttingVariance, cutting_variance
from nroy.problem.candidates import read_candidates
from nroy.problem.observations import Observations, Quantity
from nroy.problem.outputs import select
from nroy.problem.run_table import RunTable
from nroy.tables import Table

MOST_CELLS = 20_000_000
"""Of predictions: each takes about 170 bytes in all."""
_NEGLIGIBLE = 0.01  # a mode that keeps less than this share of the region was not the observed one
_PROBES = 500  # points of the region, enough to see such a share


class Preposterior:
    """What could be foreseen of some measurements, before they are made."""

    def __init__(
        self,
        name: str,
        history: History,
        table: Table,
        size: int,
        purpose: tuple[object, ...],
        wanted: Sequence[str] = (),
        controls: Mapping[str, Any] | None = None,
    ) -> None:
        """`size` points stand for the region, and `purpose` seeds their generators.

        `wanted` has names or patterns of further inputs, and of outputs at `controls`.
        """
        self.name, self.history, self.problem = name, history, history.problem
        space, outputs = self.problem.space, list(self.problem.outputs)
        self.candidates = read_candidates(table, space, outputs)
        self.wanted = select(wanted, [*space.free.names, *outputs], option("narrow"))
        setting = space.control_setting(controls)
        self._forecasts = [Quantity(name, setting) for name in self.wanted if name in outputs]
        asked = {*self.candidates.quantities, *self._forecasts}
        self._size, self._purpose = size, purpose
        self._found, self._seen = history.found, self._informative()
        self._quantities = sorted({*asked, *self._seen.quantities})
        self._outputs = list(dict.fromkeys(quantity.output for quantity in self._quantities))
        if (rows := max(len(self._quantities), len(table))) * size > MOST_CELLS:
            raise InputError(
                f"{table.source}: {rows:,} predictions at {size:,} points would take too much "
                f"memory. Give {option('points', MOST_CELLS // rows)} or fewer, or split the table."
            )

    def _discrepancies(self, simulated: Mapping[str, float]) -> Discrepancies:
        problem = self.problem
        components = problem.discrepancy(
            problem.matched_level, {**self.history.simulated, **simulated}
        )
        return Discrepancies.of(components, list(problem.outputs))

    def _informative(self) -> Observations:
        """Of the observations that the last wave used, those that bear on the candidates."""
        observations, last = self.problem.observations, self.history.last
        used = set(last.observations if last else ())
        rows = sorted(range(len(observations)), key=observations.names.__getitem__)
        observations = observations.only(row for row in rows if observations.names[row] in used)
        return self._discrepancies({}).informative(observations, self.candidates.outputs)

    @cached_property
    def points(self) -> Array:
        return self.history.sample(self._size, self.history.context.rng("region", *self._purpose))

    @cached_property
    def _emulated(self) -> Emulated:
        context, points = self.history.context, self.points
        rng = context.rng("errors", *self._purpose)
        return self._emulators.over(self._quantities, points, rng, context.mapper, context.progress)

    @cached_property
    def measurements(self) -> tuple[Measurements, Measurements]:
        """With today's emulators, and with exact ones."""
        problem, emulated = self.problem, self._emulated
        means = zip(self._quantities, emulated.now.centre.mean(axis=1).tolist(), strict=True)
        stated = self._discrepancies({quantity.output: mean for quantity, mean in means})
        observations = len(problem.observations) + max(map(len, self.candidates.groups))
        cutoff = problem.settings.matching.cutoff or maximum_cutoff(observations)
        rng = self.history.context.rng("results", *self._purpose)
        return measurements(self.candidates, emulated, stated, self._seen, cutoff, rng)

    def forecasts(self) -> dict[str, Array]:
        """The wanted outputs at each point, each with a draw of its emulator's error."""
        drawn = self._emulated.exact.centre
        return {q.output: drawn[self._quantities.index(q)] for q in self._forecasts}

    @cached_property
    def doubts(self) -> dict[str, str]:
        """Why a wave would set an output aside, for those that it would."""
        emulator, level = self._emulators.emulator, self.problem.matched_level
        reasons = {n: objection(self.problem, emulator, n, level) for n in self.candidates.outputs}
        return {name: reason for name, reason in reasons.items() if reason}

    @cached_property
    def _emulators(self) -> Emulators:
        """The last wave's, unless it lacks an output or some runs."""
        history, space, level = self.history, self.problem.space, self.problem.matched_level
        cuts, own = history.region.cuts, dict[str, CuttingVariance]()
        if cuts and not history.unused and set(cuts[-1].emulator.outputs) >= set(self._outputs):
            emulator, runs = cuts[-1].emulator, history.completed.named(cuts[-1].runs)
            own = dict(cuts[-1].variances[0])
        else:
            emulator, runs = self._refitted()
        try:
            history.reaching(emulator, self._outputs, level)
        except StateError as error:
            raise StateError(f'In "{self.name}", {error}') from None
        if emulator.has_modes and (mode := self._observed_mode()) is not None:
            emulator, rows = emulator.regimes[mode]
            runs, own = runs.showing(runs[rows]), {}
        if len(emulator.regimes) > 1:
            own = {}  # the mixture's variance, which holds the doubt about the regime
        # A wave thins a variance by the output's most precise observation, if there is one.
        observed = self.problem.observations.outputs
        shown = Evidence(runs, runs, runs[:0])

        def afresh(name: str) -> CuttingVariance:
            variance = cutting_variance(emulator, name, level, runs)
            if len(emulator.regimes) == 1:
                variance = allowing_for_fronts(variance, emulator, name, level, shown, None)
            return variance.beside(0.0 if name in observed else np.inf)

        variances = {name: own.get(name) or afresh(name) for name in self._outputs}
        return Emulators(space, level, emulator, variances)

    def _observed_mode(self) -> int | None:
        """The mode that the real system is known to be in, wherever it would be measured."""
        cuts, points = self.history.region.cuts, self._found.points[:_PROBES]
        if not (cuts and cuts[-1].emulator.has_modes and cuts[-1].rules.cutoffs):
            return None
        if len({q.controls for q in (*cuts[-1].quantities, *self._quantities)}) > 1:
            return None
        kept = [np.mean(mode.assess(points).excess <= 0) for mode in cuts[-1].branches]
        return int(np.argmax(kept)) if min(kept) < _NEGLIGIBLE else None

    def _refitted(self) -> tuple[GroupEmulator, RunTable]:
        """As the next wave would fit it, to the runs in and near the region."""
        history = self.history
        if not len(history.runs):
            raise StateError(
                f'"{self.name}" has no completed runs. Use {command("design")} and '
                f"{command('run')}, or {command('add')}."
            )

        def fit(ensemble: Ensemble) -> GroupEmulator:
            history.context.say(f"Fitting {listing(ensemble.outputs)} inside the region.")
            return history.kind.fit(ensemble)

        runs, distance = history.near_region()
        rng = history.context.rng("outlook")
        ensemble = history.ensemble(self._outputs, runs, distance, self._found.points, rng)
        return history.cache(ensemble, fit), runs
