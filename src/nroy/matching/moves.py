"""Markov moves that leave a uniform distribution over a set unchanged."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, ndtr, ndtri

from nroy.arrays import Array, Rng

_MOST_CLUSTERS = 12


@dataclass(frozen=True, eq=False)
class Mixture:
    """Normals fitted to clusters of a population, in probit coordinates.

    There an input that the set does not constrain is exactly normal, however many there are.
    """

    shares: Array
    centres: Array
    roots: Array

    @classmethod
    def fit(cls, points: Array, clusters: int, rng: Rng) -> "Mixture":
        z = _probit(points)
        width = z.shape[1]
        overall = _covariance(z)
        white = np.linalg.solve(np.linalg.cholesky(overall), z.T).T
        middles = white[rng.choice(len(z), clusters, replace=False)]
        for _ in range(6):
            labels = ((middles**2).sum(axis=1) - 2 * white @ middles.T).argmin(axis=1)
            members = [labels == label for label in np.unique(labels)]
            middles = np.array([white[rows].mean(axis=0) for rows in members])
        members = [rows for rows in members if len(np.unique(z[rows, 0])) > 3 * width]
        groups = [z[rows] for rows in members] + [z]
        shares = np.array([len(group) for group in groups], float)
        shares[-1] *= 0.1  # a broad component, so that nowhere in the set is out of reach
        roots = [np.linalg.cholesky(_covariance(group) * (1 + 0.5 / width)) for group in groups]
        return cls(
            shares / shares.sum(), np.array([g.mean(axis=0) for g in groups]), np.array(roots)
        )

    def draw(self, count: int, rng: Rng) -> Array:
        labels = rng.choice(len(self.shares), count, p=self.shares)
        z = rng.standard_normal((count, self.centres.shape[1]))
        for label, (centre, root) in enumerate(zip(self.centres, self.roots, strict=True)):
            z[labels == label] = centre + z[labels == label] @ root.T
        return np.asarray(ndtr(z))

    def log_density(self, points: Array) -> Array:
        """With respect to volume in the unit cube."""
        z = _probit(points)
        logs = [
            np.log(share)
            - np.log(root.diagonal()).sum()
            - (np.linalg.solve(root, (z - centre).T) ** 2).sum(axis=0) / 2
            for share, centre, root in zip(self.shares, self.centres, self.roots, strict=True)
        ]
        return np.asarray(logsumexp(logs, axis=0) + (z**2).sum(axis=1) / 2)


def _probit(points: Array) -> Array:
    return np.asarray(ndtri(np.clip(points, 1e-15, 1 - 1e-15)))


def _covariance(z: Array) -> Array:
    covariance = np.atleast_2d(np.cov(z.T))
    return np.asarray(covariance + np.diag(1e-10 * covariance.diagonal() + 1e-30))


def _clusters(points: Array) -> int:
    return int(np.clip(len(points) // (80 * points.shape[1]), 1, _MOST_CLUSTERS))


def bridged_volume(
    points: Array, contains: Callable[[Array], Array], rng: Rng
) -> tuple[float, float]:
    """A set's volume V and its standard error, from uniform points of it, by bridge sampling.

    With q a density fitted to half the points, V = E_q[inside / (1 + V q)] / E[q / (1 + V q)],
    the second mean being over the other half (Meng and Wong 1996).
    """
    mixture = Mixture.fit(points[::2], _clusters(points), rng)
    draws = mixture.draw(2 * len(points), rng)
    inside = contains(draws)
    at_draws, at_points = (np.exp(mixture.log_density(x)) for x in (draws, points[1::2]))
    volume = float(1 / np.median(at_points))
    for _ in range(20):
        above, below = inside / (1 + volume * at_draws), at_points / (1 + volume * at_points)
        volume = float(above.mean() / below.mean())
    spread = sum(part.var() / len(part) / max(part.mean() ** 2, 1e-300) for part in (above, below))
    return volume, volume * float(np.sqrt(spread))


def mix(
    points: Array, contains: Callable[[Array], Array], rng: Rng, memory: float, most: int
) -> Array:
    """Move the population until its correlation with where it began is below `memory`.

    Three moves take turns. A draw from a mixture fitted to the population jumps anywhere, between
    pieces too. A step along the difference of two members follows a thin or curved set. A fresh
    value for one coordinate frees inputs that are discrete or unconstrained.
    """
    count, width = points.shape
    current = points.copy()
    whiten = np.linalg.inv(np.linalg.cholesky(_covariance(points)))
    moved = np.zeros(count, bool)
    step = 1.2 / np.sqrt(width)

    def attempt(proposed: Array, allowed: Array) -> float:
        rows = np.flatnonzero(allowed & ((proposed >= 0) & (proposed <= 1)).all(axis=1))
        rows = rows[contains(proposed[rows])]
        current[rows], moved[rows] = proposed[rows], True
        return len(rows) / len(points)

    for cycle in range(most):
        # Each half is moved by a mixture fitted to the other, which so owes nothing to it.
        halves = np.array_split(rng.permutation(count), 2)
        clusters = _clusters(current) + 1 if cycle % 2 else 1
        mixtures = [Mixture.fit(current[half], clusters, rng) for half in reversed(halves)]
        for _ in range(3):
            proposed, ratio = np.empty_like(current), np.empty(count)
            for half, mixture in zip(halves, mixtures, strict=True):
                proposed[half] = mixture.draw(len(half), rng)
                ratio[half] = mixture.log_density(current[half])
                ratio[half] -= mixture.log_density(proposed[half])
            attempt(proposed, np.log(rng.random(count)) < ratio)

        lengths = step * np.exp(rng.normal(0, 0.7, (count, 1)))
        lengths[rng.random(count) < 0.1] = 1.0
        differences = current[rng.permutation(count)] - current[rng.permutation(count)]
        rate = attempt(current + lengths * differences, np.asarray(differences.any(axis=1)))
        step *= np.exp(np.clip(4 * (rate - 0.3), -1.2, 0.5))

        if cycle % 2 == 0:
            proposed = current.copy()
            proposed[np.arange(count), rng.integers(width, size=count)] = rng.random(count)
            attempt(proposed, np.ones(count, bool))

        travelled = np.mean(((current - points) @ whiten.T) ** 2) / 2
        if travelled > 1 - memory and moved.mean() >= 1 - memory**2:
            break
    return current
