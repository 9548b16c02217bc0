"""The shifts of `vertical` and `horizontal` discrepancy, given the observations.

Such a component is one number u ~ Normal(0, 1) times a known direction g over the outputs. At an
input x, with G = M g for each component, the numbers are normal with

    E[u] = G' V^-1 r        Var[u] = I - G' V^-1 G
"""

import numpy as np
import pandas as pd

from nroy.arrays import Array
from nroy.errors import StateError
from nroy.inference.beliefs import Beliefs
from nroy.inference.forecasting import in_drawn_modes
from nroy.inference.likelihood import misfit
from nroy.numerics.whitening import Factors
from nroy.problem.discrepancy import SHIFTS, Discrepancy
from nroy.problem.statement import Problem


def stated_shifts(beliefs: Beliefs) -> list[Discrepancy]:
    found = [one for one in beliefs.problem.statements(beliefs.level) if one.kind in SHIFTS]
    if not found:
        raise StateError(
            'study.toml has no discrepancy of the kind "vertical" or "horizontal" at the matched '
            "level, so there is no shift to draw. State one, or do not ask for them."
        )
    return found


def shift_draws(beliefs: Beliefs, points: Array, seed: int | None = None) -> pd.DataFrame:
    """One joint draw at each point, in the units of each component's sd.

    Where a component's sd differs between outputs, its draws are multiples of those sds.
    """
    problem, statements = beliefs.problem, stated_shifts(beliefs)
    components = {c.name: c for c in problem.discrepancy(beliefs.level, beliefs.history.simulated)}
    directions = np.array([components[one.name].direction for one in statements])
    measured = problem.observations.on_outputs(list(problem.outputs)) @ directions.T
    system, rng = beliefs.system()[0], beliefs.context.rng("shifts", seed)
    count = len(measured)
    measured, residuals, covariance = _with_other_sums(problem, statements, measured)

    def adjusted(*moments: Array) -> tuple[Array, Array]:
        found = misfit(system, *moments)
        residual, variance = (
            np.repeat([one], len(found.residual), 0) for one in (residuals, covariance)
        )
        residual[:, :count], variance[:, :count, :count] = found.residual, found.variance
        factors = Factors.of(variance)
        cross = factors.whiten(np.broadcast_to(measured, (len(residual), *measured.shape)))
        mean = (cross * factors.whiten(residual[:, :, None])).sum(axis=1)
        return mean, np.eye(len(statements)) - cross.swapaxes(1, 2) @ cross

    mapper = beliefs.context.mapper
    moments = in_drawn_modes(system, system.moments(points, observed_only=True), rng, mapper)
    parts = system.tiled(adjusted, moments, mapper)
    mean, variance = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    spectrum, vectors = np.linalg.eigh(variance)
    white = np.sqrt(np.maximum(spectrum, 0)) * rng.standard_normal(mean.shape)
    draws = mean + np.einsum("pij,pj->pi", vectors, white)
    return pd.DataFrame({s.name: _in_units(s, u) for s, u in zip(statements, draws.T, strict=True)})


def _with_other_sums(
    problem: Problem, statements: list[Discrepancy], measured: Array
) -> tuple[Array, Array, Array]:
    """G, r and V, with further rows for the sums of each field that are not emulated.

    Those are uncorrelated with their own field's other sums. r and V are left open for the rest.
    """
    owners = [
        problem.outputs[name].group if name in problem.outputs else None
        for name in problem.observations.names
    ]
    residuals, variances = [np.zeros(len(measured))], [np.zeros(len(measured))]
    for field, projection in problem.derived.projections.items():
        if loadings := projection.aside_loadings:
            observed = projection.aside["observed"]
            rows = np.column_stack([loadings.get(one.name, 0 * observed) for one in statements])
            measured, owners = np.vstack([measured, rows]), owners + [field] * len(rows)
            residuals.append(observed)
            variances.append(projection.aside["variance"])
    apart = np.array(owners, object)[:, None] != np.array(owners, object)
    covariance = measured @ measured.T * apart + np.diag(np.concatenate(variances))
    return measured, np.concatenate(residuals), covariance


def _in_units(statement: Discrepancy, standard: Array) -> Array:
    means, sds = (
        set(one.values()) if isinstance(one, dict) else {one or 0.0}
        for one in (statement.mean, statement.sd)
    )
    if len(sds) > 1:
        return standard
    return np.asarray((means.pop() if len(means) == 1 else 0.0) + sds.pop() * standard)
