"""Each curve: the runs, the band of the region, and the observations, together."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from nroy.arrays import Array, evenly
from nroy.report.axes import along_curve, logarithmic, name_axis, padded
from nroy.report.charts import Chart, Key, NothingToDrawError, Panel
from nroy.report.observed import bar_keys, bars, extent
from nroy.report.snapshot import Snapshot, View
from nroy.report.style import BLUE, GREY, MUTED, PALE_BLUE
from nroy.report.wording import label, undrawn

_MOST_CURVES, _MOST_LINES, _POINTS = 9, 60, 400


def curves(study: Snapshot, view: View) -> Chart:
    study.wave(view)
    wanted = set(view.outputs or study.problem.outputs)
    among = [curve for curve, places in study.curves.items() if wanted & places.keys()]
    if not among:
        raise NothingToDrawError("There is no curve among the outputs. Declare one under [curves].")
    shown, panels = among if view.outputs else among[:_MOST_CURVES], []
    for curve in shown:
        for stretch in study.stretches(curve):
            if means := study.means(stretch, _POINTS):
                panels.append(Panel(partial(_curve, study, curve, stretch, means)))
    if not panels:
        raise NothingToDrawError("The last wave emulates no point of those curves.")
    keys = [Key("runs", GREY), Key(f"{study.sampled}: median, and 5% to 95%", PALE_BLUE, "band")]
    where = study.at_level(study.problem.matched_level)
    return Chart(
        f"The band holds the emulated curves of the {study.sampled}{f', at {where}' * bool(where)}."
        " It should be narrower than the runs, and should pass through the observations.",
        panels,
        keys + bar_keys(one for k in shown for _, one in study.placed(k, study.curves[k])),
        undrawn(among[len(shown) :]),
    )


def _curve(
    study: Snapshot, curve: str, stretch: list[str], means: dict[str, Array], axes: Axes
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
    y = y[evenly(len(y), _MOST_LINES)]
    lines = [np.column_stack([x, line])[np.isfinite(line)] for line in y]
    axes.add_collection(LineCollection(lines, color=GREY, lw=0.6, rasterized=len(x) > 40))
    low, middle, high = np.quantile(list(means.values()), [0.05, 0.5, 0.95], axis=1)
    at = [places[name] for name in means]
    axes.fill_between(at, low, high, color=PALE_BLUE, alpha=0.85, linewidth=0, zorder=2.5)
    axes.plot(at, middle, color=BLUE, linewidth=1.2, zorder=3)
    placed = study.placed(curve, stretch)
    usual = np.append(np.nanquantile(y, [0.01, 0.99]), [low, high])
    if log := study.is_log(stretch):
        logarithmic(axes.yaxis)
    axes.set_ylim(padded(extent([one for _, one in placed], usual), log))
    bars(axes, placed)
    along_curve(axes, x, study.names.x(curve))
    name_axis(axes.yaxis, study.names.curve(curve))
    if where := study.at_level(level):
        axes.set_title(label(f"runs at {where}", 36), color=MUTED)
