"""A chart is panels with a key and a caption. It becomes one figure, or one image per panel.

The report takes the panels singly, so that they flow to fit any screen.
"""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine, TightLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.markers import MarkerStyle
from matplotlib.patches import Patch
from matplotlib.transforms import Affine2D

from nroy.errors import StateError
from nroy.report.style import RED, styled
from nroy.report.wording import label

WIDE, NARROW = (3.8, 2.9), (2.85, 2.6)
"""The sizes, in inches, of panels that stand three and four abreast."""
_OUTLINES = {
    "band": "M-90 -45H90V45H-90Z",
    "line": "M-95 -6H95V6H-95Z",
    "dashed": "M-95 0H-55M-20 0H20M55 0H95",
    "|": "M0 -60V60",
}


class NothingToDrawError(StateError):
    """The study lacks what a figure shows. The report leaves that figure out."""


class NotebookFigure(Figure):
    """A plain figure that a notebook shows, whether or not pyplot has been imported."""

    def _repr_png_(self) -> bytes:
        return rendered(self, "png", 110)


@dataclass(frozen=True)
class Panel:
    draw: Callable[[Axes], None]
    size: tuple[float, float] = WIDE


class Frame(Protocol):
    """Empty axes, with their scales and names."""

    @property
    def size(self) -> tuple[float, float]: ...
    @property
    def plan(self) -> object:
        """Frames whose plans are equal can take over each other's axes."""

    def draw(self, figure: Figure) -> None: ...


@dataclass(frozen=True)
class Sheet:
    """A drawing that lays out its own axes."""

    frame: Frame
    fill: Callable[[Figure], None]


class Easel:
    """Making axes is most of a sheet's cost, so the last sheet's are wiped and used again."""

    def __init__(self) -> None:
        self._frame: Frame | None = None

    def figure(self, sheet: Sheet) -> Figure:
        frame, last = sheet.frame, self._frame
        if last is not None and last.plan == frame.plan:
            self._wipe()
        else:
            self._figure = NotebookFigure()
        if frame != last:
            frame.draw(self._figure)
        self._frame, self._panels = frame, list(self._figure.axes)
        sheet.fill(self._figure)
        return self._figure

    def _wipe(self) -> None:
        figure = self._figure
        drawn: list[Artist] = [*figure.texts, *figure.legends, *figure.axes[len(self._panels) :]]
        for axes in self._panels:
            drawn += [*axes.images, *axes.lines, *axes.patches, *axes.collections, *axes.texts]
        for artist in drawn:
            artist.remove()


@dataclass(frozen=True)
class Key:
    label: str
    colour: str
    mark: str = "line"  # or "dashed", "band", or one of Matplotlib's markers

    def handle(self) -> Artist:
        if self.mark == "band":
            return Patch(color=self.colour, linewidth=0)
        if self.mark in ("line", "dashed"):
            return Line2D([], [], color=self.colour, linestyle="-" if self.mark == "line" else "--")
        return Line2D([], [], color=self.colour, linestyle="", marker=self.mark, markersize=5)

    @property
    def outline(self) -> str:
        """The same as an SVG path, within 110 of the origin across and 60 up."""
        if self.mark in _OUTLINES:
            return _OUTLINES[self.mark]
        marker = MarkerStyle(self.mark)
        path = marker.get_path().transformed(marker.get_transform() + Affine2D().scale(70, -70))
        lines = map(np.asarray, path.to_polygons(closed_only=False))
        return "".join("M" + "L".join(f"{x:.0f} {y:.0f}" for x, y in line) for line in lines)


@dataclass(frozen=True)
class Chart:
    caption: str  # one sentence, on how to read it
    content: Sequence[Panel] | Sheet
    keys: Sequence[Key] = ()
    note: str = ""  # what was left out
    columns: int = 3
    warning: str = ""  # what is out of date; it goes wherever the figure goes

    def figure(self) -> Figure:
        with styled():
            content = self.content
            figure = self._whole(content) if isinstance(content, Sheet) else self._tiled(content)
            figure.draw_without_rendering()  # ticks are made on first use, and take the style then
        return figure

    def pieces(self, easel: Easel) -> Iterator[Figure]:
        """A figure for each panel, without the key. Call it within `styled`."""
        if isinstance(self.content, Sheet):
            yield easel.figure(self.content)
            return
        for panel in self.content:
            figure = Figure(panel.size)
            panel.draw(figure.add_subplot())
            TightLayoutEngine(pad=0.7).execute(figure)  # one pass: far quicker than "constrained"
            yield figure

    def _tiled(self, panels: Sequence[Panel]) -> Figure:
        columns = min(self.columns, len(panels))
        rows = -(-len(panels) // columns)
        width = max(5.0, columns * max(panel.size[0] for panel in panels))
        longest = max((len(label(key.label, 60)) for key in self.keys), default=0)
        abreast = max(1, int(width / (0.65 + 0.07 * longest)))
        height = rows * max(panel.size[1] for panel in panels) + 0.22 * -(
            -len(self.keys) // abreast
        )
        figure = NotebookFigure((width, height), layout=ConstrainedLayoutEngine(w_pad=0.09))
        grid = figure.add_gridspec(rows, columns)
        for index, panel in enumerate(panels):
            panel.draw(figure.add_subplot(grid[divmod(index, columns)]))
        if self.warning:
            figure.suptitle(label(self.warning, int(14 * width)), color=RED, size=9)
        self._legend(figure, "outside lower center", abreast)
        return figure

    def _whole(self, sheet: Sheet) -> Figure:
        figure = Easel().figure(sheet)
        if self.warning:
            figure.supxlabel(label(self.warning, int(14 * sheet.frame.size[0])), color=RED, size=9)
        self._legend(figure, "upper right", 1)
        return figure

    def _legend(self, figure: Figure, place: Any, abreast: int) -> None:
        if self.keys:
            handles = [key.handle() for key in self.keys]
            blanks = ["key"] * len(handles)  # a legend drops any label that starts with _
            legend = figure.legend(handles, blanks, loc=place, ncols=abreast)
            for text, key in zip(legend.get_texts(), self.keys, strict=True):
                text.set_text(label(key.label, 60))


def rendered(figure: Figure, kind: str, dpi: int = 200) -> bytes:
    """As "png", "pdf" or "svg", with no date in it, so that the same study gives the same bytes."""
    undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}.get(kind)
    buffer = io.BytesIO()
    with styled():
        figure.savefig(buffer, format=kind, dpi=dpi, metadata=undated)
    return buffer.getvalue()
