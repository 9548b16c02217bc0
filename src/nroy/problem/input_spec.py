"""One input as study.toml states it, and the map between its values and a unit coordinate."""

from typing import Annotated, Any, Literal, Self, TypeAlias

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field, model_validator

from nroy.arrays import Array
from nroy.errors import listing
from nroy.problem.priors import StatedPrior
from nroy.problem.section import Section
from nroy.tables import Table

Value: TypeAlias = int | float | str
Formerly: TypeAlias = Annotated[
    tuple[str, ...], BeforeValidator(lambda v: [v] if isinstance(v, str | int | float) else v)
]
"""The name, or the names, under which earlier runs were stored."""

_LARGEST_INTEGER = 2**53  # beyond which a table's numbers skip some


class Input(Section):
    """[inputs.NAME]: a range, which may be of integers, or else some choices."""

    min: float | None = None
    max: float | None = None
    scale: Literal["linear", "log"] = "linear"
    integer: bool = False
    choices: tuple[Value, ...] | None = None
    ordered: bool = False
    default: Value | None = None
    role: Literal["parameter", "uncertain", "control"] = "parameter"
    observed_at: Value | None = None
    prior: StatedPrior | None = None  # by default, uniform on the declared scale
    levels: tuple[str, ...] | None = Field(default=None, min_length=1)  # by default, all have it
    label: str | None = None
    unit: str | None = None
    formerly: Formerly = ()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.choices is None:
            self._check_range()
        elif self.min is not None or self.max is not None:
            raise ValueError("it has both choices and a range. Keep one of them")
        elif self.integer:
            raise ValueError("integer is for a range, and it has choices. Remove either")
        elif len({label(choice) for choice in self.choices}) < max(2, len(self.choices)):
            raise ValueError("choices needs two or more values, all different. Correct the list")
        if (self.role == "control") != (self.observed_at is not None):
            raise ValueError(
                'role = "control" and observed_at, its value when the observations were made, '
                "go together. Give both or neither"
            )
        for key, value in (("default", self.default), ("observed_at", self.observed_at)):
            if value is not None and np.isnan(self.read([value])[0]):
                raise ValueError(f"{key} is {value}, {self.why_not()}")
        if self.prior is not None:
            self._check_prior(self.prior)
        return self

    def _check_prior(self, prior: StatedPrior) -> None:
        if self.role == "control":
            raise ValueError("a control is set, never inferred, so it has no prior. Remove either")
        if self.min is None or self.max is None:
            prior.check_choices(len(self.choices or ()))
        else:
            prior.check_range(self.min, self.max)

    def _check_range(self) -> None:
        if self.min is None or self.max is None:
            raise ValueError("it has no range. Give min and max, or choices")
        if self.min >= self.max:
            raise ValueError(f"min ({self.min:g}) is not below max ({self.max:g}). Correct them")
        if self.scale == "log" and self.min <= 0:
            raise ValueError(
                f'min is {self.min:g}, but scale is "log". Raise min above 0, '
                'or set scale = "linear"'
            )
        if self.integer and (self.min % 1 or self.max % 1):
            raise ValueError("it is an integer, so min and max are whole numbers. Correct them")
        if self.integer and max(-self.min, self.max) > _LARGEST_INTEGER:
            raise ValueError("integers are exact only up to 9e15. Narrow it, or remove integer")

    def chosen(self, table: Table, column: str) -> list[str]:
        """A column of choices. Where one is like "64,64", no comma is a decimal mark."""
        return table.text(column, verbatim=any("," in str(one) for one in self.choices or ()))

    def why_not(self) -> str:
        """Why `read` gave NaN, and the remedy."""
        if self.choices is not None:
            return f"which is not one of its choices ({listing(self.choices)}). Correct either"
        if self.integer:
            return f"which is not a whole number{' above 0' * (self.scale == 'log')}. Correct it"
        if self.scale == "log":
            return 'but its scale is "log". Correct the value, or set scale = "linear"'
        return "which is not a number. Correct the value"

    @property
    def extent(self) -> tuple[float, float]:
        """Its range. An integer stands for all that rounds to it, so the ends get a whole share."""
        assert self.min is not None and self.max is not None
        return (self.min - 0.5, self.max + 0.5) if self.integer else (self.min, self.max)

    @property
    def ends(self) -> Array:
        """Of its extent, on its scale."""
        ends = np.array(self.extent, float)
        return np.log(ends) if self.scale == "log" else ends

    @property
    def count(self) -> int | None:
        """How many values it can take, unless it is continuous."""
        if self.choices is not None:
            return len(self.choices)
        return round(self.extent[1] - self.extent[0]) if self.integer else None

    @property
    def stand_in(self) -> Value:
        """Its value in the runs of a level that does not have it."""
        if self.default is not None:
            return self.default
        middle: Value = self.from_unit(np.array([0.5])).tolist()[0]
        return middle

    @property
    def observed(self) -> Value:
        """A control's `observed_at`, as a simulator would be given it."""
        if self.choices is None and not self.integer:
            return float(self.observed_at or 0)
        value: Value = self.from_unit(self.to_unit([self.observed_at])).tolist()[0]
        return value

    def read(self, values: Any) -> Array:
        """As `to_unit`, for values that a user gives: a fraction of an integer is impossible."""
        unit = self.to_unit(values)
        return (
            np.where(_numbers(values).round() == _numbers(values), unit, np.nan)
            if self.integer
            else unit
        )

    def to_unit(self, values: Any) -> Array:
        """0 at min and 1 at max, or the middle of a choice's equal share. NaN if impossible."""
        if self.choices is not None:
            middles = {
                label(choice): (index + 0.5) / len(self.choices)
                for index, choice in enumerate(self.choices)
            }
            return np.array([middles.get(label(value), np.nan) for value in values], float)
        numbers = _numbers(values)
        if self.scale == "log":
            numbers = np.log(np.where(numbers > 0, numbers, np.nan))
        low, high = self.ends
        unit: Array = (numbers - low) / (high - low)
        return unit

    def from_unit(self, unit: Array) -> Array:
        if self.choices is not None:
            choices: Array = pd.Series(self.choices).to_numpy()
            return choices[self.index(unit)]
        if not self.integer:
            return self.unrounded(unit)
        whole = np.rint(self.unrounded(unit)).clip(-_LARGEST_INTEGER, _LARGEST_INTEGER)
        whole = np.where(np.abs(unit - 0.5) <= 0.5, np.clip(whole, self.min, self.max), whole)
        return whole if np.isnan(whole).any() else whole.astype(np.int64)

    def unrounded(self, unit: Array) -> Array:
        """`from_unit` for a range, before an integer is rounded."""
        low, high = self.ends
        values = low + unit * (high - low)
        values = np.exp(values) if self.scale == "log" else values
        inside = (unit >= 0) & (unit <= 1)
        return np.asarray(np.where(inside, np.clip(values, *self.extent), values))

    def stretch(self, values: Array) -> Array:
        """The slope of `unrounded`, where it gives these values."""
        low, high = self.ends
        return np.asarray((high - low) * (values if self.scale == "log" else np.ones(len(values))))

    def log_width(self, unit: Array) -> Array:
        """The log of the length, in unit coordinates, of one unit or of one choice."""
        if self.choices is not None:
            return np.full(len(unit), -np.log(len(self.choices)))
        values = self.from_unit(unit)
        if self.integer and self.scale == "log":
            return np.asarray(np.log(np.log1p(1 / (values - 0.5)) / np.ptp(self.ends)))
        return np.asarray(-np.log(self.stretch(values)))

    def snap(self, unit: Array) -> Array:
        """The coordinate of the very choice, or integer, that each one stands for."""
        if self.choices is not None:
            return (self.index(unit) + 0.5) / len(self.choices)
        if not self.integer:
            return unit
        return self.to_unit(np.maximum(self.from_unit(unit), 1 if self.scale == "log" else -np.inf))

    def cells(self) -> Array:
        """The coordinates at which one choice, or integer, gives way to the next, with 0 and 1."""
        count = self.count or 1
        if self.integer:
            return self.to_unit(self.extent[0] + np.arange(count + 1))
        return np.linspace(0, 1, count + 1)

    def index(self, unit: Array) -> Array:
        """Which choice each unit coordinate stands for."""
        count = len(self.choices or ())
        return np.asarray(np.clip((unit * count).astype(int), 0, count - 1))

    def commonest(self, unit: Array) -> float:
        """The coordinate of the choice that most of these stand for."""
        return float(np.bincount(self.index(unit)).argmax() + 0.5) / len(self.choices or ())

    def features(self, unit: Array) -> Array:
        """What an emulator sees: the coordinate, a step's place, or one indicator per category."""
        if self.choices is None:
            return self.snap(unit)[:, None]
        count = len(self.choices)
        if not self.ordered and count > 2:
            return np.eye(count)[self.index(unit)]
        places = np.arange(count, dtype=float)
        if not any(isinstance(choice, str) for choice in self.choices):
            places = np.array(self.choices, float)
            places = np.log(places) if self.scale == "log" and places.min() > 0 else places
        return ((places - places.min()) / np.ptp(places))[self.index(unit), None]  # type: ignore[no-any-return]


def _numbers(values: Any) -> Array:
    numbers = np.asarray(values)
    if numbers.dtype.kind not in "fiu":
        numbers = pd.to_numeric(pd.Series(list(values), dtype=object), errors="coerce")
    return np.array(numbers, float)


def label(value: Any) -> float | str:
    """A choice as it is compared: 45, 45.0 and "45" are the same."""
    try:
        number = float(value)
    except (TypeError, ValueError):
        return str(value).strip()
    return number if np.isfinite(number) else str(value).strip()
