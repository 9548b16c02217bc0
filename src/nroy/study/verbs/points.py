"""`predict`, `check` and `sample`, and the region in the user's own units."""

from collections.abc import Mapping
from contextlib import suppress
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from nroy.arrays import Array, Map
from nroy.errors import InputError, StateError, counted, listing
from nroy.interface import option
from nroy.matching.history import History
from nroy.matching.region import Region
from nroy.matching.survival import most_favourable
from nroy.problem.domain import PRINTED, Domain
from nroy.problem.inputs import Space
from nroy.study.arguments import require_count
from nroy.study.importing.rows import default_notes
from nroy.study.verbs.curves import at_own_x, hidden_outputs, single_outputs
from nroy.study.workspace import Workspace
from nroy.tables import Table, TableSource, read_table

MOST_SAMPLES = 10_000_000
_WORTH_THREADS = 1000  # points times runs
_CELLS = 2**17  # of an array of points, converted at a time


def read_points(
    workspace: Workspace, source: TableSource | Array, may_be_open: bool = False
) -> tuple[Table, Array]:
    """The table, and its unit coordinates. An uncertain input that `may_be_open` is then NaN."""
    space, given = workspace.space, source
    if not isinstance(given, pd.DataFrame | str | PathLike):
        given = _as_frame(given, space.free.names)
    renamed = {k: v for k, v in workspace.settings.renamed_columns.items() if v in space.inputs}
    table = read_table(given, [*space.names, *renamed], "the points").renamed(renamed)
    unit = (
        space.read_parameters(table) if may_be_open else space.read(table, controls_optional=True)
    )
    for note in (*table.notes, *default_notes(table, space.free)):
        workspace.console.say(note)
    return table, unit


def _as_frame(points: Any, names: list[str]) -> pd.DataFrame:
    """Whatever has names is matched by them. An array has the inputs that are not controls."""
    if isinstance(points, pd.Series) and any(name in points.index for name in names):
        points = points.to_dict()
    if isinstance(points, Mapping):
        return _from_columns(points)
    values = points if isinstance(points, np.ndarray) else np.array(points, object)
    if values.dtype.names or (values.ndim == 1 and all(isinstance(v, Mapping) for v in values)):
        return pd.DataFrame(points, columns=None if len(values) else names)
    if values.ndim == 1 and len(names) in (1, len(values)):
        values = values.reshape(-1, len(names))
    if values.ndim != 2 or values.shape[1] != len(names):
        raise InputError(
            f"The points have the shape {values.shape}. Give a row for each point, and a "
            f"column for each of {listing(names)}."
        )
    return pd.DataFrame(values, columns=names).infer_objects()


def _from_columns(given: Mapping[str, Any]) -> pd.DataFrame:
    """A single value holds for every point."""
    columns = {name: np.atleast_1d(cells) for name, cells in given.items()}
    lengths = {len(columns[name]) for name, cells in given.items() if np.ndim(cells)}
    if len(lengths) > 1 or any(column.ndim > 1 for column in columns.values()):
        raise InputError("The points' columns differ in length. Give each one value a point.")
    count = lengths.pop() if lengths else 1
    return pd.DataFrame({name: np.resize(column, count) for name, column in columns.items()})


def _in_box(points: Array) -> Array:
    """To within the rounding of a printed range."""
    return Domain(points.shape[1]).contains(points, PRINTED)


def _beside(table: Table, columns: dict[str, Any]) -> pd.DataFrame:
    frame = table.frame().drop(columns=list(columns), errors="ignore")
    return pd.concat([frame, pd.DataFrame(columns).set_axis(frame.index)], axis=1)


def _note_outside(workspace: Workspace, table: Table, inside: Array, effect: str) -> None:
    if not inside.all():
        workspace.console.say(
            f"Outside the declared ranges, where {effect}: {counted(int((~inside).sum()), 'point')}"
            f", starting at {table.place(int(inside.argmin()))}."
        )


def _note_level(workspace: Workspace, table: Table, level: int) -> None:
    name = workspace.settings.level_names[level]
    if name and "level" in table and set(table.text("level")) - {name}:
        workspace.console.say(
            f'Every row is predicted at level "{name}", whatever its level column says. '
            f"Choose another with {option('level')}."
        )


def predict(workspace: Workspace, source: TableSource | Array, level: str | None) -> pd.DataFrame:
    index = workspace.settings.level_index(level)
    table, unit = read_points(workspace, source)
    workspace.problem.require_outputs()
    history = workspace.history
    runs = history.runs
    hidden, shown = (
        hidden_outputs(workspace.problem, table),
        single_outputs(workspace.problem, "predict"),
    )
    outputs = [o for o in shown if np.isfinite(runs.column(o)[runs.level <= index]).any()]
    if not outputs:
        raise StateError("No output has runs at or below that level. Add runs first.")
    if lacking := [name for name in shown if name not in outputs]:
        workspace.console.say(
            f"There are no runs to predict {listing(lacking)} from at that level."
        )
    _note_level(workspace, table, index)
    _note_outside(workspace, table, _in_box(unit), "the emulators extrapolate")
    outputs = history.predictable(outputs, index)
    mapper = history.context.mapper if len(unit) * len(runs) > _WORTH_THREADS else map
    moments = history.predictor.moments_at(outputs, unit, index, mapper)
    columns = {
        f"{name}_{part}": np.full(len(unit), np.nan)
        for name in runs.outputs
        for part in ("mean", "sd")
    }
    for name, mean, sd in zip(outputs, moments.mean.T, moments.sd.T, strict=True):
        columns[f"{name}_mean"], columns[f"{name}_sd"] = mean, sd
    columns |= at_own_x(workspace, table, columns)
    columns = {k: v for k, v in columns.items() if k.rpartition("_")[0] not in hidden}
    return _beside(table, columns | _by_mode(history, outputs, unit, index, mapper))


def _by_mode(
    history: History, outputs: list[str], unit: Array, level: int, mapper: Map
) -> dict[str, Array]:
    """No columns unless the outputs have two modes."""
    lower = history.predictor.modes_at(outputs, unit, level, mapper)
    if lower is None or lower.upper is None or lower.log_odds is None:
        return {}
    odds = pd.DataFrame(lower.log_odds).mean(axis=1).to_numpy()
    return {"upper_chance": (1 + np.tanh(odds / 2)) / 2} | {
        f"{name}_{mode}_{part}": values[:, column]
        for column, name in enumerate(outputs)
        for mode, moments in (("lower", lower), ("upper", lower.upper))
        for part, values in (("mean", moments.mean), ("sd", moments.sd))
    }


def _at_most_favourable(
    history: History, region: Region, points: Array
) -> tuple[Array, dict[str, Array]]:
    """The points with each NaN column at its most favourable, and those columns in user units."""
    space, context = history.problem.space.free, history.context
    names = [space.names[column] for column in np.flatnonzero(np.isnan(points).any(axis=0))]
    if not names:
        return points, {}
    context.say(f"A point passes if it does for any value of {listing(names)}.")
    hints, rng = history.explored.points, context.rng("uncertain")
    points = most_favourable(region, points, hints, rng, context.mapper)
    frame = space.frame(points)
    return points, {name: frame[name].to_numpy() for name in names}


def check(
    workspace: Workspace,
    source: TableSource | Array,
    level: str | None,
    each: bool,
    emulator_variance: bool,
) -> pd.DataFrame:
    index = workspace.settings.level_index(level)
    table, unit = read_points(workspace, source, may_be_open=True)
    history = workspace.history
    region = history.region_at(index)
    points, chosen = _at_most_favourable(history, region, unit[:, workspace.space.free_columns])
    if not region.cuts:
        workspace.console.say("There is no wave yet, so no observation rules anything out.")
    judged, inside = (
        region.judge(points, history.context.mapper, emulator_variance),
        _in_box(points),
    )
    _note_outside(workspace, table, inside, "no wave cuts")
    out, since = inside & judged.ruled_out, np.zeros(len(points), int)
    since[out] = history.ruled_out_since(points[out], index, emulator_variance)
    broken = region.domain.broken(points, PRINTED)
    by = pd.Series(np.where(broken != "", broken, judged.ruled_out_by), dtype=object)
    out, by_wave = out | (broken != ""), out & (broken == "")
    columns = {
        "implausibility": judged.implausibility,
        "ruled_out": out,
        "ruled_out_in": pd.Series(since, dtype="Int64").where(by_wave),
        "ruled_out_by": by.infer_objects().where(out),
    }
    if each:
        found = region.implausibilities(points, history.context.mapper, emulator_variance)
        columns |= {f"implausibility_{name}": values for name, values in found.items()}
    return _beside(table, chosen | columns)


def contains(workspace: Workspace, source: TableSource | Array) -> Array:
    if (values := _plain_numbers(workspace.space, source)) is not None:
        with suppress(_UnreadableError):
            return _contains_numbers(workspace.history, values)
    _, unit = read_points(workspace, source, may_be_open=True)
    history = workspace.history
    points, _ = _at_most_favourable(history, history.region, unit[:, workspace.space.free_columns])
    return _admitted(history, points)


def _admitted(history: History, points: Array) -> Array:
    allowed = history.region.domain.contains(points, PRINTED)
    return np.asarray(allowed & history.region.contains(points, history.context.mapper))


class _UnreadableError(Exception):
    """Reading the points as a table will say what is wrong, and where."""


def _plain_numbers(space: Space, source: object) -> Array | None:
    """The points as an array, if they are only floats, for all the inputs and with no steps."""
    free = space.free
    if isinstance(source, pd.DataFrame) and source.index.names == [None]:
        same = len(source.columns) == len(free.names) and set(source.columns) == set(free.names)
        floats = same and all(kind == np.float64 for kind in source.dtypes)
        source = source[free.names].to_numpy() if floats else None
    if type(source) is not np.ndarray or source.dtype.kind != "f" or not free.smooth:
        return None
    return source if source.shape[1:] == (len(free.names),) and len(source) else None


def _contains_numbers(history: History, values: Array) -> Array:
    """Tile by tile, so that only the points which the sieve leaves are ever copied."""
    space, sieve = history.problem.space.free, history.region.sieve_for(len(values))
    ends = np.array([spec.ends for spec in space.inputs.values()])
    logs = [column for column, spec in enumerate(space.inputs.values()) if spec.scale == "log"]
    size = max(_CELLS // len(ends), 1)
    lows, widths = (
        np.tile(one, (min(size, len(values)), 1)) for one in (ends[:, 0], np.ptp(ends, 1))
    )

    def near(start: int) -> tuple[Array, Array]:
        unit = np.array(values[start : start + size], float, order="C")
        with np.errstate(all="ignore"):
            unit[:, logs] = np.log(unit[:, logs])
            unit -= lows[: len(unit)]
            unit /= widths[: len(unit)]
        if not np.isfinite(unit).all():
            raise _UnreadableError
        rows = np.flatnonzero(sieve.near(unit)) if sieve else np.arange(len(unit))
        return start + rows, unit.take(rows, axis=0)

    mapper = history.context.mapper if len(values) > size else map
    rows, points = zip(*mapper(near, range(0, len(values), size)), strict=True)
    inside = np.zeros(len(values), bool)
    inside[np.concatenate(rows)] = _admitted(history, np.vstack(points))
    return inside


def sample(workspace: Workspace, n: int, seed: int | None) -> pd.DataFrame:
    require_count(n, MOST_SAMPLES)
    history, space = workspace.history, workspace.space.free
    rng = workspace.rng("sample", len(workspace.wave_names), seed)
    if not all(spec.count for spec in space.inputs.values()):
        return space.frame(history.sample(n, rng))
    for count in (n + 2000, 20 * n + 2000):
        settings = space.frame(history.sample(count, rng)).drop_duplicates(ignore_index=True)
        if len(settings) >= n:
            break
    if len(settings) < n:
        raise StateError(f"The region has only {len(settings)} distinct points. Ask for fewer.")
    return settings.head(n)
