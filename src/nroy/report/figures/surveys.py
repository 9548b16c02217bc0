"""The surveys behind an amalgamated curve."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from nroy.arrays import Array
from nroy.report.axes import name_axis, robust_limits
from nroy.report.charts import Chart, Key, NothingToDrawError, Panel
from nroy.report.snapshot import Snapshot, View
from nroy.report.style import INK, MARKERS, RULE, category

_BAND = "#d9dde3"


def surveys(study: Snapshot, view: View) -> Chart:
    if not study.surveys:
        raise NothingToDrawError(
            'study.toml names no surveys. Add surveys = { curve = "file" } under [observations].'
        )
    names = list(dict.fromkeys(one.name for some in study.surveys.values() for one in some))
    styles = {n: Key(n, category(k), MARKERS[k % len(MARKERS)]) for k, n in enumerate(names)}
    panels = [
        Panel(partial(_draw, study, curve, styles, relative), (4.4, 3.3))
        for curve in study.surveys
        for relative in ((False, True) if len(_amalgamated(study, curve)) > 1 else (False,))
    ]
    return Chart(
        "Each survey is drawn with its own error bars; the grey band is the error given to the "
        "amalgamated curve, and should cover the surveys' disagreement.",
        panels,
        [*styles.values(), Key("amalgamated", INK), Key("± 1 sd", _BAND, "band")],
        columns=2,
    )


def _amalgamated(study: Snapshot, curve: str) -> Array:
    """A row (x, value, sd below, sd above) for each observed point of the curve."""
    observations, places = study.problem.observations, study.curves.get(curve, {})
    rows = [
        (places[outputs[0]], observations.lower[row], below, above)
        for row, (below, above) in enumerate(
            zip(observations.sd_below, observations.sd_above, strict=True)
        )
        if len(outputs := observations.outputs_of(row)) == 1
        and outputs[0] in places
        and not observations.is_interval[row]
    ]
    return np.array(sorted(rows)).reshape(-1, 4)


def _draw(study: Snapshot, curve: str, styles: dict[str, Key], relative: bool, axes: Axes) -> None:
    x, value, below, above = _amalgamated(study, curve).T
    drawn = []
    for survey in study.surveys[curve]:
        at, values, sd, key = survey.x, survey.values, survey.sd, styles[survey.name]
        if relative:
            within = (at >= x[0]) & (at <= x[-1])
            at, values, sd = at[within], (values - np.interp(at, x, value))[within], sd[within]
        axes.errorbar(at, values, sd, fmt=key.mark, color=key.colour, ms=2.6, lw=0.5)
        drawn.append(values)
    value = value * (not relative)
    axes.fill_between(x, value - below, value + above, color=_BAND, edgecolor=RULE, zorder=0)
    axes.plot(x, value, color=INK, linewidth=1.1, zorder=5)
    axes.set_ylim(robust_limits(np.concatenate(drawn), np.append(value - below, value + above)))
    name_axis(axes.xaxis, study.names.x(curve))
    name_axis(axes.yaxis, "survey less amalgamated" if relative else study.names.curve(curve))
