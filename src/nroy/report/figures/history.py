"""What each wave achieved, what it cost, and which observations did the cutting."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from nroy.arrays import Array
from nroy.interface import command
from nroy.report.axes import logarithmic, name_axis, name_rows, rows_size
from nroy.report.charts import NARROW, WIDE, Chart, Key, NothingToDrawError, Panel
from nroy.report.snapshot import Snapshot, View
from nroy.report.style import (
    BLUE,
    GREEN,
    GREY,
    INK,
    MUTED,
    ORANGE,
    PINK,
    PURPLE,
    RED,
    SHARES,
    SKY,
    sequence,
)
from nroy.report.wording import percent, sentences, share, undrawn

MOST_ROWS = 30
_SOURCES = {
    "emulator": Key("emulator", BLUE, "band"),
    "nugget": Key("scatter between nearby runs", SKY, "band"),
    "noise": Key("run-to-run noise", GREEN, "band"),
    "measurement": Key("measurement error", GREY, "band"),
}
_DISCREPANCIES = (ORANGE, RED, PINK, "#f0e442", "#8c6d31", PURPLE, "#f6cfa4", "#882255")


def _require_cuts(study: Snapshot) -> None:
    if not any(summary.observations for summary in study.summaries):
        raise NothingToDrawError(
            f"No wave has used an observation. Add some, and run {command('wave')}."
        )


def _staleness(study: Snapshot) -> str:
    return "These waves are stale." if study.status["stale"] else ""


def volume(study: Snapshot, view: View) -> Chart:
    _require_cuts(study)
    costs = [summary.cost for summary in study.summaries]
    draws = [partial(_volumes, study, None)]
    if None not in costs:
        draws.append(partial(_volumes, study, np.array([0, *costs]) / study.names.cost[0]))
    draws += [partial(_spending, study)] + [partial(_given_back, study)] * (len(costs) > 1)
    keys = [
        Key(study.at_level(level), colour, "band")
        for level, colour in enumerate(sequence(len(study.level_names)))
        if study.at_level(level) and level in study.runs.level
    ]
    return Chart(
        f"Once the share of {study.whole} that is left levels off, more runs buy little. Error "
        "bars are ± 2 standard errors.",
        [Panel(draw, NARROW if len(draws) > 3 else WIDE) for draw in draws],
        keys,
        "Each wave judges every input afresh, so it may give back some that the wave before had "
        "ruled out." * (len(costs) > 1),
        columns=2 if len(draws) > 3 else 3,
        warning=_staleness(study),
    )


def _volumes(study: Snapshot, costs: Array | None, axes: Axes) -> None:
    volumes = np.array([1.0, *(summary.volume for summary in study.summaries)])
    errors = 2 * np.array([0.0, *(summary.volume_se for summary in study.summaries)])
    x, left = np.arange(len(volumes)) if costs is None else costs, volumes > 0
    floor = volumes[left].min() ** 1.2 / (1.3 if left.all() else 10)
    if left.all() and volumes.min() > 0.1:
        floor, top = 0.0, 1.05
    else:
        top = floor**-0.05
        logarithmic(axes.yaxis)
    axes.errorbar(x[left], volumes[left], np.minimum(errors, 0.9 * volumes)[left], fmt="o-", c=BLUE)
    if not left.all():
        axes.plot(x[~left], floor + volumes[~left], "X", color=RED, ms=8, clip_on=False, zorder=5)
    last = share(volumes[-1]) if left[-1] else "empty"
    place, offset = (x[-1], max(volumes[-1], floor)), (0, -15) if left[-1] else (0, 9)
    axes.annotate(last, place, offset, textcoords="offset points", ha="center", size=8.5)
    axes.set(ylim=(floor, top), ylabel=f"share of {study.whole} left")
    name_axis(axes.xaxis, "wave" if costs is None else f"total cost ({study.names.cost[1]})")
    axes.yaxis.set_major_formatter(lambda left, _: share(left))
    axes.margins(x=0.14)
    axes.grid(axis="y")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=costs is None, steps=[1, 2, 5, 10]))


def _spending(study: Snapshot, axes: Axes) -> None:
    """By level, the cost of the completed runs that were new to each wave, or else their count."""
    costs = [level.cost for level in study.problem.settings.all_levels]
    priced = None not in costs and len(costs) > 1
    one, unit = study.names.cost
    waves = np.array([study.run_waves[run] for run in study.runs.ids], int)
    numbers, bottom = np.arange(1, len(study.summaries) + 1), np.zeros(len(study.summaries))
    for level, colour in enumerate(sequence(len(costs))):
        made = np.bincount(waves[study.runs.level == level], minlength=len(numbers) + 1)[1:]
        heights = made * ((costs[level] or 0) / one if priced else 1)
        axes.bar(numbers, heights, 0.6, bottom=bottom, color=colour)
        bottom = bottom + heights
    name_axis(axes.yaxis, f"cost of the wave ({unit})" if priced else "new runs")
    axes.set_ylim(0, 1.05 * bottom.max() or 1)
    _by_wave(len(numbers), axes)


def _given_back(study: Snapshot, axes: Axes) -> None:
    shares = [summary.given_back for summary in study.summaries]
    bars = axes.bar(range(1, len(shares) + 1), shares, 0.6, color=ORANGE)
    if len(shares) <= 6:
        axes.bar_label(bars, ["", *(percent(share) for share in shares[1:])], size=7.5, padding=2)
    name_axis(axes.yaxis, "given back, as a share of what the wave left")
    axes.set_ylim(0, max(0.1, 1.15 * max(shares)))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    _by_wave(len(shares), axes)


def _by_wave(count: int, axes: Axes) -> None:
    axes.set(xlim=(0.2, count + 0.8), xticks=range(1, count + 1, 1 + count // 10), xlabel="wave")


def cuts(study: Snapshot, view: View) -> Chart:
    _require_cuts(study)
    used = dict.fromkeys(name for summary in study.summaries for name in summary.cuts)
    ranked = sorted(used, key=lambda name: -sum(s.cuts.get(name, 0) for s in study.summaries))
    names, labels = ranked[:MOST_ROWS], list(map(study.names.observation, ranked))
    shares = np.array([[s.cuts.get(name, np.nan) for s in study.summaries] for name in names])

    def draw(axes: Axes) -> None:
        axes.imshow(shares, cmap=SHARES, vmin=0, vmax=1, aspect="auto", interpolation="none")
        for (row, column), value in np.ndenumerate(shares):
            text = "unused" if np.isnan(value) else f"{value:.0%}" if value >= 0.005 else "·"
            colour = "white" if value > 0.55 else INK if value >= 0.005 else MUTED
            axes.text(column, row, text, ha="center", va="center", size=7.5, color=colour)
        name_rows(axes, labels[:MOST_ROWS])
        axes.set_xticks(range(shares.shape[1]), [str(s.number) for s in study.summaries])
        axes.tick_params("x", length=0)
        axes.set_xlabel("wave")
        axes.spines[:].set_visible(False)

    return Chart(
        "Each number is the share of the space entering a wave that one observation rules out by "
        "itself; they overlap, so a column need not add up.",
        [Panel(draw, rows_size(labels[:MOST_ROWS], 0.9 + 0.52 * max(2, shares.shape[1])))],
        note=sentences(
            undrawn(labels[MOST_ROWS:], "having ruled out less"),
            "Rules on several observations at once cut more than is shown."
            * any(summary.cutoffs.keys() - {"maximum"} for summary in study.summaries),
        ),
        warning=_staleness(study),
    )


def budget(study: Snapshot, view: View) -> Chart:
    summary = study.summaries[study.wave(view)[0] - 1]
    if not summary.budget:
        raise NothingToDrawError(
            f"That wave used no observation. Add some, and run {command('wave')}."
        )
    worst = sorted(summary.budget, key=lambda name: -summary.removable[name])
    names = worst[:MOST_ROWS] if len(worst) > MOST_ROWS else list(summary.budget)
    labels = list(map(study.names.observation, names))
    sources = list(summary.budget[names[0]])
    variances = np.array([[summary.budget[name][source] for source in sources] for name in names])
    shares = variances / np.maximum(variances.sum(axis=1, keepdims=True), 1e-300)
    stated = [source for source in sources if source not in _SOURCES]
    keys = _SOURCES | {
        source: Key(source, _DISCREPANCIES[index % len(_DISCREPANCIES)], "band")
        for index, source in enumerate(stated)
    }

    def draw(axes: Axes) -> None:
        starts = np.cumsum(shares, axis=1) - shares
        for source, widths, left in zip(sources, shares.T, starts.T, strict=True):
            axes.barh(range(len(names)), widths, 0.78, left=left, color=keys[source].colour)
        name_rows(axes, labels)
        axes.set(xlim=(0, 1), xlabel="share of the variance")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.spines["left"].set_visible(False)

    notes = [
        undrawn(map(study.names.observation, worst[MOST_ROWS:]), "with less from the emulators")
    ]
    if study.problem.observations.is_interval.any():
        notes.append("The width of an observed interval is not a variance, and is not counted.")
    return Chart(
        "Each bar splits the variance behind one observation's implausibility by its source; "
        "more runs can shrink only the blue parts.",
        [Panel(draw, rows_size(labels))],
        [keys[source] for source, part in zip(sources, shares.T, strict=True) if part.any()],
        sentences(*notes),
    )
