"""The curve at two levels, the lower biased and twenty times cheaper."""

from pathlib import Path
from typing import Any

import nroy
from nroy.examples import curve


def create(path: Path, seed: int = 1, **options: Any) -> "nroy.Study":
    return curve.create(path, seed, levels={"low": 0.05, "high": 1}, **options)


def play(study: "nroy.Study") -> None:
    study.match(60)
