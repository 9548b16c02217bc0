"""Drawing a projection: implausibility below the diagonal, optical depth above it."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, TwoSlopeNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from nroy.arrays import Array
from nroy.matching.projections import ceiling
from nroy.reporting.atlas import Projection
from nroy.reporting.axes import InputAxis, image, logarithmic, round_values
from nroy.reporting.style import DEPTH, IMPLAUSIBILITY, INK, RED, RULE, SKY
from nroy.reporting.wording import label, number, numbers, wrapped

_GAP, _RIGHT, _TOP, _KEY = 0.09, 0.25, 0.4, 0.8  # in inches
_MARKS = {"reference run": ("*", 10), "closest input": ("X", 7)}


def implausibility_scale(cutoff: float, least: float) -> ScalarMappable:
    return ScalarMappable(TwoSlopeNorm(cutoff, 0, ceiling(cutoff, least)), IMPLAUSIBILITY)


def implausibility_bar(scale: ScalarMappable, cutoff: float, bar: Axes, upright: bool) -> None:
    """With the cutoff ruled across its middle."""
    top = float(scale.norm.vmax or 0)
    orientation = "vertical" if upright else "horizontal"
    drawn = bar.figure.colorbar(scale, bar, orientation=orientation, extend="max")  # type: ignore[arg-type]
    above = [v for v in round_values(cutoff, top, 3, False) if v > cutoff + (top - cutoff) / 4]
    ticks = [*(v for v in round_values(0, cutoff, 4, False) if v < 0.75 * cutoff), cutoff, *above]
    drawn.set_ticks(ticks, labels=[number(tick) for tick in ticks])
    (bar.axhline if upright else bar.axvline)(cutoff, color=INK, linewidth=1.5)
    bar.spines["outline"].set_visible(False)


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

    @cached_property
    def _margin(self) -> float:
        """Room for the longest tick label and the tallest name, at the left and at the bottom."""
        letters = max(len(t) for axis in self.axes.values() for t in axis.ticks(self._ticks)[1])
        return 0.25 + 0.066 * letters + 0.14 * max(n.count("\n") + 1 for n in self._names.values())

    @cached_property
    def size(self) -> tuple[float, float]:
        span = len(self.axes) * (self._side + _GAP) - _GAP + self._margin
        return span + _RIGHT, span + _TOP + _KEY + 0.2 * bool(self.marks)

    def _add(self, figure: Figure, left: float, bottom: float, width: float, height: float) -> Axes:
        across, up = self.size
        return figure.add_axes((left / across, bottom / up, width / across, height / up))

    def draw(self, figure: Figure) -> None:
        projection, count, step = self.projection, len(self.axes), self._side + _GAP
        least = implausibility_scale(projection.cutoff, projection.implausibility.min())
        depth, depths = self._depths()
        panels = []
        for (row, up), (place, across) in product(enumerate(self.axes), repeat=2):
            left, bottom = (
                self._margin + place * step,
                self.size[1] - _TOP - (row + 1) * step + _GAP,
            )
            panel = self._add(figure, left, bottom, self._side, self._side)
            if row == place:
                self._spread(panel, across)
            else:
                values, scale = (
                    (projection.implausibility, least) if row > place else (depths, depth)
                )
                cells = projection.grid.panel(values, across, up)
                image(panel, cells, cmap=scale.cmap, norm=scale.norm)
                self._mark(panel, across, up)
                self.axes[up].apply(panel.yaxis, self._ticks * (place == 0), named=False)
            self.axes[across].apply(panel.xaxis, self._ticks * (row == count - 1), named=False)
            self._dress(panel, across if row == count - 1 else None, up if place == 0 else None)
            panels.append(panel)
        self._align(panels[::count], panels[-count:])
        across_page, up_page = self.size
        title = label(self.title, int(13 * across_page))
        figure.text(0.12 / across_page, 1 - 0.22 / up_page, title, size=9.5 if count > 2 else 8.5)
        self._keys(figure, least, depth)

    def _depths(self) -> tuple[ScalarMappable, Array]:
        """A cell that the search found to pass, but no sample reached, takes the palest shade."""
        projection = self.projection
        depths = projection.cloud.depth(projection.grid)
        top = float(depths.max()) or 1.0
        floor = max(top / 1000, min(top / 10, float(depths[depths > 0].min(initial=top))))
        passing = (projection.implausibility <= projection.cutoff) | (depths > 0)
        shown = np.where(passing, np.maximum(depths, floor), np.nan)
        return ScalarMappable(LogNorm(floor, top), DEPTH), shown

    def _spread(self, panel: Axes, column: int) -> None:
        axis, cloud = self.axes[column], self.projection.cloud
        edges = axis.edges(20)
        heights = np.histogram(cloud.points[:, column], edges, weights=cloud.volumes)[0]
        heights = heights / (heights.max() or 1.0)
        panel.stairs(heights, axis.place(edges), fill=True, color=SKY, alpha=0.55, linewidth=0)
        for point in self.marks.values():
            if np.isfinite(point[column]):
                panel.axvline(float(axis.place(point[column])), color=RED, linewidth=1)
        panel.set(ylim=(0, 1.1), yticks=[])

    def _mark(self, panel: Axes, across: int, up: int) -> None:
        for what, point in self.marks.items():
            if np.isfinite(point[[across, up]]).all():
                x, y = self.axes[across].place(point[across]), self.axes[up].place(point[up])
                panel.add_line(_marker(what, [float(x)], [float(y)]))

    def _dress(self, panel: Axes, across: int | None, up: int | None) -> None:
        panel.spines[:].set(visible=True, color=RULE)
        panel.tick_params(labelsize=7.5, pad=2)
        if across is not None:
            panel.set_xlabel(self._names[across], size=8.5)
            panel.tick_params("x", labelrotation=90)
            _tuck_in(panel.get_xticklabels(), "horizontalalignment", self._ends(across))
        if up is not None:
            panel.set_ylabel(self._names[up], size=8.5)
            _tuck_in(panel.get_yticklabels(), "verticalalignment", self._ends(up))

    def _ends(self, column: int) -> Array:
        """Where each tick lies along its panel, from 0 to 1."""
        axis = self.axes[column]
        if axis.spec.choices:
            return np.zeros(0)
        unit = axis.spec.to_unit(axis.ticks(self._ticks)[0])
        return np.asarray((unit - axis.window[0]) / (axis.window[1] - axis.window[0]))

    def _align(self, first_column: list[Axes], last_row: list[Axes]) -> None:
        lines = max(name.count("\n") + 1 for name in self._names.values())
        offset = -(self._margin - 0.1 - 0.14 * lines) / self._side
        for left, bottom in zip(first_column, last_row, strict=True):
            left.yaxis.set_label_coords(offset, 0.5)
            bottom.xaxis.set_label_coords(0.5, offset)

    def _keys(self, figure: Figure, least: ScalarMappable, depth: ScalarMappable) -> None:
        span = self.size[0] - self._margin - _RIGHT
        width = min(3.4, span / 2 - 0.25)
        bottom = 0.3 + 0.2 * bool(self.marks)
        bars = [
            self._add(figure, self._margin + start, bottom, width, 0.12)
            for start in (span / 2 - width - 0.25, span / 2 + 0.25)
        ]
        implausibility_bar(least, self.projection.cutoff, bars[0], upright=False)
        drawn = figure.colorbar(depth, bars[1], orientation="horizontal")
        logarithmic(bars[1].xaxis)
        ticks = round_values(*depth.get_clim(), most=4 if width > 2.5 else 3, log=True)  # type: ignore[call-arg,misc]
        drawn.set_ticks(ticks, labels=numbers(ticks))
        bars[1].spines["outline"].set_visible(False)
        for bar, title in zip(bars, ("minimised implausibility", "optical depth"), strict=True):
            bar.set_title(title, size=8.5, pad=4)
        if self.marks:
            handles = [_marker(what, [], []) for what in self.marks]
            figure.legend(handles, self.marks, loc="lower center", ncols=2, borderaxespad=0.1)


def _marker(what: str, x: list[float], y: list[float]) -> Line2D:
    shape, size = _MARKS[what]
    return Line2D(x, y, ls="", marker=shape, ms=size, mfc=RED, mec="white", mew=0.6)


def _tuck_in(texts: list, alignment: str, places: Array) -> None:  # type: ignore[type-arg]
    """Keep a label at the end of a panel from running into the next panel's."""
    first, last = ("left", "right") if alignment.startswith("h") else ("bottom", "top")
    for text, place in zip(texts, places, strict=False):
        if not 0.06 < place < 0.94:
            text.set(**{alignment: first if place < 0.5 else last})
