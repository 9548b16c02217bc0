"""A cheap imitation of the signed implausibilities, which proposes where to look next.

It never supplies a value that is shown: every proposal is judged by the emulators themselves.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from nroy.arrays import Array, Rng

_CENTRES, _MOST_FITTED = 160, 3000
_POWERS = (2, 4, 8, 12, 20, 32, 48)


@dataclass(frozen=True, eq=False)
class Guide:
    """g(x) = x B + phi(x) W, with phi_m(x) = exp(-|s x - c_m|^2 / 2).

    It is kept in single precision, which is ample for a proposal.
    """

    stretch: Array
    centres: Array
    slopes: Array
    weights: Array

    @classmethod
    def fit(cls, points: Array, signed: Array, favoured: Array, rng: Rng) -> Self:
        """By least squares, most closely where all is plausible. `favoured` rows give centres."""
        centres = points[rng.permutation(favoured)[: min(_CENTRES, len(points) // 4)]]
        rows = rng.permutation(len(points))[:_MOST_FITTED]
        points, signed = points[rows], signed[rows]
        care = 1 / (2 + np.abs(signed).max(axis=1, keepdims=True))
        stretch = _relevance(points, signed, care)
        stretch /= 1.1 * np.sqrt((centres * stretch).var(axis=0).sum()) + 1e-12
        design = np.column_stack([_bumps(points * stretch, centres * stretch), points, care**0])
        solution = _ridge(design * care, signed * care)
        weights, slopes = solution[: len(centres)], solution[len(centres) : -1]
        parts = stretch, centres * stretch, slopes, weights
        return cls(*(part.astype(np.float32) for part in parts))

    def __call__(self, points: Array) -> Array:
        points = points.astype(np.float32)
        bumps = _bumps(points * self.stretch, self.centres)
        return np.asarray(points @ self.slopes + bumps @ self.weights)

    def _jacobian(self, points: Array) -> Array:
        """Indexed by point, input and implausibility."""
        scaled = points.astype(np.float32) * self.stretch
        bumps = _bumps(scaled, self.centres)
        moments = (self.centres[:, :, None] * self.weights[:, None, :]).reshape(len(bumps.T), -1)
        jacobian = (bumps @ moments).reshape(*scaled.shape, -1)
        jacobian -= scaled[:, :, None] * (bumps @ self.weights)[:, None, :]
        jacobian *= self.stretch[:, None]
        jacobian += self.slopes
        return np.asarray(jacobian)

    def descend(
        self, sources: Array, known: Array, lower: Array, upper: Array
    ) -> tuple[Array, Array]:
        """From each source, a point within bounds that lowers the largest |g|, and that size.

        g is first shifted to equal `known` at the source; where that is NaN, it does not count.
        These are Levenberg-Marquardt steps on the p-norm, as p rises.
        """
        counted = np.isfinite(known)
        offsets = (np.nan_to_num(known) - self(sources)).astype(np.float32)
        points = np.clip(sources, lower, upper)
        values, damping = (self(points) + offsets) * counted, np.full(len(points), 0.005)
        for power in _POWERS:
            jacobian = self._jacobian(points)
            jacobian *= counted[:, None, :]
            step = _step(jacobian, values, power, damping, points, lower, upper)
            moved = np.clip(points + step, lower, upper)
            found, judged = (self(moved) + offsets) * counted, max(power, 12)
            better = _norm(found, judged) < _norm(values, judged)
            points[better], values[better] = moved[better], found[better]
            damping *= np.where(better, 0.3, 1.0 if power < judged else 8.0)
        return points, np.abs(values).max(axis=1)


def _step(
    jacobian: Array,
    values: Array,
    power: int,
    damping: Array,
    points: Array,
    lower: Array,
    upper: Array,
) -> Array:
    """Newton's step for the sum of |g|^p, with the inputs that press on a bound held there."""
    weighted = jacobian * _relative(values)[:, None, :] ** (power - 2)
    gradient = (weighted @ values[:, :, None])[:, :, 0]
    free = np.where(gradient > 0, points > lower, points < upper)
    curvature = (power - 1) * (weighted @ jacobian.transpose(0, 2, 1)).astype(float)
    curvature *= free[:, :, None] & free[:, None, :]
    diagonal = np.einsum("pii->pi", curvature)
    diagonal += damping[:, None] * diagonal.mean(axis=1, keepdims=True) + 1e-9
    return np.asarray(-np.linalg.solve(curvature, (gradient * free)[:, :, None])[:, :, 0])


def _relative(values: Array) -> Array:
    """Sizes as shares of each row's largest, kept clear of underflow in high powers."""
    sizes = np.abs(values)
    return np.asarray(np.maximum(sizes / (sizes.max(axis=1, keepdims=True) + 1e-12), 0.25))


def _norm(values: Array, power: int) -> Array:
    total = (_relative(values) ** power).sum(axis=1)
    return np.asarray(np.abs(values).max(axis=1) * total ** (1 / power))


def _bumps(scaled: Array, centres: Array) -> Array:
    exponents = scaled @ centres.T
    exponents -= (scaled**2).sum(axis=1, keepdims=True) / 2
    exponents -= (centres**2).sum(axis=1) / 2
    return np.asarray(np.exp(exponents.clip(-30, 0, out=exponents), out=exponents))


def _relevance(points: Array, signed: Array, care: Array) -> Array:
    """How much each input matters, from a fit of its first two powers. None is left at zero."""
    centred = points - points.mean(axis=0)
    solution = _ridge(np.column_stack([centred, centred**2, care**0]) * care, signed * care)
    linear, square = np.split(np.linalg.norm(solution[:-1], axis=1), 2)
    size = np.sqrt(linear + square / 2) + 1e-12
    return np.asarray(np.maximum(size / size.max(), 0.1))


def _ridge(design: Array, values: Array) -> Array:
    normal = design.T @ design
    normal[np.diag_indices_from(normal)] += 1e-7 * normal.diagonal().mean()
    return np.asarray(cho_solve(cho_factor(normal), design.T @ values))
