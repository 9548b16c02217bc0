"""A chart is panels with a key and a caption. It becomes one figure, or one image per panel.

The report takes the panels singly, so that they flow to fit any screen.
"""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine, TightLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from nroy.errors import StateError
from nroy.report.style import RED, styled
from nroy.report.wording import label


class NothingToDrawError(StateError):
    """The study lacks what a figure shows. The report leaves that figure out."""


class NotebookFigure(Figure):
    """A plain figure that a notebook shows, whether or not pyplot has been imported."""

    def _repr_png_(self) -> bytes:
        return rendered(self, "png", 110)


@dataclass(frozen=True)
class Panel:
    draw: Callable[[Axes], None]
    size: tuple[float, float] = (3.8, 2.9)  # in inches


@dataclass(frozen=True)
class Sheet:
    """A drawing that lays out its own axes and key."""

    draw: Callable[[Figure], None]
    size: tuple[float, float]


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
            figure = _whole(content) if isinstance(content, Sheet) else self._tiled(content)
            figure.draw_without_rendering()  # ticks are made on first use, and take the style then
        return figure

    def pieces(self) -> Iterator[Figure]:
        """A figure for each panel, without the key. Call it within `styled`."""
        if isinstance(self.content, Sheet):
            yield _whole(self.content)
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
        if self.keys:
            handles = [key.handle() for key in self.keys]
            blanks = ["key"] * len(handles)  # a legend drops any label that starts with _
            legend = figure.legend(handles, blanks, loc="outside lower center", ncols=abreast)
            for text, key in zip(legend.get_texts(), self.keys, strict=True):
                text.set_text(label(key.label, 60))
        return figure


def _whole(sheet: Sheet) -> Figure:
    figure = NotebookFigure(sheet.size)
    sheet.draw(figure)
    return figure


def rendered(figure: Figure, kind: str, dpi: int = 200) -> bytes:
    """As "png", "pdf" or "svg", with no date in it, so that the same study gives the same bytes."""
    undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}.get(kind)
    buffer = io.BytesIO()
    with styled():
        figure.savefig(buffer, format=kind, dpi=dpi, metadata=undated)
    return buffer.getvalue()
