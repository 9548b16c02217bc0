"""Whole matches of ridges and peaks so narrow that the first runs barely touch them."""

import numpy as np

import nroy
from benchmarks.common import table


def _across(x):
    return x[:, 0] + x[:, 1] * x[:, 2] - 0.7


def _from_the_top(x):
    return np.hypot(x[:, 0] - 0.3, x[:, 1] - 0.6)


# Each stands on the plane 0.1 c. With it comes the budget.
SHAPES = {
    "a narrow ridge": (lambda x: np.exp(-((_across(x) / 0.03) ** 2)), 60),
    "a wider ridge": (lambda x: np.exp(-((_across(x) / 0.08) ** 2)), 200),
    "a peak": (lambda x: 1.2 * np.exp(-((_from_the_top(x) / 0.15) ** 2)), 100),
    "a narrow peak": (lambda x: 1.2 * np.exp(-((_from_the_top(x) / 0.08) ** 2)), 100),
}


def _row(name, seeds):
    shape, budget = SHAPES[name]

    def simulate(x):
        return shape(x) + 0.1 * x[:, 2]

    points = np.random.default_rng(0).random((200_000, 3))
    matching, found = points[np.abs(simulate(points) - 1) < 0.1], []
    for seed in seeds:
        study = nroy.match(
            {"python": lambda x: {"y": simulate(np.c_[*x.values()])}, "vectorised": True},
            inputs=dict.fromkeys("abc", (0, 1)),
            observations={"y": (1, 0.05)},
            budget=budget,
            seed=seed,
            jobs=1,
            quiet=True,
        )
        found.append([study.status().volume, 1 - study.region.contains(matching).mean()])
    volume, loss = np.transpose(found)
    return [
        name,
        f"{len(matching) / len(points):.1%}",
        budget,
        f"{np.median(volume):.0%}",
        f"{(volume == 0).sum()} of {len(volume)}",
        f"{loss[volume > 0].max():.1%}",
    ]


def main(seeds=range(21, 41)):
    header = ["output", "matches", "budget", "median volume", "`empty`", "worst loss of the rest"]
    return table(header, [_row(name, seeds) for name in SHAPES])
