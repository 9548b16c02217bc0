"""What the runs add to the statement of a study that has curves or fields."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from nroy.arrays import Array
from nroy.problem.discrepancy import Component
from nroy.problem.observations import Observations, Quantity
from nroy.problem.outputs import Output
from nroy.problem.projection import UNSEEN, Projection
from nroy.problem.settings import Settings
from nroy.records import Fields

INTERPOLATION = "interpolation"
"""The component of discrepancy at a point that lies between the runs' own x."""
_DERIVED = Fields("nodes", "interpolation")


@dataclass(frozen=True, eq=False)
class Derived:
    nodes: Mapping[str, Array] = field(default_factory=dict)  # of the curves with no stated x
    wanted: Mapping[str, Array] = field(default_factory=dict)  # further x, for one command
    interpolation: Mapping[str, float] = field(default_factory=dict)  # an sd, by output
    projections: Mapping[str, Projection] = field(default_factory=dict)  # by field

    def to_record(self) -> dict[str, Any]:
        projections = {name: one.to_record() for name, one in self.projections.items()}
        return _DERIVED.of(self) | {"projections": projections}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        projections = {k: Projection.from_record(one) for k, one in record["projections"].items()}
        return cls(projections=projections, **_DERIVED.read(record))

    def sums(self, name: str) -> list[str]:
        """The outputs that stand for a field."""
        return [f"{name}:{k + 1}" for k in range(len(self.projections.get(name, ())))]

    def outputs(self, settings: Settings, observed: list[str]) -> dict[str, Output]:
        """Those declared, the curves' points, the fields' sums, and any others that are observed.

        A curve or a field that nothing stands for yet is listed under its own name.
        """
        curves, found = settings.all_curves, dict(settings.outputs)
        seen = [place for name in observed if (place := curves.place(name))]
        for curve, grid in curves.grids.items():
            places = [*grid.values(), *self.nodes.get(curve, ()), *self.wanted.get(curve, ())]
            for x in sorted([*places, *(x for other, x in seen if other == curve)]):
                if (name := curves.name(curve, x)) not in found:
                    found[name] = curves.point(curve, float(x))
            if all(spec.curve != curve for spec in found.values()):
                found[curve] = curves.point(curve, 0.0)
        for name, spec in settings.fields.items():
            found |= dict.fromkeys(self.sums(name) or [name], spec.summary(name))
        return found | {name: Output() for name in observed if name not in found}

    def observations(self, stated: Observations, controls: tuple[float, ...]) -> Observations:
        """With the observed fields' sums after them."""
        for name, projection in self.projections.items():
            if (value := projection.observed) is not None:
                names, sd = self.sums(name), np.sqrt(projection.error.diagonal())
                stated = replace(
                    stated,
                    names=(*stated.names, *names),
                    lower=np.append(stated.lower, value),
                    upper=np.append(stated.upper, value),
                    bar_below=np.append(stated.bar_below, sd),
                    bar_above=np.append(stated.bar_above, sd),
                    covariance=_beside(stated.covariance, projection.error),
                    quantities=(*stated.quantities, *(Quantity(one, controls) for one in names)),
                    incidence=_beside(stated.incidence, np.eye(len(names))),
                )
        return stated

    def parts(self, outputs: Mapping[str, Output], component: str) -> list[Component]:
        """Each field's share of one component."""
        found, names = [], list(outputs)
        for name, projection in self.projections.items():
            if component in projection.parts:
                rows = [names.index(one) for one in self.sums(name)]
                own, root = projection.parts[component]
                mean, loadings = np.zeros(len(names)), np.zeros((len(names), root.shape[1]))
                mean[rows], loadings[rows] = own, root
                found.append(Component(component, mean, loadings @ loadings.T, loadings[:, 0]))
        return found

    def own_components(self, outputs: Mapping[str, Output]) -> list[Component]:
        """Those that nobody stated."""
        sd = np.array([self.interpolation.get(name, 0.0) for name in outputs])
        found = [Component(INTERPOLATION, 0 * sd, np.diag(sd**2))] if sd.any() else []
        if unseen := [one.covariance for one in self.parts(outputs, UNSEEN)]:
            found.append(Component(UNSEEN, 0 * sd, np.sum(unseen, axis=0)))
        return found


def _beside(one: Array, other: Array) -> Array:
    """SciPy's `block_diag`, which `status` may not import."""
    both = np.zeros(np.add(one.shape, other.shape))
    both[: one.shape[0], : one.shape[1]], both[one.shape[0] :, one.shape[1] :] = one, other
    return both
