"""The empty panels of a figure that shows inputs two at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.figure import Figure

from nroy.arrays import Array
from nroy.report.axes import InputAxis
from nroy.report.style import RULE
from nroy.report.wording import wrapped

_GAP, _TOP = 0.09, 0.4  # in inches


@dataclass(frozen=True)
class Pairs:
    """A row and a column for each input. The diagonal is for its spread, from 0 to 1."""

    axes: tuple[InputAxis, ...]
    foot: float  # the inches kept free at the bottom
    upper: bool = True  # whether there are panels above the diagonal

    def panels(self, figure: Figure) -> Iterator[tuple[int, int, Axes]]:
        """Each with its row and column, once they are drawn."""
        for (row, column), panel in zip(self._cells, figure.axes, strict=False):
            yield row, column, panel

    @property
    def plan(self) -> object:
        return [axis.name for axis in self.axes], self.upper

    def draw(self, figure: Figure) -> None:
        """On a new figure, or over the panels of one with the same plan."""
        figure.set_size_inches(self.size)
        panels = figure.axes or [figure.add_axes((0, 0, 1, 1)) for _ in self._cells]
        for (row, column), panel in zip(self._cells, panels, strict=True):
            left = self.margins[0] + column * (self._side + _GAP)
            top = self.size[1] - _TOP - row * (self._side + _GAP)
            panel.set_position(self.box(left, top - self._side, self._side, self._side))
            self._dress(panel, row, column)

    def box(
        self, left: float, bottom: float, width: float, height: float
    ) -> tuple[float, float, float, float]:
        """From inches to shares of the figure."""
        across, up = self.size
        return left / across, bottom / up, width / across, height / up

    @cached_property
    def span(self) -> float:
        """The width of all the panels, in inches."""
        return len(self.axes) * (self._side + _GAP) - _GAP

    @cached_property
    def size(self) -> tuple[float, float]:
        """The first row's scale is at the right, since that row starts with a histogram."""
        width, height = self.span + self.margins
        right = self._tick_room(self.axes[:1]) + 0.05 if self.upper else 0.3
        return width + right, height + _TOP + self.foot

    @cached_property
    def margins(self) -> Array:
        """At the left, and at the bottom."""
        lines = max(name.count("\n") + 1 for name in self._names)
        return np.asarray(np.add(self._name_offsets, 0.1 + 0.14 * lines))

    @property
    def _cells(self) -> list[tuple[int, int]]:
        every = range(len(self.axes))
        return [(row, column) for row in every for column in every if self.upper or column <= row]

    @cached_property
    def _side(self) -> float:
        return float(np.clip(5.6 / len(self.axes), 1.05, 2.1))

    @cached_property
    def _names(self) -> list[str]:
        return [wrapped(axis.title, int(self._side * 14.5)) for axis in self.axes]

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
        return self._tick_room(self.axes[1:]), self._tick_room(filter(self._crowded, self.axes))

    def _dress(self, panel: Axes, row: int, column: int) -> None:
        """Every panel has its true scales, and the outer ones show them."""
        last = len(self.axes) - 1
        panel.set_title("", y=1)  # or else its place is searched for, at some cost
        panel.spines[:].set_visible(False)
        panel.patch.set(edgecolor=RULE, linewidth=0.6)  # quicker to draw than four spines
        self._scale(panel.xaxis, self.axes[column], row == last)
        if row == column:
            panel.set_ylim(0, 1.1)
            panel.yaxis.set_visible(row == 0 and self.upper)
            if row == 0:
                panel.set_yticks([])
        else:
            if (row, column) == (0, last):
                panel.yaxis.tick_right()
            self._scale(panel.yaxis, self.axes[row], column == 0 or (row, column) == (0, last))
        beside, beneath = (-offset / self._side for offset in self._name_offsets)
        if row == last:
            panel.set_xlabel(self._names[column], size=8.2)
            panel.xaxis.set_label_coords(0.5, beneath)
        if column == 0:
            panel.set_ylabel(self._names[row], size=8.2)
            panel.yaxis.set_label_coords(beside, 0.5)

    def _scale(self, side: Axis, axis: InputAxis, shown: bool) -> None:
        axis.apply(side, self._ticks * shown, named=False)
        if not shown:
            return
        places, across = axis.ticks(self._ticks)[0], isinstance(side, XAxis)
        crowded = across and self._crowded(axis)
        side.set_tick_params(labelsize=7.5, pad=2, labelrotation=90 * crowded)
        if axis.spec.choices:
            return
        # A label at the end of a panel is tucked in, clear of the next panel's.
        along = (axis.spec.to_unit(places) - axis.window[0]) / np.ptp(axis.window)
        for text, share in zip(side.get_ticklabels(), along, strict=True):
            if across:
                text.set(ha="left" if share <= 0.1 else "right" if share >= 0.9 else "center")
            else:
                text.set(
                    va="bottom" if share <= 0.06 else "top" if share >= 0.94 else "center_baseline"
                )
