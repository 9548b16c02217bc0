"""What ties inputs together, as study.toml states it: constraints, and joint priors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from nroy.arrays import Array
from nroy.errors import suggestion
from nroy.problem.input_spec import Input
from nroy.problem.joint_priors import JointPrior
from nroy.problem.section import Section

Evaluate: TypeAlias = Callable[[str, pd.DataFrame], Array]
"""Calls one of the user's functions, named as in study.toml, on a table of inputs."""

GIVEN = "<given>"
"""How a reference starts if the function was given in Python, and no file holds it."""

MOST_CONSTRAINTS = 1_000


def title_of(reference: str) -> str:
    """A function as messages name it."""
    if not reference.startswith(GIVEN):
        return reference
    return reference.removeprefix(f"{GIVEN}:").rpartition("#")[0]


class StatedConstraint(Section):
    """Limits on a linear combination of the inputs, in the user's units, or else a function."""

    name: str | None = Field(default=None, min_length=1)
    terms: dict[str, float] | None = Field(default=None, min_length=1)
    min: float | None = None
    max: float | None = None
    equals: float | None = None
    python: str | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        limited = self.min is not None or self.max is not None
        if (self.terms is None) == (self.python is None):
            raise ValueError("a constraint has either terms or python. Give one of them")
        if self.python is not None:
            if limited or self.equals is not None:
                raise ValueError("a function returns true or false, and has no limits. Remove them")
            if not all(self.python.rpartition(":")):
                raise ValueError('write python as "rules.py:allowed" or "package.module:function"')
        elif limited == (self.equals is not None):
            raise ValueError("its terms need min, max or both, or else equals. Give one of those")
        elif not any((self.terms or {}).values()):
            raise ValueError("all its terms are 0. Correct them")
        elif self.min is not None and self.max is not None and self.min >= self.max:
            raise ValueError(
                f"{self.title} has a min that is not below its max. Correct them, or use equals"
            )
        return self

    @property
    def limits(self) -> tuple[float, float]:
        if self.equals is not None:
            return self.equals, self.equals
        return -np.inf if self.min is None else self.min, np.inf if self.max is None else self.max

    @property
    def title(self) -> str:
        """Its name, or else its formula or its function."""
        if self.name or self.python:
            return self.name or title_of(str(self.python))
        parts = (
            f"{'-' if weight < 0 else '+'} {f'{abs(weight):g} ' * (abs(weight) != 1)}{name}"
            for name, weight in (self.terms or {}).items()
        )
        formula = " ".join(parts).removeprefix("+ ")
        if self.equals is not None:
            return f"{formula} = {self.equals:g}"
        if self.max is None:
            return f"{formula} >= {self.min:g}"
        return ("" if self.min is None else f"{self.min:g} <= ") + f"{formula} <= {self.max:g}"


@dataclass(frozen=True, eq=False)
class Relations:
    constraints: tuple[StatedConstraint, ...]
    priors: tuple[JointPrior, ...]
    evaluate: Evaluate
    code: str = ""  # changes whenever any of the functions may have


def check_constraints(constraints: Sequence[StatedConstraint], inputs: Mapping[str, Input]) -> None:
    for number, constraint in enumerate(constraints, 1):
        place, names = f"constraints[{number}]", constraint.terms or {}
        for name in names:
            if name not in inputs:
                raise ValueError(f'{place}: "{name}" is not an input. {suggestion(name, inputs)}')
            if any(isinstance(choice, str) for choice in inputs[name].choices or ()):
                raise ValueError(
                    f"{place}: the choices of {name} are not numbers, so they cannot be added. "
                    "State the constraint as a function"
                )
        if constraint.equals is not None and len({inputs[k].role == "control" for k in names}) > 1:
            raise ValueError(
                f"{place}: {constraint.title} would make a control decide another input. "
                "Keep an equality to controls alone, or to other inputs alone"
            )
