"""A curve of 15 outputs from 8 inputs. About 2.5e-5 of the box matches its observations."""

from pathlib import Path
from typing import Any

import numpy as np

import nroy
from nroy.arrays import Array

INPUTS = [f"x{i}" for i in range(1, 9)]
TIMES = np.arange(1, 16) / 15
OUTPUTS = [f"f_{i}" for i in range(1, 16)]
TRUTH = np.array([0.6, 0.35, 0.7, 0.45, 0.55, 0.4, 0.65, 0.5])
SD = 0.02


def curve(x: Array, level: str = "high") -> Array:
    """A row of outputs for each row of x. The low level is biased, in a way that varies."""
    x1, x2, x3, x4, x5, x6, x7, x8 = np.atleast_2d(x).T[:, :, None]
    t = TIMES
    f: Array = (
        (1 + x1) * np.exp(-(0.5 + 2 * x2) * t)
        + 0.6 * x3 * np.sin(2 * np.pi * t * (0.5 + x4))
        + x5 / (1 + np.exp(-10 * (t - x6)))
        + 0.3 * x7**2 * t
        + 0.02 * x8
    )
    if level == "low":
        f = 0.9 * f + 0.1 + 0.15 * x1 * t - 0.1 * x3 * x5 + 0.05 * np.sin(3 * x2 + 2 * t)
    return f


def simulate(inputs: dict[str, float], level: str, seed: int) -> dict[str, float]:
    values = curve(np.array([inputs[name] for name in INPUTS]), level)[0]
    return dict(zip(OUTPUTS, values.tolist(), strict=True))


def create(path: Path, seed: int = 1, **options: Any) -> "nroy.Study":
    import pandas as pd

    return nroy.Study.create(
        path,
        title="A synthetic curve",
        seed=seed,
        inputs=dict.fromkeys(INPUTS, (0, 1)),
        outputs={name: {"curve": "f", "x": t} for name, t in zip(OUTPUTS, TIMES, strict=True)},
        observations=pd.DataFrame({"output": OUTPUTS, "value": curve(TRUTH)[0], "sd": SD}),
        simulator={"python": f"{__name__}:simulate"},
        **options,
    )


def play(study: "nroy.Study") -> None:
    for _ in range(3):
        study.design(80)
        study.run()
        study.wave()
