"""The floor and the ceiling between which a wave holds each output's cutting variance.

They are part of the cut, so a sweep that uses them to skip a variance still gives exact verdicts.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from nroy.arrays import Array, Map, Rng
from nroy.emulation.output import OutputEmulator
from nroy.matching.checks import unresolved_variance
from nroy.matching.encoding import Encoding
from nroy.matching.wave import remoteness
from nroy.problem.observations import Quantity

_FLOOR = 0.05  # the share of the domain in which a variance is raised, which is always safe
_CEILING = 2.0  # over the largest variance that a search of the whole box finds
_ENVELOPE = 1.5  # over the largest, for its distance from the middle, among the probes
_PROBES = 1024


def variance_bounds(
    encoding: Encoding,
    emulators: Mapping[str, OutputEmulator],
    quantities: Sequence[Quantity],
    domain: Array,
    whole_box: bool,
    rng: Rng,
    mapper: Map,
) -> tuple[dict[str, float], dict[str, float], dict[str, tuple[float, float]]]:
    """By output: floors, ceilings and, if the domain is the whole box, envelopes."""
    outputs = list(dict.fromkeys(quantity.output for quantity in quantities))
    probes = rng.random((_PROBES, domain.shape[1]))
    starts = np.vstack([domain[:128], probes[:256], probes[:256].round()])
    distances = remoteness(probes)

    def bounds(name: str) -> tuple[float, float, tuple[float, float] | None]:
        settings = [quantity for quantity in quantities if quantity.output == name]
        variances = partial(_variances, encoding, emulators[name], settings)
        floor = float(np.quantile(variances(domain[:256]).min(axis=0), _FLOOR))
        floor = max(floor, unresolved_variance(emulators[name], encoding.problem.matched_level))
        ceiling = _CEILING * max(floor, _largest(lambda x: variances(x).max(axis=0), starts))
        if not whole_box:
            return floor, ceiling, None
        logs = np.log(variances(probes).max(axis=0) + 1e-300)
        slope = max(float(np.polyfit(distances, logs, 1)[0]), 0.0)
        return floor, ceiling, (float((logs - slope * distances).max() + np.log(_ENVELOPE)), slope)

    found = dict(zip(outputs, mapper(bounds, outputs), strict=True))
    return (
        {name: floor for name, (floor, _, _) in found.items()},
        {name: ceiling for name, (_, ceiling, _) in found.items()},
        {name: envelope for name, (_, _, envelope) in found.items() if envelope is not None},
    )


def _variances(
    encoding: Encoding, emulator: OutputEmulator, quantities: Sequence[Quantity], points: Array
) -> Array:
    """A row for each setting of the controls."""
    level = encoding.problem.matched_level
    columns = (encoding.at(quantity.output, points, quantity.controls) for quantity in quantities)
    return np.array([emulator.cutting_variance(emulator.predict(x, level), level) for x in columns])


def _largest(variance_at: Callable[[Array], Array], probes: Array) -> float:
    """Climb from the worst probes, by moving one input at a time to an end of its range."""
    width, largest = probes.shape[1], 0.0
    for _ in range(width + 1):
        variances = variance_at(probes)
        if variances.max() <= 1.001 * largest:
            break
        largest = float(variances.max())
        probes = np.repeat(probes[np.argsort(variances)[-3:]], 2 * width, axis=0)
        moves = np.arange(len(probes))
        probes[moves, moves // 2 % width] = moves % 2
    return largest
