"""Records are nested dicts and lists of arrays, numbers and text: all that a study stores."""

import io
import json
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from nroy.arrays import Array


class Fields:
    """The keys of a record, each with the attribute that it holds.

    `Fields("mean", sd="scale")` stores the attribute `scale` under the key "sd", so the code's
    names may change while the format's stay.
    """

    def __init__(self, *same: str, **renamed: str) -> None:
        self._attributes = {key: key for key in same} | renamed

    def of(self, value: object) -> dict[str, Any]:
        return {key: getattr(value, name) for key, name in self._attributes.items()}

    def read(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """As keywords for the class."""
        return {name: record[key] for key, name in self._attributes.items()}


def as_json(value: Any, indent: int | None = 1) -> bytes:
    text = json.dumps(value, indent=indent, ensure_ascii=False)
    return text.encode(errors="backslashreplace") + b"\n"  # a file's name may not be Unicode


def pack(record: Any) -> tuple[bytes, bytes]:
    """Strict JSON for the structure, and an .npz with one flat array for each type of number.

    A dict is stored as its pairs, so that no name of the user's can be taken for a tag.
    """
    pieces: dict[str, list[Array]] = defaultdict(list)
    lengths: dict[str, int] = defaultdict(int)

    def encode(item: Any) -> Any:
        if isinstance(item, np.ndarray):
            kind = item.dtype.name
            pieces[kind].append(item.ravel())
            lengths[kind] += item.size
            return {"array": kind, "start": lengths[kind] - item.size, "shape": item.shape}
        if isinstance(item, Mapping):
            return {"items": [[key, encode(entry)] for key, entry in item.items()]}
        if isinstance(item, list | tuple):
            return [encode(entry) for entry in item]
        if isinstance(item, float) and not np.isfinite(item):
            return {"float": str(float(item))}
        return item.item() if isinstance(item, np.generic) else item

    structure, arrays = encode(record), io.BytesIO()
    flat: dict[str, Any] = {kind: np.concatenate(parts) for kind, parts in pieces.items()}
    np.savez(arrays, **flat)
    return as_json(structure, indent=None), arrays.getvalue()


def unpack(structure: bytes, arrays: bytes) -> Any:
    """Nothing is unpickled, and no class is looked up."""
    flat = dict(np.load(io.BytesIO(arrays), allow_pickle=False))

    def decode(item: dict[str, Any]) -> Any:
        if "array" in item:
            end = item["start"] + int(np.prod(item["shape"]))
            return flat[item["array"]][item["start"] : end].reshape(item["shape"]).copy()
        if "items" in item:
            return dict(item["items"])
        return float(item["float"]) if "float" in item else item

    return json.loads(structure, object_hook=decode)
