"""The ANOVA correlation, for an output that is mostly a sum of effects of a few inputs each.

    r = prod_i (1 + o_i g(s_i)) / (1 + o_i),    g(s) = (1 + s / 4)^-4,    s_i = precision_i dx_i^2

Multiplied out, it has a term for every set of inputs, with a variance in proportion to the product
of their odds o_i. So an input can bend the output sharply, and yet hardly interact. Large odds give
nearly the Gaussian correlation. g is as smooth as that, and needs no exponential.
"""

import numpy as np

from nroy.arrays import Array
from nroy.numerics.compiling import compiled


@compiled
def fill_anova(centres: Array, columns: Array, stretch: Array, odds: Array, out: Array) -> None:
    """A row for each centre, as `kernel.as_centres` gives them, and a column for each point."""
    out[:] = 1.0
    for j in range(len(odds)):
        if odds[j] * stretch[j] > 0:
            halved, rest = columns[j] * (stretch[j] / 2), 1 / (1 + odds[j])
            share = odds[j] * rest
            for i in range(len(centres)):
                row, centre = out[i], centres[i, j] / 4
                for b in range(len(row)):
                    root = 1 / (1 + (halved[b] + centre) ** 2)
                    row[b] *= rest + share * (root * root) * (root * root)


@compiled
def anova_traces(stretched: Array, odds: Array, weights: Array) -> tuple[Array, Array]:
    """sum_ab weights_ab d log r_ab, in the log of each precision and of each of the odds.

    `stretched` has a row for each run, and `weights` is symmetric.
    """
    by_precision, by_odds = np.zeros(len(odds)), np.zeros(len(odds))
    for j in range(len(odds)):
        if odds[j] > 0:
            halved, own = stretched[:, j] / 2, odds[j]
            first, second, whole = np.zeros(len(halved)), np.zeros(len(halved)), own / (1 + own)
            for a in range(len(halved)):
                row, centre = weights[a], halved[a]
                for b in range(a):
                    root = 1 / (1 + (halved[b] - centre) ** 2)
                    term = own * (root * root) * (root * root)
                    share = term / (1 + term)
                    first[b] += row[b] * share * (root - 1)
                    second[b] += row[b] * (share - whole)
            by_precision[j], by_odds[j] = 8 * first.sum(), 2 * second.sum()
    return by_precision, by_odds


def anova_decay(squares: Array, odds: Array) -> Array:
    """-dr / ds_i, given each s_i along the last axis."""
    root = 1 / (1 + squares / 4)
    terms = odds * root**4
    correlation = ((1 + terms) / (1 + odds)).prod(axis=-1, keepdims=True)
    return np.asarray(correlation * root * terms / (1 + terms))
