"""How well predictions met runs that they were made without."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nroy.arrays import Array
from nroy.emulators.prediction import HeldOut
from nroy.emulators.protocol import GroupEmulator


@dataclass(frozen=True)
class Scores:
    runs: int
    rmse: float
    error: float  # the rmse over the runs' sd; NaN if they are all equal
    cover: float  # the share within 3 sd
    sharpness: float  # the root mean square standardised error

    @classmethod
    def of(cls, tested: HeldOut) -> Self:
        rmse, spread = _rms(tested.actual - tested.mean), float(tested.actual.std())
        cover = float(np.mean(np.abs(tested.standardised) <= 3))
        error = rmse / spread if spread else np.nan
        return cls(len(tested.rows), rmse, error, cover, _rms(tested.standardised))


def sharpness_before_inflation(
    emulator: GroupEmulator, output: str, level: int, points: Array
) -> float:
    """Inflation is chosen to make the cross-validated sharpness 1, so it would hide any fault."""
    errors = [
        tested.standardised * np.sqrt(regime.describe(output, level).get("inflation", 1.0))
        for regime, _ in emulator.regimes
        if (tested := regime.held_out(output, level, points))
    ]
    return _rms(np.concatenate(errors))


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))
