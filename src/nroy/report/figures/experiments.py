"""The measurements that could be made next."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from nroy.report.axes import name_rows, rows_size
from nroy.report.charts import Chart, Key, Panel
from nroy.report.results import staleness
from nroy.report.snapshot import Snapshot, View
from nroy.report.style import BLUE, INK, ORANGE, SKY
from nroy.report.wording import sentences, undrawn

_MOST_ROWS = 20
_KEYS = (
    Key("expected, ± 2 standard errors", BLUE, "band"),
    Key("limited by an emulator", SKY, "band"),
    Key("with an unlucky result", ORANGE, "D"),
)


def experiments(study: Snapshot, view: View) -> Chart:
    result = study.result("experiments", "experiments")
    ranking = _by_experiment(study, result.tables["ranking"], "rank")
    tables = {"each alone": ranking.head(_MOST_ROWS)}
    if "chosen" in result.tables:
        tables["the chosen set, adding one at a time"] = _by_experiment(
            study, result.tables["chosen"], "step"
        ).head(_MOST_ROWS)
    notes = [undrawn(ranking["name"][_MOST_ROWS:])]
    if (criterion := result.details.get("criterion", "space_reduction")) != "space_reduction":
        notes.append(f"The order is that of {criterion.replace('_', ' ')}.")
    return Chart(
        "Each bar is the share of today's region that a measurement is expected to rule out, so "
        "the longest are the most worth making.",
        [
            Panel(partial(_draw, title, table), rows_size(list(table["name"]), 3.4))
            for title, table in tables.items()
        ],
        _KEYS if _limited(ranking).any() else _KEYS[::2],
        sentences(*notes),
        warning=staleness(result),
    )


def _by_experiment(study: Snapshot, table: pd.DataFrame, counter: str) -> pd.DataFrame:
    """An experiment of several measurements has a row for each, all with the same figures."""
    table = table.drop_duplicates(counter)
    return table.assign(name=table["name"].astype(str).map(study.names.observation))


def _limited(table: pd.DataFrame) -> pd.Series:
    return table["limited_by"].astype(str).str.endswith("emulator")


def _draw(title: str, table: pd.DataFrame, axes: Axes) -> None:
    y, colours = np.arange(len(table)), np.where(_limited(table), SKY, BLUE)
    figures = table.reindex(columns=["space_reduction", "space_reduction_se", "pessimistic"])
    mean, error, unlucky = figures.to_numpy(float).T
    axes.barh(y, mean, 0.7, color=colours)
    axes.hlines(y, mean - 2 * error, mean + 2 * error, color=INK, linewidth=0.9)
    axes.plot(unlucky, y, "D", color=ORANGE, mec="white", mew=0.4, clip_on=False)
    name_rows(axes, list(table["name"]))
    axes.set(xlim=(0, 1), xlabel="share of the region ruled out", title=title)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
