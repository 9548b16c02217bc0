"""Constrained spaces whose volumes and uniform samples are known exactly."""

from collections.abc import Callable
from dataclasses import dataclass
from math import pi

import numpy as np
import pandas as pd

from nroy import Study

RADIUS = (1e-4 * 3 / (4 * pi)) ** (1 / 3)  # of a ball that fills 1e-4 of the unit cube
MIDDLE = np.array([0.3, 0.6, 0.5])


def in_ball(x):
    return sum((x[k] - c) ** 2 for k, c in zip("abc", MIDDLE, strict=True)) <= RADIUS**2


def _ball(count, rng):
    directions = rng.standard_normal((count, 3))
    lengths = RADIUS * rng.random((count, 1)) ** (1 / 3)
    return MIDDLE + lengths * directions / np.linalg.norm(directions, axis=1, keepdims=True)


@dataclass(frozen=True)
class Case:
    names: str
    constraints: list
    meets: Callable
    uniform: Callable  # of a count and a generator
    y: Callable
    observed: tuple[float, float]

    def exact(self, count, seed=0):
        return pd.DataFrame(self.uniform(count, np.random.default_rng(seed)), columns=[*self.names])

    def matching(self, points):
        return np.abs(self.y(points) - self.observed[0]) <= 3 * self.observed[1]

    def study(self, path=None, **more):
        return Study.create(
            path,
            dict.fromkeys(self.names, (0, 1)),
            observations={"y": self.observed},
            simulator={"python": lambda x: {"y": self.y(x)}, "vectorised": True},
            constraints=self.constraints,
            jobs=1,
            quiet=True,
            **more,
        )


CASES = {
    "a < b": Case(
        "abc",
        [{"terms": {"a": 1, "b": -1}, "max": 0}],
        lambda x: x["a"] <= x["b"],
        lambda n, rng: np.column_stack([np.sort(rng.random((n, 2))), rng.random(n)]),
        lambda x: x["a"] + x["b"] ** 2 + 0.3 * x["c"],
        (1.0, 0.02),
    ),
    "five shares": Case(
        "abcde",
        [{"terms": dict.fromkeys("abcde", 1), "equals": 1}],
        lambda x: (
            (np.abs(sum(x[k] for k in "abcde") - 1) < 1e-12) & (x[[*"abcde"]] >= 0).all(axis=1)
        ),
        lambda n, rng: rng.dirichlet(np.ones(5), n),
        lambda x: 2 * x["a"] + x["b"] * x["c"] - x["e"],
        (0.4, 0.02),
    ),
    "1e-4 of the box": Case(
        "abc",
        [{"python": in_ball}],
        in_ball,
        _ball,
        lambda x: x["a"] + x["b"] ** 2 + 0.3 * x["c"],
        (0.82, 0.002),
    ),
}
