"""nroy's emulator with scikit-learn's conventions, for use without a study folder."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from nroy.arrays import Array
from nroy.emulators.blow_ups import blown_up, filled
from nroy.emulators.gp import checks, records
from nroy.emulators.gp.correlations import CORRELATIONS
from nroy.emulators.gp.fitting import FEWEST_RUNS, TooFewRunsError, Training, fit_output
from nroy.emulators.gp.judgements import Judgements, Link
from nroy.emulators.gp.slopes import prediction_slopes
from nroy.emulators.model_file import model_bytes, write_model
from nroy.emulators.prediction import is_active
from nroy.emulators.transforms import TRANSFORMS
from nroy.errors import InputError, listing, suggestion
from nroy.numerics.threads import single_threaded_blas, thread_map

_POSITIVE = "length", "size"  # the keys of a link that cannot be 0


class Emulator(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A multilevel Bayes linear emulator.

    Parameters
    ----------
    levels : the levels' labels, cheapest first. By default numbers are taken in rising order,
        and names from the one with most runs to the one with fewest.
    links : for a level's label, any of a_sd, b_sd, gamma, length and size.
    covariance : "auto", "gaussian", "matern52" or "power".
    output_transform : "auto" to learn each output's scale, "none", "log", "sqrt" or "logit".
    categorical : the indices of columns that hold unordered categories.
    stochastic : whether the nugget is run-to-run noise, which falls as a level's size rises.
    n_jobs : threads on which outputs are fitted. By default, every core that is allowed.
    """

    def __init__(
        self,
        levels: Sequence[Any] | None = None,
        links: Mapping[Any, Mapping[str, float]] | None = None,
        covariance: str = "auto",
        output_transform: str = "auto",
        categorical: Sequence[int] = (),
        stochastic: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.levels = levels
        self.links = links
        self.covariance = covariance
        self.output_transform = output_transform
        self.categorical = categorical
        self.stochastic = stochastic
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, level: Any = None, sd: Any = None) -> Self:
        """Fit an emulator for each output.

        Parameters
        ----------
        X : array
            A row for each run, and a column for each input.
        y : array
            A value for each run, or a column for each output. One that is not finite is missing.
        level : array, optional
            Each run's level.
        sd : array, optional
            Each run's known noise, or NaN.
        """
        names = getattr(y, "columns", [getattr(y, "name", None)])
        x, y = validate_data(
            self,
            X,
            y,
            validate_separately=(
                {"dtype": float, "ensure_min_samples": FEWEST_RUNS},
                {"dtype": float, "ensure_2d": False, "ensure_all_finite": False},
            ),
        )
        labels = np.zeros(len(x), int) if level is None else np.asarray(level)
        if not len(x) == len(y) == len(labels):
            raise InputError(
                f"X has {len(x)} rows, y has {len(y)} and level has {len(labels)}. "
                "Give one of each for every run."
            )
        self.levels_ = _ordered(labels) if self.levels is None else list(self.levels)
        self.single_output_, self.run_count_ = y.ndim == 1, len(x)
        self.output_names_ = list(names) if all(isinstance(k, str) for k in names) else None
        self.categories_ = {
            column: np.unique(x[:, column]) for column in self._categorical(x.shape[1])
        }
        columns = y.reshape(len(y), -1).copy()
        sds = _sds(sd, y.shape)
        index = np.array([self._index(label) for label in labels.tolist()])
        judgements = self._judgements(columns)
        columns[filled(columns)] = np.nan
        self.blown_up_ = np.flatnonzero(
            blown_up(columns, index, [self.output_transform] * columns.shape[1]).any(axis=1)
        )
        columns[self.blown_up_] = np.nan

        features, inputs = self._features(x)
        stated = {self._index(label): link for label, link in (self.links or {}).items()}
        links = [_link(stated.get(k, {})) for k in range(len(self.levels_))]
        trainings = [
            Training(features, column, index, inputs, links, judgements, noise)
            for column, noise in zip(columns.T, sds.reshape(columns.shape).T, strict=True)
        ]
        try:
            self.outputs_ = list(thread_map(self.n_jobs)(fit_output, trainings))
        except TooFewRunsError as error:
            raise InputError(f"An output cannot be emulated: {error}. Add runs.") from None
        return self

    def predict(self, X: Any, return_std: bool = False, level: Any = None) -> Any:
        """The mean of each output.

        Parameters
        ----------
        X : array
            A row for each point.
        return_std : bool
            Whether to return the sd of one new run as well.
        level : optional
            By default the highest.
        """
        index = self._reached(level)
        x, _ = self._features(validate_data(self, X, dtype=float, reset=False))
        means, sds = np.empty((2, len(x), len(self.outputs_)))
        with single_threaded_blas():
            for column, output in enumerate(self.outputs_):
                if return_std or not output.transform.is_identity:
                    prediction = output.predict(x, index)
                    moments = output.transform.moments(prediction.mean, prediction.variance)
                    means[:, column], sds[:, column] = moments
                else:
                    means[:, column] = output.mean(x, index)
        if self.single_output_:
            means, sds = means[:, 0], sds[:, 0]
        return (means, sds) if return_std else means

    def gradient(self, X: Any, level: Any = None) -> Array:
        """Of what `predict` gives, along a new last axis. It is 0 for a categorical input.

        Parameters
        ----------
        X, level
            As for `predict`.
        """
        index = self._reached(level)
        x, inputs = self._features(validate_data(self, X, dtype=float, reset=False))
        found = []
        for output in self.outputs_:
            at, slopes = output.predict(x, index), prediction_slopes(output, x, index)
            variances = at.variance, slopes.variance
            found.append(output.transform.mean_gradient(at.mean, slopes.mean, variances))
        gradient = np.stack(found, axis=1)[:, :, np.unique(inputs, return_index=True)[1]]
        gradient[:, :, list(self.categories_)] = 0.0
        return np.asarray(gradient[:, 0] if self.single_output_ else gradient)

    def correlation(self, level: Any = None) -> Array:
        """Between the outputs' errors at one input, from cross-validation.

        Parameters
        ----------
        level : optional
            By default the highest.
        """
        index = self._reached(level)
        return checks.error_correlation(self.outputs_, self.run_count_, index)

    def save(self, path: str | PathLike[str]) -> Path:
        """Write one file that holds no pickle, for `nroy.load`, and return its path.

        Parameters
        ----------
        path : path
            The file, such as "model.npz". Only an earlier model is replaced.
        """
        check_is_fitted(self)
        names = getattr(self, "feature_names_in_", None)
        record = {
            "inputs": None if names is None else names.tolist(),
            "width": self.n_features_in_,
            "outputs": self.output_names_,
            "levels": self.levels_,
            "categories": self.categories_,
            "run_count": self.run_count_,
            "fits": [records.to_record(output) for output in self.outputs_],
        }
        return write_model(path, model_bytes("emulator", record))

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """What `save` wrote, to take arrays and give a column for each output. For `nroy.load`."""
        fitted = cls(record["levels"])
        fitted.levels_, fitted.categories_ = record["levels"], record["categories"]
        fitted.n_features_in_, fitted.run_count_ = record["width"], record["run_count"]
        fitted.outputs_ = [records.from_record(fit) for fit in record["fits"]]
        fitted.single_output_, fitted.output_names_ = False, record["outputs"]
        return fitted

    def _reached(self, level: Any) -> int:
        check_is_fitted(self)
        index = len(self.levels_) - 1 if level is None else self._index(level)
        if short := [c for c, output in enumerate(self.outputs_) if not output.reaches(index)]:
            raise InputError(
                f"Output {short[0]} has too few runs at level {self.levels_[index]!r}. "
                "Add runs there, or state its link."
            )
        return index

    @property
    def active_(self) -> Array:
        """For each output and input, whether the input matters or has not been varied."""
        top = len(self.levels_) - 1
        return is_active(np.array([output.input_shares(top) for output in self.outputs_]))

    def _index(self, label: Any) -> int:
        if label not in self.levels_:
            raise InputError(f"There is no level {label!r}. Use one of: {listing(self.levels_)}.")
        return self.levels_.index(label)

    def _categorical(self, width: int) -> list[int]:
        if any(isinstance(column, bool | np.bool_) for column in self.categorical):
            raise InputError("categorical marks columns as True or False. Give their indices.")
        if wrong := [c for c in self.categorical if c not in range(-width, width)]:
            raise InputError(
                f"categorical has {wrong[0]!r}, but X has {width} columns. Give their indices."
            )
        return [int(column) % width for column in self.categorical]

    def _judgements(self, y: Array) -> Judgements:
        for value, known in ((self.covariance, CORRELATIONS), (self.output_transform, TRANSFORMS)):
            if value not in known:
                raise InputError(f'Emulator does not know "{value}". {suggestion(value, known)}')
        transform = TRANSFORMS[self.output_transform]
        if len(wrong := np.argwhere(np.isfinite(y) & ~transform.takes(y))):
            row, column = wrong[0]
            raise InputError(
                f'y[{row}] holds {y[row, column]:g}, but the transform "{self.output_transform}" '
                f"needs values {transform.needs}. Correct the value, or choose another transform."
            )
        correlation = CORRELATIONS[self.covariance]
        return Judgements(self.output_transform, correlation, stochastic=self.stochastic)

    def _features(self, x: Array) -> tuple[Array, Array]:
        parts = [
            x[:, [i]] == self.categories_[i] if i in self.categories_ else x[:, [i]]
            for i in range(x.shape[1])
        ]
        inputs = np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])
        return np.hstack(parts).astype(float), inputs


def _sds(sd: Any, shape: tuple[int, ...]) -> Array:
    """One for each value of y. With several outputs, one for each run serves them all."""
    given = np.asarray(np.nan if sd is None else sd, float)
    for shaped in (given, given.reshape(-1, 1)):
        with suppress(ValueError):
            return np.broadcast_to(shaped, shape)
    raise InputError(f"sd has the shape {given.shape}, and y has {shape}. Give sd the shape of y.")


def _link(stated: Mapping[str, float]) -> Link:
    known = [field.name for field in fields(Link) if field.name != "shrunk"]
    if unknown := [key for key in stated if key not in known]:
        raise InputError(f'A link has no key "{unknown[0]}". {suggestion(unknown[0], known)}')
    for key, value in stated.items():
        usable, positive = isinstance(value, Real) and 0 <= value < np.inf, key in _POSITIVE
        if value is not None and (not usable or (positive and value == 0)):
            wanted = "above 0" if positive else "of at least 0"
            raise InputError(f"A link has {key} = {value!r}. Give a finite number {wanted}.")
    return Link(**stated, shrunk=False)


def _ordered(labels: Array) -> list[Any]:
    names, counts = np.unique(labels, return_counts=True)
    if labels.dtype.kind in "iufb":
        return list(names.tolist())
    if len(set(counts)) < len(counts):
        raise InputError(
            f"Some of the levels {listing(names)} have equally many runs, so their order is "
            "unclear. Pass Emulator(levels=[...]), cheapest first."
        )
    return list(names[np.argsort(-counts)].tolist())
