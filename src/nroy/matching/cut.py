"""One cut: an emulator, the observations that it is compared with, and the rules."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nroy.arrays import Array
from nroy.emulators.prediction import Prediction
from nroy.emulators.protocol import GroupEmulator
from nroy.emulators.transforms import Transform
from nroy.matching.explored import Explored
from nroy.matching.rules import Rules
from nroy.matching.target import Target
from nroy.matching.variance import CuttingVariance
from nroy.problem.inputs import Space
from nroy.problem.observations import Quantity


@dataclass(frozen=True, eq=False)
class Assessment:
    """A cut's view of some points, which are the columns."""

    signed: Array  # r_i / sqrt(V_ii), with a row for each of the cut's observations
    multivariate: Array | None
    excess: Array  # over the cutoffs: positive where the point is ruled out

    @property
    def implausibilities(self) -> Array:
        return np.abs(self.signed)


@dataclass(frozen=True, eq=False)
class Cut:
    space: Space
    level: int
    emulator: GroupEmulator
    set_aside: Mapping[str, str]  # the outputs that it does not use, with the reasons
    runs: tuple[str, ...]  # the ids of those that the emulator was given, in order
    target: Target  # the observations that it uses
    rules: Rules
    correlation: Array  # between the emulator's errors, for the target's quantities
    variances: Mapping[str, CuttingVariance]  # by observed output
    order: Array  # of the observations, best cutter first
    screened: int  # how many of those rule out enough, even at the ceiling, to be tried that way
    explored: Explored
    within: tuple["Cut", ...] = ()  # it judges only the points that pass these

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
        return self.variances.get(output, CuttingVariance()).correction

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
        variances = {
            name: replace(variance, factor=variance.factor * factors.get(name, 1.0))
            for name, variance in self.variances.items()
        }
        return replace(self, variances=variances)

    def only(self, rows: Iterable[int]) -> "Cut":
        """With some of its observations, and the same cutoffs."""
        return self._against(self.target.only(rows))

    def _against(self, target: Target) -> "Cut":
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
            variances={name: variance.unbounded() for name, variance in self.variances.items()},
            within=tuple(other.at_level(level, target) for other in self.within),
        )

    def arguments(self, column: int, points: Array) -> tuple[str, Array, int]:
        """What the emulator needs to predict one of the quantities."""
        output, controls = self.quantities[column].output, self.quantities[column].controls
        return output, self.space.complete(points, controls), self.level

    def mean(self, column: int, points: Array) -> Array:
        return self.emulator.mean(*self.arguments(column, points))

    def predict(self, column: int, points: Array) -> Prediction:
        return self.emulator.predict(*self.arguments(column, points))

    def predictions(self, points: Array) -> list[Prediction]:
        return [self.predict(column, points) for column in range(len(self.quantities))]

    def variance(self, column: int) -> CuttingVariance:
        return self.variances[self.quantities[column].output]

    @cached_property
    def transforms(self) -> list[Transform]:
        return [self.emulator.transform(quantity.output) for quantity in self.quantities]

    def standardised(self, row: int, means: Sequence[Array], variances: Sequence[Array]) -> Array:
        """r_i / sqrt(V_ii), from the transformed moments of the observation's quantities."""
        columns = self.target.columns[row]
        weights = self.target.observations.incidence[row, columns]
        transforms = [self.transforms[column] for column in columns]
        centres = np.array([t.backward(mean) for t, mean in zip(transforms, means, strict=True)])
        residual = self.target.residual(row, centres)
        sides = [t.reach(*m) for t, *m in zip(transforms, means, variances, strict=True)]
        if len(weights) == 1:
            down, up = sides[0]
            facing = down if down is up else np.where(residual * weights[0] > 0, up, down)
            variance = weights[0] ** 2 * facing
        else:
            sds = np.sqrt([np.broadcast_to(np.maximum(*side), residual.shape) for side in sides])
            sds *= weights[:, None]
            correlation = self.correlation[np.ix_(columns, columns)]
            if any(np.ndim(variance) == 0 for variance in variances):  # the ceiling: a bound
                sds, correlation = np.abs(sds), np.abs(correlation)
            variance = np.maximum(np.einsum("ip,ip->p", correlation @ sds, sds), 0.0)
        signed: Array = residual / np.sqrt(variance + self.target.fixed_variance(row, residual))
        return signed

    def sds(self, means: Sequence[Array], variances: Sequence[Array]) -> Array:
        """In the user's units, with a row for each quantity: the longer side of a skewed one."""
        moments = zip(self.transforms, means, variances, strict=True)
        return np.sqrt([np.maximum(*transform.reach(*m)) for transform, *m in moments])

    def assess(self, points: Array, emulator_variance: bool = True) -> Assessment:
        """Every implausibility in full. `sweep.passes` reaches the same verdicts faster."""
        return self.assess_predictions(points, self.predictions(points), emulator_variance)

    def moments(
        self, points: Array, predictions: Sequence[Prediction], emulator_variance: bool = True
    ) -> tuple[list[Array], list[Array]]:
        """Without `emulator_variance`, only the simulator's own noise is left in Psi."""
        variances = [
            self.variance(column)(one, points) if emulator_variance else one.stochastic
            for column, one in enumerate(predictions)
        ]
        return [one.mean for one in predictions], variances

    def assess_predictions(
        self, points: Array, predictions: Sequence[Prediction], emulator_variance: bool = True
    ) -> Assessment:
        means, variances = self.moments(points, predictions, emulator_variance)
        signed = np.empty((len(self.target), len(points)))
        for row, columns in enumerate(self.target.columns):
            signed[row] = self.standardised(
                row, [means[c] for c in columns], [variances[c] for c in columns]
            )
        form = None
        if "multivariate" in self.rules.cutoffs:
            form = self.target.multivariate(signed, self.sds(means, variances), self.correlation)
        excess = self.rules.excess(np.abs(signed), form)
        excess[~self.judges(points)] = -np.inf
        return Assessment(signed, form, excess)
