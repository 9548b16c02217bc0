"""The part of the box that a wave's runs have explored. The wave cuts nothing outside it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nroy.arrays import Array, row_groups
from nroy.problem.input_spec import Input
from nroy.problem.inputs import Space
from nroy.problem.statement import Problem

_CHANCE = 1e-4  # with which runs spread over the domain would leave so wide an end empty
SAME_SETTING = 1e-4  # of a control's range: the rounding of a printed value


@dataclass(frozen=True, eq=False)
class Explored:
    """Intervals of unit coordinates that no run has reached: rows of column, from, to."""

    gaps: Array

    @classmethod
    def by(
        cls, runs: Array, domain: Array, space: Space, before: Mapping[str, tuple[float, float]]
    ) -> "Explored":
        """An end of a range is unexplored if runs spread over `domain` could not have missed it.

        So is what a range has gained since `before`, until a run is made there. A run has NaN for
        an input that its level does not have.
        """
        gaps = []
        runs = runs[row_groups(np.nan_to_num(runs, nan=-1.0))[0]]  # replicates reach no further
        for column, (name, spec) in enumerate(space.inputs.items()):
            values, sample = runs[:, column], spec.snap(domain[:, column])
            if not len(values := values[~np.isnan(values)]):
                values = np.array([0.5])
            if spec.choices is not None:
                unseen = np.setdiff1d(spec.index(sample), spec.index(values))
                if spec.ordered:
                    seen = spec.index(values)
                    unseen = unseen[(unseen < seen.min()) | (unseen > seen.max())]
                count = len(spec.choices)
                gaps += [(column, k / count - 1e-12, (k + 1) / count + 1e-12) for k in unseen]
                continue
            reach = np.ptp(values) / len(values)
            low, high = values.min() - reach, values.max() + reach
            old_low, old_high = before.get(name, (0.0, 1.0))
            if np.mean(sample >= low) ** len(values) < _CHANCE or not reach:
                gaps.append((column, -np.inf, low))
            elif sample.min() < old_low <= values.min() + 1e-9:
                gaps.append((column, -np.inf, old_low - 1e-9))
            if np.mean(sample <= high) ** len(values) < _CHANCE or not reach:
                gaps.append((column, high, np.inf))
            elif sample.max() > old_high >= values.max() - 1e-9:
                gaps.append((column, old_high + 1e-9, np.inf))
        specs = list(space.inputs.values())
        whole = [(column, *_in_whole_steps(specs[column], *ends)) for column, *ends in gaps]
        return cls(np.array(whole, float).reshape(-1, 3))

    def contains(self, points: Array) -> Array:
        inside = np.ones(len(points), bool)
        for column, start, end in self.gaps:
            values = points[:, int(column)]
            inside &= (values <= start) | (values >= end)
        return inside

    def inputs(self, space: Space) -> list[str]:
        return [space.names[column] for column in np.unique(self.gaps[:, 0]).astype(int)]


def _in_whole_steps(spec: Input, start: float, end: float) -> tuple[float, float]:
    """A gap, as it applies to all the coordinates that stand for each integer in it."""
    if not spec.integer:
        return start, end
    low, high = spec.unrounded(np.clip([start, end], 0, 1))
    low, high = spec.to_unit([np.floor(low + 1e-6) + 0.5, np.ceil(high - 1e-6) - 0.5])
    return (start if start <= 0 else low), (end if end >= 1 else high)


def untried_controls(problem: Problem, output: str, runs: Array) -> list[str]:
    """The controls whose effect the runs cannot show at some setting where `output` is observed.

    No run has the setting, and either the control's choices have no order or no run varies it.
    """
    settings = [q.controls for q in problem.observations.quantities if q.output == output]
    space, untried = problem.space, []
    for name, wanted in zip(space.controls, zip(*settings, strict=True), strict=False):
        spec, tried = space.inputs[name], runs[:, space.names.index(name)]
        bridged = (spec.ordered or not spec.choices) and np.ptp(tried) > SAME_SETTING
        if not bridged and (np.abs(tried[:, None] - wanted).min(axis=0) > SAME_SETTING).any():
            untried.append(name)
    return untried
