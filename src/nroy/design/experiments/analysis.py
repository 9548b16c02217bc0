"""The tables that answer a question: the ranking, and the chosen set step by step."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from nroy.arrays import Array
from nroy.design.experiments import limits, robustness
from nroy.design.experiments.choice import (
    Allowance,
    Chosen,
    Scores,
    best_set,
    in_order,
    value,
    without_waste,
)
from nroy.design.experiments.criteria import Criterion, Figures, SpaceReduction
from nroy.design.experiments.preposterior import Preposterior
from nroy.design.experiments.question import Question
from nroy.design.experiments.robustness import Scenario
from nroy.design.experiments.trials import Trials
from nroy.tables import Table


class Analysis:
    """A question, put to one study and perhaps its rival. An experiment is known by its index."""

    def __init__(self, question: Question, own: Preposterior, rival: Preposterior | None) -> None:
        self.question, self.own, self.rival = question, own, rival
        self.candidates, self.context = own.candidates, own.history.context
        self.everything = range(len(self.candidates.groups))
        self.scores = self._scores(question.criterion(own, rival, Scenario()))
        self.reduction = self.scores
        if not isinstance(self.scores.criterion, SpaceReduction):
            self.reduction = self._scores(SpaceReduction(Trials.of(own.measurements[0])))

    def _scores(self, criterion: Criterion) -> Scores:
        return Scores(criterion, self.candidates.groups, self.context.mapper, self.context.progress)

    @cached_property
    def scenarios(self) -> list[tuple[str, Scores]]:
        """Each with its name, and the stated one first. Like measurements are misjudged alike."""
        laws = (str(self.candidates.not_normal.get(row)) for row in range(len(self.candidates)))
        keys = list(zip(self.candidates.terms, self.candidates.sd.tolist(), laws, strict=True))
        kinds = {key: kind for kind, key in enumerate(sorted(set(keys)))}
        preposteriors = filter(None, (self.own, self.rival))
        others = robustness.scenarios(
            self.question.vary,
            np.array([kinds[key] for key in keys]),
            any(
                preposterior.measurements[0].discrepancy.sd.any() for preposterior in preposteriors
            ),
            self.context.rng("scenarios", self.question.seed),
        )
        return [("", self.scores)] + [
            (s.name, self._scores(self.question.criterion(self.own, self.rival, s))) for s in others
        ]

    def _figures(self, sets: Sequence[Chosen]) -> pd.DataFrame:
        criteria = dict.fromkeys([self.scores.criterion, self.reduction.criterion])

        def figures(chosen: Chosen) -> Figures:
            rows, quantile = self.scores.rows(chosen), self.question.quantile
            return {k: v for c in criteria for k, v in c.figures(c.after(rows), quantile).items()}

        found = []
        for result in self.context.mapper(figures, sets):
            found.append(result)
            self.context.progress("Scoring experiments", len(found), len(sets))
        return pd.DataFrame(found)

    @cached_property
    def _limits(self) -> pd.DataFrame:
        """For each experiment alone: its reduction with exact emulators, and what limits it."""
        groups = self.candidates.groups
        limited_by = limits.largest_error(self.own.measurements[1], groups)
        for preposterior, label in ((self.rival, "rival's emulator"), (self.own, "emulator")):
            if preposterior is None:
                continue
            reduction, potential = (
                self._scores(SpaceReduction(Trials.of(measurements)))((), self.everything)
                for measurements in preposterior.measurements
            )
            doubted = [
                any(q.output in preposterior.doubts for q, _ in t)
                for t in preposterior.candidates.terms
            ]
            limited_by[limits.emulator_limits(reduction, potential)] = label
            limited_by[[any(doubted[row] for row in rows) for rows in groups]] = label
        return pd.DataFrame({"with_more_runs": potential, "limited_by": limited_by})

    def ranking(self, table: Table) -> pd.DataFrame:
        """Each experiment scored alone, the best first."""
        figures = self._figures([(one,) for one in self.everything])
        name, costs = self.scores.criterion.name, self.candidates.costs
        scores = self.scores((), self.everything) if self.rival else figures[name].to_numpy()
        if costs is not None and self.scores.criterion.is_share:
            figures["per_cost"] = figures[name] / np.where(costs > 0, costs, np.nan)
        figures = figures.join(self._limits)
        if self.question.robust:
            varied = np.array([scores((), self.everything) for _, scores in self.scenarios])
            figures = figures.assign(**robustness.stability(varied, [n for n, _ in self.scenarios]))
        order = np.argsort(-scores, kind="stable")
        return self._by_measurement(table, order, figures.iloc[order], "rank")

    def choose(self, allowance: Allowance) -> tuple[Chosen, float | None]:
        """The set, and its regret if it is to be robust."""
        if self.question.robust:
            chosen, regret = robustness.robust_set([s for _, s in self.scenarios], allowance)
        else:
            chosen, regret = best_set(self.scores, allowance), None
        chosen = in_order(self.scores, chosen)
        if allowance.count is None:
            judges = [s for _, s in self.scenarios] if self.question.robust else [self.scores]
            chosen = without_waste(judges, chosen)
        return chosen, regret

    def cumulative(self, table: Table, chosen: Chosen) -> pd.DataFrame:
        """Each experiment of the set, scored together with those before it."""
        steps = [chosen[:count] for count in range(1, len(chosen) + 1)]
        figures = self._figures(steps)
        if self.candidates.costs is not None:
            figures["total_cost"] = self.candidates.costs[list(chosen)].cumsum()
        exact = self._scores(SpaceReduction(Trials.of(self.own.measurements[1])))
        figures["with_more_runs"] = [value(exact, step) for step in steps]
        figures["limited_by"] = self._limits["limited_by"].to_numpy()[list(chosen)]
        if self.question.robust:
            varied = np.array([[value(s, step) for step in steps] for _, s in self.scenarios])
            figures = figures.assign(**robustness.span(varied, [n for n, _ in self.scenarios]))
        return self._by_measurement(table, np.array(chosen), figures, "step")

    def _by_measurement(
        self, table: Table, order: Array, figures: pd.DataFrame, counter: str
    ) -> pd.DataFrame:
        """The user's rows in that order of experiments, with their experiment's figures."""
        rows = self.scores.rows(order)
        place = np.repeat(
            np.arange(len(order)), [len(self.candidates.groups[one]) for one in order]
        )
        shown = _ranges(self.own)
        if self.rival is not None:
            theirs = _ranges(self.rival)
            shown |= {f"rival_{key}": theirs[key] for key in ("q05", "q50", "q95")}
        first = {
            counter: place + 1,
            "name": [self.candidates.names[row] for row in rows],
            "output": np.array(table.text("output"), object)[rows],
        }
        last = {key: column.to_numpy()[place] for key, column in _readable(figures).items()}
        last |= {key: column[rows] for key, column in shown.items()}
        given = table.frame().iloc[rows].reset_index(drop=True)
        given = given.drop(columns=[c for c in given if str(c).strip().casefold() in first | last])
        return pd.concat([pd.DataFrame(first), given, pd.DataFrame(last)], axis=1)


def _rounded(values: Array, scale: Array, digits: int) -> Array:
    """To `digits` significant digits of `scale`, since the rest are Monte Carlo noise."""
    sizes = np.floor(np.log10(np.where(np.abs(scale) > 0, np.abs(scale), 1.0))).astype(int)
    pairs = zip(values.tolist(), sizes.tolist(), strict=True)
    return np.array([round(number, digits - 1 - size) for number, size in pairs])


def _readable(figures: pd.DataFrame) -> pd.DataFrame:
    """A utility may have any offset, and is left as it is."""
    shown = {}
    for name, column in figures.select_dtypes(float).items():
        values = column.to_numpy()
        if name.endswith("_se"):
            shown[name] = _rounded(values, values, 2)
        elif name == "per_cost":
            shown[name] = _rounded(values, values, 4)
        elif name != "total_cost" and "utility" not in figures:
            shown[name] = _rounded(values, np.clip(1 - values, 1e-9, 0.5), 4)
    return figures.assign(**shown)


def _ranges(preposterior: Preposterior) -> dict[str, Array]:
    ranges = limits.ranges(*preposterior.measurements)
    width = np.maximum(ranges["q95"] - ranges["q05"], 1e-9 * np.abs(ranges["q50"]))
    return {
        name: _rounded(values, values, 3) if name.endswith("_sd") else _rounded(values, width, 4)
        for name, values in ranges.items()
    }
