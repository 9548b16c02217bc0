"""A run that meets the observations is never ruled out, whatever an emulator says.

A noisy run may meet them by luck, so it must also contradict the emulator.
"""

import numpy as np

from nroy.arrays import Array
from nroy.errors import listing
from nroy.matching.cut import Cut
from nroy.matching.noise import contradicted
from nroy.matching.runs import compare
from nroy.matching.target import Target
from nroy.problem.replicates import Replicates, is_noisy
from nroy.problem.run_table import RunTable
from nroy.problem.statement import Problem

_ROOM = 1.25  # beyond the least widening that lets a matching run back in
_FACTORS = 1.1 ** np.arange(1, 150)  # that are tried: up to about a million
_AT_FAULT = 2.0  # the implausibility at which an output is blamed, under the multivariate rule


def readmitting(
    cut: Cut, runs: RunTable, target: Target, problem: Problem
) -> tuple[Cut, list[str]]:
    """The cut, widened until it keeps every such run, and a note on each widening.

    `target` has all the observations. A run is held only to those made at its own controls.
    Where the simulator's mean is compared, the mean of its replicates stands for it.
    """
    space, notes = cut.space, []
    inside = space.free.box.contains(runs.unit[:, space.free_columns])
    replicates = Replicates.of(runs[inside & (runs.level == cut.level)])
    of_mean, noisy = problem.compares_mean, is_noisy(runs, problem)
    judged = replicates.means() if of_mean else replicates.runs
    for compared in compare(judged, target, cut.rules, space):
        names, matches = cut.target.observations.names, compared.matching
        own = cut.only(row for row, name in enumerate(names) if name in compared.observations)
        if noisy and len(matches):
            matches = matches[contradicted(cut.emulator, cut.level, replicates, matches, of_mean)]
        points = matches.unit[:, space.free_columns]
        if len(points) and (lost := own.assess(points).excess > 0).any():
            factors = _widening(own, points[lost])
            cut, largest = cut.widened(factors), max(factors.values())
            how = "released" if np.isinf(largest) else f"widened {largest:.2g} times"
            notes.append(
                f"The emulator of {listing(factors)} was {how}: it ruled out "
                f"{listing(matches.ids[lost])}, which met every observation."
            )
    return cut, notes


def _widening(cut: Cut, points: Array) -> dict[str, float]:
    """The widening, of the outputs at fault if that is enough, at which all the points pass."""
    predictions = cut.predictions(points)
    worst = cut.assess_predictions(points, predictions).implausibilities.max(axis=1)
    limit = min(cut.rules.ranked(0).values(), default=_AT_FAULT)
    at_fault = np.flatnonzero(worst > limit).tolist()
    blamed = {name for row in at_fault for name in cut.target.observations.outputs_of(row)}
    for outputs in (sorted(blamed), list(cut.variances[0])):
        for factor in _FACTORS:
            widened = cut.widened(dict.fromkeys(outputs, factor))
            if (widened.assess_predictions(points, predictions).excess <= 0).all():
                return dict.fromkeys(outputs, float(factor * _ROOM))
    return dict.fromkeys(cut.variances[0], np.inf)
