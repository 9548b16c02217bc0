"""The weighted sums of a field's cells by which runs are compared with its observation.

For patterns P in which the runs vary, and errors of covariance E, the sums P' E^-1 y hold all that
the observation says about where in those patterns it lies. They are linear in the cells, so their
errors follow exactly from E, whatever the patterns leave out. No input is ever ruled out for a part
of the observation that the patterns cannot draw.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from nroy.arrays import Array
from nroy.problem.discrepancy import Discrepancy
from nroy.problem.field_errors import Errors, Grid, ObservedField, Term
from nroy.records import Fields

MOST_SUMS = 16
UNSEEN = "beyond the runs"
"""The component of discrepancy that allows for what the observation has and no run shows."""
_PATTERNS = 32  # the most principal components of the runs
_STEPS = 25  # of conjugate gradients. Any weights are valid, and better ones only keep more.
_PRESENT = 0.8  # the share of the runs that must have a cell, for it to be compared
_INFORMATIVE = 0.05  # the least variance of a sum over the runs, as a share of that of its error
_BLOWN_UP = 1e4  # times the largest value of a typical run
_ENOUGH = 0.5  # of a sum's weight, for a run that lacks the rest to have a value
_PROJECTION = Fields(
    *("cells", "centre", "weights", "patterns", "spread", "observed", "error", "parts"),
    *("aside", "aside_loadings"),
)


@dataclass(frozen=True, eq=False)
class Projection:
    """sums = weights (y[cells] - centre). With the discrepancy, their errors have variance 1."""

    cells: Array
    centre: Array
    weights: Array
    patterns: Array  # the runs' regression on the sums
    spread: Array  # each cell's sd about that
    observed: Array | None
    error: Array  # the covariance of the observed sums
    parts: Mapping[str, tuple[Array, Array]]  # by component: its mean, and a root of its covariance
    # The further sums, which are not emulated, still show a vertical shift: their observed values
    # and variances, and by component how far one sd of it moves them.
    aside: Mapping[str, Array]
    aside_loadings: Mapping[str, Array]

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def unseen(self) -> float:
        """The sd that each sum gains for what the observation has and no run shows."""
        return float(self.parts[UNSEEN][1][0, 0]) if UNSEEN in self.parts else 0.0

    def sums(self, field: Array) -> Array:
        """Of one run. A cell that it lacks is filled from the patterns."""
        apart = field[self.cells] - self.centre
        if not (known := np.isfinite(apart)).all():
            shares = np.abs(self.weights) @ known / np.abs(self.weights).sum(axis=1)
            if shares.min() < _ENOUGH:
                return np.full(len(self), np.nan)
            seen = (self.patterns / self.spread)[:, known].T
            fit = np.linalg.lstsq(seen, (apart / self.spread)[known], rcond=1e-8)[0]
            apart = np.where(known, apart, fit @ self.patterns)
        return np.asarray(self.weights @ apart)

    def to_record(self) -> dict[str, Any]:
        return _PROJECTION.of(self)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        return cls(**_PROJECTION.read(record))


def project(
    name: str,
    grid: Grid,
    runs: Array,
    observed: ObservedField | None,
    statements: Sequence[Discrepancy],
    level: str,
) -> Projection | None:
    """`runs` has a row of cells for each. None if they and the observation share no cell."""
    runs = _without_blow_ups(runs)
    usable = np.isfinite(runs).sum(axis=0) >= max(_PRESENT * len(runs), not observed)
    cells = np.flatnonzero(usable & np.isfinite(observed.value) if observed else usable)
    if not len(cells):
        return None
    runs = runs[:, cells].astype(float)
    z = observed.value[cells] if observed else np.nanmean(runs, axis=0)
    centre = np.nanmean(runs, axis=0) if len(runs) else z
    apart = np.nan_to_num(runs - centre)
    variance = np.mean(apart**2, axis=0) if len(runs) else np.zeros(len(cells))
    floor = 1e-10 * variance.mean() + 1e-20 * np.mean(centre**2) + 1e-200
    # With nothing observed, a small error that is the same in every cell gives plain components.
    noise = observed.sd[cells] ** 2 if observed else np.full(len(z), 1e-4 * variance.sum())

    def errors(size: Array) -> Errors:
        applying = (one for one in statements if observed and one.applies_at(level))
        return Errors(noise + floor, [Term.of(one, name, grid, cells, size) for one in applying])

    # Weights that followed the observed values would follow their noise too, and bias every sum.
    guide, actual = errors(np.sqrt(centre**2 + variance)), errors(z)
    patterns = _patterns(apart, np.sqrt(guide.diagonal))
    shifts = [term for term in actual.terms if term.statement.kind == "vertical"]
    shapes = [
        term.sd / np.linalg.norm(term.sd / np.sqrt(guide.diagonal))
        for term in shifts
        if term.sd.any()
    ]
    weights = guide.solve(np.vstack([patterns, *shapes]), _STEPS)
    # Recombine the sums so that their errors are uncorrelated, with variance 1.
    spectrum, vectors = np.linalg.eigh(weights @ actual.times(weights).T)
    kept = spectrum > 1e-12 * spectrum[-1]
    weights = (vectors[:, kept] / np.sqrt(spectrum[kept])).T @ weights
    shifted = z - centre - sum(term.mean for term in actual.terms)
    weights, variances = _in_order(weights, apart)
    count, unseen = int(np.clip((variances > _INFORMATIVE).sum(), 1, MOST_SUMS)), 0.0
    if observed and len(runs) > 2:
        # The misfit of the sums that are left out, beyond twice their sds and a further 3.
        trailing = np.sum((weights[count:] @ shifted) ** 2) - 4 * np.sum(1 + variances[count:]) - 9
        widest = errors(np.maximum(np.abs(z), np.sqrt(centre**2 + variance)))
        excess = max(trailing, 0.0) + _outside(shifted, patterns, weights, widest)
        # The simulator may draw that part at inputs that no run is near. It would then move the
        # sums as well, in a way that no emulator foresees, so its size is shared out among them.
        unseen = float(np.sqrt(excess / _PATTERNS))
    others, weights = weights[count:], weights[:count]
    aside = {"observed": others @ shifted, "variance": 1 + variances[count:] + unseen**2}
    loadings = {term.statement.name: others @ term.sd for term in shifts}
    regression = np.linalg.lstsq(apart @ weights.T, apart, rcond=1e-10)[0]
    left = np.mean((apart - apart @ weights.T @ regression) ** 2, axis=0) if len(runs) else variance
    parts = {
        one.name: _moments(Term.of(one, name, grid, cells, z), weights) for one in statements
    } | ({UNSEEN: (np.zeros(len(weights)), unseen * np.eye(len(weights)))} if unseen else {})
    return Projection(
        cells,
        centre,
        weights,
        regression,
        np.sqrt(left + 1e-3 * variance + floor),
        weights @ (z - centre) if observed else None,
        weights * (noise + floor) @ weights.T,
        parts,
        aside,
        loadings,
    )


def _without_blow_ups(runs: Array) -> Array:
    """Such a run would leave no digits for the others. Its sums then show it to be suspect."""
    sizes = np.fmax.reduce(np.abs(runs), axis=1, initial=0.0)
    return runs[sizes <= _BLOWN_UP * np.median(sizes)] if len(runs) and np.median(sizes) else runs


def _patterns(apart: Array, scale: Array) -> Array:
    """The runs' leading components, against each cell's error. Until they differ, a constant."""
    scaled = apart / scale
    spectrum, vectors = np.linalg.eigh(scaled @ scaled.T)
    kept = np.flatnonzero(spectrum > 1e-12 * spectrum.max(initial=0) + 1e-200)[::-1][:_PATTERNS]
    return np.asarray(
        (vectors[:, kept] / np.sqrt(spectrum[kept])).T @ apart if len(kept) else [scale]
    )


def _in_order(weights: Array, apart: Array) -> tuple[Array, Array]:
    """The principal combinations of the sums, and their variances over the runs."""
    sums = apart @ weights.T
    spectrum, vectors = np.linalg.eigh(sums.T @ sums / max(len(sums), 1))
    weights = vectors[:, ::-1].T @ weights
    largest = weights[np.arange(len(weights)), np.abs(weights).argmax(axis=1)]
    return weights * np.sign(largest)[:, None], spectrum[::-1]


def _outside(apart: Array, patterns: Array, weights: Array, errors: Errors) -> float:
    """A lower bound on the chi-squared that no pattern removes, less all that errors explain."""
    scale = np.sqrt(errors.diagonal)
    basis = np.linalg.qr((patterns / scale).T)[0]
    outside = (apart - basis @ (apart / scale @ basis) * scale)[None]
    probe = errors.solve(outside, 2 * _STEPS)
    probe -= np.linalg.lstsq(patterns @ weights.T, patterns @ probe[0], rcond=1e-12)[0] @ weights
    square = np.vdot(probe, outside) ** 2 / (np.vdot(probe, errors.times(probe)) + 1e-300)
    # Less the mean of a chi-squared over all the cells, and four of its sds.
    return float(max(square - len(apart) - 4 * np.sqrt(2 * len(apart)), 0.0))


def _moments(term: Term, weights: Array) -> tuple[Array, Array]:
    if term.statement.kind == "vertical":
        return weights @ term.mean, (weights @ term.sd)[:, None]
    spectrum, vectors = np.linalg.eigh(weights @ term.times(weights).T)
    return weights @ term.mean, vectors * np.sqrt(np.maximum(spectrum, 0))
