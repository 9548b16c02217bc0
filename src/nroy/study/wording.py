"""Results in plain words."""

from typing import Any

from nroy.errors import counted, listing
from nroy.matching.wave import Summary
from nroy.problem.domain import whole_space


def share_of(volume: float, error: float, constrained: bool) -> str:
    if volume >= 1e-3:
        return f"{100 * volume:.3g}% of {whole_space(constrained)}"
    return f"{volume:.2g} (± {error:.1g}) of {whole_space(constrained)}"


def count_by_level(counts: dict[str, int]) -> str:
    parts = [f"{count:,} {name}".strip() for name, count in counts.items() if count]
    return f"{' + '.join(parts) or 0} run{'' if sum(counts.values()) == 1 else 's'}"


def describe_wave(summary: Summary, constrained: bool) -> str:
    head = f"Wave {summary.number}, on {count_by_level(summary.runs)}"
    if sum(summary.runs.values()) < len(summary.run_ids):
        head += f" (of the {len(summary.run_ids):,} completed)"
    if summary.verdict == "empty":
        lines = [f"{head}: nothing is left. Verdict: empty.", *describe_conflict(summary.conflict)]
    elif summary.observations:
        left = share_of(summary.volume, summary.volume_se, constrained)
        lines = [f"{head}: {left} is left. Verdict: {summary.verdict}."]
    else:
        fitted = counted(len(summary.emulated) - len(summary.set_aside), "output")
        lines = [f"{head}: emulated {fitted}. No observation is used, so it cuts nothing."]
    reasons: dict[str, list[str]] = {}
    for name, reason in summary.set_aside.items():
        reasons.setdefault(reason, []).append(name)
    lines += [f"Set aside {listing(names)}: {reason}." for reason, names in reasons.items()]
    return "\n  ".join([*lines, *summary.notes])


def describe_conflict(conflict: dict[str, Any] | None) -> list[str]:
    if conflict is None:
        return []
    closest = (
        f"{k} = {v:.4g}" if isinstance(v, float) else f"{k} = {v}"
        for k, v in conflict["closest"].items()
    )
    extra = sorted(conflict["extra_sd"].items(), key=lambda item: -item[1])
    together = " together" if len(conflict["observations"]) > 1 else ""
    return [
        f"No input meets {listing(conflict['observations'], most=12)}{together}.",
        f"The closest, with implausibility {conflict['implausibility']:.3g}, is "
        f"{listing(closest, most=12)}.",
        "It would pass with this much more independent discrepancy (sd): "
        f"{listing(f'{name} {sd:.3g}' for name, sd in extra)}.",
    ]
