"""The outputs whose emulators a design is to improve."""

import numpy as np
from scipy.special import ndtr

from nroy.arrays import Array
from nroy.design.allocation import REFERENCES, Aim
from nroy.emulators.separate import TYPICAL, SeparateEmulators
from nroy.matching.budget import variance_budget
from nroy.matching.cut import Cut
from nroy.matching.history import History

_MOST_AIMS = 12  # each needs a covariance matrix over all the candidates
_EXPLORED = 0.9  # the share of the region that runs must have reached, for its emulators to guide
_NEGLIGIBLE = 1e-6  # of a typical output's variance


def aims(history: History, unit: Array) -> tuple[list[Aim], Array | float]:
    """The outputs whose emulators hold the cut back most, and a stand-in for any with none.

    The emulators are those of one regime. The second result is its chance at each row of `unit`.
    """
    references = unit[:REFERENCES]
    problem, points = history.problem, references[:, history.problem.space.free_columns]
    prior = SeparateEmulators.before_any_run(problem, references)
    typical = Aim(prior, TYPICAL, _NEGLIGIBLE, fitted=False)
    if not history.waves or is_unexplored(history, points):
        return [typical], 1.0
    finest = history.region.cuts[-1]
    cut = finest.main_branch(points)
    chance = ndtr(finest.emulator.regime_scores(unit)[finest.branches.index(cut)])
    rests = _rests(cut, points) if len(cut.target) else _own_variances(cut, references)
    ranked = [
        Aim(cut.emulator, name, rest)
        for name, rest in rests.items()
        if not cut.emulator.is_constant(name)
    ][:_MOST_AIMS]
    lacking = not ranked or set(problem.observations.outputs) - set(rests)
    return [*ranked, typical] if lacking else ranked, chance


def is_unexplored(history: History, points: Array) -> bool:
    """Whether many of these points of the region lie where no run has reached."""
    return bool(history.region.cuts[0].explored.contains(points).mean() < _EXPLORED)


def _rests(cut: Cut, points: Array) -> dict[str, float]:
    """By output, the neediest first: what no run can remove, on the emulated scale."""
    budget, observations = variance_budget(cut, points), cut.target.observations
    rests: dict[str, float] = {}
    for row in np.argsort(-budget.removable, kind="stable").tolist():
        for column in cut.target.columns[row]:
            output, transform = cut.quantities[column].output, cut.transforms[column]
            sd = np.sqrt(budget.rest[row]) / abs(observations.incidence[row, column])
            value = np.median(transform.backward(cut.mean(column, points)), keepdims=True)
            if len(cut.target.columns[row]) == 1:
                aimed = np.abs(cut.target.nearest(row, value)) + sd
                value = aimed if transform.takes(aimed).all() else value
            slope = float(transform.slope(value)[0]) / cut.variance(column).factor
            rests.setdefault(output, max(float(min(sd * slope, 1e100)) ** 2, 1e-300))
    return rests


def _own_variances(cut: Cut, references: Array) -> dict[str, float]:
    """With nothing observed, every output counts alike."""
    valid = (name for name in cut.emulator.outputs if name not in cut.set_aside)
    predictions = {name: cut.emulator.predict(name, references, cut.level) for name in valid}
    return {name: float(one.variance.mean()) + 1e-300 for name, one in predictions.items()}
