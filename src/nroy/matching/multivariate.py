"""The multivariate implausibility, compiled."""

import numpy as np

from nroy.arrays import Array
from nroy.emulation.compiled import compiled


@compiled
def quadratic_forms(
    standardised: Array, sds: Array, incidence: Array, correlation: Array, fixed: Array
) -> tuple[Array, Array]:
    """r^T V^-1 r and log det V at each point, for V = M S R S M^T + fixed and S = diag(sds).

    A point is a row of `sds` and of `standardised`, which holds r_i / sqrt(V_ii). A direction in
    which V is singular is left out.
    """
    count, size = standardised.shape
    forms, logs = np.zeros(count), np.zeros(count)
    whitened, factor = np.empty(size), np.zeros((size, size))
    for point in range(count):
        weighted = incidence * sds[point]
        variance = np.dot(np.dot(weighted, correlation), weighted.T) + fixed
        for i in range(size):
            pivot = variance[i, i]
            left = standardised[point, i] * np.sqrt(pivot)
            for j in range(i):
                entry = variance[i, j]
                for k in range(j):
                    entry -= factor[i, k] * factor[j, k]
                entry = entry / factor[j, j] if factor[j, j] > 0 else 0.0
                factor[i, j] = entry
                pivot -= entry * entry
                left -= entry * whitened[j]
            factor[i, i], whitened[i] = 0.0, 0.0
            if pivot > 1e-11 * variance[i, i]:
                factor[i, i] = np.sqrt(pivot)
                whitened[i] = left / factor[i, i]
                forms[point] += whitened[i] ** 2
                logs[point] += np.log(pivot)
    return forms, logs
