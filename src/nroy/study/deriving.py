"""From the stored runs to the outputs that stand for curves and fields, and to their values.

A field's sums are chosen afresh by each wave, from all the runs so far, and are stored with it.
Between waves a study uses those of its last one.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np

from nroy.arrays import Array
from nroy.errors import InputError, StateError
from nroy.problem.derived import Derived
from nroy.problem.projection import Projection, project
from nroy.problem.samples import Samples, interpolation_sd, nodes, rounded, samples_of
from nroy.problem.shaped import as_point
from nroy.problem.statement import Problem
from nroy.records import pack, unpack
from nroy.study.storage.ledger import Run
from nroy.study.storage.staleness import digest, field_statement

if TYPE_CHECKING:
    from nroy.study.workspace import Workspace

_FILES = ("fields.json", "fields.npz")
_MOST_PROJECTED = 240  # runs from which a field's patterns are found


def derive(
    workspace: "Workspace", wanted: Mapping[str, Array] | None = None, afresh: bool = False
) -> Problem:
    """The stated problem, with what the runs add to it. See `Workspace.derived`."""
    stated, settings, wanted = workspace.stated, workspace.settings, wanted or {}
    between = any(map(as_point, stated.observations.outputs)) and settings.all_curves.grids
    if not (settings.curves or settings.fields or wanted or between):
        return stated
    finished = sorted(
        (r for r in workspace.ledger.runs.values() if r.settled), key=lambda r: r.settled
    )
    found = {
        curve: nodes(filter(None, (samples(workspace, run).get(curve) for run in finished)))
        for curve, spec in settings.curves.items()
        if spec.x is None
    }
    standing = [run for run in finished if not run.withdrawn]
    projections = {name: _projection(workspace, name, standing, afresh) for name in settings.fields}
    derived = Derived(
        found,
        wanted,
        _interpolation(workspace, standing, wanted),
        {name: one for name, one in projections.items() if one},
    )
    return stated.with_derived(derived)


def samples(workspace: "Workspace", run: Run) -> dict[str, Samples]:
    settings = workspace.settings
    return samples_of(run.values, settings.all_curves, lambda y: ~settings.runs.is_result(y))


def _grid(workspace: "Workspace", curve: str) -> Array:
    return np.unique([rounded(x) for x in workspace.settings.all_curves.grids[curve].values()])


def _interpolation(
    workspace: "Workspace", runs: Sequence[Run], wanted: Mapping[str, Array]
) -> dict[str, float]:
    """At the points that are observed or wanted, from the runs of the highest level with any."""
    curves, observations = workspace.settings.all_curves, workspace.stated.observations
    asked = [curves.name(curve, x) for curve, places in wanted.items() for x in places]
    points: dict[str, dict[str, float]] = {}
    for name in (*observations.outputs, *asked):
        if name not in workspace.settings.outputs and (place := curves.place(name)):
            points.setdefault(place[0], {})[name] = place[1]
    found, observed = dict[str, float](), observations.direct_values()
    own = [(run.level, samples(workspace, run)) for run in runs] if points else []
    for curve, places in points.items():
        x, grid = np.array(list(places.values())), _grid(workspace, curve)
        values, by_level = (
            np.array([observed.get(name, np.nan) for name in places]),
            dict[str, list[Array]](),
        )
        for level, one in own:
            if curve in one:
                by_level.setdefault(level, []).append(one[curve].at(x, grid))
        sds = [interpolation_sd(each, values) for each in by_level.values()]
        found |= dict(zip(places, np.max([0 * x, *sds], axis=0).tolist(), strict=True))
    return found


def fill(
    workspace: "Workspace", runs: Sequence[Run], outputs: Sequence[str], y: Array, sd: Array
) -> None:
    """Put in each run's curves at the points that it lacks, and its fields' sums."""
    problem, settings = workspace.problem, workspace.settings
    columns: dict[str, dict[int, float]] = {}
    for column, name in enumerate(outputs):
        if (
            name not in settings.outputs
            and (point := as_point(name))
            and settings.all_curves.place(name)
        ):
            columns.setdefault(point[0], {})[column] = point[1]
    lacking = np.isnan(y[:, [column for places in columns.values() for column in places]])
    grids = {curve: _grid(workspace, curve) for curve in columns}
    for row in np.flatnonzero(lacking.any(axis=1)).tolist():
        for curve, own in samples(workspace, runs[row]).items():
            if places := {c: x for c, x in columns.get(curve, {}).items() if np.isnan(y[row, c])}:
                found = own.at(np.array(list(places.values())), grids[curve])
                y[row, list(places)], sd[row, list(places)] = found[:2]
    for field, projection in problem.derived.projections.items():
        names = problem.derived.sums(field)
        kept = [k for k, name in enumerate(names) if name in outputs]
        known = workspace.handle.loaded.setdefault(f"sums {id(projection)}", {"of": projection})
        for row, run in enumerate(runs):
            if kept and np.isfinite(number := run.number(field)):
                if number not in known:
                    known[number] = projection.sums(workspace.fields.read(number))
                y[row, [outputs.index(names[k]) for k in kept]] = known[number][kept]


def _projection(
    workspace: "Workspace", name: str, runs: Sequence[Run], afresh: bool
) -> Projection | None:
    key = digest(field_statement(workspace.stated, name))
    if workspace.wave_names and not afresh:
        stored = _read(workspace, f"waves/{workspace.wave_names[-1]}")
        if name in stored and stored[name][0] == key:
            return stored[name][1]
    numbers = [run.number(name) for run in runs if np.isfinite(run.number(name))]
    rows = np.linspace(0, len(numbers) - 1, min(len(numbers), _MOST_PROJECTED)).round().astype(int)
    numbers = [numbers[row] for row in rows]
    place = f"cache/{digest([key, [f'{n:.0f}' for n in numbers], version('nroy')])}"
    with suppress(InputError):  # it is damaged
        if stored := _read(workspace, place):
            return stored[name][1]
    if (made := _projected(workspace, name, numbers)) is not None:
        workspace.handle.loaded[f"projections {place}"] = {name: (key, made)}
        with suppress(StateError):  # a read-only study, or another command stored the same
            workspace.store.write(place, _files({name: (key, made)}))
    return made


def _projected(workspace: "Workspace", name: str, numbers: Sequence[float]) -> Projection | None:
    from nroy.numerics.threads import single_threaded_blas

    stated, fields = workspace.stated, workspace.fields
    if (grid := fields.grid(name)) is None or not (numbers or fields.observed(name)):
        return None
    runs = np.array([fields.read(number) for number in numbers]).reshape(len(numbers), grid.size)
    level = stated.settings.level_names[stated.matched_level]
    with single_threaded_blas():
        found = project(name, grid, runs, fields.observed(name), stated.of_field(name), level)
    if found is None and numbers:
        workspace.console.say(
            f"{name} is left out: no cell is both observed and present in four runs of five."
        )
    return found


def field_notes(problem: Problem) -> list[str]:
    """For a wave to give."""
    return [
        f"The observed {name} has patterns that no run shows, beyond its errors and discrepancy. "
        f"The simulator may yet draw them, so the comparison is {np.hypot(1, one.unseen):.3g} "
        "times looser. If more runs do not change that, state more discrepancy."
        for name, one in problem.derived.projections.items()
        if one.unseen > 0.5
    ]


def projection_files(problem: Problem) -> dict[str, bytes]:
    """For a wave to keep."""
    projections = problem.derived.projections.items()
    keyed = {name: (digest(field_statement(problem, name)), one) for name, one in projections}
    return _files(keyed) if keyed else {}


def _files(projections: Mapping[str, tuple[str, Projection]]) -> dict[str, bytes]:
    record = {name: [key, one.to_record()] for name, (key, one) in projections.items()}
    return dict(zip(_FILES, pack(record), strict=True))


def _read(workspace: "Workspace", place: str) -> dict[str, tuple[str, Projection]]:
    store, loaded, key = workspace.store, workspace.handle.loaded, f"projections {place}"
    if key not in loaded and (structure := store.read(f"{place}/{_FILES[0]}")) is not None:
        try:
            record: dict[str, Any] = unpack(structure, store.read(f"{place}/{_FILES[1]}") or b"")
            loaded[key] = {k: (one[0], Projection.from_record(one[1])) for k, one in record.items()}
        except Exception as error:  # A changed byte brings errors of almost any kind.
            raise store.damaged(f"{place}/{_FILES[1]}", f"{error!s:.200}") from None
    return dict(loaded.get(key, {}))
