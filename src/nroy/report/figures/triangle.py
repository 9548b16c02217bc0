"""Drawing a projection: implausibility below the diagonal, optical depth above it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm, Normalize, TwoSlopeNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from nroy.arrays import Array
from nroy.report.atlas import Projection
from nroy.report.axes import InputAxis, image, round_values
from nroy.report.figures.pairs import Pairs
from nroy.report.projections import ceiling
from nroy.report.style import DEPTH, IMPLAUSIBILITY, INK, RED, RULE, SKY
from nroy.report.wording import label, number, numbers

_KEY = 0.8  # in inches
_MARKS = {"reference run": ("*", 10), "closest input": ("X", 7)}


def implausibility_scale(cutoff: float, least: float) -> ScalarMappable:
    middle = cutoff * (1 + 1e-6)  # the cutoff itself passes
    return ScalarMappable(TwoSlopeNorm(middle, 0, ceiling(cutoff, least)), IMPLAUSIBILITY)


def implausibility_bar(scale: ScalarMappable, cutoff: float, bar: Axes, upright: bool) -> None:
    """With the cutoff ruled across its middle."""
    top = scale.get_clim()[1]
    orientation = "vertical" if upright else "horizontal"
    drawn = bar.figure.colorbar(scale, bar, orientation=orientation, extend="max")
    above = [v for v in round_values(cutoff, top, 3, False) if v > cutoff + (top - cutoff) / 4]
    clear = 0.75 if upright or len(number(cutoff)) == 1 else 0.6  # of the cutoff's own label
    ticks = [*(v for v in round_values(0, cutoff, 4, False) if v < clear * cutoff), cutoff, *above]
    drawn.set_ticks(ticks, labels=[number(tick) for tick in ticks])
    (bar.axhline if upright else bar.axvline)(cutoff, color=INK, linewidth=1.5)
    bar.spines["outline"].set_visible(False)


def depth_scale(projections: Sequence[Projection]) -> ScalarMappable:
    """One that suits them all. It is logarithmic if most cells are far below the deepest."""
    sampled = [one.depths[one.passing & (one.depths > 0)] for one in projections]
    sampled = [depths for depths in sampled if len(depths)] or [np.ones(1)]
    top = max(depths.max() for depths in sampled)
    if min(map(np.median, sampled)) > top / 5:
        return ScalarMappable(Normalize(0, top), DEPTH)
    floor = min(max(depths.max() / 1000, depths.min()) for depths in sampled)
    return ScalarMappable(LogNorm(floor, top), DEPTH)


def forbid(axes: Axes, cells: Array) -> None:
    """Grey out the cells in which the constraints allow nothing."""
    if cells.any():
        image(axes, np.where(cells, 1.0, np.nan), cmap=ListedColormap([RULE]))


@dataclass(frozen=True, eq=False)
class Triangle:
    projection: Projection
    axes: dict[int, InputAxis]  # by column of the region's cube
    marks: dict[str, Array]
    title: str
    least: ScalarMappable  # the scale of the implausibility
    depth: ScalarMappable

    @cached_property
    def frame(self) -> Pairs:
        return Pairs(tuple(self.axes.values()), _KEY + 0.2 * bool(self.marks))

    def fill(self, figure: Figure) -> None:
        projection, columns, (width, height) = self.projection, list(self.axes), self.frame.size
        # A cell that the search found to pass, but no sample reached, takes the palest shade.
        palest = self.depth.get_clim()[0]
        depths = np.where(projection.passing, np.maximum(projection.depths, palest), np.nan)
        for row, place, panel in self.frame.panels(figure):
            across, up = columns[place], columns[row]
            if row == place:
                self._spread(panel, across)
                continue
            below = row > place
            scale, values = (
                (self.least, projection.implausibility) if below else (self.depth, depths)
            )
            image(
                panel, projection.grid.panel(values, across, up), cmap=scale.cmap, norm=scale.norm
            )
            forbid(panel, projection.grid.panel(projection.forbidden, across, up))
            self._mark(panel, across, up)
        title = label(self.title, int(14 * width))
        figure.text(0.12 / width, 1 - 0.22 / height, title, size=9.5 if width > 6 else 8.5)
        self._keys(figure)

    def _spread(self, panel: Axes, column: int) -> None:
        axis, cloud = self.axes[column], self.projection.cloud
        edges = axis.edges(20)
        if len(cloud):
            heights = np.histogram(cloud.points[:, column], edges, weights=cloud.volumes)[0]
            heights = heights / (heights.max() or 1.0)
            panel.stairs(heights, axis.place(edges), fill=True, color=SKY, alpha=0.55, linewidth=0)
        else:
            grid, values = self.projection.grid, self.projection.implausibility
            others = (grid.panel(values, column, up) for up in self.axes if up != column)
            least = np.vstack(list(others)).min(axis=0) / self.least.get_clim()[1]
            panel.stairs(least, axis.place(grid.edges[column]), baseline=None, color=INK)
        for point in self.marks.values():
            if np.isfinite(point[column]):
                panel.axvline(float(axis.place(point[column])), color=RED, linewidth=1)

    def _mark(self, panel: Axes, across: int, up: int) -> None:
        for what, point in self.marks.items():
            windows = ((self.axes[column].window, point[column]) for column in (across, up))
            if all(low <= unit <= high for (low, high), unit in windows):
                x, y = self.axes[across].place(point[across]), self.axes[up].place(point[up])
                panel.add_line(_marker(what, [float(x)], [float(y)]))

    def _keys(self, figure: Figure) -> None:
        frame, least, depth = self.frame, self.least, self.depth
        width, bottom = min(3.4, frame.span / 2 - 0.25), 0.3 + 0.2 * bool(self.marks)
        bars = [
            figure.add_axes(
                frame.box(frame.margins[0] + frame.span / 2 + start, bottom, width, 0.12)
            )
            for start in (-width - 0.25, 0.25)
        ]
        implausibility_bar(least, self.projection.cutoff, bars[0], upright=False)
        drawn = figure.colorbar(depth, bars[1], orientation="horizontal")
        bars[1].minorticks_off()
        low, high = depth.get_clim()
        ticks = round_values(low, high, 4 if width > 2.5 else 3, log=low > 0)
        drawn.set_ticks(ticks, labels=numbers(ticks))
        bars[1].spines["outline"].set_visible(False)
        for bar, title in zip(
            bars, ("least implausibility", "share left (optical depth)"), strict=True
        ):
            bar.set_title(title, size=8.5, pad=4)
        if self.marks:
            handles = [_marker(what, [], []) for what in self.marks]
            figure.legend(handles, self.marks, loc="lower center", ncols=2, borderaxespad=0.1)


def _marker(what: str, x: list[float], y: list[float]) -> Line2D:
    shape, size = _MARKS[what]
    return Line2D(
        x, y, ls="", marker=shape, ms=size, mfc=RED, mec="white", mew=0.6, clip_on=False, zorder=3
    )
