"""Checks what a simulator returned."""

import math
import sys
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from nroy.errors import listing
from nroy.runners.arrays import Form, MisshapenError, as_lists, curve_values, field_values, forms_of
from nroy.runners.calling import RunError


@dataclass(frozen=True)
class Outputs:
    """A run's numbers, with None for any that is missing, and what it gave in place of others."""

    values: dict[str, Any]  # a field is nested lists
    unusable: str = ""

    @property
    def provenance(self) -> dict[str, str]:
        return {"unusable": self.unusable} if self.unusable else {}


def as_plain(returned: Any, arrays: Collection[str] = ()) -> object:
    """What a Python function returned, as JSON could hold it. `arrays` may be more than numbers."""
    if hasattr(returned, "items"):
        return {
            str(name): as_lists(value) if name in arrays else _plain(value)
            for name, value in returned.items()
        }
    return as_lists(returned) if arrays else _plain(returned)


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
    forms = forms_of(wanted)
    single = [name for name in wanted if name not in forms]
    if isinstance(returned, int | float) and len(single) == 1:
        returned = dict.fromkeys(single, returned)
    elif isinstance(returned, list) and len(forms) == 1:
        returned = dict.fromkeys(forms, returned)
    if not isinstance(returned, dict):
        raise RunError(f"gave {_plain(returned)!s:.60}, not a dict of outputs by name")
    names, faults = set(wanted), []
    values: dict[str, Any] = {}
    for name in (name for name, form in forms.items() if returned.get(name) is not None):
        try:
            values |= _shaped(name, returned, forms[name])
        except MisshapenError as error:
            values[name] = None
            faults.append(str(error))
    names |= {name for name in (*values, *returned) if name.rpartition("@")[0] in forms}
    names -= {name for name in names - set(wanted) if name.endswith("_sd")}
    for name, value in returned.items():
        if value is not None and name.removesuffix("_sd") in forms:
            continue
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


def _shaped(name: str, returned: dict[str, Any], form: Form) -> dict[str, Any]:
    value = returned[name]
    if "shape" in form:
        return {name: field_values(name, value, form)}
    parts = value if isinstance(value, dict) else {"value": value, "sd": returned.get(f"{name}_sd")}
    return curve_values(name, parts, form)
