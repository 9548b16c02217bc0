"""Exponential growth with one input, f(x) = exp(3.5 x), observed as 3.5 with sd 0.05."""

import math
from pathlib import Path
from typing import Any

import nroy


def simulate(inputs: dict[str, float], level: str, seed: int) -> dict[str, float]:
    return {"size": math.exp(3.5 * inputs["rate"])}


def create(path: Path, seed: int = 1, **options: Any) -> "nroy.Study":
    import pandas as pd

    return nroy.Study.create(
        path,
        title="Exponential growth",
        seed=seed,
        inputs={"rate": (0.1, 0.5)},
        observations=pd.DataFrame({"output": ["size"], "value": [3.5], "sd": [0.05]}),
        simulator={"python": f"{__name__}:simulate"},
        **options,
    )


def play(study: "nroy.Study") -> None:
    for count in (5, 3):
        study.design(count)
        study.run()
        study.wave()
