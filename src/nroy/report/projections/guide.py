"""A cheap imitation of the signed implausibilities, which proposes where to look next.

It never supplies a value that is shown: every proposal is judged by the emulators themselves.
"""

from dataclasses import dataclass
from functools import cached_property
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

    def _at(self, points: Array) -> tuple[Array, Array]:
        """g, and phi."""
        points = points.astype(np.float32)
        bumps = _bumps(points * self.stretch, self.centres)
        return points @ self.slopes + bumps @ self.weights, bumps

    @cached_property
    def _moments(self) -> Array:
        """s c_m W_m, with a row for each m."""
        moments = (self.stretch * self.centres)[:, :, None] * self.weights[:, None, :]
        return np.asarray(moments.reshape(len(self.centres), -1))

    def _jacobian(self, points: Array, bumps: Array) -> Array:
        """Indexed by point, input and implausibility."""
        jacobian = (bumps @ self._moments).reshape(*points.shape, -1)
        pulls = points.astype(np.float32) * self.stretch**2
        jacobian -= pulls[:, :, None] * (bumps @ self.weights)[:, None, :]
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
        offsets = (np.nan_to_num(known) - self._at(sources)[0]).astype(np.float32)
        points = np.clip(sources, lower, upper)
        values, bumps = self._at(points)
        values, damping = (values + offsets) * counted, np.full(len(points), 0.005)
        for power in _POWERS:
            jacobian = self._jacobian(points, bumps)
            jacobian *= counted[:, None, :]
            step = _step(jacobian, values, power, damping, points, lower, upper)
            moved = np.clip(points + step, lower, upper)
            found, there = self._at(moved)
            found, judged = (found + offsets) * counted, max(power, 12)
            better = _norm(found, judged) < _norm(values, judged)
            points[better], values[better] = moved[better], found[better]
            bumps[better] = there[better]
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
    weighted = jacobian * _relative(values)[1][:, None, :] ** (power - 2)
    gradient = (weighted @ values[:, :, None])[:, :, 0]
    free = np.where(gradient > 0, points > lower, points < upper)
    curvature = (power - 1) * (weighted @ jacobian.transpose(0, 2, 1)).astype(float)
    curvature *= free[:, :, None] & free[:, None, :]
    diagonal = np.einsum("pii->pi", curvature)
    diagonal += damping[:, None] * diagonal.mean(axis=1, keepdims=True) + 1e-9
    return np.asarray(-np.linalg.solve(curvature, (gradient * free)[:, :, None])[:, :, 0])


def _relative(values: Array) -> tuple[Array, Array]:
    """Each row's largest size, and all as shares of it, kept clear of underflow in high powers."""
    sizes = np.abs(values)
    largest = sizes.max(axis=1)
    return largest, np.maximum(sizes / (largest[:, None] + 1e-12), 0.25)


def _norm(values: Array, power: int) -> Array:
    largest, shares = _relative(values)
    return np.asarray(largest * (shares**power).sum(axis=1) ** (1 / power))


def _bumps(scaled: Array, centres: Array) -> Array:
    """One product gives x.c - |x|^2 / 2 - |c|^2 / 2, which is quicker than three passes."""
    left, right = (-np.einsum("pi,pi->p", x, x) / 2 for x in (scaled, centres))
    exponents = (
        np.column_stack([scaled, left, np.ones_like(left)])
        @ np.column_stack([centres, np.ones_like(right), right]).T
    )
    return np.asarray(np.exp(np.maximum(exponents, -30, out=exponents), out=exponents))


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
