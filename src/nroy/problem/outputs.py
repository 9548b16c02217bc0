"""The simulator's outputs, and what the user knows about each."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from nroy.errors import InputError, suggestion
from nroy.problem.input_spec import Formerly
from nroy.problem.section import Section


class Boundary(Section):
    """Where `input` equals `at`, the output is `value`: a number, or a function's name."""

    input: str
    at: float
    value: float | str


class Output(Section):
    curve: str | None = None
    x: float | None = None
    description: str | None = None
    label: str | None = None
    unit: str | None = None
    x_label: str | None = None
    transform: Literal["auto", "none", "log", "sqrt", "logit"] = "auto"
    covariance: Literal["auto", "gaussian", "matern52", "power"] = "auto"
    power: float | None = Field(default=None, gt=0, le=2)
    lengths: dict[str, PositiveFloat] = Field(default_factory=dict)
    active: tuple[str, ...] | None = Field(default=None, min_length=1)
    interactions: tuple[tuple[str, str], ...] | None = None
    basis: tuple[str, ...] = ()
    mean: str | None = None
    monotone: dict[str, Literal["increasing", "decreasing"]] = Field(default_factory=dict)
    boundary: Boundary | None = None
    stochastic: bool | None = None
    min: float | None = None  # with max, the range that forecasts keep to
    max: float | None = None
    formerly: Formerly = ()

    @model_validator(mode="after")
    def _placed(self) -> Self:
        if self.curve is not None and self.x is None:
            raise ValueError("it is on a curve but has no x. Give its x")
        return self

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.power is not None and self.covariance not in ("auto", "power"):
            raise ValueError('power belongs to covariance = "power". Remove one of them')
        if self.min is not None and self.max is not None and self.min >= self.max:
            raise ValueError("its min is not below its max. Correct either")
        return self

    @property
    def group(self) -> str | None:
        """The curve or the field that it is part of."""
        return self.curve

    @property
    def named_inputs(self) -> set[str]:
        paired = (name for pair in self.interactions or () for name in pair)
        edge = [self.boundary.input] if self.boundary else []
        return {*self.lengths, *(self.active or ()), *paired, *self.monotone, *edge}


def select(patterns: str | Iterable[str] | None, names: Iterable[str], place: str) -> list[str]:
    """The names that the patterns pick, in their own order. Every pattern must match.

    Given the outputs themselves, the name of a curve or a field picks all that stand for it.
    """
    known = list(names)
    specs = names if isinstance(names, Mapping) else {}
    if patterns is None:
        return known
    chosen = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        matched = [pattern] if pattern in known else [n for n in known if fnmatchcase(n, pattern)]
        matched = matched or [n for n, spec in specs.items() if spec.group == pattern]
        if not matched:
            raise InputError(
                f'{place}: no output matches "{pattern}". {suggestion(pattern, known)}'
            )
        chosen.update(matched)
    return [name for name in known if name in chosen]
