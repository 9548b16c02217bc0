"""Checks what a simulator returned."""

import math
import sys
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from nroy.errors import listing
from nroy.runners.calling import RunError


def as_plain(returned: Any) -> object:
    """What a Python function returned, as JSON could hold it."""
    if hasattr(returned, "items"):
        return {str(name): _plain(value) for name, value in returned.items()}
    return _plain(returned)


def _plain(value: Any) -> object:
    """A value as JSON holds it. Scalars of NumPy and its like become numbers."""
    with suppress(Exception):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    try:
        return float(value)
    except (TypeError, ValueError):
        return f"a {type(value).__name__}"


def checked_outputs(returned: object, wanted: Collection[str]) -> dict[str, float | None]:
    """The numbers in `returned`, with None for any that is not finite.

    Other values, such as a message, are passed over unless they are among the `wanted` outputs.
    """
    if isinstance(returned, int | float) and len(wanted) == 1:
        returned = dict.fromkeys(wanted, returned)
    if not isinstance(returned, dict):
        raise RunError(f"gave {_plain(returned)!s:.60}, not a dict of outputs by name")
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
