"""How much more discrepancy would let a ruled-out point pass."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from nroy.arrays import Array
from nroy.matching.cut import Cut
from nroy.matching.region import Region

HEADROOM = 0.1
"""In sds. The extra discrepancy leaves this much to spare, so that a region opens, not a point."""


def reconciling_sds(region: Region, point: Array) -> dict[str, float]:
    """Cap the implausibilities, by adding variance, as high as lets the point pass every cut.

    A residual r with implausibility I needs the variance r^2 (1 / cap^2 - 1 / I^2).
    """
    misses = [miss for cut in region.cuts for miss in _misses(cut.main_branch(point), point)]

    def extra(cap: float) -> dict[str, float]:
        variances: dict[str, float] = {}
        for name, residual, implausibility in misses:
            if implausibility > cap:
                variance = residual**2 * (cap**-2 - implausibility**-2)
                variances[name] = max(variances.get(name, 0.0), variance)
        return variances

    low, high = 1e-3, max((miss[2] for miss in misses), default=1.0)
    for _ in range(30):
        cap = float(np.sqrt(low * high))
        cuts = tuple(_with_variance(cut, extra(cap)) for cut in region.cuts)
        passes = replace(region, cuts=cuts).excess(point)[0] <= -HEADROOM
        low, high = (cap, high) if passes else (low, cap)
    return {name: float(np.sqrt(variance)) for name, variance in extra(low).items()}


def _misses(cut: Cut, point: Array) -> list[tuple[str, float, float]]:
    """Each observation's name, residual and implausibility.

    The multivariate rule also sees each one's residual given all the others.
    """
    target, names = cut.target, cut.target.observations.names
    if not cut.rules.cutoffs or not cut.judges(point)[0]:
        return []
    residuals, scales, sds = cut.comparison(point, cut.predictions(point)[0])
    residuals = residuals[:, 0]
    misses = list(zip(names, residuals, np.abs(residuals) / scales[:, 0], strict=True))
    if "multivariate" in cut.rules.cutoffs:
        rows = np.flatnonzero(~target.observations.is_interval)
        weighted = target.observations.incidence[rows] * sds.T
        variance = weighted @ cut.correlation @ weighted.T + target.fixed[np.ix_(rows, rows)]
        given_others = _given_others(residuals[rows], variance)
        misses += zip((names[row] for row in rows), *given_others, strict=True)
    return misses


def _given_others(residuals: Array, variance: Array) -> tuple[Array, Array]:
    """With P the precision, each residual becomes (P r)_i / P_ii, of variance 1 / P_ii."""
    sd = np.sqrt(np.maximum(variance.diagonal(), 1e-300))
    spectrum, vectors = np.linalg.eigh(variance / np.outer(sd, sd))
    root = vectors / np.sqrt(np.maximum(spectrum, 1e-11))
    pull, precision = root @ (root.T @ (residuals / sd)), (root**2).sum(axis=1)
    return sd * pull / precision, np.abs(pull) / np.sqrt(precision)


def _with_variance(cut: Cut, variances: Mapping[str, float]) -> Cut:
    added = np.array([variances.get(name, 0.0) for name in cut.target.observations.names])
    return replace(cut, target=cut.target.with_variance(added))
