"""Outputs at points of the region, from the emulators that the waves have. Nothing is fitted."""

from collections.abc import Sequence

import numpy as np

from nroy.arrays import Array, Rng
from nroy.emulators.protocol import GroupEmulator
from nroy.matching.cut import Cut
from nroy.matching.region import Region
from nroy.problem.observations import Quantity


def emulated(
    region: Region, quantities: Sequence[Quantity], points: Array, rng: Rng | None = None
) -> Array:
    """A row for each quantity, in the user's units, and NaN where no emulator is trusted.

    These are means or, given `rng`, draws that include the emulator's doubt and the simulator's
    noise. Each point takes the regime or the mode that best meets the observations, since the
    average of two is a value that no run has.
    """
    values = np.full((len(quantities), len(points)), np.nan)
    chosen: dict[tuple[Cut, tuple[float, ...]], Array] = {}
    for row, quantity in enumerate(quantities):
        name, controls = quantity.output, quantity.controls
        cut = next((cut for cut in region.cuts[::-1] if cut.trusts(name, cut.level)), None)
        if cut is None:
            continue
        if (cut, controls) not in chosen:
            chosen[cut, controls] = _best_regimes(cut, controls, points)
        unit = cut.space.complete(points, controls)
        for index, (regime, _) in enumerate(cut.emulator.regimes):
            if (own := chosen[cut, controls] == index).any():
                values[row, own] = _values(regime, name, unit[own], cut.level, rng)
    return values


def _best_regimes(cut: Cut, controls: tuple[float, ...], points: Array) -> Array:
    if len(cut.emulator.regimes) == 1:
        return np.zeros(len(points), int)
    cut = next((one for _, one in cut.occasions if one.quantities[0].controls == controls), cut)
    chances = cut.emulator.regime_chances(cut.space.complete(points, controls), cut.level)
    scores = np.log(np.maximum(chances, 1e-300))
    if len(cut.target):  # a regime that is impossible at a point keeps it in no region
        scores += [branch.assess(points).log_likelihood for branch in cut.branches]
        scores[cut.regime_excess(points) > 0] = -np.inf
    return np.asarray(scores.argmax(axis=0))


def _values(emulator: GroupEmulator, name: str, unit: Array, level: int, rng: Rng | None) -> Array:
    if rng is None:
        return emulator.transform(name).backward(emulator.mean(name, unit, level))
    prediction = emulator.predict(name, unit, level)
    drawn = prediction.mean + np.sqrt(prediction.variance) * rng.standard_normal(len(unit))
    return emulator.transform(name).backward(drawn)
