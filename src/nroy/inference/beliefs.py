"""What tuning, posteriors and forecasts share: the inputs that are set, and the beliefs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd

from nroy.arrays import Array
from nroy.errors import InputError, StateError, listing
from nroy.inference.density import Density
from nroy.inference.likelihood import log_likelihood
from nroy.inference.limits import output_limits
from nroy.inference.prior import Prior
from nroy.inference.system import System
from nroy.interface import option
from nroy.matching.building import quantity_correlation
from nroy.matching.history import History
from nroy.matching.region import Region
from nroy.matching.target import Target
from nroy.problem.inputs import Space
from nroy.problem.observations import Observations, Quantity
from nroy.problem.outputs import select

_PROBES = 256  # points of the region, enough to see which mode keeps most of it


@dataclass(frozen=True, eq=False)
class Setting:
    """The values that inputs are set to, in unit coordinates."""

    held: dict[str, float]  # inputs that are taken as known
    controls: list[tuple[float, ...]]  # every combination of the controls' values

    @classmethod
    def of(cls, space: Space, values: Mapping[str, Any] | None) -> Self:
        units = {name: space.set_to(name, given) for name, given in (values or {}).items()}
        held = {name: units[name] for name in space.free.names if name in units}
        for name in (name for name, unit in held.items() if len(unit) > 1):
            raise InputError(
                f"{option('set')}: {name} is no control, so it takes one value. Give one."
            )
        usual = zip(space.controls, space.control_setting(), strict=True)
        controls = product(*(units.get(name, [observed]) for name, observed in usual))
        return cls({name: unit[0] for name, unit in held.items()}, list(controls))


def stated_values(space: Space, units: Mapping[str, float]) -> dict[str, Any]:
    """In the user's units, to the digits that survive the round trip."""
    values = {k: space.inputs[k].from_unit(np.array([u])).tolist()[0] for k, u in units.items()}
    return {k: float(f"{v:.13g}") if isinstance(v, float) else v for k, v in values.items()}


def control_columns(space: Space, settings: Sequence[tuple[float, ...]]) -> pd.DataFrame:
    rows = [stated_values(space, dict(zip(space.controls, s, strict=True))) for s in settings]
    return pd.DataFrame(rows, index=range(len(rows)))


class Beliefs:
    """A history match as probabilities: its prior, its system and their posterior density."""

    def __init__(self, history: History) -> None:
        self.history, self.problem, self.context = history, history.problem, history.context
        self.level = self.problem.matched_level

    def outputs(self, patterns: str | Sequence[str] | None) -> list[str]:
        """Those named, or else all, less any that cannot be emulated."""
        chosen = select(patterns or None, self.problem.outputs, option("outputs"))
        runs = self.history.runs
        usable = runs.level <= self.level
        run = [name for name in chosen if np.isfinite(runs.column(name)[usable]).any()]
        if not run:
            raise StateError(f"There are no runs of {listing(chosen) or 'any output'}. Add runs.")
        if lacking := [name for name in chosen if name not in run]:
            self.context.say(f"Left out {listing(lacking)}, of which there are no runs.")
        return self.history.predictable(run, self.level)

    def system(
        self, wanted: Sequence[Quantity] = (), observed: bool = True, perfect: bool = False
    ) -> tuple[System, Array]:
        """The system, and where `wanted` are among its quantities.

        Before the observations there is no region either, and the fits span the whole box.
        """
        history, problem = self.history, self.problem
        observations = problem.observations if observed else Observations.none()
        predictor = history.predictor
        if not observed:
            predictor = replace(predictor, region=history.after(0).region)
        place = {q: i for i, q in enumerate(dict.fromkeys([*observations.quantities, *wanted]))}
        components = [] if perfect else problem.discrepancy(self.level, history.simulated)
        target = Target.of(observations, components, list(problem.outputs))
        system = System.of(
            list(place),
            observations,
            partial(predictor.moments, level=self.level, mapper=self.context.mapper, target=target),
            self._correlation(list(place), predictor.region, self.level),
            components,
            problem.outputs,
        )
        system = replace(system, limits=output_limits(history)) if wanted else system
        return system, np.array([place[quantity] for quantity in wanted], int)

    def output_correlation(self, outputs: Sequence[str], level: int) -> Array:
        """Between the errors of these outputs' emulators, at one input."""
        setting = self.problem.space.control_setting()
        return self._correlation(
            [Quantity(name, setting) for name in outputs], self.history.region, level
        )

    def _correlation(self, quantities: list[Quantity], region: Region, level: int) -> Array:
        """From the finest emulator that has every output, so that their errors can be compared."""
        outputs = sorted({q.output for q in quantities})
        emulators = (cut.emulator for cut in reversed(region.cuts))
        whole = (one for one in emulators if all(one.reaches(o, level) for o in outputs))
        emulator = next(whole, None) or self.history.whole_box(outputs, level)
        points = (self.history if region.cuts else self.history.after(0)).found.points
        if emulator.has_modes and region.cuts and region.cuts[-1].emulator is emulator:
            emulator = region.cuts[-1].main_branch(points[:_PROBES]).emulator
        return quantity_correlation(emulator, quantities, level, self.problem.space, points)

    def prior(self, held: Mapping[str, float]) -> Prior:
        prior = Prior(self.problem.space.free, held)
        prior.marginals  # noqa: B018  (a prior with no mass is refused before any work)
        return prior

    def density(self, prior: Prior, perfect: bool = False) -> Density:
        """Of the posterior. A `perfect` simulator has no discrepancy."""
        system, mapper = self.system(perfect=perfect)[0], self.context.mapper
        failures = self.history.failures

        def likelihood(points: Array) -> Array:
            """Where the simulator gives no result, it does not give the observed one."""
            success = failures.log_success_as_observed(points)
            return np.asarray(log_likelihood(system, points, mapper) + success)

        return Density(prior, likelihood, self.history.region, mapper)
