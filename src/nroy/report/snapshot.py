"""A study at one moment: all that figures and the report may know of it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nroy.arrays import Array, Map, Rng
from nroy.interface import command
from nroy.matching.cut import Cut
from nroy.matching.history import History
from nroy.matching.rules import Rules
from nroy.matching.runs import Compared, compare, compared_runs
from nroy.matching.target import Target
from nroy.matching.wave import Summary, Wave
from nroy.problem.domain import whole_space
from nroy.problem.field_errors import Grid, ObservedField
from nroy.problem.inputs import Space
from nroy.problem.observations import Quantity
from nroy.problem.run_table import RunTable
from nroy.problem.statement import Problem
from nroy.problem.surveys import Survey
from nroy.report.atlas import Atlas
from nroy.report.axes import InputAxis
from nroy.report.charts import NothingToDrawError
from nroy.report.checks import Checks
from nroy.report.constraints import Constraint, constraints
from nroy.report.emulated import emulated
from nroy.report.misfits import Misfits
from nroy.report.naming import Names, curve_of
from nroy.report.observed import Observed, observed_outputs, observed_sums
from nroy.report.results import StoredResult
from nroy.report.wording import percent, series

_DECADES = 1e3  # the ratio of an output's values from which its axis is logarithmic


@dataclass(frozen=True)
class View:
    """Which part of a figure to draw. The default is the last wave at the matched level."""

    wave: int | None = None
    level: int | None = None
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    zoom: bool = False
    emulator_variance: bool = True
    smoothed: bool = False


@dataclass(frozen=True, eq=False)
class Snapshot:
    title: str
    statement: str  # the text of study.toml
    history: History  # with no waves if any is stale
    target: Target  # all of the observations
    status: Mapping[str, Any]
    summaries: Sequence[Summary]
    smoothed: RunTable | None  # for drawing, if any curve is smoothed
    fields: Mapping[str, tuple[Grid, ObservedField | None]]
    run_waves: Mapping[str, int]  # the first wave that could use each run, or 0
    errors: Mapping[str, str]  # by run, why it failed
    surveys: Mapping[str, Sequence[Survey]]  # by curve
    results: Mapping[str, StoredResult]
    versions: Mapping[str, str]

    @property
    def problem(self) -> Problem:
        return self.history.problem

    @property
    def runs(self) -> RunTable:
        """As they were stored, the failed ones included."""
        return self.history.completed

    @property
    def mapper(self) -> Map:
        return self.history.context.mapper

    @property
    def space(self) -> Space:
        return self.problem.space.free

    @property
    def whole(self) -> str:
        return whole_space(not self.space.domain.is_box)

    @property
    def level_names(self) -> list[str]:
        return self.problem.settings.level_names

    def at_level(self, level: int) -> str:
        """The words that name a level, where there are several."""
        return f"level {self.level_names[level]}" if len(self.level_names) > 1 else ""

    @cached_property
    def names(self) -> Names:
        return Names(self.problem)

    def axis(self, name: str) -> InputAxis:
        return InputAxis(name, self.problem.space.inputs[name], self.names.title(name))

    def is_log(self, outputs: Collection[str]) -> bool:
        """Whether to draw them on a log axis: if that scale is stated, or the runs span decades."""
        if all(self.problem.outputs[name].transform == "log" for name in outputs):
            return True
        values = np.concatenate([self.runs.column(name) for name in outputs])
        if not len(values := values[np.isfinite(values)]) or values.min() <= 0:
            return False
        if any(min(one.measured) <= 0 for name in outputs for one in self.observed.get(name, ())):
            return False
        low, high = np.quantile(values, [0.05, 0.95])
        return bool(high > _DECADES * low)

    def rng(self) -> Rng:
        """A new one for each figure, so that none depends on those before it."""
        return np.random.default_rng(self.problem.settings.seed)

    def point(self, values: Mapping[str, Any]) -> Array:
        """In the region's unit coordinates, and NaN for an input that is not given."""
        inputs = self.space.inputs.items()
        return np.array([spec.to_unit([values.get(name, np.nan)])[0] for name, spec in inputs])

    @property
    def waves(self) -> tuple[Wave, ...]:
        return self.history.waves

    @property
    def cuts(self) -> bool:
        return self.history.region.rules_out

    def wave(self, view: View) -> tuple[int, Cut]:
        """The number of the wave that the view asks for, and its finest cut."""
        if self.status["stale"]:
            raise NothingToDrawError(
                f"The waves are stale ({self.status['stale'][0]}). Run {command('redo')} first."
            )
        if not self.waves:
            raise NothingToDrawError(f"There is no wave yet. Run {command('wave')} first.")
        number = view.wave or len(self.waves)
        return number, self.waves[number - 1].region.cuts[-1]

    @cached_property
    def atlas(self) -> Atlas:
        return Atlas(self.history, self.rng())

    @cached_property
    def _checks(self) -> dict[Cut, Checks]:
        return {}

    def checks(self, view: View | None = None) -> Checks:
        cut = self.wave(view or View())[1]
        if cut not in self._checks:
            self._checks[cut] = Checks(cut, self.runs.named(cut.runs), len(self.level_names))
        return self._checks[cut]

    @property
    def conflict(self) -> Mapping[str, Any] | None:
        """Why the region is empty, if it is."""
        return self.summaries[-1].conflict if self.waves else None

    @property
    def worst_conflict(self) -> float:
        """The largest implausibility of any wave's closest input, which colour scales must show."""
        return max((s.conflict["implausibility"] for s in self.summaries if s.conflict), default=0)

    @cached_property
    def samples(self) -> Array:
        """Uniform over the region or, if it is empty, the points that came closest."""
        last = self.history.explored
        return last.closest if last.empty else last.points

    @property
    def sampled(self) -> str:
        """What the samples stand for."""
        return "closest inputs" if self.history.explored.empty else "region"

    def means(self, outputs: Iterable[str], most: int) -> dict[str, Array]:
        """At the first samples, of each output that a wave has a trusted emulator of."""
        names, controls = list(outputs), self.problem.space.control_setting()
        quantities = [Quantity(name, controls) for name in names]
        found = emulated(self.history.region, quantities, self.samples[:most])
        return {k: own for k, own in zip(names, found, strict=True) if not np.isnan(own).all()}

    @cached_property
    def compared(self) -> list[Compared]:
        """The runs at the matched level, against the observations made at their controls."""
        runs = self.runs[(self.runs.level == self.problem.matched_level) & ~self.runs.failed]
        if not len(runs):
            return []
        rules = Rules(self.summaries[-1].cutoffs if self.waves else {})
        runs = compared_runs(runs, self.problem)
        return list(compare(runs, self.target, rules, self.problem.space))

    @cached_property
    def misfits(self) -> Misfits:
        if not len(self.target):
            raise NothingToDrawError("The study has no observations. Add them to study.toml.")
        samples = {self.sampled: self.samples} if self.waves else {}
        if samples and (stored := self.results.get("posterior")) and not stored.stale:
            draws, inputs = stored.tables["draws"], self.space.inputs.items()
            samples["posterior"] = np.column_stack([v.to_unit(list(draws[k])) for k, v in inputs])
        return Misfits.of(self.target, self.history.region, samples, self.compared, self.rng())

    @cached_property
    def unexplored(self) -> str:
        """A sentence on the part of the region that is there only because no run is near it."""
        if not self.cuts or self.history.explored.empty:
            return ""
        cutting = [cut for cut in self.history.region.cuts if cut.rules.cutoffs]
        judged = np.any([cut.explored.contains(self.samples) for cut in cutting], axis=0)
        if judged.all():
            return ""
        names = series(map(self.names.of, cutting[-1].explored.inputs(self.space)), 3)
        return f"{percent(1 - judged.mean())} of the region lies beyond the runs in {names}."

    @property
    def unexplored_note(self) -> str:
        """For a figure that shows the implausibility."""
        drawn = "It is not cut, and counts as standing at the cutoff."
        return self.unexplored and f"{self.unexplored} {drawn}"

    @cached_property
    def constraints(self) -> list[Constraint]:
        """What the region says of each input, the most constrained first."""
        if not self.cuts:
            return []
        influence = self.checks().influence(self.ranked_outputs[:3])
        return constraints(self.space, self.samples, influence[self.problem.space.free_columns])

    @property
    def ranked_inputs(self) -> list[str]:
        return [constraint.name for constraint in self.constraints] or self.space.names

    @cached_property
    def ranked_observations(self) -> list[str]:
        """Those in conflict first, and then those that cut most."""
        conflict = (self.summaries[-1].conflict or {}) if self.summaries else {}

        def rank(name: str) -> tuple[bool, float]:
            cut = sum(summary.cuts.get(name, 0.0) for summary in self.summaries)
            return name not in conflict.get("observations", ()), -cut

        return sorted(self.problem.observations.names, key=rank)

    @cached_property
    def ranked_outputs(self) -> list[str]:
        observations = self.problem.observations
        rows = {name: row for row, name in enumerate(observations.names)}
        observed = (o for n in self.ranked_observations for o in observations.outputs_of(rows[n]))
        return list(dict.fromkeys([*observed, *self.problem.outputs]))

    def outputs(
        self, view: View, among: Collection[str], most: int, first: Iterable[str] = ()
    ) -> list[str]:
        """Those asked for, or else a few: any that come `first`, and then the rest by rank."""
        ranked = view.outputs or dict.fromkeys([*first, *self.ranked_outputs])
        names = [name for name in ranked if name in among]
        if not names:
            raise NothingToDrawError(
                "None of those outputs has what this figure shows. Try others."
            )
        return names if view.outputs else names[:most]

    @cached_property
    def curves(self) -> dict[str, dict[str, float]]:
        """For each curve of two points or more, its outputs' x, in order."""
        curves: dict[str, dict[str, float]] = {}
        for name, spec in self.problem.outputs.items():
            if spec.x is not None:
                curves.setdefault(curve_of(spec), {})[name] = spec.x
        return {
            curve: dict(sorted(places.items(), key=lambda item: item[1]))
            for curve, places in curves.items()
            if len(set(places.values())) > 1
        }

    def stretches(self, curve: str) -> list[list[str]]:
        """The whole curve, and first its observed part if that is too short to see otherwise."""
        places = self.curves[curve]
        seen = [x for name, x in places.items() if name in self.observed]
        if len(set(seen)) < 2 or np.ptp(seen) > 0.4 * np.ptp(list(places.values())):
            return [list(places)]
        return [[name for name, x in places.items() if min(seen) <= x <= max(seen)], list(places)]

    @cached_property
    def observed(self) -> dict[str, list[Observed]]:
        return observed_outputs(self.target)

    @cached_property
    def sums(self) -> dict[str, tuple[Observed, dict[str, float]]]:
        return observed_sums(self.target)

    def placed(self, curve: str, names: Collection[str]) -> list[tuple[float, Observed]]:
        """The observations of some of a curve's points, and of averages of them, with their x."""
        x = self.curves[curve]
        found = [(x[name], one) for name in names for one in self.observed.get(name, [])]
        for name, (one, weights) in self.sums.items():
            if self.is_average(name) and weights.keys() <= set(names):
                found.append((sum(weight * x[k] for k, weight in weights.items()), one))
        return found

    def is_average(self, name: str) -> bool:
        """Whether an observation of several outputs is a value of their curve, as between them."""
        weights = self.sums[name][1]
        on_one = any(weights.keys() <= places.keys() for places in self.curves.values())
        return on_one and abs(sum(weights.values()) - 1) < 0.01 and min(weights.values()) > -0.25

    @cached_property
    def references(self) -> list[pd.Series]:
        """Each reference run's outputs, and any inputs that its file gives."""
        statements = self.problem.settings.discrepancy
        return [self.problem.files[s.name].iloc[0] for s in statements if s.kind == "reference"]

    def result(self, name: str, verb: str) -> StoredResult:
        if name not in self.results:
            raise NothingToDrawError(f"The study has no {name} yet. Run {command(verb)} first.")
        return self.results[name]
