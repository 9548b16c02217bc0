"""One study's outlook on a table of candidates: its region sampled, and the candidates emulated."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from nroy.arrays import Array
from nroy.errors import InputError, StateError, listing
from nroy.matching.building import Fits
from nroy.matching.checks import objection
from nroy.matching.rules import maximum_cutoff
from nroy.planning.experiments.discrepancy import Discrepancies
from nroy.planning.experiments.emulators import Emulated, Emulators
from nroy.planning.experiments.prospects import Prospects, prospects
from nroy.problem.candidates import COLUMNS, read_candidates
from nroy.problem.observations import Observations, Quantity
from nroy.problem.outputs import Output, select
from nroy.tables import Table
from nroy.workflows.cache import cached_fits
from nroy.workflows.fitted import Fitted
from nroy.workflows.workspace import Workspace

MOST_CELLS = 20_000_000
"""Of predictions: each takes about 150 bytes in all."""


def available_outputs(workspace: Workspace) -> list[str]:
    """Those declared or observed, and any other numbers that the runs have stored."""
    outputs, settings = workspace.problem.outputs, workspace.settings
    runs = list(workspace.ledger.runs.values())
    stored = dict.fromkeys(name for run in runs for name in run.values)
    known = {*outputs, *settings.inputs, *settings.runs.ignore, *COLUMNS}
    known |= {f"{name}_sd" for name in stored}
    others = (name for name in stored if name not in known)
    return [*outputs, *(n for n in others if any(np.isfinite(run.number(n)) for run in runs))]


class Outlook:
    def __init__(
        self,
        workspace: Workspace,
        table: Table,
        size: int,
        purpose: tuple[object, ...],
        wanted: Sequence[str] = (),
        controls: Mapping[str, Any] | None = None,
    ) -> None:
        """`wanted` has names or patterns of further inputs, and of outputs at `controls`."""
        space, outputs = workspace.space, available_outputs(workspace)
        self.name = workspace.folder.path.resolve().name
        self.candidates = read_candidates(table, space, outputs)
        self.wanted = select(wanted, [*space.free.names, *outputs], "--narrow")
        setting = space.control_setting(controls)
        self._forecasts = [Quantity(name, setting) for name in self.wanted if name in outputs]
        asked = {*self.candidates.quantities, *self._forecasts}
        workspace.require_fresh()
        self.workspace = _declaring(workspace, sorted({quantity.output for quantity in asked}))
        self._fitted, self._size, self._purpose = Fitted(self.workspace), size, purpose
        self._found, self._seen = self._fitted.found, self._informative()
        self._quantities = sorted({*asked, *self._seen.quantities})
        self._outputs = list(dict.fromkeys(quantity.output for quantity in self._quantities))
        if (rows := max(len(self._quantities), len(table))) * size > MOST_CELLS:
            raise InputError(
                f"{table.source}: {rows:,} predictions at {size:,} points would take too much "
                f"memory. Give --points {MOST_CELLS // rows} or fewer, or split the table."
            )

    def _discrepancies(self, simulated: Mapping[str, float]) -> Discrepancies:
        problem = self.workspace.problem
        components = problem.discrepancy(
            problem.matched_level, {**self._fitted.simulated, **simulated}
        )
        return Discrepancies.of(components, list(problem.outputs))

    def _informative(self) -> Observations:
        """Of the observations that the last wave used, those that bear on the candidates."""
        observations, summaries = self.workspace.problem.observations, self.workspace.summaries
        used = set(summaries[-1].observations if summaries else ())
        rows = sorted(range(len(observations)), key=observations.names.__getitem__)
        observations = observations.only(row for row in rows if observations.names[row] in used)
        return self._discrepancies({}).informative(observations, self.candidates.outputs)

    @cached_property
    def points(self) -> Array:
        return self._fitted.sample(self._size, self.workspace.rng("region", *self._purpose))

    @cached_property
    def _emulated(self) -> Emulated:
        rng, progress = (
            self.workspace.rng("errors", *self._purpose),
            self.workspace.console.progress,
        )
        points, mapper = self.points, self._fitted.mapper
        return self._emulators.over(self._quantities, points, rng, mapper, progress)

    @cached_property
    def prospects(self) -> tuple[Prospects, Prospects]:
        """With today's emulators, and with exact ones."""
        problem, emulated = self.workspace.problem, self._emulated
        means = zip(self._quantities, emulated.now.centre.mean(axis=1).tolist(), strict=True)
        stated = self._discrepancies({quantity.output: mean for quantity, mean in means})
        observations = len(problem.observations) + max(map(len, self.candidates.groups))
        cutoff = problem.settings.matching.cutoff or maximum_cutoff(observations)
        rng = self.workspace.rng("results", *self._purpose)
        return prospects(self.candidates, emulated, stated, self._seen, cutoff, rng)

    def forecasts(self) -> dict[str, Array]:
        """The wanted outputs at each point, each with a draw of its emulator's error."""
        drawn = self._emulated.exact.centre
        return {q.output: drawn[self._quantities.index(q)] for q in self._forecasts}

    @cached_property
    def doubts(self) -> dict[str, str]:
        """Why a wave would set an output aside, for those that it would."""
        level, settings = self.workspace.problem.matched_level, self.workspace.settings
        fits = self._emulators.fits
        reasons = {
            n: objection(fits[n], level, settings.level_names[level])
            for n in self.candidates.outputs
        }
        return {name: reason for name, reason in reasons.items() if reason}

    @cached_property
    def _emulators(self) -> Emulators:
        """The last wave's, unless it lacks an output or some runs."""
        fitted, level = self._fitted, self.workspace.problem.matched_level
        fits: Fits = {}
        if fitted.region.waves and not self.workspace.unused():
            wave = fitted.region.waves[-1]
            fits, runs = {**wave.fits}, len(wave.runs)
        if not fits.keys() >= set(self._outputs):
            fits, runs = self._refitted()
        try:
            emulators = fitted.reaching({name: fits[name] for name in self._outputs}, level)
        except StateError as error:
            raise StateError(f'In "{self.name}", {error}') from None
        return Emulators(fitted.encoding, emulators, runs)

    def _refitted(self) -> tuple[Fits, int]:
        """As the next wave would fit them, to the runs in and near the region."""
        fitted, workspace = self._fitted, self.workspace
        if not len(fitted.runs):
            raise StateError(
                f'"{self.name}" has no completed runs. Use `nroy design` and `run`, or `add`.'
            )
        runs, distance = fitted.near_region(fitted.region, fitted.runs)

        def fit(missing: list[str]) -> Fits:
            workspace.console.say(f"Fitting {listing(missing)} inside the region.")
            domain = fitted.with_controls(self._found.points[:512], workspace.rng("outlook"))
            return fitted.fit(missing, runs, distance, domain)

        return cached_fits(workspace, self._outputs, runs, fit, workspace.wave_names), len(runs)


def _declaring(workspace: Workspace, outputs: Sequence[str]) -> Workspace:
    """A view of the study with these outputs declared, as they will be once they are observed."""
    problem = workspace.problem
    if not (undeclared := [name for name in outputs if name not in problem.outputs]):
        return workspace
    declared = problem.outputs | dict.fromkeys(undeclared, Output())
    view = workspace.enter_context(workspace.again())
    settings = problem.settings.model_copy(update={"outputs": declared})
    view.problem, view.ledger = replace(problem, settings=settings), workspace.ledger
    view.stale = workspace.stale
    return view
