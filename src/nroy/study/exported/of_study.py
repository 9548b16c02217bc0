"""The model that `export` wrote."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nroy.arrays import Array
from nroy.errors import InputError, StateError, suggestion
from nroy.inference.beliefs import Beliefs
from nroy.inference.density import SLACK, Density
from nroy.inference.pointwise import Pointwise
from nroy.inference.prior import Prior
from nroy.matching.derivatives import covariance, gradient
from nroy.problem.domain import PRINTED
from nroy.problem.input_spec import Input
from nroy.problem.relations import title_of
from nroy.study.arguments import require_count
from nroy.study.exported.model import Columns, Model, Points
from nroy.study.exported.record import ExportedHistory
from nroy.study.functions import Function, called
from nroy.study.storage.format_2 import Kinds

_BALANCED = 1e-6  # of a range: how nearly an input must be what an equality makes it


@dataclass(frozen=True)
class _GivenFunctions:
    """A file holds no code, and loading one runs none. So the caller supplies what it needs."""

    given: Mapping[str, Function]

    def __call__(self, reference: str, inputs: pd.DataFrame) -> Array:
        if reference not in self.given:
            name = title_of(reference)
            raise StateError(
                f"This needs the study's function {name}, and a model's file holds no code. "
                f'Give it to nroy.load, as functions={{"{name}": ...}}.'
            )
        return called(self.given[reference], reference, inputs)


class StudyModel(Model):
    def __init__(
        self, record: Mapping[str, Any], functions: Mapping[str, Function], kinds: Kinds
    ) -> None:
        given = _by_reference(functions, list(record["witnesses"]))
        self._history = ExportedHistory.of(record, _GivenFunctions(given), kinds)
        self._record, self._beliefs = record, Beliefs(self._history)
        self._problem = self._history.problem
        self._space = self._problem.space
        self._prior = Prior(self._space.free, known_mass=record["log_prior_mass"])
        self.inputs, self.parameters = list(self._space.names), list(self._prior.names)
        self.outputs = list(record["outputs"][self._problem.matched_level])
        self.levels = [level.name for level in self._problem.settings.levels]
        for reference in given:
            self._require_same(reference, record["witnesses"][reference])

    def _require_same(self, reference: str, witnesses: Array) -> None:
        then, points = witnesses[:, -1], self._space.frame(witnesses[:, :-1])
        now = self._problem.evaluate(reference, points)
        if not np.allclose(now, then, rtol=1e-8, atol=1e-8 * np.abs(then).max()):
            raise InputError(
                f"The function given for {title_of(reference)} is not the study's: it gives other "
                "values at points that the file records. Give the one that the study used."
            )

    @property
    def _layouts(self) -> list[list[str]]:
        return [self.parameters, self._space.free.names, self.inputs]

    @property
    def _somewhere(self) -> Array:
        return self._space.complete(self._history.found.points[:1], self._setting)

    @cached_property
    def _setting(self) -> tuple[float, ...]:
        return self._space.control_setting()

    @cached_property
    def _affine(self) -> tuple[Array, Array, Array] | None:
        """If every input is continuous: which are in logs, where each starts, and its width."""
        if not self._space.smooth:
            return None
        ends = np.array([spec.ends for spec in self._space.inputs.values()]).T
        logs = [spec.scale == "log" for spec in self._space.inputs.values()]
        return np.flatnonzero(logs), ends[0], ends[1] - ends[0]

    def _read(self, x: Points) -> tuple[Array, bool]:
        """A sampler's array is converted whole, since that may take longer than the likelihood."""
        if not (isinstance(x, np.ndarray) and self._affine and x.dtype == float and x.ndim <= 2):
            return super()._read(x)
        (logs, start, width), values = self._affine, np.array(x, ndmin=2)
        odd = values.shape[1] != len(start) or np.isnan(values).any()
        if odd or (len(logs) and (values[:, logs] <= 0).any()):
            return super()._read(x)
        if len(logs):
            values[:, logs] = np.log(values[:, logs])
        return (values - start) / width, x.ndim <= 1

    def _points(self, columns: Columns) -> Array:
        """In unit coordinates. What is left out is its default, as observed, or a remainder."""
        space, free = self._space, self._space.free
        defaults: dict[str, Any] = {
            name: spec.observed_at if spec.role == "control" else spec.default
            for name, spec in space.inputs.items()
        }
        self._require(columns, [k for k in self.parameters if defaults[k] is None])
        count = max(map(len, columns.values()), default=1)
        unit = np.full((count, len(self.inputs)), 0.5)
        for i, (name, spec) in enumerate(space.inputs.items()):
            if name in columns:
                values = columns[name]
                if defaults[name] is not None and (empty := pd.isna(values)).any():
                    values = np.where(empty, defaults[name], values.astype(object))
                unit[:, i] = self._unit(name, spec, values)
            elif defaults[name] is not None:
                unit[:, i] = spec.to_unit([defaults[name]])
        if len(self.parameters) < len(free.names):
            points, left = unit[:, space.free_columns], [k not in columns for k in free.names]
            unit[:, space.free_columns] = np.where(left, free.domain.balanced(points), points)
        return unit

    def _unit(self, name: str, spec: Input, values: Array) -> Array:
        if spec.choices is None:
            numbers = self._numbers(name, values)
            return spec.to_unit(numbers.round() if spec.integer else numbers)
        unit = spec.to_unit(values)
        if (unknown := np.isnan(unit)).any():
            row = int(unknown.argmax())
            raise InputError(f'Point {row + 1}: {name} is "{values[row]}", {spec.why_not()}.')
        return unit

    def complete(self, x: Points) -> pd.DataFrame:
        return self._space.frame(self._read(x)[0])

    def sample(self, n: int, seed: int = 0) -> pd.DataFrame:
        points = self._history.explored.points
        if not len(points):
            raise StateError("The region is empty: no input meets the observations.")
        require_count(n, len(points))
        chosen = np.random.default_rng(seed).permutation(points)[:n]
        return self._space.frame(self._space.complete(chosen, self._setting))

    def _reached(self, name: Any) -> tuple[int, list[str], list[int]]:
        """The level's index, the outputs that reach it, and their places."""
        if name is not None and name not in self.levels:
            raise InputError(f'There is no level "{name}". {suggestion(str(name), self.levels)}')
        level = self._problem.settings.level_index(name)
        if not (names := [k for k in self._record["outputs"][level] if k in self.outputs]):
            raise StateError(f'No output has enough runs at level "{name}". Choose another.')
        return level, names, [self.outputs.index(name) for name in names]

    def _moments(self, points: Array, level: Any) -> Array:
        index, names, places = self._reached(level)
        moments = self._history.predictor.moments_at(names, points, index)
        found = np.full((len(points), len(self.outputs), 2), np.nan)
        found[:, places] = np.stack([moments.mean, moments.sd], axis=-1)
        return found

    @cached_property
    def _correlations(self) -> dict[int, Array]:
        return {}

    def _covariance(self, points: Array, level: Any) -> Array:
        index, names, places = self._reached(level)
        if index not in self._correlations:
            self._correlations[index] = self._beliefs.output_correlation(names, index)
        own = covariance(self._history.predictor, names, points, index, self._correlations[index])
        found = np.full((len(points), len(self.outputs), len(self.outputs)), np.nan)
        found[np.ix_(range(len(points)), places, places)] = own
        return found

    def _gradient(self, points: Array, level: Any) -> Array:
        index, names, places = self._reached(level)
        found = np.full((len(points), len(self.outputs), len(self.inputs)), np.nan)
        found[:, places] = gradient(self._history.predictor, names, points, index)
        for i, spec in enumerate(self._space.inputs.values()):
            if not spec.count:
                found[:, :, i] /= spec.stretch(spec.unrounded(points[:, i]))[:, None]
        return found

    @cached_property
    def _density(self) -> Density:
        if not len(self._problem.observations):
            raise self._lacks("observations")
        return replace(self._beliefs.density(self._prior), mapper=map)

    def _log_likelihood(self, points: Array) -> Array:
        return (self._pointwise or self._density).log_likelihood(self._free(points))

    @cached_property
    def _pointwise(self) -> Pointwise | None:
        observed = self._problem.observations.outputs
        usable = observed and {*observed} <= {*self.outputs}
        return Pointwise.of(self._beliefs, self._density) if usable else None

    def _free(self, points: Array) -> Array:
        return points[:, self._space.free_columns] if self._space.controls else points

    def _passes(self, points: Array, slack: float) -> Array:
        if self._pointwise:
            return self._pointwise.passes(self._free(points), slack)
        return self._history.region.relaxed(slack).contains(self._free(points))

    @cached_property
    def _widths(self) -> tuple[float, dict[int, Input]]:
        """The sum of the `log_width` that are the same everywhere, and the other inputs."""
        specs = [self._space.inputs[name] for name in self.parameters]
        even = (spec.log_width(np.array([0.5]))[0] for spec in specs if spec.scale == "linear")
        return float(sum(even)), {i: spec for i, spec in enumerate(specs) if spec.scale == "log"}

    def _in_user_units(self, points: Array) -> tuple[Array, Array]:
        """The inputs that move, and the log of the factor on a density in their unit coordinates.

        That is -inf where an input is not what an equality makes it.
        """
        points, prior = self._free(points), self._prior
        moving, log = points[:, prior.columns], np.zeros(len(points))
        even, uneven = self._widths
        log += even
        for column, spec in uneven.items():
            log += spec.log_width(moving[:, column].clip(0, 1))
        if len(prior.names) < points.shape[1]:
            log[np.abs(prior.complete(moving) - points).max(axis=1) > _BALANCED] = -np.inf
        return moving, log

    def _log_prior(self, points: Array) -> Array:
        moving, log = self._in_user_units(points)
        inside = self._prior.domain.contains(moving)
        return np.where(inside, log + self._prior.log_density(moving.clip(0, 1)), -np.inf)

    def _log_posterior(self, points: Array) -> Array:
        log = self._log_prior(points)
        possible = np.isfinite(log)
        possible[possible] = self._passes(points[possible], SLACK)
        log[~possible] = -np.inf
        log[possible] += self._log_likelihood(points[possible])
        return log

    def _contains(self, points: Array) -> Array:
        inside = self._space.free.domain.contains(self._free(points), PRINTED)
        inside[inside] = self._passes(points[inside], 0.0)
        return inside


def _by_reference(functions: Mapping[str, Function], references: list[str]) -> dict[str, Function]:
    """Each may be named as in study.toml, or by the function's own name."""
    found = {}
    for name, function in functions.items():
        titles = {one: title_of(one) for one in references}
        meant = [one for one, title in titles.items() if name in (title, title.rpartition(":")[2])]
        if len(meant) != 1:
            cause = "several functions" if meant else "no function"
            raise InputError(
                f'functions: the model has {cause} named "{name}". '
                f"{suggestion('', titles.values())}"
            )
        found[meant[0]] = function
    return found
