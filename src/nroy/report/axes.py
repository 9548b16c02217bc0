"""Axes in the user's own units."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import Formatter, Locator, MaxNLocator, NullLocator

from nroy.arrays import Array
from nroy.problem.input_spec import Input
from nroy.report.wording import ROW_LETTERS, label, numbers, wrapped

_NONE = np.zeros(0)


@lru_cache(maxsize=256)
def round_values(low: float, high: float, most: int, log: bool) -> tuple[float, ...]:
    """Up to `most` round numbers in a range, evenly spread on its scale."""
    if log and high > 3.5 * low:
        powers = np.arange(np.floor(np.log10(low)), np.ceil(np.log10(high)) + 1)
        series = [np.outer(10**powers, steps).ravel() for steps in ((1, 2, 5), (1, 3))]
        series += [10 ** powers[powers % stride == 0] for stride in range(1, len(powers))]
    else:
        locators = (MaxNLocator(n, steps=[1, 2, 5, 10]) for n in range(most + 2, 0, -1))
        series = [np.asarray(locator.tick_values(low, high)) for locator in locators]
    slack = 1e-9 * (high - low)
    floor, ceiling = (low * (1 - 1e-9), high * (1 + 1e-9)) if log else (low - slack, high + slack)
    inside = [values[(values >= floor) & (values <= ceiling)] for values in series]
    chosen = next((values for values in inside if len(values) <= most), inside[-1])
    if len(chosen) < 2:
        chosen = min((v for v in inside if len(v) >= 2), key=len, default=chosen)
        chosen = chosen[:: 2 if len(chosen) > most else 1]
    return tuple(0.0 if not log and abs(value) < slack else float(value) for value in chosen)


class _RoundLog(Locator):
    def __call__(self) -> list[float]:
        assert self.axis is not None
        low, high = sorted(self.axis.get_view_interval())
        return list(round_values(low, high, 7, log=True))

    def nonsingular(self, v0: float, v1: float) -> tuple[float, float]:
        low, high = sorted(value if 0 < value < np.inf else 1.0 for value in (v0, v1))
        return (low, high) if low < high else (low / 2, high * 2)


class Plain(Formatter):
    """Each label is a whole number as it is written in the text, with no common factor."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return numbers([x])[0]

    def format_ticks(self, values: list[float]) -> list[str]:
        return numbers(values)


def logarithmic(axis: Axis) -> None:
    """A log scale whose labels are plain text."""
    axes: Any = axis.axes
    (axes.set_xscale if axis is axes.xaxis else axes.set_yscale)("log")
    axis.set_major_locator(_RoundLog())
    axis.set_major_formatter(Plain())
    axis.set_minor_locator(NullLocator())


@dataclass(frozen=True)
class InputAxis:
    """One input along an axis. Choices stand at 0, 1, 2 and so on."""

    name: str
    spec: Input
    title: str
    window: tuple[float, float] = (0.0, 1.0)  # in unit coordinates

    def place(self, unit: Any) -> Array:
        unit = np.asarray(unit, float)
        if self.spec.choices:
            return np.asarray(unit * len(self.spec.choices) - 0.5)
        return self.spec.unrounded(unit)

    def edges(self, bins: int) -> Array:
        """In unit coordinates."""
        if self.spec.integer:  # as many integers in each bin, where they are few
            first, last = self.spec.from_unit(np.array(self.window))
            if self.spec.scale == "linear" or last - first < bins:
                step = -(-(last - first + 1) // bins)
                return self.spec.to_unit(
                    np.append(np.arange(first, last + 1, step), last + 1) - 0.5
                )
        return np.linspace(*self.window, len(self.spec.choices or range(bins)) + 1)

    def ticks(self, most: int) -> tuple[list[float], list[str]]:
        if choices := self.spec.choices:
            places = range(0, len(choices), -(-len(choices) // (2 * most)))
            return list(map(float, places)), [label(choices[k], 14) for k in places]
        low, high = self.place(self.window)
        rounded = round_values(low, high, most, self.spec.scale == "log")
        values = [value for value in rounded if not (self.spec.integer and value % 1)]
        return values, numbers(values)

    def apply(self, axis: Axis, most: int = 5, named: bool = True) -> None:
        """With `most` at 0 it has the scale, and is not shown."""
        axes: Any = axis.axes
        if self.spec.scale == "log" and not self.spec.choices:
            logarithmic(axis)
        (axes.set_xlim if axis is axes.xaxis else axes.set_ylim)(*self.place(self.window))
        if not most:
            axis.set_visible(False)
            return
        places, texts = self.ticks(most)
        if most > 3 and axis is axes.xaxis and sum(map(len, texts)) > 34:
            places, texts = self.ticks(3)
        axis.set_ticks(places, texts)
        if axis is axes.xaxis and sum(map(len, texts)) > 36:
            axes.tick_params("x", labelrotation=90)
        if named:
            name_axis(axis, self.title)


def name_axis(axis: Axis, title: str) -> None:
    """On as many lines as the axis needs."""
    axes: Any = axis.axes
    width, height = axes.figure.get_size_inches() / axes.get_gridspec().get_geometry()[::-1]
    inches = width - 0.9 if axis is axes.xaxis else height - 0.75
    axis.set_label_text(wrapped(title, max(14, int(14 * inches))))


def along_curve(axes: Axes, x: Array, title: str) -> None:
    """The horizontal axis of a curve."""
    axes.set_xlim(padded(x))
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.ticklabel_format(axis="x", useOffset=False)
    name_axis(axes.xaxis, title)


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """Rows at 0, 1, 2 and so on, from the top."""
    axes.set_yticks(range(len(names)), [label(name, ROW_LETTERS) for name in names])
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params("y", length=0)


def rows_size(names: Sequence[str], width: float = 3.2) -> tuple[float, float]:
    """The size of a panel that has a row for each name, and `width` inches beside them."""
    return width + 0.068 * min(max(map(len, names)), ROW_LETTERS), 1.0 + 0.175 * len(names)


def image(axes: Axes, values: Array, **colours: Any) -> Any:
    """Cells that fill the axes evenly, on any scale, with the first row at the bottom."""
    return axes.imshow(
        values,
        extent=(0, 1, 0, 1),
        transform=axes.transAxes,
        origin="lower",
        aspect="auto",
        interpolation="none",
        **colours,
    )


def padded(values: Array, log: bool = False) -> tuple[float, float]:
    """A range that holds all the values, with a margin."""
    return robust_limits(np.zeros(0), values, log)


def robust_limits(values: Array, always: Array = _NONE, log: bool = False) -> tuple[float, float]:
    """A range that holds `always` and all the values, bar any that would flatten the rest."""
    values, always = (np.log(v[v > 0]) if log else v for v in (values.ravel(), always.ravel()))
    values, always = values[np.isfinite(values)], always[np.isfinite(always)]
    if len(values) > 20:
        low, high = np.quantile(values, [0.02, 0.98])
        values = values[(values >= 2 * low - high) & (values <= 2 * high - low)]
    every = np.concatenate([values, always]) if len(values) + len(always) else np.zeros(1)
    margin = 0.05 * np.ptp(every) or 0.05 * abs(every[0]) or 1.0
    ends = np.array([every.min() - margin, every.max() + margin])
    low, high = np.exp(ends) if log else ends
    return float(low), float(high)


def usual(values: Array, log: bool = False) -> Array:
    """The values, without any that would flatten the rest."""
    low, high = robust_limits(values, log=log)
    return np.asarray(values[(values >= low) & (values <= high)])
