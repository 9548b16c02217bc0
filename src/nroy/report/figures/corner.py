"""The joint posterior, two inputs at a time."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.ndimage import convolve

from nroy.arrays import Array
from nroy.report.axes import InputAxis
from nroy.report.charts import Chart, Key, NothingToDrawError, Sheet
from nroy.report.draws import Draws
from nroy.report.figures.pairs import Pairs
from nroy.report.results import held, staleness
from nroy.report.snapshot import Snapshot, View
from nroy.report.style import BLUE, DENSITY, INK, PALE_BLUE, RULE
from nroy.report.wording import sentences, undrawn

_MOST_SHOWN, _BINS, _REACH = 8, 40, 9
_WIDTHS = (0.1, 0.17, 0.28, 0.45)  # of the kernels that are tried, in sds of the draws
_AS_GOOD = 0.015  # the log score, for each draw, that a wider kernel may lose
_CONTOURS = {0.9: "dashed", 0.5: "line"}  # by the share of the draws within


def corner(study: Snapshot, view: View) -> Chart:
    draws = Draws.of(study)
    names = draws.chosen(view.inputs, _MOST_SHOWN)
    if len(names) < 2:
        raise NothingToDrawError('A corner plot needs two inputs. For one, draw "posterior".')
    warning = staleness(draws.result)
    axes = tuple(draws.close_up(study.axis(name)) for name in names)
    frame = Pairs(axes, 0.3 * bool(warning), upper=False)

    def fill(figure: Figure) -> None:
        for row, column, panel in frame.panels(figure):
            if row > column:
                _pair(draws, axes[column], axes[row], panel)
                continue
            draws.marginal(axes[row], panel)
            text = "\n".join(draws.summary(names[row], axes[row].spec))
            panel.text(0.02, 1.03, text, size=7.5, va="bottom", transform=panel.transAxes)

    keys = [Key("prior", RULE, "band"), Key("posterior", BLUE), Key("density", PALE_BLUE, "band")]
    if sum(not _is_stepped(axis) for axis in axes) > 1:
        keys += [Key(f"holds {share:.0%}", INK, mark) for share, mark in _CONTOURS.items()][::-1]
    return Chart(
        "The darker a place, the more probable that pair of values; a tilted or curved shape means "
        "that the two inputs trade off. Above each histogram are the median, and 5% to 95%.",
        Sheet(frame, fill),
        keys,
        sentences(
            "For choices, they are the likeliest and its probability."
            * any(axis.spec.choices is not None for axis in axes),
            "A narrow posterior is shown close up." * any(axis.window != (0, 1) for axis in axes),
            undrawn(study.names.of(name) for name in draws.ranked if name not in names),
            held(draws.result, study.names),
        ),
        warning=warning,
    )


def _is_stepped(axis: InputAxis) -> bool:
    return len(axis.edges(_BINS)) <= _BINS // 2 or axis.spec.choices is not None


def _pair(draws: Draws, across: InputAxis, up: InputAxis, panel: Axes) -> None:
    edges = [axis.edges(_BINS) for axis in (up, across)]
    counts = np.histogram2d(draws.after[up.name], draws.after[across.name], edges)[0]
    smooth = np.array([not _is_stepped(axis) for axis in (up, across)])
    found = density(counts, smooth)
    x, y = across.place(edges[1]), up.place(edges[0])
    panel.pcolormesh(x, y, found, cmap=DENSITY, vmin=0, rasterized=True)
    if not smooth.all():
        return
    # The outer cells reach to the edge, so that a contour meets it.
    rows, columns = (np.r_[own[0], (own[1:] + own[:-1]) / 2, own[-1]] for own in edges)
    for share, mark in _CONTOURS.items():
        if found.min() < (level := holding(share, found, counts)) < found.max():
            panel.contour(
                *(across.place(columns), up.place(rows), np.pad(found, 1, "edge"), [level]),
                colors=INK,
                linewidths=0.7,
                linestyles="dashed" if mark == "dashed" else "solid",
            )


def density(counts: Array, smooth: Array) -> Array:
    """The counts, smoothed along the `smooth` axes by a kernel that is shaped like them.

    It is the widest that predicts each draw from the others about as well as any, so that a thin
    ridge stays thin, and a flat posterior is not broken into islands.
    """
    cells = np.indices(counts.shape).reshape(2, -1)
    covariance = np.cov(cells, aweights=counts.ravel() + 1e-12, bias=True) * np.outer(
        smooth, smooth
    )
    steps = np.meshgrid(*(np.arange(-k, k + 1) for k in _REACH * smooth), indexing="ij")
    offsets, best, found = np.stack(steps, axis=-1), -np.inf, counts
    for width in _WIDTHS:
        precision = np.linalg.inv(width**2 * covariance + 0.2 * np.eye(2))
        kernel = np.exp(-np.sum(offsets @ precision * offsets, axis=-1) / 2)
        smoothed = convolve(counts, kernel / kernel.sum(), mode="reflect")
        score = np.sum(counts * np.log(np.maximum(smoothed - 1 / kernel.sum(), 0) + 0.01))
        if score > best - _AS_GOOD * counts.sum():
            best, found = max(best, score), smoothed
    return found


def holding(share: float, found: Array, counts: Array) -> float:
    """The density above which that share of the draws themselves lies."""
    return float(
        np.quantile(found.ravel(), 1 - share, weights=counts.ravel(), method="inverted_cdf")
    )
