"""Sharp changes at an end of an input's range, such as vegetation that dies beyond a threshold.

One correlation length cannot serve both such an edge and the rest of the range, so an edge that
the runs clearly show becomes a column of its own, exp(rate (x - end)).
"""

import numpy as np

from nroy.arrays import Array

_WIDTHS = (0.04, 0.08, 0.16)  # as shares of the runs' range
_MOST_EDGES, _SPARE_RUNS = 4, 15
_SIGNIFICANT = 16.0  # the F statistic
_WORTHWHILE = 0.01  # of the output's variance


def edge_columns(x: Array, edges: Array) -> Array:
    """`edges` has rows of column, end and rate. Beyond the end, the growth is only linear."""
    beyond = (x[:, edges[:, 0].astype(int)] - edges[:, 1]) * edges[:, 2]
    return np.asarray(np.exp(np.minimum(beyond, 0)) + np.maximum(beyond, 0))


def find_edges(x: Array, y: Array) -> Array:
    """By forward selection, on top of a quadratic in each input. Each must beat a cubic."""
    varied = [c for c in range(x.shape[1]) if len(np.unique(x[:, c])) >= _SPARE_RUNS]
    low, high = x.min(axis=0), x.max(axis=0)
    candidates = np.array(
        [
            (c, end[c], sign / (width * (high[c] - low[c])))
            for c in varied
            for end, sign in ((low, -1), (high, 1))
            for width in _WIDTHS
        ]
    ).reshape(-1, 3)
    spare = len(y) - 1 - x.shape[1] - len(varied)
    if spare < _SPARE_RUNS or not varied:
        return candidates[:0]

    centred = (x - x.mean(axis=0)) / np.where(high > low, high - low, 1.0)
    known = np.column_stack([np.ones(len(y)), centred, centred[:, varied] ** 2])
    cubics = centred[:, candidates[:, 0].astype(int)] ** 3
    columns = np.column_stack([edge_columns(x, candidates), cubics, y - y.mean()])
    worthwhile = _WORTHWHILE * len(y) * y.var()
    columns -= known @ np.linalg.lstsq(known, columns)[0]
    chosen: list[int] = []
    while len(chosen) < _MOST_EDGES:
        left, rivals = columns[:, -1], columns[:, :-1]
        gains, smooth = ((left @ rivals) ** 2 / ((rivals**2).sum(axis=0) + 1e-12)).reshape(2, -1)
        clear = gains * spare > _SIGNIFICANT * (left @ left - gains)
        clear &= (gains > worthwhile) & (gains > smooth)
        clear &= ~np.isin(candidates[:, 0], candidates[chosen, 0])
        if not clear.any():
            break
        chosen.append(int((gains * clear).argmax()))
        taken = columns[:, chosen[-1]].copy()
        columns -= np.outer(taken, taken @ columns) / (taken @ taken)
    return candidates[chosen]
