"""Where the simulator behaves in different ways: regimes, or a stochastic simulator's two modes."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.ticker import PercentFormatter

from nroy.arrays import Array, evenly
from nroy.errors import counted
from nroy.matching.cut import Cut
from nroy.problem.run_table import RunTable
from nroy.report.axes import InputAxis, logarithmic, name_axis, padded
from nroy.report.charts import Chart, Key, NothingToDrawError, Panel
from nroy.report.observed import band_keys, extent
from nroy.report.snapshot import Snapshot, View
from nroy.report.style import BLUE, GREEN, INK, MARKERS, PINK, PURPLE
from nroy.report.wording import percent, series

_POINTS, _MOST_RUNS = 2**13, 600
_CHANCES = (0.1, 0.25, 0.5, 0.75, 0.9)  # that have a contour
_COLOURS = (GREEN, PURPLE, BLUE, PINK)  # clear of the observations' orange


def regimes(study: Snapshot, view: View) -> Chart:
    cuts = study.waves[study.wave(view)[0] - 1].region.cuts
    cut = next((cut for cut in cuts if len(cut.emulator.regimes) > 1), None)
    if cut is None:
        raise NothingToDrawError("The runs show one regime and one mode, so there is none to draw.")
    found = _Regimes(study, cut)
    inputs = [study.axis(name) for name in dict.fromkeys([*view.inputs, *found.inputs])]
    outputs = study.outputs(view, cut.emulator.outputs, 1, first=found.outputs)
    panels = [Panel(partial(found.draw_output, name, inputs[0])) for name in outputs]
    panels.append(Panel(partial(found.draw_chances, inputs[0])))
    if len(inputs) > 1:
        panels.append(Panel(partial(found.draw_map, inputs[0], inputs[1])))
    keys = [
        Key(f"{name}: {counted(int(own.sum()), 'run')}", colour, mark)
        for name, own, colour, mark in zip(
            found.names, found.members, _COLOURS, MARKERS, strict=False
        )
    ]
    if cut.emulator.has_modes:
        caption = (
            "Runs at the same inputs end in one of two ways, by chance. Each mode has its own "
            "emulators, and an input is ruled out only if no mode that may occur there fits."
        )
    else:
        caption = (
            "The outputs jump from one regime to another as the inputs change. Each regime has its "
            "own emulators, and an input is ruled out only if no regime that may hold there fits."
        )
    return Chart(
        caption,
        panels,
        keys + band_keys(one for name in outputs for one in study.observed.get(name, [])),
        found.remarks,
    )


@dataclass(frozen=True, eq=False)
class _Regimes:
    study: Snapshot
    cut: Cut

    @cached_property
    def runs(self) -> RunTable:
        return self.study.runs.named(self.cut.runs)

    @cached_property
    def members(self) -> Array:
        """A row for each regime: whether each run lies in it."""
        return np.array([own for _, own in self.cut.emulator.regimes])

    @property
    def names(self) -> list[str]:
        if self.cut.emulator.has_modes:
            return ["the lower mode", "the upper mode"]
        return [f"regime {k + 1}" for k in range(len(self.members))]

    @cached_property
    def _points(self) -> Array:
        space, rng = self.cut.space, self.study.rng()
        return space.with_any_controls(space.free.domain.sequence(rng)(_POINTS), rng)

    @cached_property
    def _chances(self) -> Array:
        return self.cut.emulator.regime_chances(self._points, self.cut.level)

    def _averaged(self, axes: list[InputAxis], bins: int) -> tuple[list[Array], Array]:
        """The edges, and each regime's chance in each cell. An empty cell has NaN."""
        edges = [axis.edges(bins) for axis in axes]
        points = self._points[:, [self.cut.space.names.index(axis.name) for axis in axes]]
        sums = np.array([np.histogramdd(points, edges, weights=own)[0] for own in self._chances])
        return edges, sums / np.where(sums.any(axis=0), sums.sum(axis=0), np.nan)

    @cached_property
    def inputs(self) -> list[str]:
        """By how much the chances change along each."""

        def change(name: str) -> float:
            return float(np.nanvar(self._averaged([self.study.axis(name)], 8)[1], axis=1).sum())

        return sorted(self.cut.space.names, key=change, reverse=True)

    @cached_property
    def outputs(self) -> list[str]:
        """By the share of their variance that lies between the regimes."""

        def within(name: str) -> float:
            y = self.runs.column(name)
            parts = [y[own & np.isfinite(y)] for own in self.members]
            total = np.nansum((y - np.nanmean(y)) ** 2)
            return float(sum(len(p) * p.var() for p in parts if len(p)) / total) if total else 1.0

        return sorted(self.cut.emulator.outputs, key=within)

    @property
    def remarks(self) -> str:
        study, space = self.study, self.cut.space
        unit = space.complete(study.samples[:1000], space.control_setting())
        shares = self.cut.emulator.regime_chances(unit, self.cut.level).mean(axis=1)
        parts = (
            f"{percent(round(share, 3))} for {name}"
            for name, share in zip(self.names, shares, strict=True)
        )
        return (
            "The chances are averaged over the inputs that a panel does not show. Over the "
            f"{study.sampled} they are {series(parts)}."
        )

    def _placed(self, axis: InputAxis) -> Array:
        return axis.place(self.runs.unit[:, self.cut.space.names.index(axis.name)])

    def draw_output(self, output: str, axis: InputAxis, axes: Axes) -> None:
        x, y = self._placed(axis), self.runs.column(output)
        if log := self.study.is_log([output]):
            logarithmic(axes.yaxis)
        self._dots(x, y, axes)
        observed = self.study.observed.get(output, [])
        axes.set_ylim(padded(extent(observed, y), log))
        for one in observed:
            one.band(axes)
        name_axis(axes.yaxis, self.study.names.title(output))
        axis.apply(axes.xaxis)

    def _dots(self, x: Array, y: Array, axes: Axes) -> None:
        size = 4.0 if len(x) < 200 else 2.6
        for own, colour, mark in zip(self.members, _COLOURS, MARKERS, strict=False):
            rows = np.flatnonzero(own)[evenly(own.sum(), _MOST_RUNS)]
            axes.plot(x[rows], y[rows], mark, color=colour, ms=size, mew=0)

    def draw_chances(self, axis: InputAxis, axes: Axes) -> None:
        (edges,), chances = self._averaged([axis], 32)
        x, style = axis.place((edges[1:] + edges[:-1]) / 2), "o" if axis.spec.choices else "-"
        for own, colour in zip(chances, _COLOURS, strict=False):
            axes.plot(x, own, style, color=colour)
        noun = "mode" if self.cut.emulator.has_modes else "regime"
        axes.set(ylim=(-0.03, 1.03), ylabel=f"chance of each {noun}")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axis.apply(axes.xaxis)

    def draw_map(self, across: InputAxis, up: InputAxis, axes: Axes) -> None:
        edges, chances = self._averaged([up, across], 64 if len(self.cut.space.names) == 2 else 16)
        tints = 0.55 + 0.45 * np.array([to_rgb(colour) for colour in _COLOURS[: len(chances)]])
        mixed = np.nan_to_num(np.tensordot(chances, tints, (0, 0)), nan=1.0).clip(0, 1)
        axes.pcolormesh(across.place(edges[1]), up.place(edges[0]), mixed, rasterized=True)
        across.apply(axes.xaxis)
        up.apply(axes.yaxis)
        if self.cut.emulator.has_modes:  # replicates would hide each other
            y, x = (
                one.place((own[1:] + own[:-1]) / 2)
                for one, own in zip((up, across), edges, strict=True)
            )
            lines = axes.contour(x, y, chances[1], _CHANCES, colors=INK, linewidths=0.6)
            axes.clabel(lines, fmt=percent, fontsize=7.5)
            axes.set_title("chance of the upper mode", size=8.5)
        else:
            self._dots(self._placed(across), self._placed(up), axes)
            axes.set_title("runs, on the likeliest regime's tint", size=8.5)
