"""Many small arrays in three large ones, which compiled code can take at once."""

from typing import Any, NamedTuple

import numpy as np

from nroy.arrays import Array
from nroy.numerics.compiling import compiled

_VAST = 1e290  # in place of infinity, which compiled code takes never to occur


class Packed(NamedTuple):
    floats: Array
    ints: Array
    places: Array  # of each array: where it starts, its rows and its columns


class Packer:
    def __init__(self) -> None:
        self._parts: dict[bool, list[Array]] = {False: [np.empty(0)], True: [np.empty(0, np.int64)]}
        self._sizes, self._places = {False: 0, True: 0}, list[tuple[int, ...]]()

    def add(self, *arrays: Any) -> int:
        """The place of the first. The others follow it."""
        for given in map(np.asarray, arrays):
            whole = given.dtype.kind in "iu"
            self._places.append((self._sizes[whole], *np.atleast_2d(given).shape))
            self._parts[whole].append(given.ravel() if whole else given.ravel().clip(-_VAST, _VAST))
            self._sizes[whole] += given.size
        return len(self._places) - len(arrays)

    def packed(self) -> Packed:
        floats, ints = (np.concatenate(self._parts[whole]) for whole in (False, True))
        return Packed(floats, ints.astype(np.int64), np.array(self._places, np.int64))


@compiled
def vector(values: Array, places: Array, place: int) -> Array:
    start = places[place, 0]
    return values[start : start + places[place, 1] * places[place, 2]]


@compiled
def matrix(values: Array, places: Array, place: int) -> Array:
    return vector(values, places, place).reshape(places[place, 1], places[place, 2])
