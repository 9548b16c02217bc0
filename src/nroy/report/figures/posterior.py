"""Each input before and after the observations."""

from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from nroy.arrays import Array
from nroy.interface import command
from nroy.report.atlas import zoomed
from nroy.report.charts import Chart, Key, NothingToDrawError, Panel
from nroy.report.results import staleness
from nroy.report.snapshot import Snapshot, View
from nroy.report.style import BLUE, RULE
from nroy.report.wording import series

_MOST_SHOWN, _BINS = 12, 24


def posterior(study: Snapshot, view: View) -> Chart:
    result = study.result("posterior", "calibrate")
    tables = result.tables["prior"], result.tables["draws"]
    draws = {}
    for name, spec in study.space.inputs.items():
        if all(name in table for table in tables):
            prior, after = (spec.to_unit(table[name].tolist()) for table in tables)
            if np.isfinite(after).any() and len(np.unique(prior[np.isfinite(prior)])) > 1:
                draws[name] = prior[np.isfinite(prior)], after[np.isfinite(after)]
    ranked = sorted(draws, key=lambda name: -_moved(*draws[name]))
    names = [name for name in view.inputs or ranked[:_MOST_SHOWN] if name in draws]
    if not names:
        raise NothingToDrawError(
            f"The posterior has none of those inputs. Run {command('calibrate')}."
        )
    others = series(name for name in ranked if name not in names)
    return Chart(
        "The further an input's posterior is from its prior, the more the observations have said "
        "about it; a narrow posterior is shown close up.",
        [Panel(partial(_draw, study, name, *draws[name]), (2.8, 1.9)) for name in names],
        [Key("prior", RULE, "band"), Key("posterior", BLUE)],
        f"Not drawn: {others}." * bool(others),
        columns=4,
        warning=staleness(result),
    )


def _moved(prior: Array, after: Array) -> float:
    """The Kolmogorov-Smirnov distance between two samples."""
    shares = (np.searchsorted(np.sort(x), after, "right") / len(x) for x in (prior, after))
    return float(np.abs(np.subtract(*shares)).max())


def _draw(study: Snapshot, name: str, prior: Array, after: Array, axes: Axes) -> None:
    axis = study.axis(name)
    low, high = zoomed(after[:, None])[0]
    if not axis.spec.choices and 1e-9 < high - low < 0.3:
        axis = replace(
            axis, window=(max(0.0, 1.5 * low - high / 2), min(1.0, 1.5 * high - low / 2))
        )
    edges, whole = axis.edges(_BINS), study.axis(name).edges(_BINS)
    before = np.histogram(prior, whole)[0] / len(prior) / np.diff(whole)
    density = np.histogram(after, edges)[0] / len(after) / np.diff(edges)
    axes.stairs(before, axis.place(whole), fill=True, color=RULE, linewidth=0)
    axes.stairs(density, axis.place(edges), fill=True, color=BLUE, alpha=0.15, linewidth=0)
    axes.stairs(density, axis.place(edges), color=BLUE, linewidth=1.2)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
    axis.apply(axes.xaxis, 4)
