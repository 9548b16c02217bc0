"""The region as a triangle of input pairs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nroy.arrays import Array
from nroy.interface import command
from nroy.report.atlas import Projection, zoomed
from nroy.report.charts import Chart, NothingToDrawError, Sheet
from nroy.report.figures.triangle import Triangle, depth_scale, implausibility_scale
from nroy.report.snapshot import Snapshot, View
from nroy.report.wording import number, sentences, series, share

MOST_SHOWN = 8


def region(study: Snapshot, view: View) -> Chart:
    projection = _projected(study, view, shared=False)
    return _chart(study, view, projection, [projection])


@dataclass(frozen=True, eq=False)
class Comparison:
    """Views to flick between, which have the same colour scales."""

    study: Snapshot
    views: Sequence[View]

    @cached_property
    def _projections(self) -> dict[View, Projection]:
        found = {}
        for view in self.views:
            with suppress(NothingToDrawError):
                found[view] = _projected(self.study, view, shared=True)
        return found

    def chart(self, view: View) -> Chart:
        if view not in self._projections:
            raise NothingToDrawError("Nothing is cut in that view.")
        return _chart(self.study, view, self._projections[view], list(self._projections.values()))


def _projected(study: Snapshot, view: View, shared: bool) -> Projection:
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
    return study.atlas.project(columns, level, waves, exact, view.zoom, sharing)


def _chart(
    study: Snapshot, view: View, projection: Projection, alike: Sequence[Projection]
) -> Chart:
    """Its colour scales suit all that are `alike`."""
    waves, level, exact = study.wave(view)[0], _level(study, view), not view.emulator_variance
    axes = {
        column: replace(study.axis(study.space.names[column]), window=(edges[0], edges[-1]))
        for column, edges in projection.grid.edges.items()
    }
    volume = projection.cloud.volume
    left = f"{share(volume)} of {study.whole} is left" if volume else "no sample is left"
    if exact or level != study.problem.matched_level:
        left = f"about {left}" if volume else left
    elif not volume:
        left = "nothing is left"
    parts = [f"After wave {waves}", study.at_level(level), "zero emulator variance" * exact]
    title = f"{', '.join(filter(None, parts))}: {left}"
    least = implausibility_scale(projection.cutoff, max(one.implausibility.min() for one in alike))
    triangle = Triangle(projection, axes, _marks(study, waves), title, least, depth_scale(alike))
    drawn = {axis.name for axis in axes.values()}
    hidden = [study.names.of(name) for name in study.ranked_inputs if name not in drawn]
    return Chart(
        _caption(view, projection.cutoff, bool(volume)),
        Sheet(triangle.frame, triangle.fill),
        note=sentences(
            f"Searched over but not drawn: {series(hidden)}." * bool(hidden),
            "Faint mottling in the green is sampling noise." * (volume > 0.3),
            study.unexplored_note,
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
    marks = {what: study.point(values) for what, values in given.items()}
    return {what: point for what, point in marks.items() if np.isfinite(point).any()}


def _caption(view: View, cutoff: float, sampled: bool) -> str:
    if not sampled:
        exact = "If the last wave's emulators were exact, next to nothing would be left. "
        return exact * (not view.emulator_variance) + (
            "Below the diagonal, the paler a cell, the closer some setting of the other inputs "
            f"comes to the cutoff of {number(cutoff)}; on it is the least implausibility along "
            "each input."
        )
    if not view.emulator_variance:
        return (
            "This is the region if the last wave's emulators were exact. Whatever is blue after "
            "that wave, and sand here, is space that more runs might yet rule out."
        )
    return (
        "Below the diagonal, a cell is blue if some setting of the other inputs keeps the "
        f"implausibility under {number(cutoff)}, and sand if the search found none. Above it, "
        "darker green means that more of those settings are left, and pale grey that none is. The "
        "diagonal shows how the region is spread along each input."
    )
