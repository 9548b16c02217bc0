"""A study as an exported file holds it. Every key here is part of the format.

The file has the study's statement, its region, and whatever else was fitted or estimated. Loading
it gives a `History` that fits nothing, so the study's own code computes every answer.
"""

import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import tomlkit

from nroy.arrays import Array
from nroy.context import Context
from nroy.emulators.failures import Failures
from nroy.emulators.protocol import GroupEmulator
from nroy.errors import StateError, listing
from nroy.inference.beliefs import Beliefs
from nroy.matching.history import History
from nroy.matching.region import Region
from nroy.problem.derived import Derived
from nroy.problem.relations import Evaluate
from nroy.problem.run_table import RunTable
from nroy.sampling.splitting import RegionSample
from nroy.study.functions import references
from nroy.study.storage.format_2 import (
    Kinds,
    emulator_record,
    read_emulator,
    read_region,
    region_record,
)
from nroy.study.storage.statement import read_problem, read_text, statement_files
from nroy.study.storage.stores import SETTINGS, MemoryStore
from nroy.study.workspace import Workspace

_WITNESSES = 256


@dataclass(frozen=True, eq=False)
class _RecordingHistory(History):
    """Records each fit of the whole box that is asked for, so that the file can hold it."""

    noted: dict[tuple[str, ...], GroupEmulator] = field(default_factory=dict)

    @property
    def found(self) -> RegionSample:
        return _or_closest(self.explored)

    def whole_box_fit(self, outputs: Sequence[str]) -> GroupEmulator:
        return self.noted.setdefault(tuple(outputs), super().whole_box_fit(outputs))


def _or_closest(found: RegionSample) -> RegionSample:
    """An empty region still has a likelihood, which takes its correlations from near the match."""
    return replace(found, points=found.closest) if found.empty else found


def study_record(workspace: Workspace) -> dict[str, Any]:
    history, problem = workspace.history, workspace.problem
    problem.require_outputs()
    fits: dict[tuple[str, ...], GroupEmulator] = {}
    outputs = list(_predictable_outputs(history, fits))
    emulators = list(dict.fromkeys(fits.values()))
    return {
        "files": {k: np.frombuffer(v, np.uint8) for k, v in _statement(workspace).items()},
        "region": region_record(history.region, history.explored),
        "emulators": [emulator_record(emulator) for emulator in emulators],
        "whole_box": [[names, emulators.index(fit)] for names, fit in fits.items()],
        "outputs": outputs,
        "simulated": history.simulated,
        "failures": history.failures.to_record(),
        "log_prior_mass": Beliefs(history).prior({}).log_mass,
        "witnesses": _witnesses(history),
    } | ({} if problem is workspace.stated else {"derived": problem.derived.to_record()})


def _predictable_outputs(
    history: History, fits: dict[tuple[str, ...], GroupEmulator]
) -> Iterator[list[str]]:
    """By level. Each kind of answer is computed once, so that `fits` gains all that they need."""
    stated = {one.name: getattr(history, one.name) for one in fields(History)}
    problem, runs, space = history.problem, history.runs, history.problem.space
    quiet = replace(history.context, say=lambda _: None)

    def afresh(context: Context = quiet) -> History:
        return replace(_RecordingHistory(**stated, noted=fits), context=context)

    anywhere = history.after(0).explored.points[:256]
    points = np.vstack([anywhere, afresh().found.points[:64]])
    unit = space.complete(points, space.control_setting())
    for level in range(len(problem.settings.all_levels)):
        matched = level == problem.matched_level
        own = afresh(history.context if matched else quiet)
        names = [k for k in runs.outputs if np.isfinite(runs.column(k)[runs.level <= level]).any()]
        try:
            if not names:
                raise StateError("No output has runs yet, so there is nothing to export. Add runs.")
            names = own.predictable(names, level)
        except StateError:
            if matched:
                raise
            names = []
        if names:
            own.predictor.moments_at(names, unit, level)
            Beliefs(own).output_correlation(names, level)
        if matched and len(problem.observations) and {*problem.observations.outputs} <= {*names}:
            beliefs = Beliefs(afresh())
            beliefs.density(beliefs.prior({})).log_likelihood(points)
        yield names


def _statement(workspace: Workspace) -> dict[str, bytes]:
    """Less all that says how the simulator is run, which no one else should need or see."""
    store, settings = workspace.store, workspace.settings
    document = tomllib.loads(read_text(store))
    for section in ("simulator", "executor"):
        document.pop(section, None)
    for level in document.get("levels", ()):
        level.pop("command", None), level.pop("resources", None)
    surveys = document.get("observations", {}).pop("surveys", {}).values()
    names = statement_files(settings)
    for name in surveys:
        names.remove(name)
    return {name: store.read(name) or b"" for name in names} | {
        SETTINGS: tomlkit.dumps(document).encode()
    }


def _witnesses(history: History) -> dict[str, Array]:
    """Some inputs, and what each of the study's functions gave there: a test of any stand-in."""
    problem, rng = history.problem, history.context.rng("witnesses")
    if not (named := references(problem.settings)):
        return {}
    space, constraints = problem.space, {one.python for one in problem.settings.constraints}
    allowed = space.domain.sample(_WITNESSES, rng)
    # Differences between allowed points lead to others on both sides of the edge.
    steps = (allowed - rng.permutation(allowed)) * rng.choice([0.3, 1.0, 3.0], (_WITNESSES, 1))
    nearby = space.domain.balanced((allowed + steps).clip(0, 1))
    nearby = nearby[
        space.box.contains(nearby) & (space.domain.broken(nearby, functions=False) == "")
    ]
    found = {}
    for name in named:
        unit = np.vstack([allowed, nearby]) if name in constraints else allowed
        found[name] = np.column_stack([unit, problem.evaluate(name, space.frame(unit))])
    return found


@dataclass(frozen=True, eq=False)
class ExportedHistory(History):
    """It has no runs and no waves, only what was made of them."""

    record: Mapping[str, Any] = field(default_factory=dict)
    kinds: Kinds = ()

    @classmethod
    def of(cls, record: Mapping[str, Any], evaluate: Evaluate, kinds: Kinds) -> "ExportedHistory":
        store = MemoryStore()
        store.files |= {name: content.tobytes() for name, content in record["files"].items()}
        problem = read_problem(store, evaluate)
        if "derived" in record:
            problem = problem.with_derived(Derived.from_record(record["derived"]))
        outputs, width = tuple(problem.outputs), len(problem.space.names)
        nothing = np.empty((0, len(outputs)))
        runs = RunTable(
            np.empty(0, object), np.empty(0, int), np.empty((0, width)), nothing, nothing, outputs
        )
        history = cls(
            problem, runs, context=Context(problem.settings.seed), record=record, kinds=kinds
        )
        history._stored, history._fits, history.failures  # noqa: B018  (damage shows at once)
        return history

    @cached_property
    def _stored(self) -> tuple[Region, RegionSample]:
        return read_region(self.record["region"], self.problem, self.kinds)

    @cached_property
    def _fits(self) -> dict[tuple[str, ...], GroupEmulator]:
        read = [read_emulator(one, self.problem, self.kinds) for one in self.record["emulators"]]
        return {tuple(names): read[place] for names, place in self.record["whole_box"]}

    @cached_property
    def region(self) -> Region:
        return self._stored[0]

    @cached_property
    def explored(self) -> RegionSample:
        return self._stored[1]

    @property
    def found(self) -> RegionSample:
        return _or_closest(self.explored)

    @property
    def simulated(self) -> dict[str, float]:
        return dict(self.record["simulated"])

    @cached_property
    def failures(self) -> Failures:
        return Failures.from_record(self.record["failures"], self.problem.space)

    def whole_box_fit(self, outputs: Sequence[str]) -> GroupEmulator:
        wider = (fit for names, fit in self._fits.items() if {*names} >= {*outputs})
        if fit := self._fits.get(tuple(outputs)) or next(wider, None):
            return fit
        raise StateError(
            f"The model has no emulator of {listing(outputs)}. Add runs to the study, and export "
            "it again."
        )
