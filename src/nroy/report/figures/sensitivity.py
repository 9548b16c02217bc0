"""Sobol' indices and main effects."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from nroy.arrays import evenly
from nroy.interface import command
from nroy.report.axes import name_axis, name_rows, padded, rows_size
from nroy.report.charts import Chart, Key, NothingToDrawError, Panel
from nroy.report.results import held, staleness
from nroy.report.snapshot import Snapshot, View
from nroy.report.style import BLUE, INK
from nroy.report.wording import label, sentences, undrawn

_MOST_OUTPUTS, _MOST_INPUTS = 6, 12
_TOTAL = "#b5d3ea"


def _spread_out(study: Snapshot, view: View, table: pd.DataFrame, most: int) -> list[str]:
    """Those asked for, or else outputs from end to end of the table."""
    names = list(table["output"].unique())
    if view.outputs:
        return study.outputs(view, dict.fromkeys(names), most)
    return [names[k] for k in evenly(len(names), most)]


def _indices(study: Snapshot) -> pd.DataFrame:
    tables = study.result("sensitivity", "sensitivity").tables
    return tables["indices"].astype({"main": float, "total": float})


def _note(study: Snapshot, drawn: list[str]) -> str:
    table = _indices(study)
    return sentences(
        undrawn(study.names.of(name) for name in table["output"].unique() if name not in drawn),
        "Inputs that depend on each other have a total only as a set."
        * bool(table["verdict"].eq("dependent").any()),
        held(study.results["sensitivity"], study.names),
    )


def sensitivity(study: Snapshot, view: View) -> Chart:
    table = _indices(study)
    outputs = _spread_out(study, view, table, _MOST_OUTPUTS)
    table = table[table["output"].isin(outputs)]
    inputs = list(table.groupby("input")["total"].max().nlargest(_MOST_INPUTS).index)
    labels = list(map(study.names.of, inputs))

    def draw(output: str, axes: Axes) -> None:
        rows = table[table["output"] == output].drop_duplicates("input").set_index("input")
        rows, y = rows.reindex(inputs), np.arange(len(inputs))
        for index, colour, height in (("total", _TOTAL, 0.8), ("main", BLUE, 0.45)):
            axes.barh(y, rows[index].to_numpy(float), height, color=colour)
        axes.hlines(y, *rows[["total_lo", "total_hi"]].to_numpy(float).T, color=INK, linewidth=0.9)
        name_rows(axes, labels)
        axes.set(xlim=(0, 1.04), xticks=[0, 0.5, 1], title=label(study.names.of(output), 31))
        axes.set_xlabel("share of the variance")
        axes.xaxis.set_major_formatter(PercentFormatter(1))

    return Chart(
        "The dark bar is the share of an output's variance that an input explains alone, and the "
        "pale bar adds its interactions; an input whose total is near 0 could be fixed.",
        [Panel(partial(draw, output), rows_size(labels, 2.9)) for output in outputs],
        [Key("main", BLUE, "band"), Key("total", _TOTAL, "band"), Key("total's interval", INK)],
        _note(study, outputs),
        warning=staleness(study.results["sensitivity"]),
    )


def effects(study: Snapshot, view: View) -> Chart:
    indices, table = _indices(study), study.results["sensitivity"].tables["effects"]
    table = table[table["input"].isin(view.inputs or study.problem.space.names)]
    if table.empty:
        raise NothingToDrawError(
            f"No such input has a main effect. Run {command('sensitivity')} again."
        )
    outputs = _spread_out(study, view, table, 2)

    def draw(output: str, name: str, axes: Axes) -> None:
        own, axis = table[table["output"] == output], study.axis(name)
        rows = own[own["input"] == name]
        x, y = axis.place(axis.spec.to_unit(rows["value"].tolist())), rows["effect"].to_numpy(float)
        axes.plot(x, y, "o" if axis.spec.choices else "-", color=BLUE)
        axes.set_ylim(padded(own["effect"].to_numpy(float)))
        name_axis(axes.yaxis, f"change in {study.names.title(output)}")
        axis.apply(axes.xaxis, 4)

    panels = []
    for output in outputs:
        own = indices[(indices["output"] == output) & indices["input"].isin(table["input"])]
        strongest = own.sort_values("main", ascending=False)["input"].unique()[
            : len(view.inputs) or 4
        ]
        panels += [Panel(partial(draw, output, name), (2.8, 2.1)) for name in strongest]
    return Chart(
        "Each curve shows how an output departs from its mean along one input, averaged over all "
        "the others; an output's panels share their vertical scale.",
        panels,
        note=_note(study, outputs),
        warning=staleness(study.results["sensitivity"]),
        columns=max(1, len(panels) // len(outputs)),
    )
