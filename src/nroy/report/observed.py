"""Observations, drawn the same way in every figure.

The data stand where they were observed. Only the range that is allowed to the simulator takes in
the discrepancy, and is moved by its mean.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from matplotlib.axes import Axes

from nroy.arrays import Array
from nroy.matching.target import Target
from nroy.report.charts import Key
from nroy.report.style import CREAM, RED

SPREAD = 3  # every bar and band spans this many sd
_MEASURED = "#f7cfa6"


@dataclass(frozen=True)
class Observed:
    """On the scale of one output. Ends may be infinite."""

    name: str
    controls: tuple[float, ...]
    value: float  # NaN for an interval
    measured: tuple[float, float]
    allowed: tuple[float, float]
    shift: float  # the discrepancy's mean: the real system less the simulator

    def without_discrepancy(self) -> "Observed":
        """To set beside the real system, and not the simulator."""
        return replace(self, allowed=self.measured, shift=0.0)

    def band(self, axes: Axes) -> None:
        """Across axes whose vertical limits are already set."""
        limits = axes.get_ylim()
        for ends, colour in ((self.allowed, CREAM), (self.measured, _MEASURED)):
            low, high = np.clip(ends, *limits)
            axes.axhspan(low, high, color=colour, linewidth=0, zorder=0)
        if np.isfinite(self.value):
            axes.axhline(self.value, color=RED, linewidth=0.8, zorder=1.5)


def band_keys(observed: Iterable[Observed]) -> list[Key]:
    return _keys(list(observed), (_MEASURED, "band"), (CREAM, "band"))


def bar_keys(observed: Iterable[Observed]) -> list[Key]:
    return _keys(list(observed), (RED, "o"), (RED, "|"))


def _keys(observed: list[Observed], *looks: tuple[str, str]) -> list[Key]:
    texts = []
    if observed:
        ranges = all(np.isnan(one.value) for one in observed)
        texts.append("observed range" if ranges else f"observed, ± {SPREAD} sd of its error")
    if any(one.shift for one in observed):
        texts.append("with the discrepancy, and moved by its mean")
    elif any(one.allowed != one.measured for one in observed):
        texts.append("with the discrepancy")
    return [Key(text, *look) for text, look in zip(texts, looks, strict=False)]


def observed_outputs(target: Target) -> dict[str, list[Observed]]:
    """By output, the observations that are of it alone. See `observed_sums` for the others."""
    observations, found = target.observations, dict[str, list[Observed]]()
    for row, columns in enumerate(target.columns):
        if len(columns) == 1:
            output, weight = (
                observations.quantities[columns[0]].output,
                observations.incidence[row].sum(),
            )
            found.setdefault(output, []).append(observed_row(target, row, weight))
    return found


def observed_sums(target: Target) -> dict[str, tuple[Observed, dict[str, float]]]:
    """By name, each observation of several outputs, with the weight of each."""
    observations = target.observations
    return {
        observations.names[row]: (
            observed_row(target, row),
            {observations.quantities[c].output: observations.incidence[row, c] for c in columns},
        )
        for row, columns in enumerate(target.columns)
        if len(columns) > 1
    }


def observed_row(target: Target, row: int, weight: float = 1.0) -> Observed:
    observations = target.observations
    ends = np.array([observations.lower[row], observations.upper[row]])
    errors = np.array([observations.sd_below[row], observations.sd_above[row]])
    measured, allowed = (
        np.sort((ends - shift + SPREAD * np.sqrt(errors**2 + extra) * [-1, 1]) / weight)
        for shift, extra in ((0.0, 0.0), (target.shift[row], target.discrepancy[row, row]))
    )
    return Observed(
        observations.names[row],
        observations.quantities[target.columns[row][0]].controls,
        float(ends[0] / weight if ends[0] == ends[1] else np.nan),
        (float(measured[0]), float(measured[1])),
        (float(allowed[0]), float(allowed[1])),
        float(target.shift[row] / weight),
    )


def extent(observed: list[Observed], beside: Array) -> Array:
    """The values that a panel must have room for, with those `beside` them.

    The far end of a wide interval is often nominal, and is left out.
    """
    beside, ends = beside[np.isfinite(beside)], []
    for one in observed:
        for span in map(np.array, (one.allowed, one.measured)):
            if np.isnan(one.value) and len(beside):
                apart = np.abs(span - np.median(beside))
                span = span[apart <= max(apart.min(), 2 * np.ptp(beside))]
            ends += [one.value, *span]
    return np.append(beside, ends)


def bars(axes: Axes, placed: list[tuple[float, Observed]]) -> None:
    """At each x, on axes whose vertical limits are already set."""
    if not placed:
        return
    x, limits = [place for place, _ in placed], axes.get_ylim()
    weight = 1.0 if len(placed) <= 40 else 0.5
    for spans, width in (
        ([o.allowed for _, o in placed], 0.7),
        ([o.measured for _, o in placed], 2),
    ):
        low, high = np.clip(spans, *limits).T
        axes.vlines(x, low, high, color=RED, linewidth=width * weight, zorder=4)
    values = [one.value for _, one in placed]
    axes.plot(x, values, "o", color=RED, mfc="white", mew=0.8 * weight, ms=3 * weight, zorder=5)
