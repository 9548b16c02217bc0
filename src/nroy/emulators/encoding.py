"""From a study's inputs and judgements to the arrays that an emulator sees."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nroy.arrays import Array
from nroy.emulators.gp.correlations import CORRELATIONS, power_exponential
from nroy.emulators.gp.fitting import Training
from nroy.emulators.gp.judgements import Judgements, Link
from nroy.emulators.protocol import Ensemble, differenced
from nroy.emulators.transforms import TRANSFORMS
from nroy.errors import InputError
from nroy.problem.outputs import Output
from nroy.problem.statement import Problem

_PROBES = 300  # points at which a stated direction is enforced
_RESOLVED = 0.1  # the share of an observation's error that is too small to matter


@dataclass(frozen=True, eq=False)
class Encoding:
    problem: Problem

    def columns(self, output: str, unit: Array, levels: Array | int | None = None) -> Array:
        """The inputs' features, then the user's basis, then any offset and envelope.

        Given the points' `levels`, an input that a level does not have makes no difference.
        """
        unit = unit if levels is None else self.problem.as_run(unit, levels)
        space, spec = self.problem.space, self.problem.outputs.get(output)
        features = space.features(unit)
        if not spec or not (spec.basis or spec.mean or spec.boundary):
            return features
        extra = [self._evaluate(function, unit) for function in spec.basis]
        if spec.mean or spec.boundary:
            extra += self._anchor(output, spec, unit)
        return np.column_stack([features, *extra])

    def chain(self, output: str, unit: Array, level: int) -> Callable[[Array], Array]:
        """From slopes in the `columns` to those in the inputs. Users' functions are differenced."""
        space, width = self.problem.space, len(self.problem.space.feature_inputs)
        own = None
        if self.columns(output, unit[:1], level).shape[1] > width:
            own = differenced(lambda at: self.columns(output, at, level)[:, width:].T, unit)
        moving = space.smooth_inputs & ~self.problem.lacking[level]

        def chained(slopes: Array) -> Array:
            found = space.input_slopes(slopes)
            if own is not None:
                found += np.einsum("pc,cpi->pi", slopes[:, width:], own)
            return np.asarray(found * moving)

        return chained

    def _evaluate(self, function: str, unit: Array) -> Array:
        return self.problem.evaluate(function, self.problem.space.frame(unit))

    def _known(self, output: str, value: float | str | None, unit: Array) -> Array:
        """A value or function that the user states, on the output's transformed scale."""
        if value is None:
            return np.zeros(len(unit))
        values = (
            self._evaluate(value, unit) if isinstance(value, str) else np.full(len(unit), value)
        )
        name = self.problem.outputs[output].transform
        if not TRANSFORMS[name].takes(values).all():
            raise InputError(
                f'study.toml, outputs.{output}: the transform "{name}" needs values '
                f"{TRANSFORMS[name].needs}, and {value} gives others. Change either."
            )
        return TRANSFORMS[name].forward(values)

    def _anchor(self, output: str, spec: Output, unit: Array) -> list[Array]:
        """o and w for f = o + w h: o is known, and w vanishes on the boundary."""
        offset = self._known(output, spec.mean, unit)
        if spec.boundary is None:
            return [offset, np.ones(len(unit))]
        space, edge = self.problem.space, spec.boundary
        column = space.names.index(edge.input)
        projected = unit.copy()
        projected[:, column] = space.inputs[edge.input].to_unit([edge.at])[0]
        offset += self._known(output, edge.value, projected)
        offset -= self._known(output, spec.mean, projected)
        return [offset, np.abs(unit - projected)[:, column]]

    @property
    def links(self) -> list[Link]:
        levels = self.problem.settings.all_levels
        return [Link(**level.link.model_dump(), size=level.size) for level in levels]

    @property
    def absent(self) -> list[tuple[int, ...]]:
        """By level, the inputs that it does not have."""
        return [tuple(np.flatnonzero(row).tolist()) for row in self.problem.lacking]

    def judgements(self, output: str) -> Judgements:
        spec, index = self.problem.outputs[output], self.problem.space.names.index
        pairs = spec.interactions
        return Judgements(
            transform=spec.transform,
            correlation=power_exponential(spec.power)
            if spec.power
            else CORRELATIONS[spec.covariance],
            lengths={index(name): length for name, length in spec.lengths.items()},
            active=None if spec.active is None else tuple(map(index, spec.active)),
            interactions=None if pairs is None else tuple((index(a), index(b)) for a, b in pairs),
            basis=len(spec.basis),
            anchored=bool(spec.mean or spec.boundary),
            stochastic=self.problem.is_stochastic(output),
            averaged=self.problem.compares_mean and self.problem.is_stochastic(output),
        )

    def training(self, output: str, ensemble: Ensemble) -> Training:
        runs, column = ensemble.runs, ensemble.runs.outputs.index(output)
        return Training(
            x=self.columns(output, runs.unit),
            y=runs.y[:, column],
            level=runs.level,
            inputs=self.problem.space.feature_inputs,
            links=self.links,
            judgements=self.judgements(output),
            sd=runs.sd[:, column],
            distance=ensemble.distance,
            observed=ensemble.observed(output),
            resolution=self._resolution(output),
            rising=self._rising(output, ensemble.points[:_PROBES]),
            discrete=self._discrete(runs.unit),
            absent=self.absent,
        )

    def _resolution(self, output: str) -> float:
        """Small beside each observation's error, and beside the values that it allows."""
        ranges = np.array(self.problem.observations.direct_ranges.get(output, [(0.0, 0.0)]))
        return _RESOLVED * float(min(np.diff(ranges).min() / 2, np.abs(ranges).min()))

    def _discrete(self, unit: Array) -> tuple[int, ...]:
        """The choices, and the integers of which the runs skip none."""
        return tuple(
            i
            for i, spec in enumerate(self.problem.space.inputs.values())
            if spec.choices
            or (spec.integer and (np.diff(np.unique(spec.from_unit(unit[:, i]))) == 1).all())
        )

    def _rising(self, output: str, probes: Array) -> tuple[Array, Array] | None:
        """Short steps across the domain, each in a direction in which the output cannot fall."""
        space, monotone = self.problem.space, self.problem.outputs[output].monotone
        if not monotone:
            return None
        starts, ends = probes.copy(), probes.copy()
        for turn, (name, direction) in enumerate(monotone.items()):
            column, choices = space.names.index(name), space.inputs[name].choices
            step = 1 / len(choices) if choices else 0.03 * np.ptp(probes[:, column])
            step = max(step, 1 / (space.inputs[name].count or np.inf))
            low, high = (starts, ends) if direction == "increasing" else (ends, starts)
            rows = slice(turn, None, len(monotone))
            low[rows, column] = np.minimum(probes[rows, column], 1 - step)
            high[rows, column] = low[rows, column] + step
        return self.columns(output, starts), self.columns(output, ends)
