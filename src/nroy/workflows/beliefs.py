"""What `tune`, `calibrate` and `forecast` share: --set, and a study's beliefs about its system."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd

from nroy.arrays import Array
from nroy.emulation.output import OutputEmulator
from nroy.errors import InputError, StateError, listing, suggestion
from nroy.inference.density import Density
from nroy.inference.likelihood import log_likelihood
from nroy.inference.prior import Prior
from nroy.inference.system import System
from nroy.matching.building import quantity_correlation
from nroy.matching.prediction import Predictor
from nroy.matching.region import Region
from nroy.problem.inputs import Space
from nroy.problem.observations import Observations, Quantity
from nroy.problem.outputs import select
from nroy.workflows.fitted import Fitted
from nroy.workflows.workspace import Workspace


@dataclass(frozen=True, eq=False)
class Setting:
    """What --set asks for, in unit coordinates."""

    held: dict[str, float]  # inputs that are taken as known
    controls: list[tuple[float, ...]]  # every combination of the controls' values

    @classmethod
    def of(cls, space: Space, values: Mapping[str, Any] | None) -> Self:
        units = {name: _units(space, name, given) for name, given in (values or {}).items()}
        held = {name: units[name] for name in space.free.names if name in units}
        for name in (name for name, unit in held.items() if len(unit) > 1):
            raise InputError(f"--set: {name} is no control, so it takes one value. Give one.")
        usual = zip(space.controls, space.control_setting(), strict=True)
        controls = product(*(units.get(name, [observed]) for name, observed in usual))
        return cls({name: unit[0] for name, unit in held.items()}, list(controls))


def _units(space: Space, name: str, given: Any) -> list[float]:
    if name not in space.inputs:
        raise InputError(f'--set: there is no input "{name}". {suggestion(name, space.names)}')
    spec, values = space.inputs[name], list(given) if np.ndim(given) else [given]
    if not values:
        raise InputError(f"--set: {name} has no value. Give one.")
    units = spec.to_unit(values)
    for value, unit in zip(values, units, strict=True):
        if np.isnan(unit):
            raise InputError(f"--set: {name} is {value}, {spec.why_not()}.")
        if abs(unit - 0.5) > 0.5 + 1e-9:
            raise InputError(
                f"--set: {name} is {value}, outside its range of {spec.min:g} to {spec.max:g}. "
                "Correct the value, or widen the range."
            )
    return list(dict.fromkeys(np.clip(units, 0, 1).tolist()))


def stated_values(space: Space, units: Mapping[str, float]) -> dict[str, Any]:
    """In the user's units, to the digits that survive the round trip."""
    values = {k: space.inputs[k].from_unit(np.array([u])).tolist()[0] for k, u in units.items()}
    return {k: float(f"{v:.13g}") if isinstance(v, float) else v for k, v in values.items()}


def control_columns(space: Space, settings: Sequence[tuple[float, ...]]) -> pd.DataFrame:
    rows = [stated_values(space, dict(zip(space.controls, s, strict=True))) for s in settings]
    return pd.DataFrame(rows, index=range(len(rows)))


def spelled(values: Mapping[str, Any]) -> str:
    pairs = (f"{k} = {v:g}" if isinstance(v, float) else f"{k} = {v}" for k, v in values.items())
    return listing(pairs, most=12)


class Beliefs:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.problem = workspace, workspace.problem
        self.level = self.problem.matched_level
        self.fitted = Fitted(workspace)
        self._whole_box = cache(self.fitted.whole_box)  # a sampler asks at every step

    def outputs(self, patterns: str | Sequence[str] | None) -> list[str]:
        """Those named, or else all, less any that cannot be emulated."""
        chosen, runs = select(patterns or None, self.problem.outputs, "--outputs"), self.fitted.runs
        usable = runs.level <= self.level
        run = [name for name in chosen if np.isfinite(runs.column(name)[usable]).any()]
        if not run:
            raise StateError(f"There are no runs of {listing(chosen) or 'any output'}. Add runs.")
        if lacking := [name for name in chosen if name not in run]:
            self.workspace.console.say(f"Left out {listing(lacking)}, of which there are no runs.")
        return self.fitted.predictable(run, self.level)

    def predictor(self, region: Region) -> Predictor:
        return Predictor(self.fitted.encoding, region, lambda o, k: self._whole_box(tuple(o), k))

    def system(
        self, wanted: Sequence[Quantity] = (), observed: bool = True, perfect: bool = False
    ) -> tuple[System, Array]:
        """The system, and where `wanted` are among its quantities.

        Before the observations there is no region either, and the fits span the whole box.
        """
        fitted, problem = self.fitted, self.problem
        observations = problem.observations if observed else Observations.none()
        region = fitted.region if observed else Region((), fitted.dimension)
        place = {q: i for i, q in enumerate(dict.fromkeys([*observations.quantities, *wanted]))}
        system = System.of(
            list(place),
            observations,
            partial(self.predictor(region).moments, level=self.level, mapper=fitted.mapper),
            self._correlation(list(place), region),
            [] if perfect else problem.discrepancy(self.level, fitted.simulated),
            problem.outputs,
        )
        return system, np.array([place[quantity] for quantity in wanted], int)

    def _correlation(self, quantities: list[Quantity], region: Region) -> Array:
        emulators, runs = self._fitted_together({q.output for q in quantities}, region)
        fitted, rng = self.fitted, self.workspace.rng("correlation")
        points = fitted.found.points if region.waves else rng.random((8, fitted.dimension))
        return quantity_correlation(
            fitted.encoding, emulators, quantities, runs, self.level, points
        )

    def _fitted_together(
        self, outputs: set[str], region: Region
    ) -> tuple[dict[str, OutputEmulator], int]:
        """The latest emulators that had the same runs, so that their errors can be compared."""
        for wave in reversed(region.waves):
            emulators = wave.fits
            if all(name in emulators and emulators[name].reaches(self.level) for name in outputs):
                return emulators, len(wave.runs)
        return self._whole_box(tuple(sorted(outputs)), self.level), len(self.fitted.runs)

    def prior(self, held: Mapping[str, float]) -> Prior:
        prior = Prior(self.problem.space.free, held)
        prior.marginals  # noqa: B018  (a prior with no mass is refused before any work)
        return prior

    def density(self, prior: Prior, perfect: bool = False) -> Density:
        fitted = self.fitted
        likelihood = partial(log_likelihood, self.system(perfect=perfect)[0], mapper=fitted.mapper)
        return Density(prior, likelihood, fitted.region, fitted.mapper)
