"""Drawing a projection: implausibility below the diagonal, optical depth above it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm, Normalize, TwoSlopeNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from nroy.arrays import Array
from nroy.report.atlas import Projection
from nroy.report.axes import InputAxis, image, round_values
from nroy.report.projections import ceiling
from nroy.report.style import DEPTH, IMPLAUSIBILITY, INK, RED, RULE, SKY
from nroy.report.wording import label, number, numbers, wrapped

_GAP, _TOP, _KEY = 0.09, 0.4, 0.8  # in inches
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
    ticks = [*(v for v in round_values(0, cutoff, 4, False) if v < 0.75 * cutoff), cutoff, *above]
    drawn.set_ticks(ticks, labels=[number(tick) for tick in ticks])
    (bar.axhline if upright else bar.axvline)(cutoff, color=INK, linewidth=1.5)
    bar.spines["outline"].set_visible(False)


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

    @cached_property
    def _side(self) -> float:
        return float(np.clip(5.6 / len(self.axes), 1.05, 2.1))

    @cached_property
    def _names(self) -> dict[int, str]:
        letters = int(self._side * 14.5)
        return {column: wrapped(axis.name, letters) for column, axis in self.axes.items()}

    @cached_property
    def _ticks(self) -> int:
        return 3 if self._side < 1.6 else 4

    def _crowded(self, axis: InputAxis) -> bool:
        """Whether its labels must be turned to fit along the bottom."""
        return 0.065 * sum(len(text) + 1 for text in axis.ticks(self._ticks)[1]) > 0.9 * self._side

    def _tick_room(self, axes: Iterable[InputAxis]) -> float:
        letters = (len(text) for axis in axes for text in axis.ticks(self._ticks)[1])
        return 0.15 + 0.066 * max(letters, default=2)

    @cached_property
    def _name_offsets(self) -> tuple[float, float]:
        """How far the names stand from the panels: at the left, and at the bottom."""
        axes = list(self.axes.values())
        return self._tick_room(axes[1:]), self._tick_room(filter(self._crowded, axes))

    @cached_property
    def _margins(self) -> Array:
        lines = max(name.count("\n") + 1 for name in self._names.values())
        return np.asarray(np.add(self._name_offsets, 0.1 + 0.14 * lines))

    @cached_property
    def _right(self) -> float:
        """The first row's scale is at the right, since that row starts with a histogram."""
        return self._tick_room(list(self.axes.values())[:1]) + 0.05

    @cached_property
    def size(self) -> tuple[float, float]:
        width, height = len(self.axes) * (self._side + _GAP) - _GAP + self._margins
        return width + self._right, height + _TOP + _KEY + 0.2 * bool(self.marks)

    def _add(self, figure: Figure, left: float, bottom: float, width: float, height: float) -> Axes:
        across, up = self.size
        return figure.add_axes((left / across, bottom / up, width / across, height / up))

    def draw(self, figure: Figure) -> None:
        projection, (width, height) = self.projection, self.size
        least = implausibility_scale(projection.cutoff, projection.implausibility.min())
        depth, depths = self._depths()
        for (row, up), (place, across) in product(enumerate(self.axes), repeat=2):
            left = self._margins[0] + place * (self._side + _GAP)
            top = height - _TOP - row * (self._side + _GAP)
            panel = self._add(figure, left, top - self._side, self._side, self._side)
            if row == place:
                self._spread(panel, across)
            else:
                below = row > place
                scale, values = (least, projection.implausibility) if below else (depth, depths)
                cells = projection.grid.panel(values, across, up)
                image(panel, cells, cmap=scale.cmap, norm=scale.norm)
                forbid(panel, projection.grid.panel(projection.forbidden, across, up))
                self._mark(panel, across, up)
            self._dress(panel, row, place)
        title = label(self.title, int(14 * width))
        figure.text(0.12 / width, 1 - 0.22 / height, title, size=9.5 if width > 6 else 8.5)
        self._keys(figure, least, depth)

    def _depths(self) -> tuple[ScalarMappable, Array]:
        """A cell that the search found to pass, but no sample reached, takes the palest shade."""
        projection = self.projection
        depths = projection.cloud.depth(projection.grid, projection.shares)
        top = float(depths.max()) or 1.0
        passing = projection.implausibility <= projection.cutoff
        sampled = np.append(depths[passing & (depths > 0)], top)
        floor = max(top / 1000, float(sampled.min()))
        even = np.median(sampled) > top / 5
        shown = np.where(passing, np.maximum(depths, 0 if even else floor), np.nan)
        return ScalarMappable(Normalize(0, top) if even else LogNorm(floor, top), DEPTH), shown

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
            least = np.vstack(list(others)).min(axis=0) / ceiling(
                self.projection.cutoff, values.min()
            )
            panel.stairs(least, axis.place(grid.edges[column]), baseline=None, color=INK)
        for point in self.marks.values():
            if np.isfinite(point[column]):
                panel.axvline(float(axis.place(point[column])), color=RED, linewidth=1)
        panel.set(ylim=(0, 1.1), yticks=[])

    def _mark(self, panel: Axes, across: int, up: int) -> None:
        for what, point in self.marks.items():
            windows = ((self.axes[column].window, point[column]) for column in (across, up))
            if all(low <= unit <= high for (low, high), unit in windows):
                x, y = self.axes[across].place(point[across]), self.axes[up].place(point[up])
                panel.add_line(_marker(what, [float(x)], [float(y)]))

    def _dress(self, panel: Axes, row: int, place: int) -> None:
        """Every panel has its true scales, and the outer ones show them."""
        columns, last = list(self.axes), len(self.axes) - 1
        panel.spines[:].set(visible=True, color=RULE)
        self._scale(panel.xaxis, columns[place], row == last)
        if row != place:
            if (row, place) == (0, last):
                panel.yaxis.tick_right()
            self._scale(panel.yaxis, columns[row], place == 0 or (row, place) == (0, last))
        beside, beneath = (-offset / self._side for offset in self._name_offsets)
        if row == last:
            panel.set_xlabel(self._names[columns[place]], size=8.2)
            panel.xaxis.set_label_coords(0.5, beneath)
        if place == 0:
            panel.set_ylabel(self._names[columns[row]], size=8.2)
            panel.yaxis.set_label_coords(beside, 0.5)

    def _scale(self, side: Axis, column: int, shown: bool) -> None:
        axis, across = self.axes[column], isinstance(side, XAxis)
        axis.apply(side, self._ticks * shown, named=False)
        if not shown:
            return
        places = axis.ticks(self._ticks)[0]
        crowded = across and self._crowded(axis)
        side.set_tick_params(labelsize=7.5, pad=2, labelrotation=90 * crowded)
        if axis.spec.choices:
            return
        # A label at the end of a panel is tucked in, clear of the next panel's.
        along = (axis.spec.to_unit(places) - axis.window[0]) / np.ptp(axis.window)
        for text, share in zip(side.get_ticklabels(), along, strict=True):
            if across and not 0.1 < share < 0.9:
                text.set(horizontalalignment="left" if share < 0.5 else "right")
            elif not 0.06 < share < 0.94:
                text.set(verticalalignment="bottom" if share < 0.5 else "top")

    def _keys(self, figure: Figure, least: ScalarMappable, depth: ScalarMappable) -> None:
        span = self.size[0] - self._margins[0] - self._right
        width = min(3.4, span / 2 - 0.25)
        bottom = 0.3 + 0.2 * bool(self.marks)
        bars = [
            self._add(figure, self._margins[0] + start, bottom, width, 0.12)
            for start in (span / 2 - width - 0.25, span / 2 + 0.25)
        ]
        implausibility_bar(least, self.projection.cutoff, bars[0], upright=False)
        drawn = figure.colorbar(depth, bars[1], orientation="horizontal")
        bars[1].minorticks_off()
        low, high = depth.get_clim()
        ticks = round_values(low, high, 4 if width > 2.5 else 3, log=low > 0)
        drawn.set_ticks(ticks, labels=numbers(ticks))
        bars[1].spines["outline"].set_visible(False)
        for bar, title in zip(bars, ("minimised implausibility", "optical depth"), strict=True):
            bar.set_title(title, size=8.5, pad=4)
        if self.marks:
            handles = [_marker(what, [], []) for what in self.marks]
            figure.legend(handles, self.marks, loc="lower center", ncols=2, borderaxespad=0.1)


def _marker(what: str, x: list[float], y: list[float]) -> Line2D:
    shape, size = _MARKS[what]
    return Line2D(
        x, y, ls="", marker=shape, ms=size, mfc=RED, mec="white", mew=0.6, clip_on=False, zorder=3
    )
