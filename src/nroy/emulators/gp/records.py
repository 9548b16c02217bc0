"""A fitted emulator as plain values. Every key here is part of the stored format."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nroy.emulators.gp.correlations import ANOVA, FAMILIES, Correlation
from nroy.emulators.gp.features import Features, Scaling
from nroy.emulators.gp.kernel import Kernel
from nroy.emulators.gp.noise import Bend, Noise
from nroy.emulators.gp.output import OutputEmulator
from nroy.emulators.gp.stage import Stage
from nroy.emulators.gp.unidentified import Unidentified
from nroy.emulators.gp.validation import CrossValidation
from nroy.emulators.transforms import KINDS, Transform
from nroy.records import Fields

_FEATURES = Fields("centre", "stretch", "edges")
_SCALING = Fields("y_centre", "y_scale", "anchored")
_KERNEL = Fields("terms", "term_variances", "precisions", "residual_variance")
_NOISE = Fields("variance", "slopes", "lowest", "highest")
_BEND = Fields("features", "weights", "centre", "scale")
_VALIDATION = Fields("errors", "variance", "noise", "checked", "source")
_UNIDENTIFIED = Fields("middle", "half_range", "fixed", "terms", "sds")
_STAGE = Fields(
    *("gain", "x", "y", "noise", "inflation", "tail", "scale", "origin", "detached"),
    *("pull_x", "pull"),
)


def transform_record(transform: Transform) -> dict[str, Any]:
    return transform._asdict() | {"kind": KINDS[transform.kind]}


def read_transform(record: Mapping[str, Any]) -> Transform:
    return Transform(KINDS.index(record["kind"]), record["unit"], record.get("learned", False))


def to_record(emulator: OutputEmulator) -> dict[str, Any]:
    return {
        "features": _FEATURES.of(emulator.scaling.features),
        "scaling": _SCALING.of(emulator.scaling),
        "transform": transform_record(emulator.transform),
        "cheapest": emulator.cheapest,
        "inputs": emulator.inputs,
        "unidentified": emulator.unidentified and _UNIDENTIFIED.of(emulator.unidentified),
        "levels": [_stage_record(stage) for stage in emulator.stages.values()],
    } | ({"averaged": True} if emulator.averaged else {})


def _stage_record(stage: Stage) -> dict[str, Any]:
    knots = {} if stage.knots is None else {"knots": stage.knots}
    return (
        _STAGE.of(stage)
        | knots
        | {
            "kernel": _kernel_record(stage.kernel),
            "inactive": _noise_record(stage.inactive),
            "stochastic": _noise_record(stage.stochastic),
            "validation": stage.validation and _VALIDATION.of(stage.validation),
        }
    )


def _kernel_record(kernel: Kernel) -> dict[str, Any]:
    family, shape = kernel.correlation
    odds = {"odds": kernel.odds} if kernel.correlation == ANOVA else {}
    return _KERNEL.of(kernel) | {"family": FAMILIES[family], "shape": shape} | odds


def _noise_record(noise: Noise) -> dict[str, Any]:
    record = _NOISE.of(noise) | ({"measured": True} if noise.measured else {})
    if noise.bend is not None:
        record["bend"] = _BEND.of(noise.bend) | {"kernel": _kernel_record(noise.bend.kernel)}
    return record


def from_record(record: Mapping[str, Any]) -> OutputEmulator:
    stage = _stage(record["levels"][0], None)
    for level in record["levels"][1:]:
        stage = _stage(level, stage)
    features = Features(**_FEATURES.read(record["features"]))
    scaling = Scaling(features, **_SCALING.read(record["scaling"]))
    hidden = record["unidentified"] and Unidentified(**_UNIDENTIFIED.read(record["unidentified"]))
    return OutputEmulator(
        scaling,
        read_transform(record["transform"]),
        record["cheapest"],
        stage,
        record["inputs"],
        hidden,
        record.get("averaged", False),
    )


def _stage(record: Mapping[str, Any], below: Stage | None) -> Stage:
    validation = record["validation"]
    return Stage(
        below=below,
        kernel=_kernel(record["kernel"]),
        inactive=_noise(record["inactive"]),
        stochastic=_noise(record["stochastic"]),
        validation=validation and CrossValidation(**_VALIDATION.read(validation)),
        knots=record.get("knots"),
        **_STAGE.read(record),
    )


def _kernel(record: Mapping[str, Any]) -> Kernel:
    correlation = Correlation(FAMILIES.index(record["family"]), float(record["shape"]))
    odds = record["odds"] if correlation == ANOVA else np.empty(0)
    return Kernel(correlation=correlation, odds=odds, **_KERNEL.read(record))


def _noise(record: Mapping[str, Any]) -> Noise:
    bend = record.get("bend") and Bend(
        _kernel(record["bend"]["kernel"]), **_BEND.read(record["bend"])
    )
    return Noise(**_NOISE.read(record), bend=bend, measured=record.get("measured", False))
