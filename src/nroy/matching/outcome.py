"""What a new wave has to say: its verdict, the figures behind that, and its notes."""

from dataclasses import replace
from typing import Any

import numpy as np

from nroy.arrays import Array, Map, Rng
from nroy.emulators.prediction import SAFELY_CONSTANT
from nroy.errors import listing
from nroy.matching.budget import SETTLED, variance_budget
from nroy.matching.conflict import diagnose, runs_to_search
from nroy.matching.cut import Cut
from nroy.matching.history import History
from nroy.matching.region import Region
from nroy.matching.rules import USUAL_CUTOFF
from nroy.problem.inputs import Space
from nroy.sampling.splitting import RegionSample

_NOTABLE = 0.02  # the share given back that is worth a note
_POINTS = 500  # of a region, over which its figures are averaged
_EXPLORED = 0.99  # the share of a converged region that runs must have reached
_PURE = 0.96  # the share of a converged region that would stay, were its emulators exact


def given_back(before: Region, left: RegionSample, mapper: Map) -> float:
    """The share of what is left that had been ruled out before."""
    return 0.0 if left.empty else float(1 - before.contains(left.points[:1000], mapper).mean())


def cautions(region: Region, returned: float) -> list[str]:
    notes, cut = [], region.cuts[-1]
    if returned >= _NOTABLE:
        notes.append(
            f"With the new runs, it gave back {returned:.0%} of what it leaves: "
            "the wave before had ruled that out."
        )
    if any(one.emulator.has_modes for one in region.cuts):
        notes.append("Runs at the same inputs fall into two modes, each with emulators of its own.")
    elif (regimes := max(len(one.branches) for one in region.cuts)) > 1:
        notes.append(f"The runs fall into {regimes} regimes, each with emulators of its own.")
    for name, variance in cut.variances[0].items():
        if cut.emulator.is_constant(name):
            effect = "is taken to be constant, since so many agree"
            if variance.released:
                effect = (
                    f"rules nothing out until runs at {SAFELY_CONSTANT} inputs agree at the "
                    "matched level"
                )
            notes.append(f"{name} is the same in every run, and {effect}.")
    intervals = np.array(cut.target.observations.names)[cut.target.observations.is_interval]
    if len(cut.target) and not cut.rules.cutoffs:
        notes.append('No rule applies to these observations, so nothing is cut. Use "maximum".')
    elif len(intervals) and not cut.rules.ranked(0):
        notes.append(f'The multivariate rule cannot use {listing(intervals)}. Add "maximum".')
    notes += filter(None, [cut.target.observations.exact_among_others()])
    if unexplored := region.cuts[0].explored.inputs(cut.space.free):
        notes.append(f"No run reaches part of the range of {listing(unexplored)}; it is not cut.")
    return notes


def doubt_of_emptiness(history: History, left: RegionSample) -> str | None:
    space = history.problem.space
    if not left.empty or not (lacking := runs_to_search(history.completed.unit, space)):
        return None
    return (
        "A match in a small part of the box could have escaped the runs so far. "
        f"To look for one, design {lacking:,} more."
    )


def outcome(history: History, region: Region, left: RegionSample, rng: Rng) -> dict[str, Any]:
    """The verdict, and the figures behind it."""
    problem, domain, cut = history.problem, history.explored, region.cuts[-1]
    names = cut.target.observations.names
    conflict = _conflict(problem.space, region, left, rng) if left.empty else None
    if not names:  # the cuts before the last may yet have left nothing
        verdict = "empty" if left.empty else "continue"
        return {"verdict": verdict, "cuts": {}, "budget": {}, "removable": {}, "conflict": conflict}
    cutoff = cut.rules.cutoffs.get("maximum", USUAL_CUTOFF)
    entering = domain.closest if domain.empty else domain.points[:_POINTS]
    each = region.implausibilities(entering)
    cuts = np.array([np.mean(each[name] > cutoff) for name in names])
    points = left.closest if left.empty else history.failures.viable(left.points)[:_POINTS]
    budget = variance_budget(cut, points)
    sources = {"emulator": budget.emulator, "nugget": budget.nugget, "noise": budget.noise}
    sources |= {f"discrepancy: {name}": values for name, values in budget.discrepancy.items()}
    sources["measurement"] = budget.measurement

    settled = (
        len(names) == len(problem.observations)
        and budget.removable.max() <= SETTLED
        and np.mean(cut.assess(points, emulator_variance=False).excess <= 0) >= _PURE
        and cut.explored.contains(points).mean() > _EXPLORED
        and not (
            any(one.released for own in cut.variances for one in own.values())
            and _would_cut(cut, points)
        )
    )
    return {
        "verdict": "empty" if left.empty else "converged" if settled else "continue",
        "cuts": dict(zip(names, cuts.tolist(), strict=True)),
        "budget": {
            name: {source: float(values[row]) for source, values in sources.items()}
            for row, name in enumerate(names)
        },
        "removable": dict(zip(names, budget.removable.tolist(), strict=True)),
        "conflict": conflict,
    }


def _conflict(space: Space, region: Region, left: RegionSample, rng: Rng) -> dict[str, Any]:
    found = diagnose(region, left.closest, rng)
    return {
        "closest": space.free.frame(found.closest[None]).to_dict("records")[0],
        "implausibility": found.implausibility,
        "observations": found.observations,
        "extra_sd": found.extra_sd,
    }


def _would_cut(cut: Cut, points: Array) -> bool:
    """Whether an output that is not yet trusted to be constant would rule the points out."""
    trusted = cut.changed(lambda _, one: replace(one, factor=1.0) if one.released else one)
    return bool((trusted.assess(points).excess > 0).mean() > 0.5)
