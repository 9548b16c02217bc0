"""One wave's emulators along an input, beside the runs, the observation and the implausibility."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from matplotlib.axes import Axes

from nroy.arrays import Array
from nroy.emulators.protocol import GroupEmulator
from nroy.matching.region import Region
from nroy.report.atlas import zoomed
from nroy.report.axes import InputAxis, image, logarithmic, name_axis, robust_limits
from nroy.report.charts import NARROW, WIDE, Chart, Key, NothingToDrawError, Panel
from nroy.report.figures.triangle import forbid, implausibility_bar, implausibility_scale
from nroy.report.observed import SPREAD, band_keys, extent
from nroy.report.projections import implausibility, nominal_cutoff
from nroy.report.snapshot import Snapshot, View
from nroy.report.style import BLUE, INK, MUTED, RED
from nroy.report.wording import sentences, series, undrawn

_STEPS, _MAP_STEPS = 400, 90
_NEAR = 0.06  # a run is drawn on a slice if it lies within this share of every other range
_CROWD = 200  # of runs, which are then drawn small
_BAND, _LEFT = "#c3dcef", "#d5ebdd"


def emulator(study: Snapshot, view: View) -> Chart:
    count, finest = study.wave(view)
    level = finest.level if view.level is None else view.level
    reached = [name for name in finest.emulator.outputs if finest.emulator.reaches(name, level)]
    if not reached:
        raise NothingToDrawError("No emulator reaches that level. Add runs there.")
    names, samples = view.inputs or study.ranked_inputs[:2], study.samples
    centre = samples[0] if study.history.explored.empty else _most_central(samples)
    regions = [study.history.after(number + 1).region_at(level) for number in range(count)]
    region, cuts = regions[-1], regions[-1].rules_out
    outputs = study.outputs(view, reached, 5 if len(names) == 1 else 2, study.checks().weak)
    modes, draws = finest.emulator.has_modes, list[Callable[[Axes], None]]()
    for name in names:
        axis = study.axis(name)
        if view.zoom and not axis.spec.choices:
            axis = replace(axis, window=tuple(zoomed(samples)[study.space.names.index(name)]))
        cut = _Slice(study, regions, level, centre, axis)
        draws += [partial(cut.draw_output, output) for output in outputs]
        draws += [cut.draw_chance] * modes + [cut.draw_implausibility] * cuts
    columns = min(3 + modes, len(draws) // len(names))
    panels = [Panel(draw, NARROW if columns == 4 else WIDE) for draw in draws]
    if len(centre) == len(region.domain.columns) == 2 and cuts:
        panels.append(Panel(partial(_map, study, region)))
    keys = [
        Key("each mode's mean" if modes else "emulator's mean", BLUE),
        Key(f"± {SPREAD} sd", _BAND, "band"),
        Key("run", INK, "o"),
    ]
    keys += band_keys(one for name in outputs for one in study.observed.get(name, []))
    keys += [Key("cutoff", RED, "dashed"), Key("not ruled out", _LEFT, "band")] * cuts
    held = study.space.frame(centre[None]).iloc[0].items()
    through = series(study.names.setting(k, v) for k, v in held)
    return Chart(
        "An input is ruled out where the emulator's band is far from the observation's, which is "
        "where the implausibility rises above the cutoff."
        if cuts
        else "The band shows how unsure the emulator is between the runs.",
        panels,
        keys,
        sentences(
            f"The slices pass through {through}, and show only the runs near them."
            * (len(centre) > 1),
            study.unexplored_note * cuts,
            undrawn(study.names.of(name) for name in reached if name not in outputs),
        ),
        columns=columns,
    )


def _most_central(points: Array) -> Array:
    return np.asarray(points[((points - np.median(points, axis=0)) ** 2).sum(axis=1).argmin()])


@dataclass(frozen=True, eq=False)
class _Slice:
    study: Snapshot
    regions: list[Region]  # after each wave
    level: int
    centre: Array
    axis: InputAxis

    @property
    def _column(self) -> int:
        return self.study.space.names.index(self.axis.name)

    @cached_property
    def _points(self) -> Array:
        """The centre is among them, so that no region is too thin to show."""
        steps = np.union1d(np.linspace(*self.axis.window, _STEPS), self.centre[self._column])
        points = np.tile(self.centre, (len(steps), 1))
        points[:, self._column] = steps
        return self.study.space.domain.balanced(points, keeping=self._column)

    @cached_property
    def _allowed(self) -> Array:
        return self.study.space.domain.contains(self._points)

    @cached_property
    def _usable(self) -> Array:
        """With the centre in place of those that break a constraint, which are not drawn."""
        return np.where(self._allowed[:, None], self._points, self.centre)

    @cached_property
    def _x(self) -> Array:
        return np.where(self._allowed, self.axis.place(self._points[:, self._column]), np.nan)

    def draw_output(self, output: str, axes: Axes) -> None:
        study, cut = self.study, self.regions[-1].cuts[-1]
        every = study.observed.get(output, [])
        controls = every[0].controls if every else study.problem.space.control_setting()
        observed = [one for one in every if one.controls == controls]
        unit, emulator = cut.space.complete(self._usable, controls), cut.emulator
        modes = [one for one, _ in emulator.regimes] if emulator.has_modes else [emulator]
        lows, means, highs = np.swapaxes([self._band(one, output, unit) for one in modes], 0, 1)
        if log := study.is_log([output]):
            logarithmic(axes.yaxis)
        for low, mean, high in zip(lows, means, highs, strict=True):
            axes.fill_between(self._x, low, high, color=_BAND, alpha=0.7, linewidth=0)
            axes.plot(self._x, mean, color=BLUE)
        x, y = self._runs(output, controls)
        axes.plot(x, y, "o", color=INK, markersize=3.5 if len(x) < _CROWD else 1.2)
        band = np.ravel([lows, means, highs, means])
        axes.set_ylim(robust_limits(band, extent(observed, np.append(y, means)), log))
        for one in observed:
            one.band(axes)
        name_axis(axes.yaxis, study.names.title(output))
        if output in cut.set_aside:
            axes.set_title("set aside", color=RED)
        self.axis.apply(axes.xaxis)

    def _band(self, emulator: GroupEmulator, output: str, unit: Array) -> Array:
        prediction = emulator.predict(output, unit, self.level)
        steps = np.outer([-SPREAD, 0, SPREAD], np.sqrt(prediction.variance))
        return emulator.transform(output).backward(prediction.mean + steps)

    def draw_chance(self, axes: Axes) -> None:
        cut = self.regions[-1].cuts[-1]
        unit = cut.space.complete(self._usable, cut.space.control_setting())
        axes.plot(self._x, np.exp(cut.emulator.mode_log_chances(unit, self.level)[1]), color=BLUE)
        axes.set(ylim=(0, 1), ylabel="chance of the upper mode")
        self.axis.apply(axes.xaxis)

    def _runs(self, output: str, controls: tuple[float, ...]) -> tuple[Array, Array]:
        space, runs = (
            self.study.problem.space,
            self.study.runs.named(self.regions[-1].cuts[-1].runs),
        )
        column = space.names.index(self.axis.name)
        apart = np.abs(runs.unit - space.snap(space.complete(self.centre[None], controls)))
        apart[:, column] = 0
        near = (apart.max(axis=1) <= _NEAR) & (runs.level == self.level)
        near &= runs.unit[:, column] == runs.unit[:, column].clip(*self.axis.window)
        return self.axis.place(runs.unit[near, column]), runs.column(output)[near]

    def draw_implausibility(self, axes: Axes) -> None:
        cutoff = nominal_cutoff(self.regions[-1])
        for region in self.regions:
            excess = region.excess(self._usable)
            colour, width = (INK, 1.4) if region is self.regions[-1] else (MUTED, 0.5)
            axes.plot(self._x, implausibility(cutoff, excess), color=colour, linewidth=width)
        top = max(4 * cutoff, 2 * (cutoff + excess.min()))
        left = ((excess <= 0) & self._allowed).tolist()
        axes.fill_between(self._x, 0, top, where=left, color=_LEFT, linewidth=0.8)
        axes.axhline(cutoff, color=RED, linestyle="--", linewidth=1)
        axes.set(ylim=(0, top), ylabel="implausibility")
        if len(self.regions) > 1:
            axes.set_title("thin lines: after earlier waves", color=MUTED, size=8)
        self.axis.apply(axes.xaxis)


def _map(study: Snapshot, region: Region, axes: Axes) -> None:
    middles = (np.arange(_MAP_STEPS) + 0.5) / _MAP_STEPS
    points = np.stack(np.meshgrid(middles, middles), axis=-1).reshape(-1, 2)
    cutoff = nominal_cutoff(region)
    values, allowed = np.full(len(points), np.inf), region.domain.contains(points)
    values[allowed] = implausibility(cutoff, region.excess(points[allowed], study.mapper))
    scale = implausibility_scale(cutoff, study.worst_conflict)
    image(axes, values.reshape(_MAP_STEPS, -1), cmap=scale.cmap, norm=scale.norm)
    forbid(axes, ~allowed.reshape(_MAP_STEPS, -1))
    across, up = map(study.axis, study.space.names)
    runs = study.runs.named(region.cuts[-1].runs).unit[:, study.problem.space.free_columns]
    x, y = across.place(runs[:, 0]), up.place(runs[:, 1])
    axes.plot(x, y, "o", color=INK, mec="white", mew=0.4, markersize=3)
    across.apply(axes.xaxis, 4)
    up.apply(axes.yaxis)
    axes.set_title("implausibility")
    implausibility_bar(scale, cutoff, axes.inset_axes((1.03, 0, 0.04, 1)), upright=True)
