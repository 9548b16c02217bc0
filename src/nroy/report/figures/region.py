"""The region as a triangle of input pairs."""

from dataclasses import replace

import numpy as np

from nroy.arrays import Array
from nroy.interface import command
from nroy.report.atlas import zoomed
from nroy.report.charts import Chart, NothingToDrawError, Sheet
from nroy.report.figures.triangle import Triangle
from nroy.report.snapshot import Snapshot, View
from nroy.report.wording import number, sentences, series, share

MOST_SHOWN = 8


def region(study: Snapshot, view: View, shared: bool = False) -> Chart:
    """If `shared`, it takes the cells of the default view, and most of its work."""
    waves, level = study.wave(view)[0], _level(study, view)
    if not study.history.after(waves).region_at(level).rules_out:
        raise NothingToDrawError(
            "No observation cuts the inputs there. Add observations and runs, "
            f"and run {command('wave')}."
        )
    names = list(view.inputs or study.ranked_inputs[:MOST_SHOWN])
    if len(names) < 2:
        raise NothingToDrawError('A triangle needs two inputs. For one, draw "emulator".')
    columns = [study.space.names.index(name) for name in names]
    exact = not view.emulator_variance
    sharing = len(study.ranked_inputs[:MOST_SHOWN]) * shared
    projection = study.atlas.project(columns, level, waves, exact, view.zoom, sharing)
    edges = projection.grid.edges
    axes = {
        column: replace(study.axis(name), window=(edges[column][0], edges[column][-1]))
        for column, name in zip(columns, names, strict=True)
    }
    volume = projection.cloud.volume
    left = f"{share(volume)} of {study.whole} is left" if volume else "no sample is left"
    if exact or level != study.problem.matched_level:
        left = f"about {left}" if volume else left
    elif not volume:
        left = "nothing is left"
    parts = [f"After wave {waves}", study.at_level(level), "zero emulator variance" * exact]
    title = f"{', '.join(filter(None, parts))}: {left}"
    triangle = Triangle(projection, axes, _marks(study, waves), title)
    hidden = [name for name in study.ranked_inputs if name not in names]
    unexplored = f"{study.unexplored} It is not cut, and counts as standing at the cutoff."
    return Chart(
        _caption(view, projection.cutoff, bool(volume)),
        Sheet(triangle.draw, triangle.size),
        note=sentences(
            f"Searched over but not drawn: {series(hidden)}." * bool(hidden),
            unexplored * bool(study.unexplored),
            "The constraints allow nothing, or next to nothing, in the grey cells."
            * bool(projection.forbidden.any()),
        ),
    )


def worth_zooming(study: Snapshot) -> bool:
    if not study.cuts or study.history.explored.empty:
        return False
    widths = np.diff(zoomed(study.samples))[study.space.continuous]
    return bool(np.prod(np.sort(widths.ravel())[:2]) < 0.4)


def _level(study: Snapshot, view: View) -> int:
    return study.problem.matched_level if view.level is None else view.level


def _marks(study: Snapshot, waves: int) -> dict[str, Array]:
    """Points to mark, in unit coordinates. An input that is not known is NaN."""
    given = {"reference run": dict(study.references[0])} if study.references else {}
    if conflict := study.summaries[waves - 1].conflict:
        given["closest input"] = conflict["closest"]
    inputs = study.space.inputs.items()
    marks = {
        what: np.array([spec.to_unit([values.get(name, np.nan)])[0] for name, spec in inputs])
        for what, values in given.items()
    }
    return {what: point for what, point in marks.items() if np.isfinite(point).any()}


def _caption(view: View, cutoff: float, sampled: bool) -> str:
    if not sampled:
        return (
            "Below the diagonal, the paler a cell, the closer some setting of the other inputs "
            f"comes to the cutoff of {number(cutoff)}; on it is the least implausibility along "
            "each input."
        )
    if not view.emulator_variance:
        return (
            "This is the region if the last wave's emulators were exact, so whatever is blue only "
            "with their variance is space that more runs might yet rule out."
        )
    return (
        "Below the diagonal, a cell is blue if some setting of the other inputs keeps the "
        f"implausibility under {number(cutoff)}, and sand if the search found none; above it, "
        "darker green means that more of those settings survive; on it is each input's spread."
    )
