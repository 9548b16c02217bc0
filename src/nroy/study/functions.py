"""The user's functions that study.toml names: in files, or given in Python."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeAlias
from uuid import uuid4

import numpy as np
import pandas as pd

from nroy.arrays import Array
from nroy.errors import InputError, StateError
from nroy.problem.relations import GIVEN, title_of
from nroy.problem.settings import Settings
from nroy.runners.functions import load_function
from nroy.study.storage.staleness import digest

Function: TypeAlias = Callable[[dict[str, Array]], Any]


@dataclass(frozen=True)
class UserFunctions:
    """None is loaded until it is called."""

    study: Path
    refusal: str = ""  # why no file may be run, if the study is not trusted
    given: Mapping[str, Function] = field(default_factory=dict)  # by reference
    reading: str = field(default_factory=lambda: uuid4().hex)  # a file is loaded once for each

    def __call__(self, reference: str, inputs: pd.DataFrame) -> Array:
        if reference in self.given:
            return called(self.given[reference], reference, inputs)
        if reference.startswith(GIVEN):
            raise StateError(
                f"{self.study}: this needs the constraint {title_of(reference)}, which was given "
                "in Python and is not stored. Give it again, as Study.open(..., constraints=[...])"
                ', or put it in a file and name it in study.toml, as "rules.py:allowed".'
            )
        if self.refusal:
            raise StateError(f"{self.study}: this needs {reference}. {self.refusal}")
        return called(_loaded(reference, self.study, self.reading), reference, inputs)


@lru_cache(maxsize=64)
def _loaded(reference: str, study: Path, reading: str) -> Function:
    return load_function(reference, study)


def called(function: Function, reference: str, inputs: pd.DataFrame) -> Array:
    try:
        result = function({name: column.to_numpy() for name, column in inputs.items()})
        values = np.broadcast_to(np.asarray(result, float), len(inputs)).copy()
        if np.isfinite(values).all():
            return values
        cause = "it returned values that are not finite"
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
    raise InputError(
        f"study.toml, {title_of(reference)}: {cause}. It gets a dict of arrays, one for each "
        "input, and must return a finite number for each row or, as a constraint, true or false."
    )


def references(settings: Settings) -> list[str]:
    """Of every function but the simulator."""
    outputs = settings.outputs.values()
    named = [f for o in outputs for f in (*o.basis, o.mean, o.boundary and o.boundary.value)]
    named += [one.python for one in settings.constraints]
    return list(dict.fromkeys(one for one in named if isinstance(one, str)))


def _reference(function: Function) -> str:
    """With a digest of its code, so that waves go stale if it changes."""
    from nroy.study.versions.callables import function_parts

    name = getattr(function, "__name__", type(function).__name__)
    return f"{GIVEN}:{name}#{digest(function_parts(function))}"


def named_constraints(stated: Any) -> tuple[Any, dict[str, Function]]:
    """The section [[constraints]], and the functions in it, by the references that replace them."""
    if stated is None:
        return None, {}
    section, given = [], dict[str, Function]()
    for one in stated if isinstance(stated, list | tuple) else [stated]:
        entry = {"python": one} if callable(one) or isinstance(one, str) else one
        if isinstance(entry, Mapping) and callable(function := entry.get("python")):
            reference = _reference(function)
            while reference in given:  # alike, as far as can be seen
                reference += "+"
            given[reference], entry = function, {**entry, "python": reference}
        section.append(entry)
    return section or None, given


def require_stated(given: Iterable[str], settings: Settings) -> None:
    if unknown := [one for one in given if one not in references(settings)]:
        reference = unknown[0]
        raise InputError(
            f"The constraint {title_of(reference)} is not one that the study states, or its code "
            'has changed. To restate the study, call Study.create with if_exists="update".'
        )
