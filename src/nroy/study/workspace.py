"""One command's view of a study: what is stated and what is stored, each read once.

Nothing here imports SciPy or numba, so that `status` and `runs` start quickly.
"""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self
from uuid import uuid4

import numpy as np

from nroy.arrays import Array, Map, Rng
from nroy.context import Context
from nroy.errors import InputError, StateError, listing
from nroy.interface import command
from nroy.matching.wave import Summary
from nroy.problem.inputs import Space
from nroy.problem.run_table import RunTable
from nroy.problem.settings import Settings
from nroy.problem.statement import Problem
from nroy.runners.notices import notices_to
from nroy.study.console import Console
from nroy.study.deriving import derive, fill
from nroy.study.functions import Function, UserFunctions
from nroy.study.storage.fields import FieldStore
from nroy.study.storage.ledger import IMPORTED_ID, Ledger, Run, numbers
from nroy.study.storage.renames import require_known_names
from nroy.study.storage.staleness import changes, code_of
from nroy.study.storage.statement import read_problem
from nroy.study.storage.stores import Store
from nroy.study.storage.waves import read_summary, standing

if TYPE_CHECKING:
    from nroy.emulators.protocol import GroupEmulator
    from nroy.matching.history import History


@dataclass(frozen=True, eq=False)
class Handle:
    """What lasts from one command on a study to the next."""

    store: Store
    console: Console
    jobs: int | None = None
    simulator: Mapping[str, Any] = field(default_factory=dict)  # keys that replace [simulator]'s
    emulator: "type[GroupEmulator] | None" = None
    functions: Mapping[str, Function] = field(default_factory=dict)  # constraints, by reference
    token: str = field(default_factory=lambda: uuid4().hex)  # which stands for their code
    loaded: dict[str, Any] = field(default_factory=dict)  # stored fits, which never change


class Workspace(ExitStack):
    """Leaving its `with` block closes the progress bar and any cluster, and frees the threads."""

    def __init__(self, handle: Handle) -> None:
        super().__init__()
        self.handle, self.store, self.console = handle, handle.store, handle.console
        self.callback(self.console.close)
        self._changing = False
        self._derive: Callable[[Workspace], Problem] = derive

    def trusting(self) -> Self:
        """For a command that is to change the study, and so may run the study's own code."""
        self._changing = True
        return self

    @property
    def trusted(self) -> bool:
        return self._changing or self.store.trusted

    def again(self) -> Self:
        """A fresh view, after the study has changed."""
        fresh = type(self)(self.handle)
        return fresh.trusting() if self._changing else fresh

    def as_stored(self) -> Self:
        """For storing runs, which needs no outputs that stand for curves and fields."""
        return self._deriving(lambda workspace: workspace.stated)

    def derived(self, wanted: Mapping[str, Array] | None = None, afresh: bool = False) -> Self:
        """With further x on some curves, or with the fields' sums chosen from all the runs."""
        return self._deriving(partial(derive, wanted=wanted, afresh=afresh))

    def _deriving(self, function: "Callable[[Workspace], Problem]") -> Self:
        if not (self.settings.all_curves.grids or self.settings.fields):
            return self
        self.enter_context(other := self.again())
        other._derive = function
        other.stated, other.ledger, other.wave_names = self.stated, self.ledger, self.wave_names
        return other

    @cached_property
    def problem(self) -> Problem:
        return self._derive(self)

    @cached_property
    def fields(self) -> FieldStore:
        return FieldStore(self.store, self.settings, self.handle.loaded)

    @cached_property
    def stated(self) -> Problem:
        """The problem as its files alone give it."""
        refusal = (
            "You have not changed the study here, so that code may be someone else's. Read it "
            f"and, if it is safe, allow it with {command('trust')}."
        )
        home, handle = self.store.home, self.handle
        functions = UserFunctions(home, "" if self.trusted else refusal, handle.functions)
        problem = read_problem(self.store, functions)
        named = [one.python for one in problem.settings.constraints if one.python]
        code = handle.token + "".join(code_of(function, home) for function in named)
        return replace(problem, code=code) if named else problem

    @property
    def settings(self) -> Settings:
        return self.stated.settings

    @property
    def space(self) -> Space:
        return self.stated.space

    @property
    def has_simulator(self) -> bool:
        settings = self.settings
        stated = settings.simulator or any(level.command for level in settings.levels)
        return bool(stated or self.handle.simulator)

    @cached_property
    def ledger(self) -> Ledger:
        ledger = Ledger(self.store, self.settings.renamed_columns, self.settings.renamed_levels)
        require_known_names(ledger, self.stated, self.console.say)
        return ledger

    @cached_property
    def wave_names(self) -> list[str]:
        return standing(self.store)

    @cached_property
    def summaries(self) -> list[Summary]:
        summaries = (read_summary(self.store, name) for name in self.wave_names)
        return [self._renamed(summary) for summary in summaries]

    def _renamed(self, summary: Summary) -> Summary:
        """With today's names in what a later wave, or this one redone, takes over."""
        if not (names := self.settings.renamed_columns):
            return summary
        outputs = [names.get(name, name) for name in summary.options["outputs"] or ()]
        ranges = {names.get(name, name): ends for name, ends in summary.ranges.items()}
        return replace(
            summary, ranges=ranges, options=summary.options | {"outputs": outputs or None}
        )

    @cached_property
    def stale(self) -> dict[int, list[str]]:
        """By wave, what has changed of the things that it used."""
        if self.summaries and self.summaries[-1].event > self.ledger.events:
            self.ledger.refresh()  # another command made that wave after the runs were read
        found = {s.number: changes(s, self.problem, self.ledger) for s in self.summaries}
        return {number: changed for number, changed in found.items() if changed}

    def require_study(self) -> None:
        """Refuse a folder that is no study, or one whose study.toml is wrong."""
        self.stated  # noqa: B018

    def require_fresh(self) -> None:
        if self.stale:
            number = min(self.stale)
            raise StateError(
                f"Wave {number} is stale: {listing(self.stale[number])}. Run {command('redo')} to "
                "refit it from the stored runs, or take the change back."
            )

    @cached_property
    def history(self) -> "History":
        """The study as the core sees it. Its waves must be fresh."""
        self.require_fresh()
        return self.history_without_stale_waves

    @cached_property
    def history_without_stale_waves(self) -> "History":
        from nroy.study.loading import history_of

        return history_of(self, min(self.stale, default=len(self.summaries) + 1) - 1)

    def rng(self, *purpose: object) -> Rng:
        return Context(self.settings.seed).rng(*purpose)

    @cached_property
    def context(self) -> Context:
        from nroy.numerics.threads import single_threaded_blas, thread_map

        self.enter_context(single_threaded_blas())
        local, console = thread_map(self.handle.jobs), self.console
        # An executor's shell lines and addresses are the study's own code too.
        bulk: Map = local
        if self.settings.executor.analysis and self.trusted:
            self.enter_context(notices_to(console.say))
            bulk = self._on_the_cluster
        return Context(self.settings.seed, local, bulk, console.progress, console.say)

    def _on_the_cluster(
        self, function: Callable[[Any], Any], items: Iterable[Any], /
    ) -> Iterable[Any]:
        return self._cluster(function, items)

    @cached_property
    def _cluster(self) -> Map:
        from nroy.runners.clusters import cluster_map

        return self.enter_context(cluster_map(self.settings.executor, self.store.home))

    @cached_property
    def _levels(self) -> dict[str, int]:
        """A run stored before the study had levels is one of the simulator itself."""
        names = self.settings.level_names
        return {"": len(names) - 1} | {name: index for index, name in enumerate(names)}

    def level_of(self, run: Run) -> int:
        if len(self._levels) == 1:  # with none declared, the runs may call their level anything
            self._levels.setdefault(run.level, 0)
        if run.level not in self._levels:
            if (meant := self.settings.level_meant(run.level)) is None:
                raise InputError(
                    f'study.toml has no level "{run.level}", at which run {run.id} was made. '
                    "Declare it under [[levels]] or, if it was renamed, give that level "
                    f'formerly = "{run.level}".'
                )
            self._levels[run.level] = self._levels[meant]
        return self._levels[run.level]

    @property
    def cost(self) -> float | None:
        """Of every run, be it pending, failed or withdrawn. None if a level's cost is unstated."""
        levels = self.settings.all_levels
        costs = [levels[self.level_of(run)].cost for run in self.ledger.runs.values()]
        return None if None in costs else float(f"{math.fsum(filter(None, costs)):.12g}")

    def state(self, run: Run) -> str:
        if run.withdrawn or run.pending:
            return "withdrawn" if run.withdrawn else "pending"
        first = run.values.get(self._first_output)
        if isinstance(first, float) and math.isfinite(first) and not self.settings.runs.missing:
            return "done"  # as is usual, and far quicker to see
        stated, values = self.settings.runs, map(run.number, self.outputs_for(run.values))
        results = (math.isfinite(y) and (not stated.missing or stated.is_result(y)) for y in values)
        return "done" if any(results) else "failed"

    def outputs_for(self, values: Mapping[str, Any]) -> Collection[str]:
        """The outputs of a run with these values. If none is declared, any column may be one."""
        return self.stated.results(values) or values.keys() - {*self.settings.inputs, IMPORTED_ID}

    @cached_property
    def _first_output(self) -> str:
        return next(iter(self.stated.outputs), "")

    def table(self, runs: list[Run], outputs: tuple[str, ...] = ()) -> RunTable:
        outputs = outputs or tuple(self.problem.outputs)
        y, sd = (numbers(runs, [name + ending for name in outputs]) for ending in ("", "_sd"))
        y = np.where(self.settings.runs.is_result(y), y, np.nan)
        sd = np.where(np.isfinite(sd), np.abs(sd), np.nan)
        fill(self, runs, outputs, y, sd)
        levels = np.array([self.level_of(run) for run in runs], int)
        unit = np.column_stack([self._unit(name, runs) for name in self.space.names])
        return RunTable(
            np.array([run.id for run in runs], object),
            levels,
            self.problem.as_run(unit, levels),
            y,
            sd,
            outputs,
        )

    def input_of(self, run: Run, name: str) -> Any:
        """None if the run was stored without it, and it has no default."""
        spec = self.settings.inputs[name]
        if name in run.values or spec.levels is None:
            return run.values.get(name, spec.default)
        lacking = self.settings.level_names[self.level_of(run)] not in spec.levels
        return spec.stand_in if lacking else spec.default

    def _unit(self, name: str, runs: list[Run]) -> Array:
        spec = self.settings.inputs[name]
        values = [r.values[name] if name in r.values else self.input_of(r, name) for r in runs]
        unit = spec.to_unit(values)
        if (unknown := np.isnan(unit)).any():
            row = int(unknown.argmax())
            if values[row] is None:
                raise InputError(
                    f"study.toml, inputs.{name}: run {runs[row].id} was stored without it. If it "
                    'was renamed, give its old name, as formerly = "...". If it is new, give the '
                    "value that older runs had, as default = ..."
                )
            raise InputError(
                f"Run {runs[row].id}: {name} is {values[row]}, {spec.why_not()}, or withdraw it."
            )
        return unit

    def completed(self, until: int | None = None, outputs: tuple[str, ...] = ()) -> RunTable:
        """The runs that have finished, by event `until`, and stand. Failed ones are among them."""
        last = self.ledger.events if until is None else until
        stored = self.ledger.runs.values()
        finished = [run for run in stored if 0 < run.settled <= last and not run.withdrawn]
        return self.table(finished, outputs)

    def pending(self) -> list[Run]:
        return [run for run in self.ledger.runs.values() if run.pending]

    def unused(self) -> list[Run]:
        """The completed runs that have arrived, or gained outputs, since the last wave."""
        seen = self.summaries[-1].event if self.summaries else 0
        stored = self.ledger.runs.values()
        return [run for run in stored if run.changed > seen and self.state(run) == "done"]
