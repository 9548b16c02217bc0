"""The model that `Emulator.save` wrote."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np

from nroy.arrays import Array
from nroy.emulators.estimator import Emulator
from nroy.study.exported.model import Columns, Model


class EmulatorModel(Model):
    def __init__(self, record: Mapping[str, Any]) -> None:
        self._emulator = Emulator.from_record(record)
        self._has_names = record["inputs"] is not None
        self.inputs = record["inputs"] or [f"x{i}" for i in range(record["width"])]
        self.outputs = record["outputs"] or [f"y{i}" for i in range(len(record["fits"]))]
        self.parameters, self.levels = list(self.inputs), list(record["levels"])

    def _columns(self, x: Any) -> tuple[Columns, bool]:
        """Fitted to an array, it takes a table's columns in order, unless they are x0, x1..."""
        named = hasattr(x, "keys") and (self._has_names or self.inputs[0] in x)
        return super()._columns(
            x if named or isinstance(x, list | str | PathLike) else np.asarray(x)
        )

    @property
    def _somewhere(self) -> Array:
        return np.zeros((1, len(self.inputs)))

    def _points(self, columns: Columns) -> Array:
        self._require(columns, self.inputs)
        return np.column_stack([self._numbers(name, columns[name]) for name in self.inputs])

    def _moments(self, points: Array, level: Any) -> Array:
        both = self._emulator.predict(points, True, level)
        return np.stack(both, axis=-1)

    def _covariance(self, points: Array, level: Any) -> Array:
        sd = self._moments(points, level)[..., 1]
        return np.asarray(sd[:, :, None] * self._emulator.correlation(level) * sd[:, None])

    def _gradient(self, points: Array, level: Any) -> Array:
        return self._emulator.gradient(points, level)
