"""A second set of the same kinds. Choose no default with these in view.

Only `lake` and `switch` have informed one, as docs/benchmarks.md says.
"""

import numpy as np

from benchmarks.suite.problems import Problem, between, integrate, log_between

WAVELENGTHS = np.linspace(0, 1, 14)


def spectrum(points):
    """Smooth: a sloping continuum, with a broad emission line and an absorption edge."""
    x, w = points.T[:, :, None], WAVELENGTHS
    continuum = (1 + x[0]) * (0.5 + w) ** between(x[1], -1, 0.5)
    line = x[2] * np.exp(-(((w - between(x[3], 0.3, 0.7)) / between(x[4], 0.15, 0.3)) ** 2))
    return (continuum + line) * (1 - 0.3 * x[5] / (1 + np.exp(8 * (w - x[6]))))


def coarse_spectrum(points):
    x = points.T[:, :, None]
    return 1.1 * spectrum(points) - 0.15 * x[2] * WAVELENGTHS + 0.06 * np.cos(3 * x[0] + x[5])


def reaction(points):
    """A Brusselator, which settles in part of the box and oscillates in the rest."""
    x = points.T
    feed, drive, speed = between(x[0], 0.7, 1.4), between(x[1], 1.5, 3), between(x[2], 0.7, 1.3)

    def rate(t, s):
        made = s[0] ** 2 * s[1] - drive * s[0]
        return speed * np.array([feed + made - s[0], -made])

    start = np.array([between(x[3], 0.5, 1.5), np.ones(len(points))])
    return integrate(rate, start, 10, 200, 5).reshape(10, -1).T


def two_towns(points):
    """An epidemic that reaches a second town late, or never."""
    x = points.T
    contact = np.array([between(x[0], 0.15, 0.7), between(x[1], 0.15, 0.7)])
    recovery, travel = between(x[2], 0.1, 0.35), log_between(x[3], 1e-4, 3e-2)

    def rate(t, s):
        infections = contact * s[:2] * (s[2:] + travel * s[:1:-1])
        return np.vstack([-infections, infections - recovery * s[2:]])

    seeds = log_between(x[4], 2e-5, 2e-3)
    start = np.array([1 - seeds, 1 + 0 * seeds, seeds, 0 * seeds])
    return 5e4 * integrate(rate, start, 84, 84, 6)[:, 2:].reshape(12, -1).T


def flood(points):
    """A wave that passes three gauges. Each reads its base flow until the front arrives."""
    x = points.T[:, :, None]
    base, height = between(x[0], 1, 3), between(x[1], 4, 12)
    speed, drainage = log_between(x[2], 0.5, 3), between(x[3], 0.02, 0.2)
    place, t = (grid.ravel() for grid in np.meshgrid([4, 10, 20], [4, 9, 15, 24]))
    since = t - place / speed
    front = 1 / (1 + np.exp(-since / (0.3 + 0.03 * place)))
    return base + height * front * np.exp(-drainage * np.maximum(since, 0) - 0.02 * place)


def afterglow(points):
    """Two decays. Exchanging them gives a second, separate match."""
    x, t = points.T[:, :, None], np.array([0.1, 0.3, 0.6, 1, 2, 3, 5, 8])
    first = log_between(x[0], 1, 20) * np.exp(-log_between(x[1], 0.1, 5) * t)
    return first + log_between(x[2], 1, 20) * np.exp(-log_between(x[3], 0.1, 5) * t)


_LOADS = np.random.default_rng(7).normal(size=(2, 16, 12)) * 0.75 ** np.arange(16)[:, None]


def many(points):
    """Sixteen inputs of falling influence."""
    u, v = (points - 0.5) @ _LOADS
    return np.logaddexp(0, 2 * u) + np.sin(v) - 0.2 * u * v


def lake(points):
    """A clear lake that turns turbid in part of the box. The match is clear, and near the edge."""
    x = points.T
    load, flushing = between(x[0], 0.02, 0.2), between(x[1], 0.45, 0.75)
    recycling, phosphorus = between(x[2], 0.8, 1.3), 0 * x[0]
    for _ in range(400):
        released = recycling * phosphorus**2 / (1 + phosphorus**2)
        phosphorus = phosphorus + 0.5 * (load - flushing * phosphorus + released)
    algae, depth = 10 * phosphorus * (0.7 + 0.6 * x[3]), 4 / (0.4 + phosphorus) + x[4]
    return np.c_[algae, depth, 20 * load + 2 * x[3], 6 * flushing - 2 * phosphorus + x[4]]


def ignition(points):
    """A reactor that runs away if it is warm and poorly cooled. The match is just short of that."""
    x = points.T
    heat, cooling = between(x[0], 12, 20), between(x[1], 3, 7)
    rate_at_rest, damping = log_between(x[2], 0.08, 0.35), between(x[3], 0.06, 0.1)

    def rate(t, s):
        burning = s[1] / (0.02 + np.exp(-s[0] / (1 + damping * s[0])) / rate_at_rest)
        return np.array([heat * burning - cooling * s[0], -burning])

    seen = integrate(rate, np.array([0 * heat, 1 + 0 * heat]), 4, 320, 32)
    return np.c_[seen[:, 0].max(axis=0), 10 * seen[15, 1], 10 * seen[31, 1], 4 * seen[1, 0]]


def switch(points):
    """A gene that turns on at some dose, the more abruptly the more its promoter cooperates."""
    x, doses = points.T[:, :, None], np.array([0.6, 1, 3])
    threshold, hill = log_between(x[0], 0.3, 4) * (0.7 + 0.6 * x[1]), log_between(x[2], 3, 60)
    on = 1 / (1 + (threshold / doses) ** hill)
    return between(x[3], 0.5, 2) * (1 + 0.3 * doses * x[1]) + between(x[4], 5, 9) * on


_SPECTRUM = (0.4, 0.6, 0.65, 0.45, 0.5, 0.6, 0.4)
PROBLEMS = {
    "spectrum": Problem(spectrum, _SPECTRUM, 0.02, 100),
    "spectrum2": Problem(spectrum, _SPECTRUM, 0.02, 30, cheap={"low": (0.05, coarse_spectrum)}),
    "reaction": Problem(reaction, (0.4, 0.6, 0.55, 0.35), 0.02, 120, 0.04),
    "two_towns": Problem(two_towns, (0.55, 0.4, 0.35, 0.5, 0.45), 3, 160, 0.05),
    "flood": Problem(flood, (0.45, 0.6, 0.4, 0.5), 0.15, 120),
    "afterglow": Problem(afterglow, (0.7, 0.75, 0.4, 0.3), 0.03, 120, 0.02),
    "many": Problem(many, tuple(np.random.default_rng(8).uniform(0.25, 0.75, 16)), 0.04, 240),
    "lake": Problem(lake, (0.36, 0.5, 0.45, 0.5, 0.55), 0.08, 150),
    "ignition": Problem(ignition, (0.6, 0.4, 0.55, 0.35), 0.08, 120),
    "switch": Problem(switch, (0.56, 0.5, 0.7, 0.45, 0.5), 0.08, 150),
}
