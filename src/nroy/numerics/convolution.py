"""A measurement with a known error, of a value mu ~ Normal(m, s^2).

The chance of a result as large as the one seen rises with mu, so it is P(G <= mu) for some variable
G. A `table` gives G at each of the normal `scores` u. With mu = m + s e, all the work is then in
the plane of two standard normals, u and e, where G = mu is a rising curve.
"""

import math

import numpy as np

from nroy.arrays import Array
from nroy.numerics.compiling import compiled

LOGNORMAL, STUDENT, POISSON, NEGATIVE_BINOMIAL, BINOMIAL = range(5)
FAR = 7.5
"""In sds. Beyond it, the distance to the curve stands for the tail's normal score."""

_STEP, _STEPS = 0.75, 12  # of the trapezoid rule along the curve, and their number on each side
_REACH = 6  # in sds, of the likelihood's quadrature
_LEAST, _VAST = 1e-100, 1e100
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(5)


@compiled
def tails(scores: Array, table: Array, mean: Array, sd: Array) -> Array:
    """Rows of the distance to the curve, and of P(G <= mu), for means below the median of G.

    The integral runs along the diagonal u + e. The curve crosses that at under 45 degrees, so the
    integrand is smooth whichever of the two errors is the larger.
    """
    found = np.zeros((2, len(mean)))
    for i in range(len(mean)):
        m, s = mean[i], sd[i]
        u, e = _nearest(scores, table, m, s)
        found[0, i], k = math.hypot(u, e), 0
        for step in range(-_STEPS, _STEPS + 1 if found[0, i] < FAR else -_STEPS):
            along = step * _STEP * math.sqrt(2)
            level = m + s * along
            while k < len(table) - 2 and table[k + 1] + s * scores[k + 1] < level:
                k += 1
            slope = (table[k + 1] - table[k]) / (scores[k + 1] - scores[k])
            u = scores[k] + (level - table[k] - s * scores[k]) / max(slope + s, _LEAST)
            found[1, i] += math.exp(-(along**2) / 4) * math.erfc(along / 2 - u)
    found[1] *= _STEP / math.sqrt(8 * math.pi)
    return found


@compiled
def _nearest(scores: Array, table: Array, m: float, s: float) -> tuple[float, float]:
    """The u and e of the curve's nearest point to the origin. The table's ends run on straight."""
    middle = len(table) // 2
    side = 1 if m > table[middle] else -1
    k, best, best_u, best_e = middle, 4 * _VAST**2, 0.0, 0.0
    while 0 < k < len(table) - 1 and scores[k] ** 2 < best:
        start, end = scores[k], scores[k + side]
        slope = (table[k + side] - table[k]) / (end - start)
        gap, size = m - table[k] + slope * start, max(math.hypot(slope, s), _LEAST)
        u, e = gap / size * (slope / size), -gap / size * (s / size)
        k += side
        if side * (u - start) < 0 or (side * (u - end) > 0 and 0 < k < len(table) - 1) or not slope:
            u = start if side * (u - start) < 0 else end
            e = (slope * u - gap) / max(s, _LEAST)
        u, e = max(min(u, _VAST), -_VAST), max(min(e, _VAST), -_VAST)
        if u * u + e * e < best:
            best, best_u, best_e = u * u + e * e, u, e
    return best_u, best_e


@compiled
def log_kernel(kind: int, z: float, sd: float, shape: float, mu: float) -> float:
    """The log density of the result z given mu, less its largest value.

    It stays finite where the result is impossible, and falls on, so that a search finds the way.
    """
    if kind == STUDENT:
        return -(shape + 1) / 2 * math.log1p(min(abs(z - mu) / sd, _VAST) ** 2 / shape)
    if kind == BINOMIAL:
        return shape * (_log_ratio(z, mu) + _log_ratio(1 - z, 1 - mu) if 0 < z < 1 else _all(z, mu))
    if kind == LOGNORMAL:
        return -((_log_ratio(z, mu) / z / sd) ** 2) / 2
    rate = max(mu, 0.0)
    if kind == POISSON:
        return _log_ratio(z, mu) + z - rate
    return _log_ratio(z, mu) - (z + shape) * math.log1p((rate - z) / (shape + z))


@compiled
def _log_ratio(z: float, mu: float) -> float:
    """z log(mu / z), which runs on straight once mu is next to nothing."""
    if z == 0:
        return 0.0
    least = 1e-30 * z
    return z * (math.log(max(mu, least) / z) + max(min(mu / least - 1, 0.0), -1e60))


@compiled
def _all(z: float, mu: float) -> float:
    """For a share z of 0 or 1."""
    return _log_ratio(1.0, min(mu if z else 1 - mu, 1.0))


@compiled
def log_kernels(kind: int, z: float, sd: float, shape: float, mu: Array) -> Array:
    return np.array([log_kernel(kind, z, sd, shape, one) for one in mu])


@compiled
def tilted(
    law: tuple[int, float, float, float], scores: Array, table: Array, mean: Array, sd: Array
) -> Array:
    """Rows of log E[exp(log_kernel)], and of the mean and variance of e given the result."""
    kind, z, scale, shape = law
    found = np.empty((3, len(mean)))
    for i in range(len(mean)):
        m, s = mean[i], max(sd[i], _LEAST)
        u, e = _nearest(scores, table, m, s)
        flat = (kind >= POISSON and z == 0 and m < 0) or (kind == BINOMIAL and z == 1 and m > 1)
        width = np.interp(u + 0.5, scores, table) - np.interp(u - 0.5, scores, table)
        if s * (1 + abs(u)) < 0.2 * width:
            nodes, logs = _NODES.copy(), np.log(_WEIGHTS)
        else:
            nodes, logs = _rule(scores, table, m, s, u, 0.0 if flat else e)
        for j in range(len(nodes)):
            logs[j] += log_kernel(kind, z, scale, shape, m + s * nodes[j])
        weights = np.exp(logs - logs.max())
        total = weights.sum()
        centre = (weights * nodes).sum() / total
        found[0, i] = logs.max() + math.log(total / math.sqrt(2 * math.pi))
        found[1, i], found[2, i] = centre, (weights * (nodes - centre) ** 2).sum() / total
    return found


@compiled
def _rule(
    scores: Array, table: Array, m: float, s: float, u: float, e: float
) -> tuple[Array, Array]:
    """Nodes in e and their log weights: two to each stretch in which neither u nor e moves by 1."""
    e = max(min(e, 1e9), -1e9)
    own, others = _about(e), (np.interp(_about(max(min(u, 1e9), -1e9)), scores, table) - m) / s
    knots = np.unique(np.append(own, others[(others > own[0]) & (others < own[-1])]))
    middles, halves = (knots[1:] + knots[:-1]) / 2, (knots[1:] - knots[:-1]) / 2
    nodes = np.append(middles - halves / math.sqrt(3), middles + halves / math.sqrt(3))
    return nodes, np.log(np.append(halves, halves)) - nodes**2 / 2


@compiled
def _about(centre: float) -> Array:
    """Whole numbers around it, and around zero if that is near: long tails put a mode at each."""
    other = 0.0 if abs(centre) < FAR else centre
    first, last = math.floor(min(centre, other)), math.ceil(max(centre, other))
    return np.arange(first - _REACH, last + _REACH + 1) * 1.0
