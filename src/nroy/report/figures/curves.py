"""Each curve: the runs, the band of the region, and the observations, together."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from nroy.arrays import Array
from nroy.errors import counted
from nroy.problem.observations import Quantity
from nroy.report.axes import logarithmic, robust_limits
from nroy.report.charts import Chart, Key, NothingToDrawError, Panel
from nroy.report.observed import BAR_KEY, bars, extent
from nroy.report.snapshot import Snapshot, View
from nroy.report.style import BLUE, MUTED
from nroy.report.wording import label, wrapped

_MOST_CURVES, _MOST_LINES, _POINTS = 9, 60, 400
_RUN, _BAND = "#b4bcc6", "#9cc6e6"
_DECADES = 1e3  # the ratio of values from which the axis is logarithmic


def curves(study: Snapshot, view: View) -> Chart:
    _, cut = study.wave(view)
    wanted = set(view.outputs or study.problem.outputs)
    shown = [curve for curve, places in study.curves.items() if wanted & places.keys()]
    if not shown:
        raise NothingToDrawError("There is no curve among the outputs. Declare one under [curves].")
    history, controls = study.history, study.problem.space.control_setting()
    panels, points = [], study.samples[:_POINTS]
    for curve in shown if view.outputs else shown[:_MOST_CURVES]:
        for stretch in study.stretches(curve):
            trusted = (
                any(c.trusts(k, cut.level) for c in history.region.cuts[:1]) for k in stretch
            )
            if names := [name for name, ok in zip(stretch, trusted, strict=True) if ok]:
                quantities = [Quantity(name, controls) for name in names]
                means = history.predictor.means(quantities, points, cut.level, study.mapper)
                panels.append(Panel(partial(_curve, study, curve, stretch, names, means)))
    if not panels:
        raise NothingToDrawError("The last wave emulates no point of those curves.")
    whose = "closest inputs" if history.explored.empty else "region"
    keys = [Key("runs", _RUN), Key(f"{whose}: median, and 5% to 95%", _BAND, "band")]
    seen = any(study.placed(curve, study.curves[curve]) for curve in shown)
    hidden = 0 if view.outputs else max(len(shown) - _MOST_CURVES, 0)
    return Chart(
        f"The band holds the emulated curves of the {whose}, at the matched level. It should be "
        "narrower than the runs, and should pass through the observations.",
        panels,
        keys + [BAR_KEY] * seen,
        f"Not drawn: {counted(hidden, 'curve')}." * bool(hidden),
    )


def _curve(
    study: Snapshot, curve: str, stretch: list[str], names: list[str], means: Array, axes: Axes
) -> None:
    places, runs = study.curves[curve], study.history.runs
    x, y = (
        np.array([places[k] for k in stretch]),
        np.column_stack([runs.column(k) for k in stretch]),
    )
    usable = np.isfinite(y).any(axis=1) & (runs.level <= study.problem.matched_level)
    levels, counts = np.unique(runs.level[usable], return_counts=True)
    level = int(levels[counts >= min(counts.max(), 5)].max())  # the highest with a few runs
    y = y[usable & (runs.level == level)]
    y = y[np.unique(np.linspace(0, len(y) - 1, _MOST_LINES).astype(int))]
    lines = [np.column_stack([x, line])[np.isfinite(line)] for line in y]
    axes.add_collection(LineCollection(lines, color=_RUN, lw=0.6, rasterized=len(x) > 40))
    low, middle, high = np.quantile(means, [0.05, 0.5, 0.95], axis=0)
    at = [places[name] for name in names]
    axes.fill_between(at, low, high, color=_BAND, alpha=0.85, linewidth=0, zorder=2.5)
    axes.plot(at, middle, color=BLUE, linewidth=1.2, zorder=3)
    placed = study.placed(curve, stretch)
    usual = np.append(np.nanquantile(y, [0.01, 0.99]), [low, high])
    if log := bool(usual.min() > 0 and usual.max() > _DECADES * usual.min()):
        logarithmic(axes.yaxis)
    axes.set_ylim(robust_limits(np.zeros(0), extent([one for _, one in placed], usual), log))
    bars(axes, placed)
    axes.set(xlim=robust_limits(np.zeros(0), x), xlabel=label(study.x_label(curve), 44))
    axes.set_ylabel(wrapped(study.curve_label(curve), 30))
    if where := study.at_level(level):
        axes.set_title(label(f"runs at {where}", 36), color=MUTED)
    axes.locator_params("x", nbins=6)
    axes.ticklabel_format(axis="x", useOffset=False)
