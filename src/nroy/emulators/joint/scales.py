"""One scale for all the points of a curve or a field."""

from collections.abc import Sequence

import numpy as np

from nroy.arrays import Array, Map, evenly
from nroy.emulators.gp.fitting import Training
from nroy.emulators.gp.scales import nearly_log, plain
from nroy.emulators.joint.fitting import fit_joint
from nroy.emulators.transforms import ASINH, LOG, NONE, SQRT, Transform

_STRENGTH = {NONE: 0, SQRT: 1, ASINH: 2, LOG: 3}
_SAMPLED = 1000  # cells, that choose a scale
_CLEARLY = 0.01  # in log density for each value: the gain for which the user's own units are left


def common_scale(learned: Sequence[Transform], must_take: Array) -> Transform:
    """The middle one of the scales that some points have learned, or else the next milder."""
    must_take = must_take[np.isfinite(must_take)]
    ranked = sorted(learned, key=lambda one: (_STRENGTH[one.kind], -one.unit))
    for scale in reversed(ranked[: (len(ranked) + 1) // 2]):
        if scale.kind != NONE and scale.takes(must_take).all():
            return scale
        if scale.kind == LOG:
            return nearly_log(must_take)
    return plain(must_take)


def learned_scale(training: Training, y: Array, mapper: Map) -> Transform:
    """The scale on which a joint model of some cells best predicts whole runs left out.

    Scales are compared by density in the user's units, in cells that are never zero.
    """
    must_take, y = y[np.isfinite(y)], y[:, (y != 0).all(axis=0)]
    if not y.size:
        return plain(must_take)
    y = y[:, evenly(y.shape[1], _SAMPLED)]
    small = float(np.quantile(np.nanmedian(np.abs(y), axis=0), 0.01))

    def density(scale: Transform) -> float:
        found = []
        for test in fit_joint(training, *transformed(scale, y, None), mapper)[1].values():
            known = np.isfinite(test.errors)
            squares, variance = test.errors[known] ** 2, test.variance[known]
            tails = 2.5 * np.log1p(squares / variance / 2)  # of a t with 4 degrees
            found.append(np.log(scale.slope(y[test.rows][known]) / np.sqrt(variance)) - tails)
        return float(np.concatenate(found).mean())

    best = plain(must_take)
    most = density(best) + _CLEARLY
    for scale in (
        Transform(SQRT),
        Transform(LOG) if must_take.min() > 0 else Transform(ASINH, small),
    ):
        if scale.takes(must_take).all() and (found := density(scale)) > most:
            best, most = scale._replace(learned=True), found
    return best


def transformed(scale: Transform, y: Array, sd: Array | None) -> tuple[Array, Array | None]:
    """The values and their stated variances on that scale."""
    known, values = np.isfinite(y), np.full(y.shape, np.nan)
    values[known] = scale.forward(y[known])
    if sd is None or not np.isfinite(sd[known]).any():
        return values, None
    variances = np.full(y.shape, np.nan)
    variances[known] = (sd[known] * scale.slope(y[known])) ** 2
    return values, variances
