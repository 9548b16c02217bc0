"""What `nroy.load` returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from nroy.arrays import Array
from nroy.errors import InputError, StateError, listing
from nroy.numerics.threads import single_threaded_blas
from nroy.tables import TableSource, read_table

Points: TypeAlias = Array | TableSource | Mapping[str, Any] | Sequence[Any]
Columns: TypeAlias = dict[str, Array]


class Model(ABC):
    """An exported emulator. It never changes, and can be pickled for a process pool.

    Points are in the user's units: an array with a row for each, a table or its path, or a dict
    of columns. One point by itself, as a flat array or a dict of numbers, gives results with no
    axis of points.
    """

    inputs: list[str]
    """The inputs' names, in the order of an array's columns."""
    outputs: list[str]
    """The outputs' names, in the order of the results."""
    parameters: list[str]
    """The inputs that a sampler varies: all but controls, and those that equalities decide.
    An array may have just these columns."""
    levels: list[Any]
    """The levels' names, cheapest first."""

    _rebuild: tuple[Callable[..., "Model"], tuple[Any, ...]]  # a call that makes it from its file

    def __reduce__(self) -> tuple[Callable[..., "Model"], tuple[Any, ...]]:
        return self._rebuild

    def __repr__(self) -> str:
        return f"Model of {listing(self.outputs)}, in {listing(self.inputs)}"

    def predict(self, x: Points, return_std: bool = False, level: Any = None) -> Any:
        """The mean of each output, with the shape (points, outputs).

        Parameters
        ----------
        x : array or table
            The points.
        return_std : bool
            Whether to return the sd of one new run as well.
        level : optional
            By default the matched one.
        """
        both = self._at(x, lambda points: self._moments(points, level))
        return (both[..., 0], both[..., 1]) if return_std else both[..., 0]

    def covariance(self, x: Points, level: Any = None) -> Array:
        """Between the outputs of one new run, with the shape (points, outputs, outputs).

        Parameters
        ----------
        x, level
            As for `predict`.
        """
        return np.asarray(self._at(x, lambda points: self._covariance(points, level)))

    def gradient(self, x: Points, level: Any = None) -> Array:
        """Of the means, with the shape (points, outputs, inputs). It is 0 for a discrete input.

        Parameters
        ----------
        x, level
            As for `predict`.
        """
        return np.asarray(self._at(x, lambda points: self._gradient(points, level)))

    def log_likelihood(self, x: Points) -> Any:
        """The one that `calibrate` uses, with the emulators' errors and the discrepancy.

        Parameters
        ----------
        x : array or table
            The points. Each observation keeps the controls under which it was made.
        """
        return self._at(x, self._log_likelihood, -np.inf)

    def log_prior(self, x: Points) -> Any:
        """The density of the `parameters` in the user's units, and -inf where it is not allowed.

        Parameters
        ----------
        x : array or table
            The points.
        """
        return self._at(x, self._log_prior, -np.inf)

    def log_posterior(self, x: Points) -> Any:
        """What `calibrate` samples: the sum of those two, or -inf well outside the region.

        Parameters
        ----------
        x : array or table
            The points.
        """
        return self._at(x, self._log_posterior, -np.inf)

    def contains(self, x: Points) -> Any:
        """Whether each point meets the ranges and the constraints, and is not ruled out.

        Parameters
        ----------
        x : array or table
            The points.
        """
        return self._at(x, self._contains, False)

    def sample(self, n: int, seed: int = 0) -> pd.DataFrame:
        """Points that are uniform over the region, from those in the file: to start a sampler.

        Parameters
        ----------
        n : int
            How many.
        seed : int
            For another choice of them.
        """
        raise self._lacks("region")

    def complete(self, x: Points) -> pd.DataFrame:
        """The points as a table of every input.

        Parameters
        ----------
        x : array or table
            The points, such as a sampler's draws of the `parameters`.
        """
        return pd.DataFrame(self._read(x)[0], columns=self.inputs)

    def _at(self, x: Points, function: Callable[[Array], Array], otherwise: Any = np.nan) -> Any:
        """A point with no place on an input's scale, as 0 has none in logs, gets `otherwise`."""
        points, alone = self._read(x)
        with single_threaded_blas():  # as in a study, so that the last digits are the same
            if len(points) and np.isfinite(points).all():
                found = function(points)
            else:
                possible = np.isfinite(points).all(axis=1)
                some = function(np.vstack([points[possible], self._somewhere]))[:-1]
                found = np.full((len(points), *some.shape[1:]), otherwise, some.dtype)
                found[possible] = some
        return (found[0].item() if found.ndim == 1 else found[0]) if alone else found

    def _read(self, x: Points) -> tuple[Array, bool]:
        columns, alone = self._columns(x)
        return self._points(columns), alone

    def _columns(self, x: Points) -> tuple[Columns, bool]:
        """By input, and whether it is one point by itself."""
        if isinstance(x, str | PathLike):
            x = read_table(x, self.inputs).frame()
        if isinstance(x, pd.Series) and any(name in x.index for name in self.inputs):
            x = x.to_dict()
        if isinstance(x, list) and x and isinstance(x[0], Mapping):
            x = pd.DataFrame(x)
        if isinstance(x, pd.DataFrame | Mapping):
            given = {name: np.asarray(x[name]) for name in self.inputs if name in x}
            alone = not any(column.ndim for column in given.values())
            if len({column.shape for column in given.values()} - {()}) > 1:
                raise InputError(
                    "The points' columns differ in length. Give each one value a point."
                )
            return dict(
                zip(given, np.broadcast_arrays(*map(np.atleast_1d, given.values())), strict=True)
            ), alone
        values = x if isinstance(x, np.ndarray) else np.array(x, object)
        layouts = {len(names): names for names in self._layouts}
        if alone := values.ndim <= 1 and values.size in layouts:
            values = values.reshape(1, -1)
        elif values.ndim == 1 and 1 in layouts:
            values = values[:, None]
        if values.ndim != 2 or values.shape[1] not in layouts:
            raise InputError(
                f"The points have the shape {values.shape}. Give a row for each point, and a "
                f"column for each of {listing(self.inputs, 12)}."
            )
        return dict(zip(layouts[values.shape[1]], values.T, strict=True)), alone

    def _require(self, columns: Columns, names: Sequence[str]) -> None:
        if lacking := [name for name in names if name not in columns]:
            raise InputError(f"The points have no {listing(lacking)}. Give a column for each.")

    def _numbers(self, name: str, values: Array) -> Array:
        try:
            numbers = np.asarray(values, float)
        except (TypeError, ValueError):
            numbers = np.asarray(pd.to_numeric(pd.Series(values), errors="coerce"), float)
        if (unknown := np.isnan(numbers)).any():
            row = int(unknown.argmax())
            raise InputError(f'Point {row + 1}: {name} is "{values[row]}". Give a number.')
        return numbers

    @property
    def _layouts(self) -> list[list[str]]:
        """The columns that an array may have."""
        return [self.inputs]

    @property
    @abstractmethod
    def _somewhere(self) -> Array:
        """Any one point, as `_points` gives them."""

    @abstractmethod
    def _points(self, columns: Columns) -> Array:
        """As the methods below take them."""

    @abstractmethod
    def _moments(self, points: Array, level: Any) -> Array:
        """With the mean and the sd along the last axis."""

    @abstractmethod
    def _covariance(self, points: Array, level: Any) -> Array: ...

    @abstractmethod
    def _gradient(self, points: Array, level: Any) -> Array: ...

    def _log_likelihood(self, points: Array) -> Array:
        raise self._lacks("observations")

    def _log_prior(self, points: Array) -> Array:
        raise self._lacks("prior")

    def _log_posterior(self, points: Array) -> Array:
        raise self._lacks("observations")

    def _contains(self, points: Array) -> Array:
        raise self._lacks("region")

    def _lacks(self, what: str) -> StateError:
        return StateError(f"This model has no {what}. Export a study that has.")
