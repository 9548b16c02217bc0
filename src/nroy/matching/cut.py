"""One cut: an emulator, the observations that it is compared with, and the rules."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import log_ndtr

from nroy.arrays import Array
from nroy.emulators.prediction import Prediction
from nroy.emulators.protocol import GroupEmulator
from nroy.emulators.transforms import Transform
from nroy.matching.assessment import Assessment
from nroy.matching.comparing import Comparer, Comparison
from nroy.matching.explored import Explored
from nroy.matching.rules import Rules
from nroy.matching.target import Target
from nroy.matching.variance import CuttingVariance
from nroy.problem.inputs import Space
from nroy.problem.observations import Quantity

POSSIBLE = 3.0
"""A regime is possible where its chance is that of a normal beyond this many sd, or more."""


@dataclass(frozen=True, eq=False)
class Cut:
    """A point is ruled out only if every regime that is possible there rules it out.

    What concerns one quantity or one observation is asked of the `branches`, one for each regime.
    """

    space: Space
    level: int
    emulator: GroupEmulator
    set_aside: Mapping[str, str]  # the outputs that it does not use, with the reasons
    runs: tuple[str, ...]  # the ids of those that the emulator was given, in order
    target: Target  # the observations that it uses
    rules: Rules
    correlation: Array  # between the emulator's errors, for the target's quantities
    variances: tuple[Mapping[str, CuttingVariance], ...]  # by regime, and by observed output
    order: Array  # of the observations, best cutter first
    screened: int  # how many of those rule out enough, even at the ceiling, to be tried that way
    explored: Explored
    tangents: bool = True  # whether curved scales are compared by their tangents; not in format 1
    within: tuple["Cut", ...] = ()  # it judges only the points that pass these; only in format 1

    @property
    def quantities(self) -> tuple[Quantity, ...]:
        return self.target.observations.quantities

    def trusts(self, output: str, level: int) -> bool:
        """Whether its emulator of the output passed its checks, and may be used at that level."""
        return (
            self.emulator.reaches(output, level)
            and output not in self.set_aside
            and bool(np.isfinite(self.correction(output)))
        )

    def correction(self, output: str) -> float:
        """The factor on the output's sd that later runs called for. It is 1 but in format 1."""
        return self.variances[0].get(output, CuttingVariance()).correction

    def inside(self, points: Array) -> Array:
        """Whether each point passes the cuts that this one lies within."""
        inside = np.ones(len(points), bool)
        for other in self.within:
            inside &= other.assess(points).excess <= 0
        return inside

    def judges(self, points: Array) -> Array:
        """Whether it may rule each point out."""
        return np.asarray(self.explored.contains(points) & self.inside(points))

    def widened(self, factors: Mapping[str, float]) -> "Cut":
        """With these factors on the sds of some outputs."""
        return self.changed(
            lambda name, one: replace(one, factor=one.factor * factors.get(name, 1))
        )

    def changed(self, change: Callable[[str, CuttingVariance], CuttingVariance]) -> "Cut":
        """With each output's cutting variance changed."""
        variances = ({name: change(name, v) for name, v in own.items()} for own in self.variances)
        return replace(self, variances=tuple(variances))

    @cached_property
    def branches(self) -> tuple["Cut", ...]:
        """For each regime, the cut that it would make were it the only one."""
        if len(self.variances) == 1:
            return (self,)
        return tuple(
            replace(self, emulator=regime, variances=(variances,))
            for (regime, _), variances in zip(self.emulator.regimes, self.variances, strict=True)
        )

    @cached_property
    def occasions(self) -> list[tuple[Array, "Cut"]]:
        """If it has modes at several settings of the controls: each one's rows, and its own cut.

        What is observed at another setting is another run, which may be in the other mode.
        """
        rows: dict[tuple[float, ...], list[int]] = {}
        for row, columns in enumerate(self.target.columns if self.emulator.has_modes else ()):
            rows.setdefault(self.quantities[columns[0]].controls, []).append(row)
        return [(np.array(own), self.only(own)) for own in rows.values() if len(rows) > 1]

    def regime_excess(self, points: Array) -> Array:
        """A row for each regime: how far it is from possible, at any observed controls."""
        settings = dict.fromkeys(quantity.controls for quantity in self.quantities)
        units = [
            self.space.complete(points, one) for one in settings or [self.space.control_setting()]
        ]
        return np.asarray(
            -np.max([self.emulator.regime_scores(u) for u in units], axis=0) - POSSIBLE
        )

    def with_doubt(self, excess: Array, impossible: Array) -> Array:
        """A branch's excess, given its `regime_excess`.

        To match in an unlikely regime takes two surprises, which add in quadrature: the regime's
        and the observations', each in sds of which POSSIBLE are allowed. The chance of a mode is
        the simulator's own, so there the kindest that is possible counts in full.
        """
        alone = np.maximum(excess, impossible)
        if self.emulator.has_modes:
            return np.asarray(alone)
        doubt = impossible + POSSIBLE  # above 0 where the regime is less likely than not
        both = np.hypot(np.maximum(excess + POSSIBLE, 0), doubt) - POSSIBLE
        return np.asarray(np.where(doubt > 0, both, alone))

    def main_branch(self, points: Array) -> "Cut":
        """That of the regime which keeps the most of these points, or comes closest to."""
        if len(self.branches) == 1:
            return self
        each = np.array([one.assess(points).excess for one in self.branches])
        excess = self.with_doubt(each, self.regime_excess(points))
        return self.branches[np.bincount(excess.argmin(axis=0)).argmax()]

    def only(self, rows: Iterable[int]) -> "Cut":
        """With some of its observations, and the same cutoffs."""
        return self._against(self.target.only(rows))

    def _against(self, target: Target) -> "Cut":
        """`target` must have no quantity that its own lacks."""
        kept = np.array([self._columns[q] for q in target.observations.quantities], int)
        return replace(
            self,
            target=target,
            rules=self.rules if len(target) else Rules({}),
            correlation=self.correlation[np.ix_(kept, kept)],
            order=np.arange(len(target)),
            screened=0,
        )

    @cached_property
    def _columns(self) -> dict[Quantity, int]:
        return {quantity: column for column, quantity in enumerate(self.quantities)}

    def at_level(self, level: int, target: Target) -> "Cut":
        """As if matched at another level. `target` has all of the study's observations there."""
        observations = target.observations
        usable = (
            row
            for row, name in enumerate(observations.names)
            if name in self.target.observations.names
            and all(self.emulator.reaches(output, level) for output in observations.outputs_of(row))
        )
        return replace(
            self._against(target.only(usable)),
            level=level,
            variances=tuple(branch._variances_at(level) for branch in self.branches),
            within=tuple(other.at_level(level, target) for other in self.within),
        )

    def _variances_at(self, level: int) -> dict[str, CuttingVariance]:
        """A ceiling holds only at its own level, but the doubt behind a floor passes along links.

        A floor of format 1 was only a bound for quick sweeps, and stands for no such doubt.
        """
        found = {}
        for name, variance in self.variances[0].items():
            floor = 0.0
            if variance.floor and self.tangents and self.emulator.reaches(name, level):
                gain = self.emulator.inheritance(name, *sorted((self.level, level))) ** 2
                if gain:
                    floor = variance.floor * (gain if level > self.level else 1 / gain)
            found[name] = replace(variance.unbounded(), floor=floor)
        return found

    def arguments(self, column: int, points: Array) -> tuple[str, Array, int]:
        """What the emulator needs to predict one of the quantities."""
        output, controls = self.quantities[column].output, self.quantities[column].controls
        return output, self.space.complete(points, controls), self.level

    def mean(self, column: int, points: Array) -> Array:
        return self.emulator.mean(*self.arguments(column, points))

    def predict(self, column: int, points: Array) -> Prediction:
        return self.emulator.predict(*self.arguments(column, points))

    def predictions(
        self, points: Array, ids: Sequence[str] | None = None
    ) -> list[list[Prediction]]:
        """By regime and quantity. Given their `ids`, the points are runs, each as if not made."""
        columns = range(len(self.quantities))
        if ids is None:
            return [
                [branch.predict(column, points) for column in columns] for branch in self.branches
            ]
        found = []
        for branch in self.branches:
            places = {run: row for row, run in enumerate(branch.runs)}
            rows = np.array([places.get(run, -1) for run in ids])
            unseen = branch.emulator.predict_unseen
            found.append([unseen(*branch.arguments(column, points), rows) for column in columns])
        return found

    def variance(self, column: int) -> CuttingVariance:
        return self.variances[0][self.quantities[column].output]

    @cached_property
    def transforms(self) -> list[Transform]:
        return [self.emulator.transform(quantity.output) for quantity in self.quantities]

    @cached_property
    def comparer(self) -> Comparer:
        released = frozenset(c for c in range(len(self.quantities)) if self.variance(c).released)
        return Comparer(self.target, self.transforms, self.correlation, released, self.tangents)

    def comparison(
        self, points: Array, predictions: Sequence[Prediction], emulator_variance: bool = True
    ) -> Comparison:
        """With a row for every observation, and for every quantity's sd.

        Without `emulator_variance`, only the simulator's own noise is left in Psi.
        """
        variances = [
            self.variance(column)(one, points) if emulator_variance else one.stochastic
            for column, one in enumerate(predictions)
        ]
        residuals, scales = np.empty((2, len(self.target), len(points)))
        sds = np.empty((len(predictions), len(points)))
        for row, columns in enumerate(self.target.columns):
            own = [predictions[c].mean for c in columns], [variances[c] for c in columns]
            residuals[row], scales[row], sds[columns] = self.comparer.compare(row, *own)
        return Comparison(residuals, scales, sds)

    def assess(self, points: Array, emulator_variance: bool = True) -> Assessment:
        """Every implausibility in full. `sweep.passes` reaches the same verdicts faster."""
        return self.assess_predictions(points, self.predictions(points), emulator_variance)

    def assess_predictions(
        self,
        points: Array,
        predictions: Sequence[Sequence[Prediction]],
        emulator_variance: bool = True,
    ) -> Assessment:
        """At each point, by the regime that comes closest to keeping it."""
        if self.occasions:
            return self._over_occasions(points, predictions, emulator_variance)
        pairs = zip(self.branches, predictions, strict=True)
        found = [branch._assessed(points, own, emulator_variance) for branch, own in pairs]
        if len(found) == 1 or not self.rules.cutoffs:
            return found[0]
        impossible = self.regime_excess(points)
        excess = self.with_doubt(np.array([one.excess for one in found]), impossible)
        best, every = excess.argmin(axis=0), np.arange(len(points))
        return Assessment.chosen(
            found,
            best,
            np.where(self.judges(points), excess[best, every], -np.inf),
            log_ndtr(-impossible[best, every] - POSSIBLE),
        )

    def _over_occasions(
        self, points: Array, predictions: Sequence[Sequence[Prediction]], emulator_variance: bool
    ) -> Assessment:
        parts = []
        for _, cut in self.occasions:
            own = [[mode[self._columns[q]] for q in cut.quantities] for mode in predictions]
            parts.append(cut.assess_predictions(points, own, emulator_variance))
        return Assessment.joined(parts, [rows for rows, _ in self.occasions])

    def _assessed(
        self, points: Array, predictions: Sequence[Prediction], emulator_variance: bool
    ) -> Assessment:
        residuals, scales, sds = self.comparison(points, predictions, emulator_variance)
        signed, form = residuals / scales, None
        if "multivariate" in self.rules.cutoffs:
            form = self.target.multivariate(signed, sds, self.correlation)
        excess = self.rules.excess(np.abs(signed), form)
        excess[~self.judges(points)] = -np.inf
        return Assessment(signed, scales, form, excess)
