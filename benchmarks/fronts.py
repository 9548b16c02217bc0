"""Matches at the foot of a front that is steep, but too smooth to be found as a regime."""

import numpy as np
from scipy.special import expit

import nroy
from benchmarks.common import table

PLANS = {"one wave": 1, "three waves": 3}


def _rise(across, width):
    return expit(across / width)


def _pair(x):
    on = _rise(x[0] + 0.4 * x[3] - 0.75, 0.03)
    return [x[1] + 5 * on, x[2] + x[0] - 3 * on]


def _five(x):
    on = _rise(x[0] + 0.3 * x[2] - 0.3 * x[3] - 0.55, 0.03)
    return [x[1] + x[4] * x[2] + 6 * on, x[0] + 0.3 * x[3]]


# The outputs, the number of inputs, the observations, their sd and the budget.
FRONTS = {
    "flat": (
        lambda x: [0.6 * x[1] + 5 * _rise(x[0] + 0.3 * x[2] - 0.7, 0.02)],
        3,
        [0.5],
        0.05,
        100,
    ),
    "curved": (
        lambda x: [x[2] + 6 * _rise(x[0] ** 2 + x[1] ** 2 - 0.55, 0.025)],
        3,
        [0.7],
        0.05,
        100,
    ),
    "gentle": (
        lambda x: [x[1] * x[2] / 2 + 4 * _rise(x[0] + x[1] / 2 - 0.8, 0.05)],
        3,
        [0.45],
        0.05,
        100,
    ),
    "winding": (
        lambda x: [np.sin(2 * x[2]) - 5 * _rise(x[0] - 0.3 * np.sin(4 * x[1]) - 0.45, 0.02)],
        3,
        [0.4],
        0.06,
        100,
    ),
    "abrupt": (
        lambda x: [x[1] + 8 * _rise(x[0] - 0.4 - 0.3 * x[1] ** 2, 0.012)],
        2,
        [0.6],
        0.05,
        50,
    ),
    "in two outputs": (_pair, 4, [0.7, 1.0], 0.06, 120),
    "narrowing": (
        lambda x: [x[2] + 5 * _rise(x[0] - 0.5, 0.008 + 0.08 * x[1])],
        3,
        [0.9],
        0.06,
        100,
    ),
    "resonance": (
        lambda x: [0.4 * x[2] + 1 / np.hypot(1 - (0.5 + x[0] + 0.2 * x[1]) ** 2, 0.1)],
        3,
        [3.0],
        0.12,
        100,
    ),
    "threshold": (
        lambda x: [x[2] + 12 * np.sqrt((x[0] + 0.4 * x[1] - 0.8).clip(0))],
        3,
        [0.6],
        0.05,
        100,
    ),
    "in five inputs": (_five, 5, [0.9, 0.62], 0.05, 150),
}


def loss(name, seed, waves):
    """The share of the posterior's matching points that is ruled out."""
    outputs, width, values, sd, budget = FRONTS[name]
    study = nroy.match(
        {
            "python": lambda x: {
                f"y{i}": y for i, y in enumerate(outputs(np.array([*x.values()])))
            },
            "vectorised": True,
        },
        inputs={f"x{i}": (0, 1) for i in range(width)},
        observations={f"y{i}": (value, sd) for i, value in enumerate(values)},
        budget=budget,
        waves=waves,
        seed=seed,
        jobs=1,
        quiet=True,
    )
    points = np.random.default_rng(0).random((100_000, width))
    errors = (np.transpose(outputs(points.T)) - values) / sd
    matching = (np.abs(errors) < 3).all(axis=1)
    weights = np.exp(-(errors[matching] ** 2).sum(axis=1) / 2)
    return np.average(~study.region.contains(points[matching]), weights=weights)


def main(seeds=range(1, 9)):
    rows = []
    for plan, waves in PLANS.items():
        losses = np.array([loss(name, seed, waves) for name in FRONTS for seed in seeds])
        over = f"{(losses > 0.03).sum()} of {len(losses)}"
        rows.append([plan, f"{losses.mean():.2%}", f"{losses.max():.1%}", over])
    return table(["plan", "mean loss", "worst", "over 3%"], rows)
