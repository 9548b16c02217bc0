"""A study at one moment: all that figures and the report may know of it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nroy.arrays import Array, Map
from nroy.emulators.prediction import HeldOut
from nroy.interface import command
from nroy.matching.cut import Cut
from nroy.matching.history import History
from nroy.matching.target import Target
from nroy.matching.wave import Summary, Wave
from nroy.problem.domain import whole_space
from nroy.problem.field_errors import Grid, ObservedField
from nroy.problem.inputs import Space
from nroy.problem.run_table import RunTable
from nroy.problem.statement import Problem
from nroy.problem.surveys import Survey
from nroy.report.atlas import Atlas
from nroy.report.axes import InputAxis
from nroy.report.charts import NothingToDrawError
from nroy.report.constraints import Constraint, constraints
from nroy.report.observed import Observed, observed_outputs, observed_sums
from nroy.report.results import StoredResult
from nroy.report.wording import percent, series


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

    def axis(self, name: str) -> InputAxis:
        return InputAxis(name, self.problem.space.inputs[name])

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
        rng = np.random.default_rng(self.problem.settings.seed)
        return Atlas(self.history, rng)

    @cached_property
    def samples(self) -> Array:
        """Uniform over the region or, if it is empty, the points that came closest."""
        last = self.history.explored
        return last.closest if last.empty else last.points

    @cached_property
    def unexplored(self) -> str:
        """A sentence on the part of the region that is there only because no run is near it."""
        if not self.cuts or self.history.explored.empty:
            return ""
        cutting = [cut for cut in self.history.region.cuts if cut.rules.cutoffs]
        judged = np.any([cut.explored.contains(self.samples) for cut in cutting], axis=0)
        if judged.all():
            return ""
        names = series(cutting[-1].explored.inputs(self.space), 3)
        return f"{percent(1 - judged.mean())} of the region lies beyond the runs in {names}."

    @cached_property
    def constraints(self) -> list[Constraint]:
        """What the region says of each input, the most constrained first."""
        if not self.cuts:
            return []
        cut, influence = self.history.region.cuts[-1], np.zeros(len(self.problem.space.names))
        for name in [name for name in self.ranked_outputs if cut.trusts(name, cut.level)][:3]:
            if (shares := cut.emulator.input_shares(name, cut.level)) is not None:
                influence += np.nan_to_num(shares)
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

    def outputs(self, view: View, among: Collection[str], most: int) -> list[str]:
        """Those asked for, or else the first few by rank."""
        names = [name for name in view.outputs or self.ranked_outputs if name in among]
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
                curves.setdefault(spec.curve or "outputs", {})[name] = spec.x
        return {
            curve: dict(sorted(places.items(), key=lambda item: item[1]))
            for curve, places in curves.items()
            if len(set(places.values())) > 1
        }

    def curve_label(self, curve: str) -> str:
        """With its outputs' description, if they share one."""
        described = {self.problem.outputs[name].description for name in self.curves[curve]}
        return ": ".join(filter(None, [curve, *(described if len(described) == 1 else ())]))

    def x_label(self, curve: str) -> str:
        declared = self.problem.settings.curves.get(curve)
        return (declared and declared.x_label) or "x"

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

    def runs_of(self, cut: Cut) -> RunTable:
        """The runs that a cut was given, in its order."""
        return self.runs.named(cut.runs)

    def levels(self, cut: Cut, output: str) -> list[int]:
        """Those at which a cut emulates the output."""
        return [k for k in range(len(self.level_names)) if cut.emulator.reaches(output, k)]

    def tested(self, cut: Cut) -> dict[int, dict[str, HeldOut]]:
        """By level and output, the cross-validation of a cut's emulators, valid or not."""
        emulator, unit = cut.emulator, self.runs.named(cut.runs).unit
        found: dict[int, dict[str, HeldOut]] = {}
        for name in emulator.outputs:
            for level in () if emulator.is_constant(name) else self.levels(cut, name):
                if (tested := emulator.held_out(name, level, unit)) and len(tested.rows):
                    found.setdefault(level, {})[name] = tested
        return dict(sorted(found.items()))

    def result(self, name: str, verb: str) -> StoredResult:
        if name not in self.results:
            raise NothingToDrawError(f"The study has no {name} yet. Run {command(verb)} first.")
        return self.results[name]
