"""A wave's region as a record. Every key here is part of the format.

The record holds every number of every cut, so a stored region never depends on today's defaults.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from nroy.emulators.protocol import GroupEmulator
from nroy.errors import InputError
from nroy.matching.cut import Cut
from nroy.matching.explored import Explored
from nroy.matching.region import Region
from nroy.matching.rules import Rules
from nroy.matching.target import Target
from nroy.matching.variance import CuttingVariance
from nroy.problem.distributions import Distribution, Result
from nroy.problem.observations import Observations, Quantity
from nroy.problem.statement import Problem
from nroy.records import Fields
from nroy.sampling.splitting import RegionSample

Kinds = Sequence[type[GroupEmulator]]

_SAMPLE = Fields("volume", "volume_se", "points", "closest")
_CUT = Fields("level", "set_aside", "correlation", "order", "screened", "tangents")
_VARIANCE = Fields("margin", "factor", "floor", "ceiling", "envelope", "correction")
_OPTIONAL = Fields("noise", "bulk", "rest", "fronts")
_TARGET = Fields("shift", "discrepancy", "components")
_OBSERVATIONS = Fields("lower", "upper", "sd_below", "sd_above", "covariance", "incidence")
_DISTRIBUTION = Fields("kind", "sd", "shape")


def emulator_record(emulator: GroupEmulator) -> dict[str, Any]:
    return {"kind": emulator.kind, "fit": emulator.to_record()}


def read_emulator(record: Mapping[str, Any], problem: Problem, kinds: Kinds) -> GroupEmulator:
    for kind in kinds:
        if kind.kind == record["kind"]:
            return kind.from_record(record["fit"], problem)
    raise InputError(
        f'A wave has an emulator of the kind "{record["kind"]}", which is not one of nroy\'s own. '
        "Open the study in Python, and give its class as emulator."
    )


def region_record(region: Region, found: RegionSample) -> dict[str, Any]:
    """A cut is listed after those that it lies within, and names them by their places."""
    places: dict[Cut, int] = {}

    def place(cut: Cut) -> int:
        for other in cut.within:
            place(other)
        return places.setdefault(cut, len(places))

    standing = [place(cut) for cut in region.cuts]
    emulators = list(dict.fromkeys(cut.emulator for cut in places))
    cuts = [
        _cut_record(cut)
        | {"emulator": emulators.index(cut.emulator), "within": [places[c] for c in cut.within]}
        for cut in places
    ]
    return {
        "emulators": [emulator_record(emulator) for emulator in emulators],
        "cuts": cuts,
        "region": standing,
        "sample": _SAMPLE.of(found),
    }


def _cut_record(cut: Cut) -> dict[str, Any]:
    observations = cut.target.observations
    quantities = [[quantity.output, quantity.controls] for quantity in observations.quantities]
    laws = {row: _DISTRIBUTION.of(r.distribution) for row, r in observations.not_normal.items()}
    return _CUT.of(cut) | {
        "runs": cut.runs,
        "observations": _OBSERVATIONS.of(observations)
        | {"names": observations.names, "quantities": quantities}
        | ({"distributions": laws} if laws else {}),
        "target": _TARGET.of(cut.target),
        "cutoffs": cut.rules.cutoffs,
        "variances": [{k: _variance_record(v) for k, v in own.items()} for own in cut.variances],
        "gaps": cut.explored.gaps,
    }


def _variance_record(variance: CuttingVariance) -> dict[str, Any]:
    usual = _OPTIONAL.of(CuttingVariance())
    return _VARIANCE.of(variance) | {
        key: value for key, value in _OPTIONAL.of(variance).items() if value != usual[key]
    }


def _variance(record: Mapping[str, Any]) -> CuttingVariance:
    optional = _OPTIONAL.read({**_OPTIONAL.of(CuttingVariance()), **record})
    optional["fronts"] = tuple(map(tuple, optional["fronts"]))
    return CuttingVariance(**_VARIANCE.read(record), **optional)


def read_region(
    record: Mapping[str, Any], problem: Problem, kinds: Kinds
) -> tuple[Region, RegionSample]:
    emulators = [read_emulator(one, problem, kinds) for one in record["emulators"]]
    cuts: list[Cut] = []
    for cut in record["cuts"]:
        variances = ({k: _variance(one) for k, one in own.items()} for own in cut["variances"])
        cuts.append(
            Cut(
                space=problem.space,
                emulator=emulators[cut["emulator"]],
                runs=tuple(cut["runs"]),
                target=Target(_observations(cut["observations"]), **_TARGET.read(cut["target"])),
                rules=Rules(cut["cutoffs"]),
                variances=tuple(variances),
                explored=Explored(cut["gaps"]),
                within=tuple(cuts[place] for place in cut["within"]),
                **_CUT.read(cut),
            )
        )
    region = Region(tuple(cuts[place] for place in record["region"]), problem.space.free.domain)
    return region, RegionSample(**_SAMPLE.read(record["sample"]))


def _observations(record: Mapping[str, Any]) -> Observations:
    quantities = tuple(
        Quantity(output, tuple(controls)) for output, controls in record["quantities"]
    )
    not_normal = {
        row: Result(Distribution(**_DISTRIBUTION.read(law)), float(record["lower"][row]))
        for row, law in record.get("distributions", {}).items()
    }
    stored = _OBSERVATIONS.read(record)
    return Observations(
        names=tuple(record["names"]),
        bar_below=stored.pop("sd_below"),
        bar_above=stored.pop("sd_above"),
        quantities=quantities,
        not_normal=not_normal,
        **stored,
    )
