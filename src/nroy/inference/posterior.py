"""The posterior of the inputs, from two independent runs that must agree."""

from dataclasses import dataclass
from functools import partial
from itertools import product
from math import prod

import numpy as np
from scipy.special import logsumexp
from scipy.stats import ks_2samp

from nroy.arrays import Array, Progress, Rng, silent
from nroy.errors import StateError
from nroy.inference.density import Density
from nroy.inference.starts import nothing_possible, starting_points
from nroy.interface import option
from nroy.sampling.chains import Chains
from nroy.sampling.run import Effort, Run, sample_run, spaced
from nroy.sampling.splitting import RegionSample
from nroy.sampling.weighted import systematic

FEWEST_EFFECTIVE = 2000
_MOST_ENUMERATED = 50_000  # settings of discrete inputs, which are then summed over
_MOST_UNSEEN = 0.02  # of the mass, in a part that a run missed
_KOLMOGOROV = 2.2  # standard errors, which chance exceeds for 1 input in 8,000
_HARMLESS_GAP, _HARMLESS_LOG = 0.03, 0.1  # between runs: in a probability, and in the log evidence
_LOW = 0.05  # the share of a run's own points that count as low
_COMPARED = 16  # states of its chains
_TASK = "Sampling the posterior"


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
    specs = [prior.space.inputs[name] for name in prior.names]
    if 0 < prod(spec.count or 0 for spec in specs) <= _MOST_ENUMERATED:
        return _enumerated(density, [spec.cells() for spec in specs], count, rng)
    start, logs = starting_points(density, found, rng)
    goal, calls = max(count, FEWEST_EFFECTIVE) / 2, len(logs)

    def report(number: int, effective: float) -> None:
        progress(_TASK, int(number * goal + min(effective, goal - 1)), int(2 * goal))

    for attempt in _attempts(len(prior.names), goal, effort):
        runs, fault = [], None
        possible = rng.permutation(np.flatnonzero(np.isfinite(logs)))
        for number, own in enumerate(rng.spawn(2)):
            rows = possible[number::2]
            chains = Chains(start.points[rows], logs[rows], density, own)
            run = sample_run(chains, goal, attempt, partial(report, number))
            calls += chains.calls
            if run is None:
                fault = f"{calls:,} evaluations did not give {2 * goal:,.0f} effective draws"
                break
            runs.append(run)
        progress(_TASK, 1, 1)
        fault = fault or _overlooked(runs, start, logs) or conflict(runs[0], runs[1], prior.names)
        if not fault:
            return _pooled(density, runs, count, calls, rng)
    raise StateError(
        f"The posterior sample has not converged: {fault}. Nothing is stored. Try "
        f"{option('effort', 4 * effort)}. A posterior this thin often means that a discrepancy "
        "or an observation's error is stated too small."
    )


def _attempts(width: int, goal: float, effort: float) -> list[Effort]:
    """The chains and evaluations of a first try, and of one that can follow an awkward shape."""
    chains = 2 * max(100, round(effort * max(250, 20 * width)))
    calls = effort * (100_000 + 20_000 * width + 50 * goal)
    return [Effort(chains, round(calls)), Effort(4 * chains, round(3 * calls))]


def _overlooked(runs: list[Run], start: RegionSample, logs: Array) -> str | None:
    """Whether the uniform points at the `start` show mass where a run put next to none.

    Such a point is far likelier than a density fitted to the run expects, and more so than any of
    the run's own. Annealing can lose only a narrow mode, which must be high to matter, so low
    points do not count.
    """
    for run in runs:
        fitted, own = run.mass.proposal.log_density, spaced(len(run.logs), _COMPARED)
        heaviest = np.max(np.concatenate(run.logs[own]) - fitted(np.concatenate(run.points[own])))
        limit = max(heaviest, run.mass.log + np.log(_MOST_UNSEEN * run.logs.size))
        missed = (logs - fitted(start.points) > limit) & (logs > np.quantile(run.logs, _LOW))
        masses = logs[missed] + np.log(start.volume / len(logs)) - run.mass.log
        unseen = np.exp(np.minimum(masses, 100)).sum()
        if unseen > _MOST_UNSEEN:
            return f"it misses a part of the region with {unseen / (1 + unseen):.0%} of the mass"
    return None


def _gaps(first: Run, second: Run) -> Array:
    """For each input, the largest gap between the two distribution functions."""
    samples = (np.concatenate(run.points) for run in (first, second))
    return np.asarray(ks_2samp(*samples, method="asymp").statistic)


def conflict(first: Run, second: Run, names: list[str]) -> str | None:
    """How two runs differ by more than chance allows, if they do."""
    error, gaps = np.sqrt(1 / first.effective + 1 / second.effective), _gaps(first, second)
    if gaps.max() > max(_KOLMOGOROV * error, _HARMLESS_GAP):
        return (
            f"two independent runs differ by {gaps.max():.0%} in the distribution of "
            f"{names[gaps.argmax()]}"
        )
    error = np.hypot(first.mass.log_se, second.mass.log_se)
    if (gap := abs(first.mass.log - second.mass.log)) > _HARMLESS_LOG + 4 * error:
        return f"two independent runs differ by {gap:.2g} in the log evidence"
    return None


def _pooled(density: Density, runs: list[Run], count: int, calls: int, rng: Rng) -> Posterior:
    first, second = runs
    moving = np.empty((count, first.points.shape[-1]))
    moving[::2], moving[1::2] = first.draw(count - count // 2, rng), second.draw(count // 2, rng)
    points, one, other = density.prior.complete(moving), first.mass, second.mass
    return Posterior(
        points,
        4 / (1 / first.effective + 1 / second.effective),
        float(np.logaddexp(one.log, other.log) - np.log(2)),
        max(float(np.hypot(one.log_se, other.log_se)), abs(one.log - other.log)) / 2,
        float(_gaps(first, second).max()),
        _outside(density, points),
        calls,
    )


def _outside(density: Density, points: Array) -> float:
    return float(1 - density.region.admits(points, density.mapper).mean())


def _enumerated(density: Density, cells: list[Array], count: int, rng: Rng) -> Posterior:
    """Where every input is a choice or an integer, the posterior is a sum over their `cells`."""
    moving = np.array(list(product(*((edges[1:] + edges[:-1]) / 2 for edges in cells))))
    logs = density(moving) + np.log(list(product(*map(np.diff, cells)))).sum(axis=1)
    if not np.isfinite(logs).any():
        raise nothing_possible()
    points = density.prior.complete(moving[systematic(np.exp(logs - logs.max()), count, rng)])
    outside = _outside(density, points)
    return Posterior(points, float(count), float(logsumexp(logs)), 0.0, 0.0, outside, len(moving))
