"""A fitted emulator as plain values. Every key here is part of the stored format."""

from collections.abc import Mapping
from typing import Any

from nroy.emulators.gp.correlations import FAMILIES, Correlation
from nroy.emulators.gp.features import Features, Scaling
from nroy.emulators.gp.kernel import Kernel
from nroy.emulators.gp.noise import Noise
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
_VALIDATION = Fields("errors", "variance", "noise", "checked", "source")
_UNIDENTIFIED = Fields("middle", "half_range", "fixed", "terms", "sds")
_STAGE = Fields(
    *("gain", "x", "y", "noise", "inflation", "tail", "scale", "origin", "detached"),
    *("pull_x", "pull"),
)


def to_record(emulator: OutputEmulator) -> dict[str, Any]:
    return {
        "features": _FEATURES.of(emulator.scaling.features),
        "scaling": _SCALING.of(emulator.scaling),
        "transform": emulator.transform._asdict() | {"kind": KINDS[emulator.transform.kind]},
        "cheapest": emulator.cheapest,
        "inputs": emulator.inputs,
        "unidentified": emulator.unidentified and _UNIDENTIFIED.of(emulator.unidentified),
        "levels": [_stage_record(stage) for stage in emulator.stages.values()],
    }


def _stage_record(stage: Stage) -> dict[str, Any]:
    family, shape = stage.kernel.correlation
    return _STAGE.of(stage) | {
        "kernel": _KERNEL.of(stage.kernel) | {"family": FAMILIES[family], "shape": shape},
        "inactive": _NOISE.of(stage.inactive),
        "stochastic": _NOISE.of(stage.stochastic),
        "validation": stage.validation and _VALIDATION.of(stage.validation),
    }


def from_record(record: Mapping[str, Any]) -> OutputEmulator:
    stage = _stage(record["levels"][0], None)
    for level in record["levels"][1:]:
        stage = _stage(level, stage)
    features = Features(**_FEATURES.read(record["features"]))
    scaling = Scaling(features, **_SCALING.read(record["scaling"]))
    transform = Transform(
        **record["transform"] | {"kind": KINDS.index(record["transform"]["kind"])}
    )
    hidden = record["unidentified"] and Unidentified(**_UNIDENTIFIED.read(record["unidentified"]))
    return OutputEmulator(scaling, transform, record["cheapest"], stage, record["inputs"], hidden)


def _stage(record: Mapping[str, Any], below: Stage | None) -> Stage:
    kernel, validation = record["kernel"], record["validation"]
    correlation = Correlation(FAMILIES.index(kernel["family"]), float(kernel["shape"]))
    return Stage(
        below=below,
        kernel=Kernel(correlation=correlation, **_KERNEL.read(kernel)),
        inactive=Noise(**_NOISE.read(record["inactive"])),
        stochastic=Noise(**_NOISE.read(record["stochastic"])),
        validation=validation and CrossValidation(**_VALIDATION.read(validation)),
        **_STAGE.read(record),
    )
