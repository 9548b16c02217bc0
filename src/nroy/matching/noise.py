"""What a cut makes of a stochastic simulator's own runs."""

import numpy as np
from scipy.special import ndtri, pdtrik

from nroy.arrays import Array
from nroy.emulators.protocol import GroupEmulator
from nroy.problem.replicates import Replicates
from nroy.problem.run_table import RunTable

_BEYOND_3_SD = 0.0027  # on both sides
_FEWEST_REPLICATES = 3  # at a point, for their departures to show a tail
_BY_CHANCE = 0.01  # that any point's run lies so far from its prediction
_OFTEN = 0.1  # the share of a point's replicates that must lie so far


def noise_reach(emulator: GroupEmulator, output: str, level: int, runs: RunTable) -> float:
    """How many times further than 3 sd the noise clearly has the mass that a normal has there.

    It is judged by the replicates in and near the region. `runs` are the emulator's own.
    """
    held, transform = emulator.held_out(output, level, runs.unit), emulator.transform(output)
    y = runs.column(output)
    point = Replicates.of(runs).point
    rows = np.flatnonzero(np.isin(point, point[held.rows if held else []]) & transform.takes(y))
    _, first, point = np.unique(point[rows], return_index=True, return_inverse=True)
    t, counts = transform.forward(y[rows]), np.bincount(point)
    variance = emulator.predict(output, runs.unit[rows[first]], level).stochastic
    usable = (counts >= _FEWEST_REPLICATES) & (variance > 0)
    departures = np.abs(t - (np.bincount(point, t) / counts)[point])[usable[point]]
    errors = departures / np.sqrt(variance * (1 - 1 / counts))[point[usable[point]]]
    # So many may lie beyond 3 sd by luck, and the next must not.
    allowed = int(pdtrik(0.95, _BEYOND_3_SD * len(errors) + 1e-9)) + 1
    return max(1.0, float(np.sort(errors)[-1 - allowed]) / 3) if len(errors) > allowed else 1.0


def contradicted(
    emulator: GroupEmulator, level: int, replicates: Replicates, matches: RunTable, of_mean: bool
) -> Array:
    """Which of the `matches`, which are among the replicates or their means, are not mere luck.

    Such a run is far from its prediction, and is not alone in that among many at its point.
    """
    names = [name for name in emulator.outputs if emulator.reaches(name, level)]
    point = replicates.point[replicates.runs.among(matches.ids)]
    counts = replicates.counts[point]
    limit = -ndtri(_BY_CHANCE / 2 / max(len(replicates.first) * len(names), 1))
    far = _errors(emulator, names, level, matches, counts if of_mean else np.ones(1)) > limit
    return np.asarray(far & (of_mean | (np.bincount(point, far)[point] >= _OFTEN * counts)))


def _errors(
    emulator: GroupEmulator, outputs: list[str], level: int, runs: RunTable, counts: Array
) -> Array:
    """Each run's largest, standardised, in the regime or mode that explains it best.

    Each run is the mean of `counts` replicates.
    """
    worst = np.zeros((len(emulator.regimes), len(runs)))
    for errors, (regime, _) in zip(worst, emulator.regimes, strict=True):
        for name in outputs:
            y, transform = runs.column(name), regime.transform(name)
            one, taken = regime.predict(name, runs.unit, level), transform.takes(y)
            gap = np.where(np.isfinite(y), np.inf, 0.0)
            gap[taken] = np.abs(transform.forward(y[taken]) - one.mean[taken])
            sd = np.sqrt(one.adjusted_variance + one.inactive + one.scatter / counts) + 1e-150
            np.maximum(errors, gap / sd, out=errors)
    return np.asarray(worst.min(axis=0))
