"""The real system, before and after the observations."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from nroy.arrays import Array
from nroy.errors import counted
from nroy.inference.forecasting import QUANTILES
from nroy.interface import command
from nroy.report.axes import along_curve, name_axis, name_rows, padded, rows_size
from nroy.report.charts import Chart, Key, NothingToDrawError, Panel
from nroy.report.observed import bar_keys, bars, extent
from nroy.report.results import held, staleness
from nroy.report.snapshot import Snapshot, View
from nroy.report.style import BLUE, MUTED, PALE_BLUE
from nroy.report.wording import label, sentences, series

_MOST_PANELS = 9
_RARE = 0.005  # a mode with less chance is not drawn
_LOOKS = {"prior": (MUTED, "#dfe3e8"), "posterior": (BLUE, PALE_BLUE)}


def forecast(study: Snapshot, view: View) -> Chart:
    result = study.result("forecast", "forecast")
    parts = (table.assign(when=when) for when, table in result.tables.items() if when in _LOOKS)
    table = pd.concat(parts, ignore_index=True)
    table = table.assign(setting=_settings(study, table))
    table = table[table["output"].isin(view.outputs or list(study.problem.outputs))]
    panels, on_curve = [], set()
    for curve in study.curves:
        for names in study.stretches(curve):
            for setting, rows in table[table["output"].isin(names)].groupby("setting", sort=False):
                if rows["output"].nunique() > 2:
                    panels.append(Panel(partial(_fan, study, curve, setting, rows)))
                    on_curve |= set(rows["output"])
    for name, rows in table[~table["output"].isin(on_curve)].groupby("output", sort=False):
        height = 1.1 + 0.3 * rows["setting"].nunique()
        width = max(3.8, rows_size(list(rows["setting"]), 2.2)[0])
        panels.append(Panel(partial(_ranges, study.names.title(name), rows), (width, height)))
    if not panels:
        raise NothingToDrawError(
            f"The forecast has none of those outputs. Run {command('forecast')}."
        )
    shown = panels if view.outputs else panels[:_MOST_PANELS]
    keys = [
        Key(f"{when}: median, and 5% to 95%", band, "band")
        for when, (_, band) in _LOOKS.items()
        if when in result.tables
    ]
    undrawn = f"Not drawn: {counted(len(panels) - len(shown), 'panel')}." * (shown != panels)
    before = table[table["when"] == "prior"]
    perfect = series(
        map(study.names.of, before.loc[before["structural"] == 0, "output"].unique()), 3
    )
    return Chart(
        "The real system, discrepancy included, lies in the band with 90% probability: in the "
        "grey one before the observations, and in the blue one after them.",
        shown,
        keys
        + bar_keys(
            one.without_discrepancy() for k in on_curve for one in study.observed.get(k, [])
        ),
        sentences(
            "Each of the two modes has its own band, and a percentage is its chance."
            * ("upper_chance" in table),
            f"No discrepancy is stated for {perfect}." * bool(perfect),
            undrawn,
            held(result, study.names),
        ),
        warning=staleness(result),
    )


def _settings(study: Snapshot, table: pd.DataFrame) -> list[str]:
    """Each row's controls, in words."""
    controls = [name for name in study.problem.space.controls if name in table]
    rows = table[controls].to_dict("records") if controls else [{}] * len(table)
    return [", ".join(study.names.setting(*pair) for pair in row.items()) for row in rows]


def _by_mode(rows: pd.DataFrame) -> list[pd.DataFrame]:
    """With each mode's own quantiles and its chance. They are missing where it is rare."""
    if "upper_chance" not in rows or rows["upper_chance"].isna().all():
        return [rows.assign(chance=1.0)]
    return [
        rows.assign(
            chance=chance, **{q: rows[f"{mode}_{q}"].where(chance > _RARE) for q in QUANTILES}
        )
        for mode, chance in (("lower", 1 - rows["upper_chance"]), ("upper", rows["upper_chance"]))
    ]


def _ends(rows: pd.DataFrame) -> Array:
    ends = pd.concat([rows, *_by_mode(rows)])[["q05", "q95"]].dropna()
    return np.asarray(ends, float)


def _fan(study: Snapshot, curve: str, setting: str, rows: pd.DataFrame, axes: Axes) -> None:
    places, space = study.curves[curve], study.problem.space
    rows = rows.assign(x=rows["output"].map(places)).sort_values("x")
    for when, (line, band) in _LOOKS.items():
        for part in _by_mode(rows[rows["when"] == when]):
            axes.fill_between(part["x"], part["q05"], part["q95"], color=band, linewidth=0)
            axes.plot(part["x"], part["q50"], color=line, linewidth=1.2, zorder=3)
    given = {name: rows[name].iloc[0] for name in space.controls if name in rows}
    controls = tuple(space.inputs[name].to_unit([value])[0] for name, value in given.items())
    placed = study.placed(curve, rows["output"].unique())
    placed = [(x, one.without_discrepancy()) for x, one in placed if one.controls == controls]
    ends = extent([one for _, one in placed], _ends(rows))
    axes.set_ylim(padded(ends))
    bars(axes, placed)
    along_curve(axes, rows["x"].to_numpy(float), study.names.x(curve))
    name_axis(axes.yaxis, study.names.curve(curve))
    axes.set_title(label(setting, 44))


def _ranges(title: str, rows: pd.DataFrame, axes: Axes) -> None:
    names = list(rows["setting"].unique())
    for shift, (when, (line, band)) in zip((-0.17, 0.17), _LOOKS.items(), strict=True):
        part = pd.concat(_by_mode(rows[rows["when"] == when])).dropna(subset="q50")
        y = np.array([names.index(setting) for setting in part["setting"]]) + shift
        axes.barh(y, part["q95"] - part["q05"], 0.3, left=part["q05"], color=band)
        axes.vlines(part["q50"], y - 0.15, y + 0.15, color=line)
        for end, height, chance in zip(part["q95"], y, part["chance"], strict=True):
            if chance < 1 - _RARE:
                axes.text(end, height, f" {chance:.0%}", color=line, size=6.5, va="center")
    name_rows(axes, names)
    axes.set_xlim(padded(_ends(rows)))
    if "upper_chance" in rows:  # room for the chances
        left, right = axes.get_xlim()
        axes.set_xlim(left, right + 0.08 * (right - left))
    axes.locator_params("x", nbins=5)
    name_axis(axes.xaxis, title)
