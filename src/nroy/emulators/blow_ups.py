"""Values that no smooth emulator could hold beside the rest: blow-ups, and fill values."""

from collections.abc import Sequence

import numpy as np

from nroy.arrays import Array
from nroy.emulators.transforms import TRANSFORMS

_FEWEST = 6  # ordinary values, beside which another can stand out
# A blow-up departs from the median by so many times what most runs do, and what the next one does.
_TIMES_THE_BULK, _TIMES_THE_NEXT = 300.0, 100.0
_TIMES_THE_LOG_TAIL = 1.5  # the gap, over the way from the median to it, in logs
_NINES = 99, 999, 9999, 99999, 999999, 999.9, 9999.9
_LIMITS = 32767, 32768, 65535, 2.0**31, 3.403e38  # of integers, and of single precision
_CONVENTIONS = 1e20, 1e30, 1e36, 9.97e36, 1e38
_FILLS, _FILL_TOLERANCE = np.array([*_NINES, *_LIMITS, *_CONVENTIONS]), 1e-4
_APART = 5.0  # ranges of the other values by which a usual fill value stands off


def is_usual_fill(values: Array) -> Array:
    """Whether each is a number that programs commonly write for "no result", with either sign."""
    close = np.isclose(np.abs(values)[..., None], _FILLS, rtol=_FILL_TOLERANCE)
    return np.asarray(close.any(axis=-1))


def filled(y: Array) -> Array:
    """Which values, with a column for each output, stand for "no result".

    Such a value lies far beyond all the others, and is either a usual fill or repeats exactly.
    """
    found = np.zeros(y.shape, bool)
    for column in range(y.shape[1]):
        values, counts = np.unique(y[np.isfinite(y[:, column]), column], return_counts=True)
        usual = is_usual_fill(values)
        rest = values[~usual & (counts == 1)]
        if len(rest) >= _FEWEST:
            apart = np.maximum(rest[0] - values, values - rest[-1]) / np.ptp(rest)
            fills = (apart > np.where(usual, _APART, _TIMES_THE_NEXT)) & (values != 0)
            found[:, column] = np.isin(y[:, column], values[fills])
    return found


def blown_up(y: Array, level: Array, transforms: Sequence[str]) -> Array:
    """Which values, with a column for each output, lie beyond a wide gap from their level's.

    The gap tells a blow-up from a long tail, and at most a tenth of the runs can lie beyond it. It
    is judged on the emulated scale. Where that is yet to be learned, it must be wide in logs too.
    """
    blown = np.zeros(y.shape, bool)
    for column, transform in enumerate(transforms):
        for k in np.unique(level):
            rows = np.flatnonzero(np.isfinite(y[:, column]) & (level == k))
            if len(rows) >= _FEWEST:
                values = TRANSFORMS[transform].forward(y[rows, column])
                departure = np.abs(values - np.median(values))
                threshold = _threshold(np.sort(departure), transform == "auto")
                blown[rows, column] = departure >= threshold
    return blown


def _threshold(departures: Array, in_logs_too: bool) -> float:
    first = len(departures) - max(1, len(departures) // 10)
    bulk = departures[3 * first // 4]
    # In a small sample a long tail has wide gaps of its own.
    gap = _TIMES_THE_NEXT * max(1.0, 30 / len(departures)) ** 2
    for place in range(first, len(departures)) if bulk > 0 else ():
        before, value = departures[place - 1 : place + 1]
        if value <= max(_TIMES_THE_BULK * bulk, gap * before):
            continue
        logs = np.log(np.maximum(departures[: place + 1], departures[place // 2] + 1e-300))
        wide = not in_logs_too or logs[-1] - logs[-2] > _TIMES_THE_LOG_TAIL * (logs[-2] - logs[0])
        if wide:
            return float(value)
    return np.inf
