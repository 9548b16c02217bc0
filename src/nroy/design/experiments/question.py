"""What `experiments` is asked: by what criterion to judge, and how many experiments to choose."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from nroy.arrays import Array
from nroy.design.experiments.choice import Allowance
from nroy.design.experiments.criteria import Criterion, Narrowing, SpaceReduction, Utility
from nroy.design.experiments.preposterior import Preposterior
from nroy.design.experiments.rivals import Discrimination
from nroy.design.experiments.robustness import Scenario
from nroy.design.experiments.trials import Trials, truth_count
from nroy.errors import InputError
from nroy.interface import option
from nroy.problem.candidates import Candidates

FEWEST_POINTS, MOST_POINTS = 200, 100_000


@dataclass(frozen=True, eq=False)
class Question:
    """The arguments of `Study.experiments`."""

    choose: int | None
    budget: float | None
    narrow: Sequence[str]
    utility: Callable[[pd.DataFrame], float] | None
    outputs: Sequence[str]
    controls: Mapping[str, Any]
    robust: bool
    vary: float
    quantile: float
    points: int
    seed: int | None

    def check(self, has_rival: bool) -> None:
        if bool(self.narrow) + has_rival + (self.utility is not None) > 1:
            raise InputError(
                f"{option('narrow')}, {option('against')} and a utility are different criteria. "
                "Give one of them."
            )
        if self.utility is not None and not callable(self.utility):
            raise InputError("utility must be a function of a table of points. Give one.")
        if self.outputs and self.utility is None:
            raise InputError("outputs are columns for a utility. Give one, or use narrow.")
        if self.choose is not None:
            self._require("choose", lambda n: n > 0, "a whole number, 1 or more", Integral)
        if self.budget is not None:
            self._require("budget", lambda cost: 0 < cost < np.inf, "a positive cost")
        self._require("vary", lambda factor: 1 < factor <= 100, "a factor above 1, up to 100")
        self._require("quantile", lambda p: 0 < p < 1, "a chance between 0 and 1, such as 0.1")
        self._require(
            "points",
            lambda n: FEWEST_POINTS <= n <= MOST_POINTS,
            f"{FEWEST_POINTS} to {MOST_POINTS:,}",
        )

    def _require(
        self, name: str, suits: Callable[[Any], bool], wanted: str, kind: type = Real
    ) -> None:
        value = getattr(self, name)
        if not (isinstance(value, kind) and suits(value)):
            shown = f'"{value}"' if isinstance(value, str) else value
            raise InputError(f"{option(name)} is {shown}. Give {wanted}.")

    def allowance(self, candidates: Candidates, source: str) -> Allowance | None:
        """None if only a ranking is wanted."""
        costs, count = candidates.costs, len(candidates.experiments)
        if self.choose is not None and self.choose > count:
            raise InputError(
                f"{option('choose')} is {self.choose}, "
                f"but {source} has {count} experiments. Choose fewer."
            )
        if self.budget is None:
            return None if self.choose is None else Allowance(np.zeros(count), self.choose)
        if costs is None:
            raise InputError(
                f"{source} has no costs, which {option('budget')} needs. Add a cost column."
            )
        if costs.min() > self.budget:
            raise InputError(
                f"{option('budget', self.budget)} does not cover the cheapest experiment "
                f"in {source}, which costs {costs.min():g}. Raise it."
            )
        return Allowance(costs, self.choose, self.budget)

    def criterion(
        self, own: Preposterior, rival: Preposterior | None, scenario: Scenario
    ) -> Criterion:
        measurements = scenario.applied(own.measurements[0])
        if rival is not None:
            return Discrimination(measurements, scenario.applied(rival.measurements[0]))
        space, points = own.problem.space.free, own.points[scenario.points]
        forecasts = {name: values[scenario.points] for name, values in own.forecasts().items()}
        if self.utility is not None:
            table = pd.concat([space.frame(points), pd.DataFrame(forecasts)], axis=1)
            truths = min(Utility.TRUTHS, truth_count(len(points)))
            return Utility(Trials.of(measurements, truths), _on_rows(self.utility, table))
        if not self.narrow:
            return SpaceReduction(Trials.of(measurements))
        targets = {
            name: forecasts[name][:, None]
            if name in forecasts
            else space.inputs[name].features(points[:, space.names.index(name)])
            for name in own.wanted
        }
        return Narrowing(Trials.of(measurements), targets)


def _on_rows(
    utility: Callable[[pd.DataFrame], float], table: pd.DataFrame
) -> Callable[[Array], float]:
    def checked(rows: Array) -> float:
        result = utility(table.take(rows))
        if not isinstance(result, Real | np.bool_) or not np.isfinite(float(result)):
            raise InputError(
                f"The utility returned {result!r:.60} for a table of {len(rows)} surviving points. "
                "It must return one finite number, even for a single point."
            )
        return float(result)

    return checked
