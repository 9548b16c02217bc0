"""Outputs that are many numbers: curves and fields, and the single outputs that stand for them.

A curve stands as its points, such as "smf@9.25". A field stands as a few weighted sums of its
cells, such as "speed:1".
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Self

from pydantic import Field, model_validator

from nroy.problem.outputs import Output

MOST_POINTS = 5_000


class CurveSettings(Output):
    """[curves.NAME]"""

    x: tuple[float, ...] | None = Field(default=None, min_length=1, max_length=MOST_POINTS)  # type: ignore[assignment]

    @model_validator(mode="after")
    def _placed(self) -> Self:
        _require_own_keys(self, "curve", ("curve",))
        if self.x and len({point_name("", x) for x in self.x}) < len(self.x):
            raise ValueError("x has a value twice. Remove one")
        return self

    def point(self, curve: str, x: float) -> Output:
        return Output.model_construct(None, **_shared_keys(self) | {"curve": curve, "x": x})


class FieldSummary(Output):
    """One weighted sum of a field's cells."""

    field: str

    @property
    def group(self) -> str:
        return self.field


class FieldSettings(Output):
    """[fields.NAME]"""

    observed: str | None = None

    @model_validator(mode="after")
    def _placed(self) -> Self:
        _require_own_keys(self, "field", ("curve", "x", "x_label", "mean", "boundary", "monotone"))
        return self

    def summary(self, field: str) -> FieldSummary:
        """A sum has either sign, so the cells' range and transform do not hold for it."""
        own = {"min": None, "max": None, "transform": "none", "field": field}
        return FieldSummary.model_construct(None, **_shared_keys(self) | own)


def _require_own_keys(spec: Output, kind: str, foreign: tuple[str, ...]) -> None:
    for key in (*foreign, "formerly"):
        if getattr(spec, key) not in (None, {}, ()):
            raise ValueError(f"a {kind} does not take {key}. Remove it")


def _shared_keys(spec: Output) -> dict[str, Any]:
    """What a curve or a field passes on to each output that stands for it."""
    return {key: getattr(spec, key) for key in Output.model_fields.keys() - {"formerly"}}


def point_name(curve: str, x: float) -> str:
    return f"{curve}@{x + 0.0:.12g}"  # adding 0 turns -0 into 0


@lru_cache(maxsize=2**16)
def as_point(name: str) -> tuple[str, float] | None:
    """The curve and the x, if it is a point's name."""
    curve, _, x = name.rpartition("@")
    try:
        return (curve, float(x)) if curve and point_name(curve, float(x)) == name else None
    except ValueError:
        return None


def is_summary(spec: Output) -> bool:
    return isinstance(spec, FieldSummary)


class Curves:
    """The curves of study.toml: those under [curves], and those that [outputs] lie on."""

    def __init__(
        self, declared: Mapping[str, CurveSettings], outputs: Mapping[str, Output]
    ) -> None:
        self.declared, self._outputs = declared, outputs
        self.grids: dict[str, dict[str, float]] = {
            curve: {point_name(curve, x): x for x in spec.x or ()}
            for curve, spec in declared.items()
        }
        """By curve, the stated points and their x, in the order of a simulator's array."""
        for name, spec in outputs.items():
            if spec.curve is not None and spec.x is not None and spec.curve not in outputs:
                self.grids.setdefault(spec.curve, {})[name] = spec.x
        self._stated = {
            point_name(curve, x): name
            for curve, grid in self.grids.items()
            for name, x in reversed(grid.items())
        }

    def name(self, curve: str, x: float) -> str:
        """Of the output at that x."""
        name = point_name(curve, x)
        return self._stated.get(name, name)

    def place(self, name: str) -> tuple[str, float] | None:
        """The curve and the x of a column of the runs, if it lies on one."""
        if (spec := self._outputs.get(name)) is not None:
            on_one = spec.curve in self.grids and spec.x is not None
            return (spec.curve or "", spec.x or 0.0) if on_one else None
        point = as_point(name) if self.grids else None
        return point if point and point[0] in self.grids else None

    def point(self, curve: str, x: float) -> Output:
        """Between outputs of its own, a point has the judgements of the nearest that hold there."""
        if curve in self.declared:
            return self.declared[curve].point(curve, x)
        grid = self.grids[curve]
        nearest = self._outputs[min(grid, key=lambda name: abs(grid[name] - x))]
        own: dict[str, object] = {
            "mean": None,
            "boundary": None,
            "monotone": {},
            "formerly": (),
            "description": None,
        }
        return nearest.model_copy(update=own | {"x": x})
