"""One wave: its emulators, and the implausibility that they give."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from nroy.arrays import Array
from nroy.emulation.output import OutputEmulator, Prediction
from nroy.matching.encoding import Encoding
from nroy.matching.explored import Explored
from nroy.matching.multivariate import quadratic_forms
from nroy.matching.rules import Rules
from nroy.matching.target import Target
from nroy.problem.observations import Quantity

RELEASED = 1e100  # the variance of an output that may rule nothing out


def remoteness(points: Array) -> Array:
    """The squared distance from the middle of the box."""
    squares = np.einsum("ij,ij->i", points, points)
    return np.asarray(squares - points @ np.ones(points.shape[1]) + points.shape[1] / 4)


@dataclass(frozen=True, eq=False)
class Assessment:
    """A wave's view of some points, which are the columns."""

    implausibilities: Array  # a row for each of the wave's observations
    multivariate: Array | None
    excess: Array  # over the cutoffs: positive where the point is ruled out


@dataclass(frozen=True, eq=False)
class Wave:
    encoding: Encoding = field(metadata={"stored": False})
    level: int
    emulators: dict[str, OutputEmulator]  # those that passed their checks
    rejected: dict[str, OutputEmulator]  # those that did not, kept for diagnosis
    runs: tuple[str, ...]  # the ids of the runs that they were given, in order
    target: Target  # the observations that it uses
    rules: Rules
    correlation: Array  # between the emulators' errors, for the target's quantities
    caution: dict[str, float]  # on each output's sd when cutting: heavy tails, and the audit
    floor: dict[str, float]  # on each output's cutting variance: about the least in the domain
    ceiling: dict[str, float]  # likewise: far above any found in the box
    order: Array  # of the observations, best cutter first
    screened: int  # how many of those rule out enough, even at the ceiling, to be tried that way
    explored: Explored
    corrections: dict[int, dict[str, float]]  # by earlier wave, from 1: factors on its sds
    envelopes: dict[str, tuple[float, float]] = field(default_factory=dict)
    """A lower ceiling near the middle of the box: exp(a + b d^2) at a distance d from it."""

    @property
    def quantities(self) -> tuple[Quantity, ...]:
        return self.target.observations.quantities

    @property
    def fits(self) -> dict[str, OutputEmulator]:
        """Its emulators, and those set aside."""
        return self.emulators | self.rejected

    def widened(self, factors: Mapping[str, float]) -> "Wave":
        caution = {name: value * factors.get(name, 1.0) for name, value in self.caution.items()}
        return replace(self, caution=caution)

    def without_cuts(self) -> "Wave":
        return replace(self, target=self.target.only(()), rules=Rules({}), order=self.order[:0])

    def at_level(self, level: int, target: Target) -> "Wave":
        """As if matched at another level. `target` has all of the study's observations there."""
        observations = target.observations
        reached = {name for name, emulator in self.emulators.items() if emulator.reaches(level)}
        target = target.only(
            row
            for row, name in enumerate(observations.names)
            if name in self.target.observations.names
            and reached >= set(observations.outputs_of(row))
        )
        kept = np.array([self.quantities.index(q) for q in target.observations.quantities], int)
        return replace(
            self,
            level=level,
            target=target,
            rules=self.rules if len(target) else Rules({}),
            correlation=self.correlation[np.ix_(kept, kept)],
            floor=dict.fromkeys(self.floor, 0.0),
            ceiling=dict.fromkeys(self.ceiling, np.inf),
            envelopes={},
            order=np.arange(len(target)),
            screened=0,
        )

    def features(self, column: int, points: Array) -> tuple[OutputEmulator, Array]:
        quantity = self.quantities[column]
        x = self.encoding.at(quantity.output, points, quantity.controls)
        return self.emulators[quantity.output], x

    def predict(self, column: int, points: Array) -> Prediction:
        emulator, x = self.features(column, points)
        ceiling = self.ceiling_at(column, remoteness(points))
        return replace(emulator.predict(x, self.level), ceiling=ceiling)

    def ceiling_at(self, column: int, squared_distances: Array) -> Array:
        name, (floor, ceiling) = self.quantities[column].output, self.bounds[column]
        if name not in self.envelopes or np.isinf(self.caution[name]):
            return ceiling
        height, slope = self.envelopes[name]
        envelope = np.exp(np.minimum(height + slope * squared_distances, 400.0))
        return np.asarray((envelope * self.caution[name] ** 2).clip(floor, ceiling))

    def cutting_variance(self, column: int, prediction: Prediction) -> Array:
        output = self.quantities[column].output
        if np.isinf(self.caution[output]):
            return np.full(len(prediction.mean), RELEASED)
        variance = self.emulators[output].cutting_variance(prediction, self.level)
        variance = np.minimum(variance * self.caution[output] ** 2, prediction.ceiling)
        return np.asarray(variance.clip(*self.bounds[column]))

    def most_variances(self, row: int, squared_distances: Array) -> list[Array]:
        """What `standardised` needs to give a lower bound on an observation's implausibility."""
        columns = self.target.columns[row]
        if len(columns) == 1:
            return [self.ceiling_at(columns[0], squared_distances)]
        return [self.bounds[column][1] for column in columns]

    @cached_property
    def bounds(self) -> list[tuple[Array, Array]]:
        """The least and the most that each quantity's cutting variance can be at any point."""
        return [
            (np.array(self.floor[name] * factor**2), np.array(self.ceiling[name] * factor**2))
            if np.isfinite(factor := self.caution[name])
            else (np.array(RELEASED), np.array(RELEASED))
            for name in (quantity.output for quantity in self.quantities)
        ]

    @cached_property
    def _rows(self) -> list[tuple[Array, list[OutputEmulator]]]:
        return [
            (weights[columns], [self.emulators[self.quantities[c].output] for c in columns])
            for weights, columns in zip(
                self.target.observations.incidence, self.target.columns, strict=True
            )
        ]

    def standardised(self, row: int, means: list[Array], variances: list[Array]) -> Array:
        """r_i / sqrt(V_ii), from the transformed moments of the observation's quantities."""
        weights, emulators = self._rows[row]
        transforms = [emulator.transform for emulator in emulators]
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
            columns = self.target.columns[row]
            correlation = self.correlation[np.ix_(columns, columns)]
            if any(np.ndim(variance) == 0 for variance in variances):  # the ceiling: a bound
                sds, correlation = np.abs(sds), np.abs(correlation)
            variance = np.maximum(np.einsum("ip,ip->p", correlation @ sds, sds), 0.0)
        signed: Array = residual / np.sqrt(variance + self.target.fixed_variance(row, residual))
        return signed

    def assess(self, points: Array, emulator_variance: bool = True) -> Assessment:
        """Every implausibility in full. `sweep.passes` reaches the same verdicts faster."""
        predictions = [self.predict(column, points) for column in range(len(self.quantities))]
        return self.assess_predictions(points, predictions, emulator_variance)

    def assess_predictions(
        self, points: Array, predictions: list[Prediction], emulator_variance: bool = True
    ) -> Assessment:
        """Without `emulator_variance`, only the simulator's own noise is left in Psi."""
        means = [prediction.mean for prediction in predictions]
        variances = [
            self.cutting_variance(column, prediction)
            if emulator_variance
            else prediction.stochastic
            for column, prediction in enumerate(predictions)
        ]
        signed = np.empty((len(self.target), len(points)))
        for row, columns in enumerate(self.target.columns):
            signed[row] = self.standardised(
                row, [means[c] for c in columns], [variances[c] for c in columns]
            )
        form = None
        if "multivariate" in self.rules.cutoffs:
            outputs = (self.emulators[quantity.output] for quantity in self.quantities)
            sides = (e.transform.reach(*m) for e, *m in zip(outputs, means, variances, strict=True))
            form = self.multivariate(signed, np.sqrt([np.maximum(*side) for side in sides]))
        excess = self.rules.excess(np.abs(signed), form)
        excess[~self.explored.contains(points)] = -np.inf
        return Assessment(np.abs(signed), form, excess)

    def multivariate(self, signed: Array, sds: Array) -> Array:
        """r^T V^-1 r over the observations that are values. The points are the columns."""
        values = ~self.target.observations.is_interval
        return quadratic_forms(
            np.ascontiguousarray(signed[values].T),
            np.ascontiguousarray(sds.T),
            np.ascontiguousarray(self.target.observations.incidence[values]),
            np.ascontiguousarray(self.correlation),
            np.ascontiguousarray(self.target.fixed[np.ix_(values, values)]),
        )[0]
