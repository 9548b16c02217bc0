"""Checks what a simulator returned."""

import math
import sys
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from nroy.errors import listing
from nroy.runners.calling import RunError


@dataclass(frozen=True)
class Outputs:
    """A run's numbers, with None for any that is missing, and what it gave in place of others."""

    values: dict[str, float | None]
    unusable: str = ""

    @property
    def provenance(self) -> dict[str, str]:
        return {"unusable": self.unusable} if self.unusable else {}


def as_plain(returned: Any) -> object:
    """What a Python function returned, as JSON could hold it."""
    if hasattr(returned, "items"):
        return {str(name): _plain(value) for name, value in returned.items()}
    return _plain(returned)


def _plain(value: Any) -> object:
    """A value as JSON holds it. Scalars of NumPy and its like become numbers."""
    with suppress(Exception):
        # What lies under a mask is no result, though item() and float() would give it.
        if value.mask.item():
            return math.nan
    with suppress(Exception):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    try:
        return float(value)
    except Exception:  # The value's own conversion may raise anything.
        return f"a {type(value).__name__}"


def checked_outputs(returned: object, wanted: Collection[str]) -> Outputs:
    """The numbers in `returned`. The run fails only if no `wanted` output has a usable value.

    Other values, such as a message, are passed over unless they are among the `wanted` outputs.
    """
    if isinstance(returned, int | float) and len(wanted) == 1:
        returned = dict.fromkeys(wanted, returned)
    if not isinstance(returned, dict):
        raise RunError(f"gave {_plain(returned)!s:.60}, not a dict of outputs by name")
    names, faults = set(wanted), []
    values: dict[str, float | None] = {}
    for name, value in returned.items():
        is_sd = name not in names and name.removesuffix("_sd") in names
        if value is None:
            values[name] = None
        elif isinstance(value, int | float) and not isinstance(value, bool):
            values[name] = float(value) if abs(value) <= sys.float_info.max else None
            if is_sd and -math.inf < value < 0:
                values[name] = None
                faults.append(f"the negative value {value} for {name}")
        elif is_sd or name in names:
            values[name] = None
            faults.append(f"{repr(value)[:60]} for {name}, which is not a number")
    if names and names.isdisjoint(values):
        raise RunError(
            f"gave none of the outputs {listing(wanted)}, but {listing(returned) or 'nothing'}"
        )
    if all(values.get(name) is None for name in names or values):
        raise RunError(f"gave {listing(faults) or 'no finite output'}")
    return Outputs(values, listing(faults))
