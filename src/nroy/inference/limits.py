"""The range of each output, which no forecast leaves."""

import numpy as np

from nroy.emulators.transforms import TRANSFORMS
from nroy.matching.history import History
from nroy.problem.observations import Observations

_FEWEST_RUNS = 8  # from which to tell that an output stops at zero
_CROWDED = 0.25  # of the runs, in the lowest tenth of the way from 0 to the largest


def output_limits(history: History) -> dict[str, tuple[float, float]]:
    """As stated; or else as a transform, a count or the runs imply; or else none."""
    problem, kinds, limits = history.problem, _error_kinds(history.problem.observations), {}
    for name, spec in problem.outputs.items():
        bounded = kinds.get(name, set()) - {"student"}
        positive = bool(bounded) or TRANSFORMS[spec.transform].needs != "finite"
        least = 0.0 if positive or _stops_at_zero(history, name) else -np.inf
        most = 1.0 if spec.transform == "logit" or "binomial" in bounded else np.inf
        limits[name] = (
            least if spec.min is None else spec.min,
            most if spec.max is None else spec.max,
        )
    return limits


def _error_kinds(observations: Observations) -> dict[str, set[str]]:
    """By output, the distributions of its own observations that are not normal."""
    kinds: dict[str, set[str]] = {}
    for row, result in observations.not_normal.items():
        names, weight = observations.outputs_of(row), observations.incidence[row].sum()
        kind = result.distribution.kind
        if kind == "binomial" and weight != 1:
            kind = "poisson"  # a multiple of a share is positive, but need not end at 1
        if len(names) == 1 and weight > 0:
            kinds.setdefault(names[0], set()).add(kind)
    return kinds


def _stops_at_zero(history: History, output: str) -> bool:
    """Whether nothing is negative, and the runs are counts, crowd towards 0, or suit logarithms.

    An output that merely happens to be positive may yet be negative in the real system.
    """
    y = history.runs.column(output)
    y, seen = y[np.isfinite(y)], history.problem.observations.direct_centres.get(output, ())
    if len(y) < _FEWEST_RUNS or min([y.min(), *seen]) < 0:
        return False
    emulators = (regime for cut in history.region.cuts for regime, _ in cut.emulator.regimes)
    return bool(
        not (y % 1).any()
        or np.mean(y <= y.max() / 10) >= _CROWDED
        or any(output in one.outputs and one.transform(output).learned for one in emulators)
    )
