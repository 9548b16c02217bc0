"""Galaxy formation in four sizes of box. The simulator is a fast stand-in, not EAGLE."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import nroy
from nroy.examples.galaxies.model import BOXES, OUTPUTS

if TYPE_CHECKING:
    from nroy.tables import TableSource

WAVES = (
    {"L12.5": 60, "L25": 20},
    {"L25": 150, "L50": 4},
    {"L25": 110, "L50": 8},
)
"""Each wave's new runs. In all they cost just under six of the largest box."""

INPUTS = {
    "SNII_MinEnergyFraction": {"min": 0.1, "max": 1},
    "SNII_MaxEnergyFraction": {"min": 1, "max": 5},
    "SNII_rhogas_power": {"min": 0.1, "max": 3},
    "SNII_rhogas_physdensnormfac": {"min": 1, "max": 50, "scale": "log"},
    "SNII_Width_logTvir_dex": {"min": 0.1, "max": 3, "scale": "log"},
    "BlackHoleViscousAlpha": {"min": 1e3, "max": 1e8, "scale": "log"},
    "BH_ConstantHeatTemp": {"min": 1e8, "max": 1e9, "scale": "log"},
    "BlackHoleFeedbackFactor": {"min": 0.01, "max": 1, "scale": "log"},
}

LEVELS: list[dict[str, Any]] = [
    {"name": name, "cost": (side / 100) ** 3, "size": side**3} for name, side in BOXES.items()
]
# The boxes share a resolution, so they differ only in the heaviest haloes. From 25 Mpc on, those
# hold few of these galaxies: the response to the inputs changes by a few per cent, and then by one.
# Runs at a level can still show it to be offset or scaled.
LEVELS[2]["link"] = {"a_sd": 0.03, "b_sd": 0.005, "gamma": 0.002}
LEVELS[3]["link"] = {"a_sd": 0.01, "b_sd": 0.002, "gamma": 0.001}

DISCREPANCY: list[dict[str, Any]] = [
    {"name": "mass zero-point", "kind": "horizontal", "outputs": "smf_*", "sd": 0.08},
    {"name": "normalisation", "kind": "vertical", "outputs": "smf_*", "sd": 0.04},
    {"name": "size definition", "kind": "vertical", "outputs": "size_*", "sd": 0.03},
    # A galaxy on the sky has about three quarters of its radius in space, and more in light.
    {"name": "projection", "kind": "vertical", "outputs": "size_*", "sd": 0.02, "mean": -0.12},
    {
        "name": "colour band",
        "kind": "smooth",
        "outputs": "size_*",
        "sd": 0.03,
        "mean": 0.1,
        "length": 1.5,
    },
    {"name": "reference run", "kind": "reference", "file": "reference.csv"},
]

_LABELS = {
    "smf": {"label": "log10 abundance", "unit": "per Mpc³ and dex", "description": "real target"},
    "size": {"label": "log10 radius", "unit": "kpc", "description": "synthetic target"},
    "metallicity": {"label": "12 + log10(O/H)", "description": "synthetic target"},
}


def _statement() -> dict[str, Any]:
    return {
        "title": "Galaxy formation in four boxes (a stand-in, not EAGLE)",
        "inputs": INPUTS,
        "levels": LEVELS,
        "outputs": {
            name: {"curve": curve, "x": x, "x_label": "log10 stellar mass (suns)", **_LABELS[curve]}
            for name, (curve, x) in OUTPUTS.items()
        },
        "discrepancy": DISCREPANCY,
        "matching": {"level": "L100", "rules": ["maximum", "multivariate"]},
        "simulator": {"python": f"{__name__}.model:simulate"},
    }


def create(
    path: Path, seed: int = 1, surveys: "TableSource | None" = None, **options: Any
) -> "nroy.Study":
    """With `surveys`, their amalgam takes the place of the published mass function."""
    from nroy.examples.galaxies import targets
    from nroy.tables import write_table

    observations: Any = targets.observations()
    if surveys is not None:
        merged, more = targets.with_surveys(observations, surveys)
        observations = {
            "file": merged,
            "covariance": more["covariance.csv"],
            "surveys": {"smf": more["surveys.csv"]},
        }
    stated = _statement() | {"observations": observations} | options
    study = nroy.Study.create(path, seed=seed, **stated)
    write_table(targets.reference_run(), Path(path) / "reference.csv")
    return study


def play(study: "nroy.Study") -> None:
    for counts in WAVES:
        for level, count in counts.items():
            study.design(count, level)
        study.run()
        study.wave()
