"""The posterior of the inputs, from two independent runs that must agree."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np

from nroy.arrays import Array, Progress, Rng, silent
from nroy.errors import StateError
from nroy.inference.density import Density
from nroy.inference.framed import MOST_UNSEEN, TASK, FramedRun, ReferencePoints
from nroy.inference.frames import Frame, pieces
from nroy.interface import option
from nroy.sampling.nested import Effort
from nroy.sampling.splitting import RegionSample
from nroy.sampling.weighted import Weighted, disagreement

FEWEST_EFFECTIVE = 2000
_LARGE_REGION = 0.1  # of the box: a sampler that starts from the prior finds this by itself
_MOST_ENUMERATED = 50_000


@dataclass(frozen=True, eq=False)
class Posterior:
    points: Array  # equally weighted, and from the two runs in turn
    effective_sample_size: float
    log_evidence: float
    log_evidence_se: float
    disagreement: float  # the largest gap between the two runs' distribution functions
    outside_region: float
    likelihood_calls: int


def sample_posterior(
    density: Density,
    found: RegionSample | None,
    count: int,
    rng: Rng,
    effort: float = 1.0,
    progress: Progress = silent,
) -> Posterior:
    """`found` holds the region's own samples. It is an error if the sample does not converge."""
    prior = density.prior
    choices = [len(prior.space.inputs[name].choices or ()) for name in prior.names]
    if all(choices) and prod(choices) <= _MOST_ENUMERATED:
        return _enumerated(density, choices, count, rng)
    frames: Sequence[Frame] = [prior]
    if found is not None and found.volume < _LARGE_REGION:
        frames = pieces(found.points[:, prior.columns], prior, rng)
    references = _reference_points(density, found)
    goal, calls = max(count, FEWEST_EFFECTIVE) / 2, 0
    for attempt in _attempts(len(prior.names), goal, effort):
        runs = [FramedRun(density, frames, attempt, own) for own in rng.spawn(2)]
        finished = all(run.advance(goal, i, progress) for i, run in enumerate(runs))
        progress(TASK, 1, 1)
        calls += sum(part.calls for run in runs for part in run.parts)
        if all(part.shut_out for part in runs[0].parts):
            raise _nothing_possible()
        fault = _fault(runs, references, prior.names) if finished else _too_slow(runs, goal)
        if fault is None:
            return _pooled(density, [run.sample() for run in runs], count, calls, rng)
    raise StateError(
        f"The posterior sample has not converged: {fault}. Nothing is stored. Try "
        f"{option('effort', 4 * effort)}. "
        "A posterior this thin often means that a discrepancy or an "
        "observation's error is stated too small."
    )


def _attempts(width: int, goal: float, effort: float) -> list[Effort]:
    """Ellipsoids suit most posteriors. Networks follow a curved one, but take time to train."""
    live = max(100, round(effort * max(250, 25 * width)))
    calls = effort * (50_000 + 10_000 * width + 20 * goal)
    return [Effort(live, 0, round(calls)), Effort(2 * live, 2, round(3 * calls))]


def _nothing_possible() -> StateError:
    return StateError(
        f"No input that the priors and {option('set')} allow comes near the observations: "
        "the waves rule "
        "them all out. Widen the priors, or set other values."
    )


def _reference_points(density: Density, found: RegionSample | None) -> ReferencePoints | None:
    if found is None or density.prior.held:
        return None
    points = found.points[:1000]
    log = density(points)
    possible = np.isfinite(log)
    return ReferencePoints(
        points[possible], log[possible], float(np.log(found.volume / len(points)))
    )


def _too_slow(runs: list[FramedRun], goal: float) -> str:
    calls = sum(part.calls for run in runs for part in run.parts)
    return f"{calls:,} evaluations did not give an effective sample size of {2 * goal:,.0f}"


def _fault(
    runs: list[FramedRun], references: ReferencePoints | None, names: list[str]
) -> str | None:
    if references is not None:
        unseen = max(run.unseen(references) for run in runs)
        if unseen > MOST_UNSEEN:
            return f"it misses a part of the region with {unseen / (1 + unseen):.0%} of the mass"
    return conflict(runs[0].sample(), runs[1].sample(), names)


def conflict(first: Weighted, second: Weighted, names: list[str]) -> str | None:
    """How two runs differ by more than chance allows, if they do."""
    error = np.sqrt(1 / first.effective + 1 / second.effective)
    gaps = disagreement(first, second)
    if gaps.max() > max(2.2 * error, 0.03):  # Kolmogorov and Smirnov, at 1 in 8,000 per input
        return (
            f"two independent runs differ by {gaps.max():.0%} in the distribution of "
            f"{names[gaps.argmax()]}"
        )
    if (gap := abs(first.log_mass - second.log_mass)) > 0.1 + 4 * error:
        return f"two independent runs differ by {gap:.2g} in the log evidence"
    return None


def _pooled(density: Density, runs: list[Weighted], count: int, calls: int, rng: Rng) -> Posterior:
    first, second = runs
    moving = np.empty((count, first.points.shape[1]))
    moving[::2], moving[1::2] = first.draw(count - count // 2, rng), second.draw(count // 2, rng)
    effective = 4 / (1 / first.effective + 1 / second.effective)
    points = density.prior.complete(moving)
    return Posterior(
        points,
        effective,
        float(np.logaddexp(first.log_mass, second.log_mass) - np.log(2)),
        max(effective**-0.5, abs(first.log_mass - second.log_mass) / 2),
        float(disagreement(first, second).max()),
        _outside(density, points),
        calls,
    )


def _outside(density: Density, points: Array) -> float:
    return float(1 - density.region.admits(points, density.mapper).mean())


def _enumerated(density: Density, choices: list[int], count: int, rng: Rng) -> Posterior:
    """Where every input is a choice, the posterior is a sum."""
    moving = np.array(list(product(*((np.arange(n) + 0.5) / n for n in choices))))
    every = Weighted(moving, density(moving) - np.log(len(moving)))
    if not np.isfinite(every.log_weights).any():
        raise _nothing_possible()
    points = density.prior.complete(every.draw(count, rng))
    outside = _outside(density, points)
    return Posterior(points, float(count), every.log_mass, 0.0, 0.0, outside, len(moving))
