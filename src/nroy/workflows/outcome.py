"""What a new wave has to say: its verdict, the figures behind that, and its notes."""

from dataclasses import replace
from typing import Any

import numpy as np

from nroy.arrays import Array
from nroy.errors import listing
from nroy.matching import audit
from nroy.matching.budget import SETTLED, variance_budget
from nroy.matching.checks import SAFELY_CONSTANT
from nroy.matching.conflict import diagnose
from nroy.matching.region import Region
from nroy.matching.search import Exploration
from nroy.matching.wave import Wave
from nroy.workflows.fitted import Fitted


def audit_note(finding: audit.Finding, number: int) -> str:
    largest = max(finding.factors.values())
    how = "released" if np.isinf(largest) else f"widened by up to {largest:.2g} times"
    returned = ", and the space given back" if finding.wave < number else ""
    return f"Wave {finding.wave} was {how}{returned}: {finding.evidence}."


def cautions(wave: Wave, fitted: Fitted) -> list[str]:
    notes = []
    for name, caution in wave.caution.items():
        if wave.emulators[name].constant:
            effect = "is taken to be constant, since so many agree"
            if np.isinf(caution):
                effect = f"rules nothing out until {SAFELY_CONSTANT} agree at the matched level"
            notes.append(f"{name} is the same in every run, and {effect}.")
    intervals = np.array(wave.target.observations.names)[wave.target.observations.is_interval]
    if len(wave.target) and not wave.rules.cutoffs:
        notes.append('No rule applies to these observations, so nothing is cut. Use "maximum".')
    elif len(intervals) and not wave.rules.ranked(0):
        notes.append(f'The multivariate rule cannot use {listing(intervals)}. Add "maximum".')
    if unexplored := wave.explored.inputs(fitted.workspace.space.free):
        notes.append(f"No run reaches part of the range of {listing(unexplored)}; it is not cut.")
    return notes


def outcome(
    fitted: Fitted, region: Region, domain: Exploration, left: Exploration
) -> dict[str, Any]:
    """The verdict, and the figures behind it."""
    workspace, wave = fitted.workspace, region.waves[-1]
    names = wave.target.observations.names
    if not names:
        return {"verdict": "continue", "cuts": {}, "budget": {}, "removable": {}, "conflict": None}
    cutoff = wave.rules.cutoffs.get("maximum", 3.0)
    cuts = np.mean(wave.assess(domain.points[:500]).implausibilities > cutoff, axis=1)
    points = left.closest if left.empty else left.points[:500]
    budget = variance_budget(wave, points)
    sources = {"emulator": budget.emulator, "nugget": budget.nugget, "noise": budget.noise}
    sources |= {f"discrepancy: {name}": values for name, values in budget.discrepancy.items()}
    sources["measurement"] = budget.measurement

    conflict = None
    if left.empty:
        found = diagnose(region, left.closest, workspace.rng("conflict", len(region.waves)))
        conflict = {
            "closest": workspace.space.free.frame(found.closest[None]).to_dict("records")[0],
            "implausibility": found.implausibility,
            "observations": found.observations,
            "extra_sd": found.extra_sd,
        }
    settled = (
        len(names) == len(workspace.problem.observations)
        and budget.removable.max() <= SETTLED
        and wave.explored.contains(points).mean() > 0.99
        and not (np.isinf(list(wave.caution.values())).any() and _would_cut(wave, points))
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


def _would_cut(wave: Wave, points: Array) -> bool:
    """Whether an output that is not yet trusted to be constant would rule the points out."""
    trusted = replace(wave, caution={k: 1.0 if np.isinf(v) else v for k, v in wave.caution.items()})
    return bool((trusted.assess(points).excess > 0).mean() > 0.5)
