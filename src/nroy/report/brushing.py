"""The numbers behind the linked view. Each is a place along an axis: a log10 on a log axis."""

from typing import Any

import numpy as np

from nroy.arrays import Array
from nroy.report.atlas import zoomed
from nroy.report.axes import robust_limits, usual
from nroy.report.naming import curve_of
from nroy.report.observed import Observed
from nroy.report.snapshot import Snapshot
from nroy.report.wording import label

_SAMPLES, _MOST_INPUTS, _MOST_PANELS, _MOST_ALONG = 1000, 48, 8, 60


def linked_view(study: Snapshot) -> dict[str, Any] | None:
    """Over the region's samples if there is a wave, and otherwise over the runs themselves."""
    curves, single = _chosen(study)
    wanted = [*(name for names in curves for name in names), *single]
    noun, points, values = _emulated(study, wanted) if study.waves else _simulated(study, wanted)
    panels = [_curve(study, [n for n in names if n in values], values) for names in curves]
    panels += [_single(study, name, values[name]) for name in single if name in values]
    if len(points) < 2 or not any(panels):
        return None
    windows = dict(zip(study.space.names, zoomed(points), strict=True))
    columns = dict(zip(study.space.names, points.T, strict=True))
    shown = study.ranked_inputs[:_MOST_INPUTS]
    inputs = [_input(study, name, columns[name], windows[name]) for name in shown]
    return {"noun": noun, "inputs": inputs, "outputs": list(filter(None, panels))}


def _chosen(study: Snapshot) -> tuple[list[list[str]], list[str]]:
    """The outputs of each curve's panel, and those that have a panel each."""
    curves = [names for curve in study.curves for names in study.stretches(curve)][:_MOST_PANELS]
    thinned = [names[:: -(-len(names) // _MOST_ALONG)] for names in curves]
    on_curve = {name for places in study.curves.values() for name in places}
    single = [name for name in study.ranked_outputs if name not in on_curve]
    return thinned, single[: _MOST_PANELS - len(curves)]


def _emulated(study: Snapshot, outputs: list[str]) -> tuple[str, Array, dict[str, Array]]:
    noun = "closest inputs" if study.history.explored.empty else "samples"
    return noun, study.samples[:_SAMPLES], study.means(dict.fromkeys(outputs), _SAMPLES)


def _simulated(study: Snapshot, outputs: list[str]) -> tuple[str, Array, dict[str, Array]]:
    runs = study.runs[~study.runs.failed]
    runs = runs[runs.level == np.bincount(runs.level, minlength=1).argmax()][:_SAMPLES]
    values = {name: runs.column(name) for name in outputs if np.isfinite(runs.column(name)).any()}
    return "runs", runs.unit[:, study.problem.space.free_columns], values


def _input(study: Snapshot, name: str, unit: Array, window: Array) -> dict[str, Any]:
    axis = study.axis(name)
    if choices := axis.spec.choices:
        limits, places = [-0.5, len(choices) - 0.5], axis.spec.index(unit).tolist()
        names = [label(choice, 12) for choice in choices]
        return {"name": axis.title, "limits": limits, "values": places, "choices": names}
    log = axis.spec.scale == "log"
    ends = _placed(axis.place(window), log)
    values = _plain(_placed(axis.place(unit), log), np.ptp(ends))
    return {"name": axis.title, "log": log, "limits": ends.tolist(), "values": values}


def _placed(values: Any, log: bool) -> Array:
    values = np.asarray(values, float)
    return np.log10(np.where(values > 0, values, np.nan)) if log else values


def _plain(values: Array, span: float) -> Any:
    """Nested lists, rounded to about 1e-4 of `span`, with None for what is not finite."""
    digits = 4 - int(np.floor(np.log10(span))) if 1e-290 < span < np.inf else 6
    return np.where(np.isfinite(values), np.round(values, digits), None).tolist()  # type: ignore[call-overload]


def _observed(study: Snapshot, name: str) -> list[Observed]:
    controls = study.problem.space.control_setting()
    return [one for one in study.observed.get(name, []) if one.controls == controls]


def _marks(observed: list[Observed], log: bool, span: float) -> Any:
    """For each: the low end, the value and the high end. An open end is None."""
    rows = [(one.allowed[0], one.value, one.allowed[1]) for one in observed]
    return _plain(_placed(rows, log), span)


def _reach(values: Array) -> tuple[float, float]:
    """With no margin, which would swamp the rest of a curve where one point is constant."""
    kept = usual(values)
    return (float(kept.min()), float(kept.max())) if len(kept) else (0.0, 0.0)


def _curve(study: Snapshot, names: list[str], values: dict[str, Array]) -> dict[str, Any]:
    if len(names) < 2:
        return _single(study, names[0], values[names[0]]) if names else {}
    specs, log = [study.problem.outputs[name] for name in names], study.is_log(names)
    columns = [_placed(values[name], log) for name in names]
    limits = [_reach(column) for column in columns]
    span = float(np.median(np.diff(limits)))
    return {
        "name": study.names.curve(curve_of(specs[0])),
        "across": study.names.x(curve_of(specs[0])),
        "log": log,
        "x": [spec.x for spec in specs],
        "limits": limits,
        "values": [_plain(column, span) for column in columns],
        "observed": [_marks(_observed(study, name), log, span) for name in names],
    }


def _single(study: Snapshot, name: str, values: Array) -> dict[str, Any]:
    log = study.is_log([name])
    placed, observed = _placed(values, log), _observed(study, name)
    near = _placed([end for one in observed for end in one.allowed], log)
    low, high = robust_limits(placed)
    limits = robust_limits(placed, near[np.abs(near - (low + high) / 2) < 2 * (high - low)])
    return {
        "name": study.names.title(name),
        "log": log,
        "limits": limits,
        "values": _plain(placed, high - low),
        "observed": _marks(observed, log, high - low),
    }
