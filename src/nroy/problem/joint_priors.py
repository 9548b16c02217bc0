"""A prior on several inputs together, as study.toml states it."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from nroy.arrays import Array
from nroy.errors import listing, suggestion
from nroy.problem.input_spec import Input
from nroy.problem.section import Section

if TYPE_CHECKING:
    from nroy.problem.relations import StatedConstraint

_Matrix = tuple[tuple[float, ...], ...]


class JointNormal(Section):
    """`sd` and `correlation`, which may be one number for every pair, or else `covariance`."""

    mean: tuple[float, ...]
    sd: tuple[PositiveFloat, ...] | None = None
    correlation: float | _Matrix | None = None
    covariance: _Matrix | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        size, whole = len(self.mean), self.covariance is not None
        if (self.sd is None) != whole or (self.correlation is None) != whole:
            raise ValueError("give either sd and correlation, or covariance")
        stated = self.covariance if whole else self.correlation
        rows = [stated, *stated] if isinstance(stated, tuple) else []
        if any(len(row) != size for row in [*rows, *([] if self.sd is None else [self.sd])]):
            raise ValueError(
                f"it has {size} means, so sd needs {size} values and a matrix {size} rows of "
                f"{size}. Correct them"
            )
        matrix = self.matrix
        if rows and not whole and not np.allclose(np.diagonal(stated), 1):  # type: ignore[arg-type]
            raise ValueError("a correlation matrix has 1 on its diagonal. Correct it")
        sds = np.sqrt(np.maximum(matrix.diagonal(), 1e-300))
        scaled = matrix / sds / sds[:, None]
        if not np.allclose(scaled, scaled.T, atol=1e-6):
            raise ValueError("its matrix is not symmetric. Correct it")
        if np.linalg.eigvalsh(scaled).min(initial=1) < 1e-10:
            raise ValueError(
                "its correlations are perfect, or impossible together. Weaken them, or state "
                "an exact relation under [[constraints]]"
            )
        return self

    @property
    def matrix(self) -> Array:
        if self.sd is None:
            return np.array(self.covariance, float)
        correlation = np.where(np.eye(len(self.sd)), 1.0, np.array(self.correlation))
        return np.asarray(correlation * np.outer(self.sd, self.sd))


class JointPrior(Section):
    """In the user's units, and truncated to the ranges and the constraints."""

    inputs: tuple[str, ...] = Field(min_length=1)
    normal: JointNormal | None = None
    dirichlet: tuple[PositiveFloat, ...] | None = None  # with one more, for what the rest leave

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        size = len(self.inputs)
        if (self.normal is None) == (self.dirichlet is None):
            raise ValueError("a joint prior is either normal or dirichlet. Give one")
        if self.normal is not None and len(self.normal.mean) != size:
            raise ValueError(f"it has {size} inputs, so it needs {size} means. Correct either")
        if self.dirichlet is not None and len(self.dirichlet) - size not in (0, 1):
            raise ValueError(
                f"it has {size} inputs, so dirichlet needs {size} concentrations, or one more for "
                "a share that they leave. Correct either"
            )
        return self

    @property
    def leaves_a_share(self) -> bool:
        return len(self.dirichlet or ()) > len(self.inputs)

    def total(self, constraints: Sequence["StatedConstraint"]) -> float | None:
        """What a Dirichlet's shares add up to, if a constraint says."""
        for constraint in constraints:
            terms = constraint.terms or {}
            weights = set(terms.values())
            limit = constraint.max if self.leaves_a_share else constraint.equals
            if set(terms) == set(self.inputs) and len(weights) == 1 and limit is not None:
                return limit / max(weights) if min(limit, *weights) > 0 else None
        return None


def check_priors(
    priors: Sequence[JointPrior],
    constraints: Sequence["StatedConstraint"],
    inputs: Mapping[str, Input],
) -> None:
    taken = {name for name, spec in inputs.items() if spec.prior is not None}
    for number, prior in enumerate(priors, 1):
        place = f"priors[{number}]"
        for name in prior.inputs:
            if name not in inputs:
                raise ValueError(f'{place}: "{name}" is not an input. {suggestion(name, inputs)}')
            spec = inputs[name]
            if name in taken:
                raise ValueError(f"{place}: {name} has a prior already. Keep one of them")
            if spec.role == "control" or spec.min is None:
                raise ValueError(f"{place}: {name} is a control, or has choices. Leave it out")
            if prior.dirichlet and (spec.min < 0 or spec.integer):
                raise ValueError(
                    f"{place}: {name} is a share, so it cannot be negative or an integer. "
                    "Correct its range"
                )
            taken.add(name)
        if prior.dirichlet and prior.total(constraints) is None:
            terms = listing((f"{name} = 1" for name in prior.inputs), 12)
            raise ValueError(
                f"{place}: a Dirichlet prior needs its shares' total. Under [[constraints]], add "
                f"terms = {{ {terms} }} and {'max' if prior.leaves_a_share else 'equals'} = 1"
            )
