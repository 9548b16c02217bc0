"""What the user believes about an input before the observations, as study.toml states it."""

import re
from typing import Any, Self

from pydantic import NonNegativeFloat, PositiveFloat, model_validator

from nroy.problem.section import Section


class Flat(Section):
    """A family with no parameters."""


class Normal(Section):
    mean: float
    sd: PositiveFloat


class LogNormal(Section):
    median: PositiveFloat
    log_sd: PositiveFloat  # of the natural logarithm


class Gamma(Section):
    shape: PositiveFloat
    scale: PositiveFloat
    loc: float = 0.0


class Beta(Section):
    """Stretched over the input's range."""

    a: PositiveFloat
    b: PositiveFloat


class StatedPrior(Section):
    """One family, in the user's units whatever the input's scale, truncated to the range."""

    uniform: Flat | None = None
    loguniform: Flat | None = None
    normal: Normal | None = None
    lognormal: LogNormal | None = None
    gamma: Gamma | None = None
    beta: Beta | None = None
    weights: tuple[NonNegativeFloat, ...] | None = None  # one for each choice

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, stated: Any) -> Any:
        return _parse(stated) if isinstance(stated, str) else stated

    @model_validator(mode="after")
    def _one_family(self) -> Self:
        if sum(value is not None for _, value in self) != 1:
            raise ValueError(f"a prior is one of {', '.join(type(self).model_fields)}. Give one")
        return self

    def check_choices(self, count: int) -> None:
        if self.weights is None and self.uniform is None:
            raise ValueError("it has choices, so its prior is { weights = [...] }. Correct it")
        if self.weights is not None and len(self.weights) != count:
            raise ValueError(
                f"it has {count} choices but {len(self.weights)} weights. Give one for each"
            )
        if self.weights is not None and not any(self.weights):
            raise ValueError("all its weights are 0. Make one positive")

    def check_range(self, low: float, high: float) -> None:
        if self.weights is not None:
            raise ValueError("weights are for choices, and it has a range. Give another prior")
        if self.loguniform and low <= 0:
            raise ValueError(f"min is {low:g}, but a loguniform prior needs it above 0. Raise it")
        start = self.gamma.loc if self.gamma else 0.0 if self.lognormal else low
        if high <= start:
            raise ValueError(
                f"its prior lies above {start:g}, and its range ends at {high:g}. Correct either"
            )


def _parse(text: str) -> dict[str, Any]:
    """`uniform`, `normal(mean=8, sd=4)` or `weights(1, 2, 1)`, as a table's cell can hold them."""
    form = re.fullmatch(r"\s*([\w-]+)\s*(?:\((.*)\))?\s*", text)
    if form is not None:
        family = re.sub("[-_]", "", form[1].lower())
        arguments = [part.split("=") for part in (form[2] or "").split(",") if part.strip()]
        if family == "weights":
            return {family: ["=".join(argument).strip() for argument in arguments]}
        if all(len(argument) == 2 for argument in arguments):
            return {family: {key.strip(): value.strip() for key, value in arguments}}
    raise ValueError(f'"{text}" is unclear. Write it as "uniform" or "normal(mean=8, sd=4)"')
