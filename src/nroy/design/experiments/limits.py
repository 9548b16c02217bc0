"""Each measurement's range beside its errors, and which error holds an experiment back."""

from collections.abc import Sequence

import numpy as np

from nroy.arrays import Array
from nroy.design.experiments.measurements import Measurements

_GAIN = 0.05  # in the share ruled out
_RATIO = 1.5  # of the share left now to the share that exact emulators would leave


def ranges(now: Measurements, exact: Measurements) -> dict[str, Array]:
    """Quantiles of the emulated value over the region, and root mean square errors."""
    q05, q50, q95 = np.quantile(now.view.centre, [0.05, 0.5, 0.95], axis=1)
    return {
        "q05": q05,
        "q50": q50,
        "q95": q95,
        "emulator_sd": _root_mean_square(exact.view.centre - now.view.centre),
        "noise_sd": _root_mean_square(exact.run - exact.view.centre),
        "discrepancy_sd": now.discrepancy.sd,
    }


def _root_mean_square(values: Array) -> Array:
    return np.asarray(np.sqrt(np.mean(values**2, axis=1)))


def emulator_limits(reduction: Array, potential: Array) -> Array:
    """Whether more runs would add 0.05 to the reduction, or remove a third of what it leaves."""
    return np.asarray((potential - reduction > _GAIN) | (1 - reduction > _RATIO * (1 - potential)))


def largest_error(exact: Measurements, groups: Sequence[Sequence[int]]) -> Array:
    """Of those that no run can remove. A group's rows count by their spread over their errors."""
    noise = _root_mean_square(exact.run - exact.view.centre)
    variances = np.array([exact.error.sd, exact.discrepancy.sd, noise]) ** 2
    total, spread = np.maximum(variances.sum(axis=0), 1e-300), exact.view.centre.var(axis=1)
    weighted = variances / total * (1e-9 + spread / (spread + total))
    sources = np.array(["measurement", "discrepancy", "noise"], object)
    return sources[[weighted[:, rows].sum(axis=1).argmax() for rows in groups]]
