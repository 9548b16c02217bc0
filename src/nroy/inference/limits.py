"""The range of each output, which no forecast leaves."""

import numpy as np

from nroy.emulators.transforms import TRANSFORMS
from nroy.matching.history import History

_FEWEST_RUNS = 8
_CROWDED = 0.25  # of the runs, in the lowest tenth of the way from 0 to the largest


def output_limits(history: History) -> dict[str, tuple[float, float]]:
    """As stated; or else as a transform, a count or the runs imply; or else none."""
    problem, observations = history.problem, history.problem.observations
    kinds: dict[str, set[str]] = {}
    for row, result in observations.not_normal.items():
        if (
            len(names := observations.outputs_of(row)) == 1
            and observations.incidence[row].sum() > 0
        ):
            alone = observations.incidence[row].sum() == 1 or result.distribution.kind != "binomial"
            kinds.setdefault(names[0], set()).add(result.distribution.kind if alone else "poisson")
    limits = {}
    for name, spec in problem.outputs.items():
        counted = kinds.get(name, set()) - {"student"}
        positive = bool(counted) or TRANSFORMS[spec.transform].needs != "finite"
        least = 0.0 if positive or _stops_at_zero(history, name) else -np.inf
        most = 1.0 if spec.transform == "logit" or "binomial" in counted else np.inf
        limits[name] = (
            least if spec.min is None else spec.min,
            most if spec.max is None else spec.max,
        )
    return limits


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
