"""The inputs, and groups of them, among which an output's variance is shared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Self

from nroy.errors import InputError, suggestion
from nroy.inference.prior import Prior
from nroy.interface import option


@dataclass(frozen=True)
class Factor:
    name: str
    inputs: tuple[str, ...]
    closure: frozenset[str]  # with every input that they depend on

    @property
    def is_independent(self) -> bool:
        """Whether it is independent of all other inputs, as Sobol' indices need."""
        return len(self.closure) == len(self.inputs)


@dataclass(frozen=True)
class Factors:
    every: list[Factor]  # each varying input, then each set of dependent ones, then the user's
    sets: list[Factor]  # those that are independent and cannot be split

    @classmethod
    def of(cls, prior: Prior, groups: Mapping[str, str | Sequence[str]] | None = None) -> Self:
        sets = prior.dependent_sets()
        stated = {name: _members(name, given, prior) for name, given in (groups or {}).items()}
        tied = {" + ".join(one): one for one in sets if len(one) > 1 and one not in stated.values()}
        every = [
            Factor(name, tuple(inputs), frozenset(k for s in sets if {*s} & {*inputs} for k in s))
            for name, inputs in [*((k, [k]) for k in prior.varying), *tied.items(), *stated.items()]
        ]
        return cls(every, [next(f for f in every if list(f.inputs) == one) for one in sets])

    @property
    def closures(self) -> list[frozenset[str]]:
        """Those of the `sets` come first."""
        return list(dict.fromkeys(factor.closure for factor in (*self.sets, *self.every)))


def _members(group: str, given: str | Sequence[str], prior: Prior) -> list[str]:
    place, names = f'{option("groups")}, "{group}"', prior.varying
    if group in prior.space.inputs:
        raise InputError(f"{place}: that is an input's name. Give the group another.")
    chosen = set()
    for pattern in [given] if isinstance(given, str) else given:
        matched = [pattern] if pattern in names else [k for k in names if fnmatchcase(k, pattern)]
        if not matched:
            raise InputError(
                f'{place}: no input that varies matches "{pattern}". {suggestion(pattern, names)}'
            )
        chosen.update(matched)
    if not chosen:
        raise InputError(f"{place}: it has no inputs. List some.")
    return [name for name in names if name in chosen]
