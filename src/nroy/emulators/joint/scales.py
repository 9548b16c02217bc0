"""One scale for all the points of a curve or a field."""

from collections.abc import Sequence

import numpy as np

from nroy.arrays import Array
from nroy.emulators.gp.scales import plain
from nroy.emulators.transforms import ASINH, LOG, NONE, SQRT, Transform

_STRENGTH = {NONE: 0, SQRT: 1, ASINH: 2, LOG: 3}


def common_scale(learned: Sequence[Transform], must_take: Array) -> Transform:
    """The middle one of the scales that some points have learned, or else the next milder."""
    must_take = must_take[np.isfinite(must_take)]
    ranked = sorted(learned, key=lambda one: (_STRENGTH[one.kind], -one.unit))
    for scale in reversed(ranked[: (len(ranked) + 1) // 2]):
        if scale.kind != NONE and scale.takes(must_take).all():
            return scale
        if scale.kind == LOG:  # it cannot take a zero, so the nearest thing that can
            sizes = np.abs(must_take[must_take != 0])
            return Transform(ASINH, float(max(sizes.min(), sizes.max() / 1e6)), learned=True)
    return plain(must_take)


def transformed(scale: Transform, y: Array, sd: Array | None) -> tuple[Array, Array | None]:
    """The values and their stated variances on that scale."""
    known, values = np.isfinite(y), np.full(y.shape, np.nan)
    values[known] = scale.forward(y[known])
    if sd is None or not np.isfinite(sd[known]).any():
        return values, None
    variances = np.full(y.shape, np.nan)
    variances[known] = (sd[known] * scale.slope(y[known])) ** 2
    return values, variances
