"""study.toml as a whole."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from nroy.arrays import Array
from nroy.errors import InputError, suggestion
from nroy.problem.discrepancy import Discrepancy
from nroy.problem.input_spec import Formerly, Input, label
from nroy.problem.joint_priors import JointPrior, check_priors
from nroy.problem.outputs import Output
from nroy.problem.relations import MOST_CONSTRAINTS, StatedConstraint, check_constraints
from nroy.problem.section import Section
from nroy.problem.shaped import Curves, CurveSettings, FieldSettings
from nroy.problem.simulator import Command, Executor, Resources, Simulator
from nroy.problem.validation_errors import validated

FORMAT = 2
MOST_INPUTS, MOST_OUTPUTS, MOST_LEVELS, MOST_RUNS = 200, 5_000, 10, 200_000
MOST_CHOICES = 1_000
MOST_SHAPED = 100  # curves, and as many fields
UNNAMED = "default"
"""What tables call the one level of a study that lists none."""

Rule: TypeAlias = Literal["maximum", "second", "third", "multivariate"]


class LinkSettings(Section):
    a_sd: NonNegativeFloat | None = None
    b_sd: NonNegativeFloat | None = None
    gamma: NonNegativeFloat | None = None
    length: PositiveFloat | None = None


class Level(Section):
    name: str = Field(min_length=1)
    cost: PositiveFloat | None = None
    size: PositiveFloat | None = None
    link: LinkSettings = LinkSettings()
    resources: Resources | None = None
    command: Command | None = None
    formerly: Formerly = ()


class ObservationFiles(Section):
    file: str
    covariance: str | None = None
    incidence: str | None = None
    surveys: dict[str, str] = Field(default_factory=dict)  # by curve; for the report only


class Matching(Section):
    level: str | None = None
    compare: Literal["run", "mean"] = "run"  # what of a stochastic simulator meets the observations
    rules: tuple[Rule, ...] = Field(default=("maximum",), min_length=1)
    cutoff: PositiveFloat | None = None
    second_cutoff: PositiveFloat | None = None
    third_cutoff: PositiveFloat | None = None
    multivariate_cutoff: PositiveFloat | None = None


class RunSettings(Section):
    ignore: tuple[str, ...] = ()
    missing: tuple[float, ...] = ()  # values that mean "no result"
    stochastic: bool = False
    smooth: dict[str, PositiveFloat] = Field(default_factory=dict)  # a width in x, by curve

    def is_result(self, values: Any) -> Array:
        """Whether each value is finite, and is not, even in single precision, one of `missing`."""
        usable = np.isfinite(values)
        for fill in self.missing:
            usable = usable & ~np.isclose(values, fill, rtol=2e-7, atol=0)
        return np.asarray(usable)


class Settings(Section):
    format: int
    seed: int = Field(1, ge=0)
    title: str | None = None
    cost_unit: str | None = None  # of the levels' costs; for the report only
    inputs: dict[str, Input] = Field(min_length=1, max_length=MOST_INPUTS)
    constraints: tuple[StatedConstraint, ...] = Field((), max_length=MOST_CONSTRAINTS)
    priors: tuple[JointPrior, ...] = ()
    levels: tuple[Level, ...] = Field((), max_length=MOST_LEVELS)
    outputs: dict[str, Output] = Field(default_factory=dict, max_length=MOST_OUTPUTS)
    curves: dict[str, CurveSettings] = Field(default_factory=dict, max_length=MOST_SHAPED)
    fields: dict[str, FieldSettings] = Field(default_factory=dict, max_length=MOST_SHAPED)
    observations: ObservationFiles | None = None
    discrepancy: tuple[Discrepancy, ...] = ()
    matching: Matching = Matching()
    runs: RunSettings = RunSettings()
    simulator: Simulator | None = None
    executor: Executor = Executor()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self._check_inputs()
        _distinct("[[levels]]", self.level_names)
        _distinct("[[discrepancy]]", [component.name for component in self.discrepancy])
        _former_names({**self.inputs, **self.outputs})
        _former_names({level.name: level for level in self.levels})
        self._check_levels()
        self._check_outputs()
        return self

    def _check_inputs(self) -> None:
        if all(spec.role == "control" for spec in self.inputs.values()):
            raise ValueError("every input is a control, so there is nothing to match. Add an input")
        for name, spec in self.inputs.items():
            if len(spec.choices or ()) > MOST_CHOICES:
                raise ValueError(f"{name} has more than {MOST_CHOICES:,} choices. Give it a range")
        check_constraints(self.constraints, self.inputs)
        check_priors(self.priors, self.constraints, self.inputs)

    def _check_levels(self) -> None:
        costs = [level.cost for level in self.levels if level.cost is not None]
        if costs != sorted(costs):
            raise ValueError("[[levels]] fall in cost. List the cheapest first")
        if self.levels and self.levels[0].link != LinkSettings():
            raise ValueError("the cheapest level has a link, but none below it. Move the link up")
        names = [level.name for level in self.levels]
        _known("matching.level", [self.matching.level] if self.matching.level else [], names)
        for component in self.discrepancy:
            _known(f"discrepancy.{component.name}.levels", component.levels or (), names)
        for name, spec in self.inputs.items():
            _known(f"inputs.{name}.levels", spec.levels or (), names)
        for name in names:
            if all(name not in (spec.levels or names) for spec in self.inputs.values()):
                raise ValueError(f'the level "{name}" has no input. List it in the levels of one')

    def _check_outputs(self) -> None:
        curves = {spec.curve for spec in self.outputs.values() if spec.curve} | {*self.curves}
        _known("runs.smooth", self.runs.smooth, curves)
        groups = [*self.curves, *self.fields]
        _distinct("study.toml", [*groups, *{*self.inputs, *self.outputs} & {*groups}])
        if sum(len(curve.x or ()) for curve in self.curves.values()) > MOST_OUTPUTS:
            raise ValueError(
                f"the curves have over {MOST_OUTPUTS:,} x. Declare long ones as fields"
            )
        for section, shaped in (("curves", self.curves), ("fields", self.fields)):
            for name, spec_of_all in shaped.items():
                self._check_judgements(f"{section}.{name}", spec_of_all)
        for name, output in self.outputs.items():
            self._check_judgements(f"outputs.{name}", output)

    def _check_judgements(self, place: str, output: Output) -> None:
        _known(place, output.named_inputs, self.inputs)
        for name in output.monotone:
            if self.inputs[name].choices and not self.inputs[name].ordered:
                raise ValueError(f"{place}: {name} has no order. Set ordered = true on it")
        if edge := output.boundary:
            spec = self.inputs[edge.input]
            if spec.count or not abs(spec.to_unit([edge.at])[0] - 0.5) >= 0.5 - 1e-9:
                raise ValueError(
                    f"{place}: a boundary lies at or beyond an end of a continuous input's range, "
                    f"and {edge.input} = {edge.at:g} does not. Correct it"
                )

    @cached_property
    def all_curves(self) -> Curves:
        return Curves(self.curves, self.outputs)

    @property
    def all_levels(self) -> tuple[Level, ...]:
        """A study that lists no levels has one, of cost 1, with no name."""
        return self.levels or (Level.model_construct(name="", cost=1.0),)

    @property
    def level_names(self) -> list[str]:
        return [level.name for level in self.all_levels]

    @property
    def renamed_columns(self) -> dict[str, str]:
        """Today's name for each that an input, an output or an output's sd had before."""
        sds = {f"{old}_sd": f"{new}_sd" for old, new in _former_names(self.outputs).items()}
        return sds | _former_names({**self.inputs, **self.outputs})

    @property
    def renamed_levels(self) -> dict[str, str]:
        """Today's name for each that a level had before."""
        return _former_names({level.name: level for level in self.levels})

    def level_meant(self, typed: str) -> str | None:
        """The level that a table means: by a former name, in another case, or as 64.0 for 64."""
        names = self.renamed_levels | {name: name for name in self.level_names}
        alike = {
            new for old, new in names.items() if label(old.casefold()) == label(typed.casefold())
        }
        return names.get(typed, alike.pop() if len(alike) == 1 else None)

    def level_index(self, name: str | None) -> int:
        """By default the matched level."""
        name = name or self.matching.level or self.level_names[-1]
        if name == UNNAMED and not self.levels:
            return 0
        if name not in self.level_names:
            known = [level.name for level in self.levels]
            raise InputError(f'study.toml has no level "{name}". {suggestion(name, known)}')
        return self.level_names.index(name)


def _former_names(declared: Mapping[str, Input | Output | Level]) -> dict[str, str]:
    renamed: dict[str, str] = {}
    for name, spec in declared.items():
        for old in (old for old in spec.formerly if old != name):
            if old in declared or renamed.setdefault(old, name) != name:
                raise ValueError(
                    f'{name} was formerly "{old}", but that name is in use, so stored runs would '
                    "be ambiguous. Give the other one a new name too"
                )
    return renamed


def _distinct(place: str, names: list[str]) -> None:
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f'{place} uses the name "{name}" twice. Rename one')


def _known(place: str, names: Iterable[str], known: Iterable[str]) -> None:
    for name in names:
        if name not in known:
            raise ValueError(f'{place}: "{name}" is not declared. {suggestion(name, known)}')


def check_names(inputs: Iterable[str], outputs: Iterable[str], source: str = "study.toml") -> None:
    """Refuse names that could not be told apart in a table of runs or of results."""
    outputs = list(outputs)
    derived = {name + ending for name in outputs for ending in ("_sd", "_mean")}
    seen = set()
    for name in (*inputs, *outputs):
        if name in ("run", "level", "state", "implausibility") or name.startswith("ruled_out"):
            cause = "is a column of nroy's own tables"
        elif name in derived:
            cause = "is the name of another output's sd or mean"
        elif name in seen:
            cause = "is both an input and an output"
        elif not name or name != name.strip():
            cause = "is empty, or starts or ends with a space"
        else:
            seen.add(name)
            continue
        raise InputError(f'{source}: the name "{name}" {cause}. Rename it.')


def parse_settings(document: Mapping[str, Any], source: str = "study.toml") -> Settings:
    if document.get("format") not in range(1, FORMAT + 1):
        if isinstance(document.get("format"), int) and document["format"] > FORMAT:
            raise InputError(
                f"{source}: format {document['format']} is newer than this release of nroy, which "
                f"reads formats up to {FORMAT}. Upgrade nroy."
            )
        raise InputError(
            f"{source}: the line format = {FORMAT} must come before any section. Add it."
        )
    return validated(Settings, document, source)
