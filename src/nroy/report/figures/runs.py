"""The runs against the observations: as curves, or one output at a time."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from nroy.arrays import Array, evenly
from nroy.errors import counted
from nroy.problem.run_table import RunTable
from nroy.report.axes import along_curve, logarithmic, name_axis, padded, usual
from nroy.report.charts import NARROW, WIDE, Chart, Key, NothingToDrawError, Panel
from nroy.report.observed import Observed, band_keys, bar_keys, bars, extent
from nroy.report.snapshot import Snapshot, View
from nroy.report.style import INK, PINK, sequence
from nroy.report.wording import label, sentences, series, undrawn

_MOST_LINES, _MOST_POINTS = 60, 300  # of one wave, in one panel
_MOST_CURVES, _MOST_SINGLE = 6, 6


def runs(study: Snapshot, view: View) -> Chart:
    table = study.smoothed if view.smoothed else study.runs
    if table is None:
        raise NothingToDrawError("No curve is smoothed. Name one under [runs] smooth, or draw raw.")
    drawing = _Drawing(study, _selected(study, table, view))
    on_curve = {name: curve for curve, places in study.curves.items() for name in places}
    weak = study.checks().weak[:3] if study.waves else []
    wanted = view.outputs or list(dict.fromkeys([*weak, *study.ranked_outputs]))
    curves = list(dict.fromkeys(on_curve[name] for name in wanted if name in on_curve))
    single = [name for name in wanted if name not in on_curve]
    if not view.outputs:
        curves, single = curves[:_MOST_CURVES], single[:_MOST_SINGLE]
    narrow = len(drawing.levels) in (2, 4) and len(drawing.levels) * (len(curves + single)) > 2
    size = NARROW if narrow else WIDE
    panels = [
        Panel(partial(drawing.curve, curve, names, level), size)
        for curve in filter(curves.__contains__, study.curves)
        for names in study.stretches(curve)
        for level in drawing.levels
    ]
    panels += [Panel(partial(drawing.single, n, k), size) for n in single for k in drawing.levels]
    sums = [
        k
        for k, (_, parts) in study.sums.items()
        if not study.is_average(k) and parts.keys() & set(wanted)
    ]
    panels += [
        Panel(partial(drawing.single, n, k, summed=True), size)
        for n in sums[:_MOST_SINGLE]
        for k in drawing.levels
    ]
    if not panels:
        raise NothingToDrawError("study.toml declares no outputs. List them under [outputs].")
    mark = "line" if curves else "o"
    keys = [Key(drawing.batch_name(wave), colour, mark) for wave, colour in drawing.colours.items()]
    keys += bar_keys(one for k in curves for _, one in study.placed(k, study.curves[k]))
    seen = [one for name in single for one in study.observed.get(name, [])]
    keys += band_keys([*seen, *(study.sums[name][0] for name in sums)])
    keys += [Key("reference run", INK, "dashed")] * bool(study.references)
    left = (name for name in wanted if name not in single and on_curve.get(name) not in curves)
    hidden = dict.fromkeys(on_curve.get(name) or study.names.of(name) for name in left)
    return Chart(
        "Each line or dot is one run, coloured by the wave that it was made for; as the match "
        "proceeds, the runs at the matched level should close in on the observations."
        if len(study.summaries) > 1
        else "Each line or dot is one run; the runs should surround the observations.",
        panels,
        list(dict.fromkeys(keys)),
        sentences(drawing.remarks(), undrawn([*hidden, *sums[_MOST_SINGLE:]])),
        columns=len(drawing.levels) if len(drawing.levels) > 1 else 3,
    )


def _selected(study: Snapshot, table: RunTable, view: View) -> RunTable:
    waves = np.array([study.run_waves[run] for run in table.ids], int)
    kept = ~table.failed
    if view.wave is not None:
        kept &= waves == view.wave
    if view.level is not None:
        kept &= table.level == view.level
    if not kept.any():
        raise NothingToDrawError("There is no completed run to draw. Make or add some first.")
    return table[kept]


@dataclass(frozen=True, eq=False)
class _Drawing:
    study: Snapshot
    every: RunTable

    @cached_property
    def table(self) -> RunTable:
        """Without the runs under another choice of a control than any that was observed."""
        space, table = self.study.problem.space, self.every
        columns = [space.names.index(name) for name in space.controls]
        discrete = ~space.continuous[columns]
        settings = {q.controls for q in self.study.problem.observations.quantities}
        controls = table.unit[:, columns][:, discrete]
        kept = np.zeros(len(table), bool)
        for setting in settings:
            kept |= np.isclose(controls, np.array(setting)[discrete]).all(axis=1)
        return table[kept] if kept.any() else table

    @cached_property
    def levels(self) -> list[int]:
        return list(np.unique(self.table.level).tolist())

    @cached_property
    def waves(self) -> Array:
        return np.array([self.study.run_waves[run] for run in self.table.ids], int)

    @cached_property
    def colours(self) -> dict[int, str]:
        """In the order of drawing, with the runs that no wave has used on top."""
        total = len(self.study.summaries)
        colours = dict(enumerate(sequence(total), start=1)) | {0: PINK if total else sequence(1)[0]}
        return {wave: colour for wave, colour in colours.items() if wave in self.waves}

    def batch_name(self, wave: int) -> str:
        return f"wave {wave}" if wave else "not yet in a wave"

    def remarks(self) -> str:
        batches = np.unique([self.waves, self.table.level], axis=1, return_counts=True)[1]
        most = _MOST_LINES if self.study.curves else _MOST_POINTS
        thinned = f"A panel shows at most {most} runs of a wave." * bool(batches.max() > most)
        others = len(self.every) - len(self.table)
        controlled = f"Left out: {counted(others, 'run')} at controls that were not observed."
        space, of = self.study.problem.space, self.study.names.of
        varied = series(of(name) for name in space.controls if not space.inputs[name].count)
        mixed = f"The runs are at every value of {varied}, and not only that observed."
        return sentences(thinned, controlled * bool(others), mixed * bool(varied))

    def _rows(self, wave: int, level: int, most: int) -> Array:
        rows = np.flatnonzero((self.waves == wave) & (self.table.level == level))
        return np.take(rows, evenly(len(rows), most))

    def _frame(
        self, values: Array, seen: list[Observed], log: bool, title: str, level: int, axes: Axes
    ) -> None:
        """Every level has the same limits, so that they can be compared."""
        if log:
            logarithmic(axes.yaxis)
        kept = np.concatenate([usual(column, log) for column in values.T])
        axes.set_ylim(padded(extent(seen, kept), log))
        name_axis(axes.yaxis, title)
        many = counted(int((self.table.level == level).sum()), "run")
        axes.set_title(label(": ".join(filter(None, [self.study.at_level(level), many])), 28))

    def curve(self, curve: str, names: list[str], level: int, axes: Axes) -> None:
        x = np.array([self.study.curves[curve][name] for name in names])
        y = np.column_stack([self.table.column(name) for name in names])
        placed, title = self.study.placed(curve, names), self.study.names.curve(curve)
        self._frame(y, [one for _, one in placed], self.study.is_log(names), title, level, axes)
        for wave, colour in self.colours.items():
            lines = y[self._rows(wave, level, _MOST_LINES)]
            width, alpha = (0.6, 0.6) if len(lines) > 12 else (1.0, 0.9)
            segments = [np.column_stack([x, line]) for line in lines]
            axes.add_collection(
                LineCollection(
                    segments, color=colour, lw=width, alpha=alpha, rasterized=len(x) > 40
                )
            )
        for run in self.study.references:
            axes.plot(x, run.reindex(names).to_numpy(float), "--", color=INK, lw=1.2, zorder=3)
        bars(axes, placed)
        along_curve(axes, x, self.study.names.x(curve))

    def single(self, output: str, level: int, axes: Axes, summed: bool = False) -> None:
        """If `summed`, it names an observation of several outputs."""
        seen, weights = self.study.observed.get(output, []), {output: 1.0}
        if summed:
            seen, weights = [self.study.sums[output][0]], self.study.sums[output][1]
        values = np.sum([weight * self.table.column(k) for k, weight in weights.items()], axis=0)
        log = not summed and self.study.is_log([output])
        title = output if summed else self.study.names.title(output)
        self._frame(values[:, None], seen, log, title, level, axes)
        jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(self.table))
        for place, (wave, colour) in enumerate(self.colours.items()):
            rows = self._rows(wave, level, _MOST_POINTS)
            size = 2.8 if len(self.table) > 30 * len(self.colours) else 4
            y = values[rows]
            axes.plot(place + jitter[rows], y, "o", color=colour, ms=size, mew=0)
        for one in seen:
            one.band(axes)
        for run in self.study.references:
            if np.isfinite(run.get(output, np.nan)):
                axes.axhline(run[output], linestyle="--", color=INK, linewidth=1.2)
        axes.set_xticks(range(len(self.colours)), [str(wave or "new") for wave in self.colours])
        axes.set(xlim=(-0.6, len(self.colours) - 0.4), xlabel="wave")
