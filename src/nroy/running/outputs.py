"""Checks what a simulator returned."""

import math
import sys
from collections.abc import Collection

from nroy.errors import listing
from nroy.running.calling import RunError


def checked_outputs(returned: object, wanted: Collection[str]) -> dict[str, float | None]:
    """The numbers in `returned`, with None for any that is not finite.

    Other values, such as a message, are passed over unless they are among the `wanted` outputs.
    """
    if not isinstance(returned, dict):
        raise RunError(f"gave a {type(returned).__name__}, not outputs by name")
    names = set(wanted)
    outputs: dict[str, float | None] = {}
    for name, value in returned.items():
        is_sd = name not in names and name.removesuffix("_sd") in names
        if value is None:
            outputs[name] = None
        elif isinstance(value, int | float) and not isinstance(value, bool):
            outputs[name] = float(value) if abs(value) <= sys.float_info.max else None
            if is_sd and -math.inf < value < 0:
                raise RunError(f"gave the negative value {value} for {name}")
        elif is_sd or name in names:
            raise RunError(f"gave {repr(value)[:60]} for {name}, which is not a number")
    if names and names.isdisjoint(outputs):
        raise RunError(
            f"gave none of the outputs {listing(wanted)}, but {listing(returned) or 'nothing'}"
        )
    if all(outputs.get(name) is None for name in names or outputs):
        raise RunError("gave no finite output")
    return outputs
