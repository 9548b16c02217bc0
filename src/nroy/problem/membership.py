"""Which outputs a statement covers, where it names curves, fields or some points of a curve."""

from collections.abc import Collection, Mapping

import numpy as np

from nroy.arrays import Array
from nroy.problem.outputs import Output
from nroy.problem.shaped import as_point


def _is_point(name: str, spec: Output) -> bool:
    """Whether it is named after its curve and its x. Another output may have an @ too."""
    return (point := as_point(name)) is not None and point[0] == spec.curve


def with_points_between(members: Collection[str], outputs: Mapping[str, Output]) -> list[str]:
    """A point that lies next to a member, among the outputs listed on its curve, is one too."""
    chosen, listed = set(members), dict[str, list[tuple[float, str]]]()
    for name, spec in outputs.items():
        if spec.curve is not None and not _is_point(name, spec):
            listed.setdefault(spec.curve, []).append((spec.x or 0.0, name))
    for name, spec in outputs.items():
        if spec.curve in listed and _is_point(name, spec):
            along, x = listed[spec.curve], spec.x or 0.0
            below = max((one for one in along if one[0] <= x), default=(0, ""))
            above = min((one for one in along if one[0] >= x), default=(0, ""))
            if below[1] in members or above[1] in members:
                chosen.add(name)
    return [name for name in outputs if name in chosen]


def by_output(
    value: float | Mapping[str, float] | None,
    members: Collection[str],
    outputs: Mapping[str, Output],
    otherwise: float = 0.0,
) -> Array:
    """A table may name an output, or its curve or field. Between listed outputs it is linear."""
    if not isinstance(value, Mapping):
        return np.full(len(members), value, float)

    def of(name: str) -> float:
        spec = outputs[name]
        if (key := name if name in value else spec.group) in value:
            return value[key or ""]
        if not _is_point(name, spec):
            return otherwise
        along = (k for k in value if k in outputs and outputs[k].curve == spec.curve)
        known = sorted((outputs[k].x or 0.0, value[k]) for k in along)
        return float(np.interp(spec.x or 0.0, *np.array(known).T)) if known else otherwise

    return np.array([of(name) for name in members], float)
