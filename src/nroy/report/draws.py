"""The stored draws from the prior and the posterior, as figures and tables want them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from nroy.interface import command
from nroy.problem.input_spec import Input
from nroy.report.atlas import zoomed
from nroy.report.axes import InputAxis
from nroy.report.charts import NothingToDrawError
from nroy.report.results import StoredResult
from nroy.report.snapshot import Snapshot
from nroy.report.style import BLUE, RULE
from nroy.report.wording import alike, label, percent

_BINS, _NARROW = 24, 0.5


@dataclass(frozen=True, eq=False)
class Draws:
    """The tables are in unit coordinates, and lack any input that was held fixed."""

    result: StoredResult
    prior: pd.DataFrame
    after: pd.DataFrame

    @classmethod
    def of(cls, study: Snapshot) -> Self:
        """A stale posterior may lack an input, or have a choice that is gone."""
        result, inputs = study.result("posterior", "calibrate"), study.space.inputs
        prior, after = (
            pd.DataFrame({k: v.to_unit(table[k].tolist()) for k, v in inputs.items() if k in table})
            for table in (result.tables["prior"], result.tables["draws"])
        )
        kept = [k for k in after if prior[k].nunique() > 1 and after[k].notna().any()]
        return cls(result, prior[kept].dropna(), after[kept].dropna())

    @cached_property
    def ranked(self) -> list[str]:
        """By how far the observations moved each input's own spread, or tied it to another."""
        ties = (self.after.corr() - self.prior.corr()).abs().fillna(0).max()
        return sorted(self.after, key=lambda name: -self._moved(name) - ties[name] / 4)

    def _moved(self, name: str) -> float:
        """The Kolmogorov-Smirnov distance between the two samples."""
        samples = np.sort(self.prior[name]), np.sort(self.after[name])
        shares = (np.searchsorted(x, samples[1], "right") / len(x) for x in samples)
        return float(np.abs(np.subtract(*shares)).max())

    def chosen(self, asked: Sequence[str], most: int) -> list[str]:
        if not (names := [name for name in asked or self.ranked[:most] if name in self.after]):
            raise NothingToDrawError(
                f"The posterior has none of those inputs. Run {command('calibrate')}."
            )
        return names

    def close_up(self, axis: InputAxis) -> InputAxis:
        low, high = zoomed(np.quantile(self.after[[axis.name]], [0.002, 0.998], axis=0))[0]
        if axis.spec.choices or not 1e-9 < high - low < _NARROW:
            return axis
        return replace(axis, window=(float(low), float(high)))

    def marginal(self, axis: InputAxis, axes: Axes) -> None:
        """Both densities, scaled so that the higher peaks at 1."""
        edges, whole = axis.edges(_BINS), replace(axis, window=(0.0, 1.0)).edges(_BINS)
        before, after = (
            np.histogram(table[axis.name], bins)[0] / len(table) / np.diff(bins)
            for table, bins in ((self.prior, whole), (self.after, edges))
        )
        top, places = max(before.max(), after.max()), axis.place(edges)
        axes.stairs(before / top, axis.place(whole), fill=True, color=RULE, linewidth=0)
        axes.stairs(after / top, places, fill=True, color=BLUE, alpha=0.15, linewidth=0)
        axes.stairs(after / top, places, color=BLUE, linewidth=1.2)

    def summary(self, name: str, spec: Input) -> tuple[str, str]:
        """The median, and 5% to 95%. For choices, the likeliest and its probability."""
        unit = self.after[name].to_numpy()
        if spec.choices:
            counts = np.bincount(spec.index(unit))
            return label(spec.choices[counts.argmax()], 20), percent(counts.max() / len(unit))
        low, median, high = alike(spec.from_unit(np.quantile(unit, [0.05, 0.5, 0.95])).tolist())
        return median, f"{low} to {high}"
