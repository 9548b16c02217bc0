"""Whether a wave's emulators predict runs that they have not seen, and what they are made of."""

from collections.abc import Collection, Iterable
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.ticker import PercentFormatter

from nroy.arrays import Array
from nroy.emulators.prediction import HeldOut, is_active
from nroy.report.axes import logarithmic, name_axis, name_rows, padded, rows_size
from nroy.report.charts import Chart, Key, NothingToDrawError, Panel
from nroy.report.checks import Checks
from nroy.report.naming import with_unit
from nroy.report.snapshot import Snapshot, View
from nroy.report.style import BLUE, MARKERS, MUTED, PAPER, RED, SHARES, sequence
from nroy.report.wording import ROW_LETTERS, label, percent, sentences, small_percent, undrawn

_PANELS, _ROWS, _COLUMNS, _MOST_POINTS = 6, 30, 40, 250
_WIDEST = 6.0  # standardised errors beyond it are drawn at the edge


def _tested(study: Snapshot, view: View) -> dict[int, dict[str, HeldOut]]:
    tested = study.checks(view).tested
    chosen = {level: found for level, found in tested.items() if view.level in (None, level)}
    if not chosen:
        raise NothingToDrawError("There are too few runs to cross-validate. Add some first.")
    return chosen


def _level_keys(study: Snapshot) -> list[Key]:
    colours = sequence(len(study.level_names))
    return [Key(study.at_level(k), colour, MARKERS[k]) for k, colour in enumerate(colours)]


def _thinned(standardised: Array) -> Array:
    """Rows enough to judge by, with every miss among them."""
    size = np.abs(standardised)
    return np.flatnonzero((np.arange(len(size)) % -(-len(size) // _MOST_POINTS) == 0) | (size > 3))


def _others(study: Snapshot, drawn: Collection[str], among: Iterable[str], which: str = "") -> str:
    return undrawn((study.names.of(name) for name in among if name not in drawn), which)


def _sampled(tested: dict[int, dict[str, HeldOut]]) -> str:
    sizes = (len(runs.rows) for found in tested.values() for runs in found.values())
    return "Of the runs within 3 sd, only a sample is drawn." * (max(sizes) > _MOST_POINTS)


def _square(study: Snapshot, output: str, values: Array, axes: Axes, across: str, up: str) -> None:
    """Equal limits on both axes, with the line on which the two agree."""
    log, unit = study.is_log([output]), study.names.unit(output)
    if log:
        logarithmic(axes.xaxis)
        logarithmic(axes.yaxis)
    else:
        axes.locator_params(nbins=5, steps=[1, 2, 5, 10])
    limits = padded(values, log)
    axes.plot(limits, limits, color=MUTED, linewidth=0.6, zorder=0)
    axes.set(xlim=limits, ylim=limits, title=label(study.names.of(output), 40))
    name_axis(axes.xaxis, with_unit(across, unit))
    name_axis(axes.yaxis, with_unit(up, unit))


def predictions(study: Snapshot, view: View) -> Chart:
    tested, keys = _tested(study, view), _level_keys(study)
    checks = study.checks(view)
    among = [name for name in checks.errors if any(name in found for found in tested.values())]
    outputs = study.outputs(view, among, _PANELS, first=among)

    def draw(output: str, axes: Axes) -> None:
        drawn = []
        for level, found in tested.items():
            if (runs := found.get(output)) is not None:
                rows, key = _thinned(runs.standardised), keys[level]
                x, y, sd = runs.actual[rows], runs.mean[rows], runs.sd[rows]
                axes.vlines(x, y - 2 * sd, y + 2 * sd, color=key.colour, linewidth=0.5, alpha=0.45)
                axes.plot(x, y, key.mark, color=key.colour, markersize=2.6, markeredgewidth=0)
                drawn += [x, y]
        _square(study, output, np.concatenate(drawn), axes, "run", "predicted without it")
        aside = output in checks.cut.set_aside
        remark = (
            "set aside" if aside else f"error: {small_percent(checks.errors[output])} of the spread"
        )
        axes.text(
            0.03,
            0.97,
            remark,
            color=RED if aside else MUTED,
            size=8,
            va="top",
            transform=axes.transAxes,
            bbox={"color": "white", "alpha": 0.8, "pad": 1},
        )

    return Chart(
        "Each run is set against the prediction made without it (± 2 sd); a good emulator keeps "
        "close to the diagonal, and an honest one reaches it with most of its bars. The "
        "weakest come first.",
        [Panel(partial(draw, output)) for output in outputs],
        [keys[level] for level in tested] if len(keys) > 1 else (),
        sentences(
            _sampled(tested),
            _others(study, outputs, among, "with smaller errors" * (not view.outputs)),
        ),
    )


def errors(study: Snapshot, view: View) -> Chart:
    tested, aside = _tested(study, view), study.wave(view)[1].set_aside
    worst: dict[str, float] = {}
    for found in tested.values():
        for name, runs in found.items():
            badness = np.abs(runs.standardised).max() + 1e6 * (name in aside)
            worst[name] = max(worst.get(name, 0.0), badness)
    ranked = sorted(worst, key=lambda name: -worst[name])
    names = study.outputs(view, worst, _ROWS, first=[*study.checks(view).weak[:_PANELS], *ranked])
    labels = list(map(study.names.of, names))

    def draw(level: int, axes: Axes) -> None:
        rng, found = np.random.default_rng(0), tested[level]
        parts = {row: found[name].standardised for row, name in enumerate(names) if name in found}
        thinned = {row: values[_thinned(values)] for row, values in parts.items()}
        x = np.concatenate([np.zeros(0), *thinned.values()]).clip(-_WIDEST, _WIDEST)
        y = np.repeat(list(thinned), [len(values) for values in thinned.values()])
        y = y + rng.uniform(-0.28, 0.28, len(y))
        missed, crowded = np.abs(x) > 3, len(x) > 20 * len(names)
        axes.axvspan(-3, 3, color=PAPER, linewidth=0)
        (dots,) = axes.plot(x[~missed], y[~missed], "o", color=BLUE, mew=0, rasterized=len(x) > 500)
        dots.set(markersize=2 if crowded else 3, alpha=0.45 if crowded else 0.8)
        axes.plot(x[missed], y[missed], "D", color=RED, markersize=2.6)
        name_rows(axes, labels)
        axes.set(xlim=(-_WIDEST - 0.3, _WIDEST + 0.3), xticks=[-6, -3, 0, 3, 6])
        axes.set_xlabel("run less prediction (sd)")
        within = np.mean(np.abs(np.concatenate([r.standardised for r in found.values()])) <= 3)
        words = [label(study.at_level(level), 16), f"{percent(within)} within"]
        axes.set_title(": ".join(filter(None, words)))

    return Chart(
        "Each dot is a cross-validated run's error over the sd that the emulator claims, after any "
        "widening; all but a few should lie in the grey band.",
        [Panel(partial(draw, level), rows_size(labels, 2.6)) for level in tested],
        [Key("within 3 sd", BLUE, "o"), Key(f"outside; beyond {_WIDEST:g}, at the edge", RED, "D")],
        sentences(_sampled(tested), _others(study, names, ranked)),
        columns=2 if len(tested) == 4 else 3,
    )


def active(study: Snapshot, view: View) -> Chart:
    """Every level and wave has its columns in the same order: that of the last wave."""
    checks = study.checks(view)
    level = checks.cut.level if view.level is None else view.level
    fits = [name for name in checks.cut.emulator.outputs if level in checks.levels(name)]
    ranked = study.outputs(view, fits, _ROWS, first=checks.weak[:_PANELS])
    outputs = [name for name in study.problem.outputs if name in ranked]
    known = [checks.shares(name, level) for name in outputs]
    if any(one is None for one in known):
        raise NothingToDrawError("This kind of emulator does not say which inputs matter.")
    shares = np.array(known)
    order = np.argsort(-study.checks().influence(study.ranked_outputs[:_ROWS]), kind="stable")
    every = [study.names.of(study.problem.space.names[column]) for column in order]
    inputs, labels = (
        [label(k, ROW_LETTERS) for k in every[:_COLUMNS]],
        list(map(study.names.of, outputs)),
    )
    shown = np.where(is_active(shares), shares, np.nan)[:, order[:_COLUMNS]]
    shown /= np.maximum(np.nansum(shares, axis=1, keepdims=True), 1e-300)

    def draw(axes: Axes) -> None:
        colours, scale = SHARES.with_extremes(bad="white"), PowerNorm(0.5, 0, 1)
        rows, columns = np.arange(len(outputs) + 1) - 0.5, np.arange(len(inputs) + 1) - 0.5
        mesh = axes.pcolormesh(columns, rows, shown, cmap=colours, norm=scale, ec="white", lw=0.5)
        name_rows(axes, labels)
        axes.set_xticks(range(len(inputs)), inputs, rotation=90)
        axes.tick_params("x", length=0)
        axes.spines[:].set_visible(False)
        length = min(1.0, 8 / len(outputs))
        beside = axes.inset_axes((1 + 0.12 / wide, 1 - length, 0.12 / wide, length))
        bar = axes.figure.colorbar(mesh, beside, ticks=[0, 0.1, 0.5, 1], format=PercentFormatter(1))
        bar.ax.spines["outline"].set_visible(False)

    wide = 0.22 * max(5, len(inputs))
    width, height = rows_size(labels, 1.2 + wide)
    return Chart(
        "The darker a cell, the larger that input's share of an output's variation over the runs; "
        "a white cell is an input that the emulator does not use.",
        [Panel(draw, (width, height + 0.068 * max(map(len, inputs))))],
        note=sentences(
            _others(study, outputs, fits), undrawn(every[_COLUMNS:], "with the least effect")
        ),
    )


def levels(study: Snapshot, view: View) -> Chart:
    checks, keys = study.checks(view), _level_keys(study)
    pairs = {name: _level_pairs(checks, name, view) for name in checks.cut.emulator.outputs}
    pairs = {name: found for name, found in pairs.items() if found}
    if not pairs:
        raise NothingToDrawError("No output has runs at two levels. Add runs at another level.")
    outputs = study.outputs(view, pairs, _PANELS)

    def draw(output: str, axes: Axes) -> None:
        for level, (below, above) in pairs[output].items():
            axes.plot(below, above, keys[level].mark, color=keys[level].colour, ms=3.2, mew=0)
        drawn = np.hstack([np.ravel(xy) for xy in pairs[output].values()])
        _square(study, output, drawn, axes, "emulator of the level below", "run")

    return Chart(
        "Each run is set against the level below it at the same inputs; a tight line, on the "
        "diagonal or off it, means that cheap runs say much about dear ones.",
        [Panel(partial(draw, output)) for output in outputs],
        [keys[level] for level in sorted({k for name in outputs for k in pairs[name]})],
        _others(study, outputs, pairs),
    )


def _level_pairs(checks: Checks, output: str, view: View) -> dict[int, tuple[Array, Array]]:
    """By level, the emulated mean of the level below at each run, and the run's own value."""
    runs, emulator, pairs = checks.runs, checks.cut.emulator, {}
    for level in checks.levels(output)[1:]:
        rows = np.flatnonzero((runs.level == level) & np.isfinite(runs.column(output)))
        if len(rows) and view.level in (None, level):
            if len(rows) > 20 and (held := checks.tested.get(level, {}).get(output)):
                rows = held.rows  # those in and near the region
            rows = rows[:_MOST_POINTS]
            below = emulator.mean(output, runs.unit[rows], level - 1)
            pairs[level] = emulator.transform(output).backward(below), runs.column(output)[rows]
    return pairs
