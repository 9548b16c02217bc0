"""The look of every figure. The colours stay distinct under each kind of colour blindness."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.colors import LinearSegmentedColormap, ListedColormap, to_hex

INK, MUTED, RULE, PAPER = "#1d2733", "#5d6977", "#c8ced6", "#f3f4f6"
BLUE, SKY, ORANGE, RED, GREEN, PINK = (
    "#0b62a4",
    "#56b4e9",
    "#e69f00",
    "#d55e00",
    "#009e73",
    "#cc79a7",
)
PALE_BLUE, GREY, PURPLE, CREAM = "#9cc6e6", "#b4bcc6", "#6a51a3", "#fdeedd"
CATEGORIES = (BLUE, ORANGE, GREEN, PINK, SKY, RED, PURPLE, "#8c6d31", "#999933", "#44aa99")
MARKERS = "osD^vP<>Xh"


def _ramp(*colours: str) -> LinearSegmentedColormap:
    return LinearSegmentedColormap.from_list("ramp", colours)


_STEPS = np.linspace(0, 1, 128)
IMPLAUSIBILITY = ListedColormap(
    np.vstack(
        [
            _ramp("#0c3568", "#1f6db3", "#62aadc")(_STEPS),
            _ramp("#fdf0d0", "#f3cd91", "#dfa46c", "#bf8562")(_STEPS),
        ]
    )
)
"""Deep blues below the cutoff, which lies at the middle, and pale sand above it."""
DEPTH = _ramp("#dcefe3", "#86c9b0", "#2b9485", "#0b4f4f").with_extremes(bad=PAPER)
SHARES = _ramp("#f7f9fb", "#a6cbe7", "#3b86c0", "#0a2f5c").with_extremes(bad="#dddddd")
DENSITY = _ramp("#f5f9fc", "#c3dcef", PALE_BLUE, "#62aadc", "#3b86c0")
_WAVES = _ramp("#c9b173", "#6dbba0", "#3f96c4", "#123f7a")

_SETTINGS: dict[Any, Any] = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Helvetica", "Arial"],
    "text.parse_math": False,  # a $ in a user's name is a dollar sign
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": MUTED,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.formatter.limits": (-4, 5),
    "axes.axisbelow": True,
    "grid.color": "#e6e9ed",
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "nroy",
    "pdf.fonttype": 42,
    **{f"{axis}tick.color": MUTED for axis in "xy"},
    **{f"{axis}tick.labelsize": 8 for axis in "xy"},
    **{f"{axis}tick.major.size": 2.5 for axis in "xy"},
    **{f"{axis}tick.major.width": 0.6 for axis in "xy"},
}


@contextmanager
def styled() -> Iterator[None]:
    """In place of the user's own Matplotlib settings, which come back afterwards."""
    defaults = {k: v for k, v in mpl.rcParamsDefault.items() if not k.startswith("backend")}
    with mpl.rc_context(defaults | _SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def category(index: int) -> str:
    return CATEGORIES[index % len(CATEGORIES)]


def sequence(count: int) -> list[str]:
    """For waves or levels: pale for the first, and dark for the last."""
    return [BLUE] if count == 1 else [to_hex(c) for c in _WAVES(np.linspace(0, 1, count))]
