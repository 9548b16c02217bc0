"""How far the model lies from each observation. None is left out."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from matplotlib.axes import Axes

from nroy.arrays import Array
from nroy.report.axes import along_curve, name_rows, rows_size
from nroy.report.charts import Chart, Key, NothingToDrawError, Panel
from nroy.report.observed import SPREAD
from nroy.report.snapshot import Snapshot, View
from nroy.report.style import BLUE, CREAM, INK, MUTED, ORANGE, PALE_BLUE
from nroy.report.wording import sentences, series, wrapped

_ROWS, _MOST_NAMED, _MOST_CURVES = 30, 120, 24
_FURTHEST = 12.0  # a larger misfit is drawn at the edge
_LOOKS = ((PALE_BLUE, 7.0), (BLUE, 2.6))  # of the wider band, and of the posterior's within it


def misfits(study: Snapshot, view: View) -> Chart:
    found, observations = study.misfits, study.target.observations
    if not found.bands:
        raise NothingToDrawError("No run or emulator gives an observed output. Add runs first.")
    wanted = set(view.outputs or study.problem.outputs)
    left = {
        name: row
        for row, name in enumerate(observations.names)
        if wanted.intersection(observations.outputs_of(row))
    }
    if not left:
        raise NothingToDrawError("None of those outputs is observed. Try others.")
    drawing, panels = _Drawing(study, np.array(list(left.values()))), []
    for curve, places in list(study.curves.items())[:_MOST_CURVES]:
        placed = [(x, left[one.name]) for x, one in study.placed(curve, places) if one.name in left]
        if len(placed) > 1:
            x, rows = map(np.array, zip(*placed, strict=True))
            panels.append(Panel(partial(drawing.curve, curve, x, rows), (3.8, 2.5)))
            left = {name: row for name, row in left.items() if row not in rows}
    rest = np.array(list(left.values()), int)
    if len(rest) > _MOST_NAMED:
        panels.append(Panel(partial(drawing.numbered, rest), (7.6, 2.9)))
        rest = np.sort(rest[np.argsort(-np.nan_to_num(drawing.sizes[rest]))[:_ROWS]])
    for rows in np.array_split(rest, -(-len(rest) // _ROWS)) if len(rest) else ():
        names = [study.names.observation(observations.names[row]) for row in rows]
        width, height = rows_size(names)
        panels.append(
            Panel(partial(drawing.named, names, rows), (width, height + 0.06 * len(rows)))
        )
    return Chart(
        "Each bar is the model less one observation, in standard deviations of that observation's "
        "error and discrepancy. Bars should overlap the shaded band; many on one side of zero "
        "show a bias that no input removes.",
        panels,
        drawing.keys,
        sentences(drawing.remarks, "The worst are also drawn by name." * (len(left) > _MOST_NAMED)),
    )


@dataclass(frozen=True, eq=False)
class _Drawing:
    study: Snapshot
    rows: Array  # all that are drawn

    @cached_property
    def bands(self) -> dict[str, Array]:
        found = self.study.misfits
        return {whose: found.standardised(band) for whose, band in found.bands.items()}

    @cached_property
    def best(self) -> Array:
        return self.study.misfits.standardised(self.study.misfits.best[:, None])[:, 0]

    @cached_property
    def sizes(self) -> Array:
        """Of the narrowest band's medians."""
        return np.asarray(np.abs(list(self.bands.values())[-1][:, 1]))

    @cached_property
    def _extremes(self) -> list[float]:
        """Of the closest run, and then of each band."""
        drawn = (self.best, *self.bands.values())
        return [float(np.abs(np.nan_to_num(values[self.rows])).max()) for values in drawn]

    @cached_property
    def _reach(self) -> float:
        """Every panel has the same scale."""
        return float(np.clip(np.ceil(self._extremes[-1]), 2 * SPREAD, _FURTHEST))

    @property
    def keys(self) -> list[Key]:
        keys = [Key(f"within {SPREAD} sd", CREAM, "band")]
        looks = zip(self.bands, _LOOKS, strict=False)
        keys += [Key(f"{whose}: 5% to 95%", colour, "band") for whose, (colour, _) in looks]
        keys.append(Key(f"{list(self.bands)[-1]}: median", INK, "o"))
        best = self.study.misfits.best_runs
        return keys + [Key(f"closest run: {series(best, 2)}", ORANGE, "D")] * bool(best)

    @property
    def remarks(self) -> str:
        observations, rows = self.study.target.observations, self.rows
        unknown = (observations.names[row] for row in rows[np.isnan(self.sizes[rows])])
        missing = series(map(self.study.names.observation, unknown))
        return sentences(
            "The bars include the emulators' uncertainty and any noise between runs."
            * bool(self.study.waves),
            f"The limits of an observed range stand at ± {SPREAD}."
            * bool(observations.is_interval[rows].any()),
            f"Misfits beyond {self._reach:g} are drawn at the edge."
            * (max(self._extremes) > self._reach),
            f"There is no usable value for {missing}." * bool(missing),
        )

    def curve(self, curve: str, x: Array, rows: Array, axes: Axes) -> None:
        self._draw(axes, x, rows, upright=True)
        along_curve(axes, x, self.study.names.x(curve))
        axes.set_title(wrapped(self.study.names.curve(curve), 44), size=9)

    def numbered(self, rows: Array, axes: Axes) -> None:
        self._draw(axes, rows + 1, rows, upright=True)
        along_curve(axes, rows + 1, "observation, in the order of the table")

    def named(self, names: list[str], rows: Array, axes: Axes) -> None:
        self._draw(axes, np.arange(len(rows)), rows, upright=False)
        name_rows(axes, names)

    def _draw(self, axes: Axes, places: Array, rows: Array, upright: bool) -> None:
        reach, weight = self._reach, float(np.clip(20 / len(rows), 0.25, 1)) if upright else 1.0
        span, rule = (axes.axhspan, axes.axhline) if upright else (axes.axvspan, axes.axvline)
        bars = axes.vlines if upright else axes.hlines
        span(-SPREAD, SPREAD, color=CREAM, linewidth=0, zorder=0)
        rule(0, color=MUTED, linewidth=0.6, zorder=1)
        for band, (colour, width) in zip(self.bands.values(), _LOOKS, strict=False):
            low, median, high = band[rows].clip(-reach, reach).T
            bars(places, low, high, color=colour, lw=width * weight, rasterized=len(rows) > 300)
        for values, mark, colour in ((self.best[rows], "D", ORANGE), (median, "o", INK)):
            points = (places, values.clip(-reach, reach))[:: 1 if upright else -1]
            axes.plot(*points, mark, color=colour, mew=0, ms=4 * weight**0.5)
        axis = axes.yaxis if upright else axes.xaxis
        ticks = np.arange(-(reach // SPREAD), reach // SPREAD + 1) * SPREAD
        axis.set(ticks=ticks, label_text="model less observed (sd)")
        (axes.set_ylim if upright else axes.set_xlim)(-1.06 * reach, 1.06 * reach)
