"""Fitting each curve both jointly and point by point, so that cross-validation can choose."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nroy.emulators.encoding import Encoding
from nroy.emulators.gp.fitting import TooFewRunsError
from nroy.emulators.joint.curve import Curve
from nroy.emulators.joint.fitting import fit_joint, usable_points
from nroy.emulators.joint.scales import common_scale, transformed
from nroy.emulators.protocol import Ensemble
from nroy.emulators.separate import SeparateEmulators
from nroy.emulators.transforms import TRANSFORMS
from nroy.problem.curves import local_fit

FEWEST_POINTS = 3
MOST_RIVALS = 24
"""On a longer curve, only this many points have an emulator of their own as well."""
_CLEARLY_BETTER = 0.8  # the ratio of errors at which every observed point gets one after all
_PROBES = 128
_OWN_KEYS = {"x", "description", "formerly", "label", "unit", "x_label"}


def joint_groups(ensemble: Ensemble) -> list[list[str]]:
    """The points, in order of x, that share a curve and all their judgements.

    A stated mean, boundary or direction holds for one point, and for no component of the curve.
    """
    specs, runs = ensemble.problem.outputs, ensemble.runs
    groups: dict[str, list[str]] = {}
    for name in ensemble.outputs:
        spec = specs[name]
        if spec.curve is not None and not (spec.mean or spec.boundary or spec.monotone):
            groups.setdefault(spec.model_dump_json(exclude=_OWN_KEYS), []).append(name)
    found = []
    for names in groups.values():
        names = sorted(names, key=lambda name: specs[name].x or 0.0)
        usable = usable_points(np.column_stack([runs.column(name) for name in names]), runs.level)
        found.append([name for name, kept in zip(names, usable, strict=True) if kept])
    return [names for names in found if len(names) >= FEWEST_POINTS]


def without_rivals(groups: Sequence[Sequence[str]]) -> set[str]:
    """The points of long curves that are left to the joint model."""
    spaced = (np.linspace(0, len(names) - 1, MOST_RIVALS).round().astype(int) for names in groups)
    rivalled = {names[k] for names, kept in zip(groups, spaced, strict=True) for k in kept}
    return {name for names in groups for name in names} - rivalled


def fit_curve(
    names: Sequence[str], separate: SeparateEmulators, ensemble: Ensemble
) -> tuple[Curve | None, SeparateEmulators]:
    """With the separate emulators, and any more of them that the curve turns out to need."""
    try:
        curve = _joint(names, separate, ensemble)
    except TooFewRunsError:
        return None, _with_more(separate, names, ensemble)
    blended, ratio = _blended(curve, separate, ensemble)
    level, observed = ensemble.problem.matched_level, set(ensemble.problem.observations.outputs)
    level = max(min(level, max(curve.model.remainders)), curve.model.components[0].cheapest)
    wanted = [
        name
        for point, name in enumerate(names)
        if name not in separate.fits
        and name in observed
        and (ratio < _CLEARLY_BETTER or curve.objection(point, level))
    ]
    if not wanted:
        return blended, separate
    separate = _with_more(separate, wanted, ensemble)
    return _blended(curve, separate, ensemble)[0], separate


def _joint(names: Sequence[str], separate: SeparateEmulators, ensemble: Ensemble) -> Curve:
    problem, runs, encoding = ensemble.problem, ensemble.runs, Encoding(ensemble.problem)
    place = {name: column for column, name in enumerate(runs.outputs)}
    y, sd = (values[:, [place[name] for name in names]] for values in (runs.y, runs.sd))
    spec = problem.outputs[names[0]]
    scale = TRANSFORMS[spec.transform]
    if spec.transform in ("auto", "none"):
        learned = [separate.fits[name].transform for name in names if name in separate.fits]
        observed = [value for name in names for value in ensemble.observed(name)]
        scale = common_scale(learned, np.append(y, observed))
    smoother = None
    if width := problem.settings.runs.smooth.get(spec.curve or ""):
        x = np.array([problem.outputs[name].x for name in names], float)
        smoother = local_fit(x, x, width)
    training = encoding.training(names[0], ensemble)
    model, tests = fit_joint(training, *transformed(scale, y, sd), ensemble.mapper, smoother)
    probes = encoding.columns(names[0], ensemble.points[:_PROBES])
    return Curve.of(names, model, scale, tests, probes)


def _blended(curve: Curve, separate: SeparateEmulators, ensemble: Ensemble) -> tuple[Curve, float]:
    x, fits = separate.encoding.columns(curve.names[0], ensemble.runs.unit), separate.fits
    return curve.against({k: (fits[name], x) for k, name in enumerate(curve.names) if name in fits})


def _with_more(
    separate: SeparateEmulators, names: Sequence[str], ensemble: Ensemble
) -> SeparateEmulators:
    lacking = [name for name in names if name not in separate.fits]
    more = SeparateEmulators.fit(replace(ensemble, outputs=lacking))
    both = separate.with_those_of(more, more.outputs)
    return replace(both, reasons={**both.reasons, **more.reasons})
