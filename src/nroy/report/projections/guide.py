"""A cheap imitation of the signed implausibilities, which proposes where to look next.

It never supplies a value that is shown: every proposal is judged by the emulators themselves.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from nroy.arrays import Array, Rng
from nroy.report.projections.steps import gradients, norms, stepped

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
        bumps = _bumps(*((x * stretch).astype(np.float32) for x in (points, centres)))
        design = np.column_stack([bumps, points, care**0])
        design *= care
        solution = _ridge(design, signed * care)
        weights, slopes = solution[: len(centres)], solution[len(centres) : -1]
        parts = stretch, centres * stretch, slopes, weights
        return cls(*(np.ascontiguousarray(part, np.float32) for part in parts))

    @cached_property
    def _moments(self) -> Array:
        """A row for each m: W_m, and then W_m s c_m."""
        moments = self.weights[:, :, None] * (self.stretch * self.centres)[:, None, :]
        return np.hstack([self.weights, moments.reshape(len(self.centres), -1)])

    def _sums(self, points: Array) -> tuple[Array, Array]:
        """g, and the sums over m from which its gradient follows."""
        points = points.astype(np.float32)
        sums = _bumps(points * self.stretch, self.centres) @ self._moments
        return points @ self.slopes + sums[:, : self.weights.shape[1]], sums

    def descend(
        self, sources: Array, known: Array, lower: Array, upper: Array
    ) -> tuple[Array, Array]:
        """From each source, a point within bounds that lowers the largest |g|, and that size.

        g is first shifted to equal `known` at the source; where that is NaN, it does not count.
        These are Levenberg-Marquardt steps on the p-norm, as p rises.
        """
        counted = np.ascontiguousarray(np.isfinite(known))
        offsets = np.ascontiguousarray(np.nan_to_num(known) - self._sums(sources)[0], np.float32)
        points = np.clip(sources, lower, upper)
        values, sums = self._sums(points)
        values, damping = (values + offsets) * counted, np.full(len(points), 0.005)
        for power in _POWERS:
            jacobian = gradients(sums, points, self.stretch, self.slopes)
            moved = stepped(jacobian, values, counted, power, damping, points, lower, upper)
            found, there = self._sums(moved)
            found, judged = (found + offsets) * counted, max(power, 12)
            better = norms(found, judged) < norms(values, judged)
            points[better], values[better], sums[better] = (
                moved[better],
                found[better],
                there[better],
            )
            damping *= np.where(better, 0.3, 1.0 if power < judged else 8.0)
        return points, np.abs(values).max(axis=1)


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
