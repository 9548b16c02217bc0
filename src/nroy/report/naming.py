"""What readers are to call things: the labels and units of study.toml, or else the names."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from nroy.problem.outputs import Output
from nroy.problem.statement import Problem
from nroy.report.wording import ROW_LETTERS, number, numbers

_UNSTATED = Output()


@dataclass(frozen=True, eq=False)
class Names:
    problem: Problem

    def of(self, name: str) -> str:
        """An input's or an output's label, which no other has."""
        return self._labels.get(name, name)

    def unit(self, name: str) -> str:
        if name in self.problem.space.inputs:
            return self.problem.space.inputs[name].unit or ""
        spec = self.problem.outputs.get(name, _UNSTATED)
        if spec.group in self.problem.settings.fields:  # a sum of cells is not in their unit
            return ""
        return spec.unit or self._declared(spec.curve).unit or ""

    def title(self, name: str) -> str:
        """For an axis: the label and the unit."""
        return with_unit(self.of(name), self.unit(name))

    def observation(self, name: str) -> str:
        return self.of(name) if name in self.problem.outputs else name

    def amount(self, name: str, text: object) -> str:
        """Some numbers, followed by their unit."""
        return f"{text} {self.unit(name)}".strip()

    def setting(self, name: str, value: object) -> str:
        """An input at one value."""
        text = number(value, 5) if isinstance(value, float) else value
        return f"{self.of(name)} = {self.amount(name, text)}"

    def curve(self, curve: str) -> str:
        """For the axis of its values."""
        title = with_unit(
            self._curve_labels.get(curve, curve), self._shared(curve, lambda spec: spec.unit)
        )
        return ": ".join(filter(None, [title, self._shared(curve, lambda spec: spec.description)]))

    def x(self, curve: str) -> str:
        return self._shared(curve, lambda spec: spec.x_label) or f"x along {curve}"

    @cached_property
    def cost(self) -> tuple[float, str]:
        """The cost that counts as 1, and the words for it. By default it is the dearest run's."""
        settings = self.problem.settings
        if settings.cost_unit:
            return 1.0, settings.cost_unit
        dearest = settings.all_levels[-1]
        where = f" at level {dearest.name}" * (len(settings.all_levels) > 1)
        return dearest.cost or 1.0, f"runs{where}"

    def spent(self, cost: float) -> str:
        """To follow "costing"."""
        one, unit = self.cost
        if self.problem.settings.cost_unit:
            return f"{number(cost)} {unit}"
        stated = f" ({number(cost)} in the levels' own unit)" * (one != 1)
        return f"as much as {number(cost / one)} {unit}{stated}"

    def _declared(self, curve: str | None) -> Output:
        return self.problem.settings.curves.get(curve or "") or _UNSTATED

    def _shared(self, curve: str, key: Callable[[Output], str | None]) -> str | None:
        """What the curve states, or else what its points do, if they agree."""
        stated = {key(spec) for spec in self._points.get(curve, ())}
        return key(self._declared(curve)) or (stated.pop() if len(stated) == 1 else None)

    @cached_property
    def _points(self) -> dict[str, list[Output]]:
        points: dict[str, list[Output]] = {}
        for spec in self.problem.outputs.values():
            if spec.x is not None:
                points.setdefault(curve_of(spec), []).append(spec)
        return points

    @cached_property
    def _curve_labels(self) -> dict[str, str]:
        stated = {curve: self._shared(curve, lambda spec: spec.label) for curve in self._points}
        repeated = _repeated(stated.values())
        return {k: f"{k}: {v}" if v in repeated else v for k, v in stated.items() if v}

    @cached_property
    def _labels(self) -> dict[str, str]:
        problem = self.problem
        stated = {name: spec.label for name, spec in problem.space.inputs.items()}
        stated |= {k: v.label or self._declared(v.curve).label for k, v in problem.outputs.items()}
        for field, spec in problem.settings.fields.items():
            sums = enumerate(problem.derived.sums(field), start=1)
            stated |= {name: f"{spec.label or field} pattern {k}" for k, name in sums}
        return self._told_apart({name: text for name, text in stated.items() if text})

    def _told_apart(self, labels: Mapping[str, str]) -> dict[str, str]:
        """The points of a curve share its label. A name will do if adding their x will not."""
        repeated, found = _repeated(labels.values()), dict(labels)
        places = sorted({spec.x for spec in self.problem.outputs.values() if spec.x is not None})
        written = dict(zip(places, numbers(places), strict=True))
        for name in (name for name, text in labels.items() if text in repeated):
            x = self.problem.outputs.get(name, _UNSTATED).x
            found[name] = (
                f"{labels[name]} [{name}]" if x is None else f"{labels[name]} at {written[x]}"
            )
            if len(found[name]) > ROW_LETTERS:
                del found[name]
        repeated = _repeated(found.values())
        return {name: text for name, text in found.items() if text not in repeated}


def curve_of(spec: Output) -> str:
    """Outputs that have an x and name no curve are drawn as one."""
    return spec.curve or "outputs"


def with_unit(text: str, unit: str | None) -> str:
    return f"{text} ({unit})" if unit else text


def _repeated(texts: Iterable[str | None]) -> set[str | None]:
    return {text for text, count in Counter(texts).items() if count > 1}
