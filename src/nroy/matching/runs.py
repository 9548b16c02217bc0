"""Whether a run itself meets the observations: evidence that needs no emulator."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nroy.arrays import Array
from nroy.matching.rules import USUAL_CUTOFF, Rules
from nroy.matching.target import Target
from nroy.problem.inputs import Space
from nroy.problem.replicates import Replicates
from nroy.problem.run_table import RunTable
from nroy.problem.statement import Problem


@dataclass(frozen=True, eq=False)
class Compared:
    """The runs at one setting of the controls, against the observations that were made there."""

    runs: RunTable
    observations: tuple[str, ...]
    excess: Array  # over the cutoffs; infinite for a run that lacks an output

    @property
    def matching(self) -> RunTable:
        return self.runs[self.excess <= 0]


def compared_runs(runs: RunTable, problem: Problem) -> RunTable:
    """The runs themselves or, if the simulator's mean is compared, their replicates' means."""
    return Replicates.of(runs).means() if problem.compares_mean else runs


def compare(runs: RunTable, target: Target, rules: Rules, space: Space) -> Iterator[Compared]:
    """A run matches if it meets every observation, and passes any joint rule as well.

    A run that has been made has no noise left to allow for.
    """
    controls = np.delete(runs.unit, space.free_columns, axis=1)
    quantities = target.observations.quantities
    rules = Rules({"maximum": USUAL_CUTOFF} | rules.cutoffs)
    for setting in dict.fromkeys(quantity.controls for quantity in quantities):
        elsewhere = np.array([quantity.controls != setting for quantity in quantities])
        here = target.only(np.flatnonzero(~target.observations.incidence[:, elsewhere].any(axis=1)))
        if len(here):
            made = runs[np.flatnonzero(np.isclose(controls, setting).all(axis=1))]
            yield Compared(made, here.observations.names, _excess(made, here, rules))


def _excess(runs: RunTable, target: Target, rules: Rules) -> Array:
    y = np.array([runs.column(quantity.output) for quantity in target.observations.quantities])
    complete, excess = np.isfinite(y).all(axis=0), np.full(len(runs), np.inf)
    signed, form = target.standardised_runs(y[:, complete]), None
    if "multivariate" in rules.cutoffs:
        form = target.multivariate(signed, np.zeros((len(y), complete.sum())), np.eye(len(y)))
    excess[complete] = rules.excess(np.abs(signed), form)
    return excess
