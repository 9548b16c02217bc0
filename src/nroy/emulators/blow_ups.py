"""Runs that have blown up: so far from the rest that no smooth emulator could hold both."""

import numpy as np

from nroy.arrays import Array

_TIMES_THE_BULK, _TIMES_THE_NEXT, _FEWEST = 300.0, 100.0, 6


def blown_up(y: Array, level: Array) -> Array:
    """Which values, with a column for each output, lie beyond a wide gap from their level's.

    The gap tells a blow-up from a long tail, and at most a tenth of the runs can lie beyond it.
    """
    blown = np.zeros(y.shape, bool)
    for column in range(y.shape[1]):
        for k in np.unique(level):
            rows = np.flatnonzero(np.isfinite(y[:, column]) & (level == k))
            if len(rows) >= _FEWEST:
                departure = np.abs(y[rows, column] - np.median(y[rows, column]))
                blown[rows, column] = departure >= _threshold(np.sort(departure))
    return blown


def _threshold(departures: Array) -> float:
    first = len(departures) - max(1, len(departures) // 10)
    bulk = departures[3 * first // 4]
    for before, value in zip(departures[first - 1 :], departures[first:], strict=False):
        # In a small sample a long tail has wide gaps of its own.
        gap = _TIMES_THE_NEXT * max(1.0, 30 / len(departures)) ** 2
        if bulk > 0 and value > max(_TIMES_THE_BULK * bulk, gap * before):
            return float(value)
    return np.inf
