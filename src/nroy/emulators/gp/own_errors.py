"""Errors that each run has worked out from its own value, as the square root of a count is.

A run whose noise went one way then claims a smaller error than one whose noise went the other, so
weighting by those errors biases the emulator, however many runs there are. Each is therefore
replaced by the error that goes with the value which the other runs expect there.
"""

from functools import partial

import numpy as np

from nroy.arrays import Array
from nroy.emulators.gp.pilot import PILOT_RUNS, pilot_errors

_FEWEST_RUNS = 12  # at a level, to show how its errors follow its values
_AS_A_FUNCTION = 0.3  # errors that follow only the output's mean give about 0.75
_FURTHEST = 2.0  # sds by which a run's value is moved towards the expected one, which may be wrong


def expected_variances(x: Array, level: Array, y: Array, stated: Array) -> Array:
    """`y` and its `stated` variances have a row for each run, and a column for each output."""
    found = stated.copy()
    for k in np.unique(level):
        rows = np.flatnonzero(level == k)
        values, sds = y[rows], np.sqrt(stated[rows])
        columns = [j for j in range(y.shape[1]) if _are_own(values[:, j], sds[:, j])]
        if not columns:
            continue
        for j, errors in zip(columns, _errors(x[rows], values[:, columns]).T, strict=True):
            known = np.isfinite(values[:, j] + sds[:, j])
            moved = _moved(values[known, j], sds[known, j], errors[known])
            found[rows[known], j] = moved**2
    return found


def _are_own(y: Array, sd: Array) -> bool:
    """Whether the sds follow the values far more closely than the values' noise would allow."""
    known = np.flatnonzero(np.isfinite(y + sd))
    if len(known) < _FEWEST_RUNS:
        return False
    order = known[np.argsort(y[known], kind="stable")]
    y, sd = y[order], sd[order]
    scatter = np.abs(np.interp(y[1::2], y[::2], sd[::2]) - sd[1::2])[:-1].mean()
    by_noise = np.abs(np.interp(y + sd, y, sd) - np.interp(y - sd, y, sd)).mean() / 2
    return bool(scatter < _AS_A_FUNCTION * by_noise)


def _errors(x: Array, y: Array) -> Array:
    """Each value less what the other runs predict, with the ridge that suits its column."""
    found, parts = np.zeros(y.shape), -(-len(y) // PILOT_RUNS)
    centred, known = np.nan_to_num(y - np.nanmean(y, axis=0)), np.isfinite(y)
    for part in (slice(first, None, parts) for first in range(parts)):
        tried = np.array(list(pilot_errors(x[part], centred[part])))
        best = (tried**2 * known[part]).sum(axis=1).argmin(axis=0)
        found[part] = tried[best, :, np.arange(y.shape[1])].T
    return found


def _moved(y: Array, sd: Array, errors: Array) -> Array:
    """The sds at the expected values. None is 0, as that of a count of 0 is only by luck."""
    order = np.argsort(y)
    sd_at = partial(np.interp, xp=y[order], fp=sd[order])
    reach = _FURTHEST * np.maximum(sd, sd_at(y - errors))
    return np.asarray(np.maximum(sd_at(y - np.clip(errors, -reach, reach)), sd[sd > 0].min()))
