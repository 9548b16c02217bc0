"""Fitted values as JSON and .npz. Nothing is pickled, and only listed classes are rebuilt."""

import dataclasses
import io
import json
from collections import defaultdict
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from nroy.arrays import Array
from nroy.emulation.kernel import Kernel
from nroy.emulation.noise import Noise
from nroy.emulation.output import OutputEmulator, Scaling
from nroy.emulation.stage import Stage
from nroy.emulation.validation import CrossValidation
from nroy.errors import InputError
from nroy.matching.explored import Explored
from nroy.matching.rules import Rules
from nroy.matching.search import Exploration
from nroy.matching.target import Target
from nroy.matching.wave import Wave
from nroy.problem.observations import Observations, Quantity
from nroy.storage.folder import as_json

# These names and their fields are part of the folder format.
_CLASSES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(CrossValidation, Exploration, Explored, Kernel, Noise, Observations, OutputEmulator),
        *(Quantity, Rules, Scaling, Stage, Target, Wave),
    )
}


def pack(value: Any) -> dict[str, bytes]:
    """The files that hold `value`: its structure, and one flat array for each type of number."""
    pieces: dict[str, list[Array]] = defaultdict(list)
    lengths: dict[str, int] = defaultdict(int)

    def encode(item: Any) -> Any:
        if isinstance(item, np.ndarray):
            kind = item.dtype.name
            pieces[kind].append(item.ravel())
            lengths[kind] += item.size
            return {"array": kind, "start": lengths[kind] - item.size, "shape": item.shape}
        if dataclasses.is_dataclass(item):
            stored = (f.name for f in dataclasses.fields(item) if f.metadata.get("stored", True))
            fields = {name: encode(getattr(item, name)) for name in stored}
            return {"class": type(item).__name__, "fields": fields}
        if isinstance(item, dict):
            return {"items": [[key, encode(entry)] for key, entry in item.items()]}
        if isinstance(item, tuple):
            return [encode(entry) for entry in item]
        if isinstance(item, float) and not np.isfinite(item):
            return {"float": str(float(item))}
        return item.item() if isinstance(item, np.generic) else item

    structure = encode(value)
    arrays = io.BytesIO()
    flat: dict[str, Any] = {kind: np.concatenate(parts) for kind, parts in pieces.items()}
    np.savez_compressed(arrays, **flat)
    return {"structure.json": as_json(structure, indent=None), "arrays.npz": arrays.getvalue()}


def unpack(folder: Path, **unstored: Any) -> Any:
    """`unstored` gives the fields that `pack` left out, by name."""

    def decode(item: Any) -> Any:
        if isinstance(item, list):
            return tuple(decode(entry) for entry in item)
        if not isinstance(item, dict):
            return item
        if "array" in item:
            end = item["start"] + int(np.prod(item["shape"]))
            return flat[item["array"]][item["start"] : end].reshape(item["shape"]).copy()
        if "items" in item:
            return {key: decode(entry) for key, entry in item["items"]}
        if "float" in item:
            return float(item["float"])
        kind = _CLASSES[item["class"]]
        given = {f.name: unstored[f.name] for f in dataclasses.fields(kind) if f.name in unstored}
        return kind(**given, **{name: decode(entry) for name, entry in item["fields"].items()})

    try:
        flat = dict(np.load(io.BytesIO((folder / "arrays.npz").read_bytes()), allow_pickle=False))
        return decode(json.loads((folder / "structure.json").read_bytes()))
    except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
        raise InputError(
            f"{folder} is damaged ({error}). Restore it from a backup, or undo that wave."
        ) from None
