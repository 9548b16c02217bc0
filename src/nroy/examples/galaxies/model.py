"""A stand-in for a cosmological simulation of galaxies. It is not EAGLE, and takes a millisecond.

Dark matter haloes turn their share of gas into stars, against winds from supernovae and from a
central black hole:

    M_star = efficiency * f_baryon * M_halo / (1 + eta_supernovae + eta_black_hole)

The inputs bear the names of EAGLE's, and act in the same directions. The constants are round
numbers that put the fiducial input near the observed galaxies. Masses are log10 of solar masses.
"""

import math
from collections.abc import Mapping

import numpy as np

from nroy.arrays import Array

BOXES = {"L12.5": 12.5, "L25": 25.0, "L50": 50.0, "L100": 100.0}
"""Each level's side, in Mpc."""

CENTRES = {
    "smf": 8.75 + 0.25 * np.arange(11),
    "size": 9.0 + 0.5 * np.arange(5),
    "metallicity": 9.0 + 0.5 * np.arange(4),
}
"""Of each curve's bins in stellar mass."""

OUTPUTS = {f"{curve}_{x:.2f}": (curve, float(x)) for curve in CENTRES for x in CENTRES[curve]}

_STEP = 0.02
_HALOES = np.arange(9.5, 15.5, _STEP)
_MILKY_WAYS = 10 ** (_HALOES - 12)
_MATTER_DENSITY = 3.9e10  # solar masses per Mpc^3
_BARYONS, _EFFICIENCY = 0.157, 0.5
_SCATTER = {"stars": 0.15, "size": 0.2, "metallicity": 0.12, "warmth": 0.5, "density": 1.0}  # dex
_erf = np.vectorize(math.erf)


def expected_haloes(side: float) -> Array:
    """In each step of mass. A halo cannot gather much over a tenth of its box's matter."""
    per_dex = 4e-3 * _MILKY_WAYS**-0.9 * np.exp(-_MILKY_WAYS / 300)
    largest = 0.1 * _MATTER_DENSITY * side**3
    counts: Array = per_dex * _STEP * side**3 * np.exp(-((10**_HALOES / largest) ** 2))
    return counts


def supernova_energy(inputs: Mapping[str, float]) -> Array:
    """The share that drives a wind: the maximum in cool, dense gas, and otherwise the minimum.

    A galaxy's stars are born in gas of many temperatures and densities. The mean of the logistic
    step over that spread is, closely, a gentler step.
    """
    width, power = inputs["SNII_Width_logTvir_dex"], inputs["SNII_rhogas_power"] * math.log(10)
    warmth = 0.35 + 2 / 3 * (_HALOES - 12)
    density = 1 + 0.3 * (_HALOES - 12) - math.log10(inputs["SNII_rhogas_physdensnormfac"])
    spread = (_SCATTER["warmth"] / width) ** 2 + (_SCATTER["density"] * power) ** 2
    step = (power * density - warmth / width) / math.sqrt(1 + math.pi * spread / 8)
    weight = 1 / (1 + np.exp(-step))
    least, most = inputs["SNII_MinEnergyFraction"], inputs["SNII_MaxEnergyFraction"]
    energy: Array = least + (most - least) * weight
    return energy


def black_hole_wind(inputs: Mapping[str, float], energy: Array) -> Array:
    """It starts in haloes too heavy for supernovae to starve the black hole.

    A black hole grows until its wind stops the inflow, so its efficiency matters only weakly.
    """
    onset = 1.2 * energy**0.3 * (inputs["BlackHoleViscousAlpha"] / 1e5) ** -0.15
    strength = (inputs["BH_ConstantHeatTemp"] / 10**8.5) ** 0.7
    strength *= (inputs["BlackHoleFeedbackFactor"] / 0.15) ** 0.25
    wind: Array = 1.5 * strength * _MILKY_WAYS**0.65 / (1 + (onset / _MILKY_WAYS) ** 2)
    return wind


def central_galaxies(inputs: Mapping[str, float]) -> dict[str, Array]:
    """By halo: log10 stellar mass, log10 half-mass radius in kpc, and 12 + log10(O/H)."""
    energy = supernova_energy(inputs)
    supernovae = 0.5 * energy**1.5 / _MILKY_WAYS**1.05
    black_hole = black_hole_wind(inputs, energy)
    virial_radius = 210 * _MILKY_WAYS ** (1 / 3)
    # Weak feedback leaves the slowly rotating gas in place, which makes a compact galaxy.
    spread = (energy / (1 + energy)) ** 0.6 * (1 + black_hole) ** -0.1
    return {
        "stars": _HALOES + np.log10(_EFFICIENCY * _BARYONS / (1 + supernovae + black_hole)),
        "size": np.log10(0.03 * virial_radius * spread),
        "metallicity": 9.2 - 0.5 * np.log10(1 + 0.5 * supernovae),
    }


def simulate(inputs: Mapping[str, float], level: str, seed: int) -> dict[str, float | None]:
    """One box, with the sampling error that its own counts imply as each output's `_sd`.

    The mass function is log10 of (count + 1/2) per Mpc^3 and dex, so that an empty bin has a
    value. An empty bin has no size or metallicity.
    """
    rng, side = np.random.default_rng(seed), BOXES[level]
    galaxies = central_galaxies(inputs)
    edges = np.arange(8.625, 11.4, 0.125)  # every curve's bins are made of these cells
    below = _erf((edges[:, None] - galaxies["stars"]) / (_SCATTER["stars"] * math.sqrt(2))) / 2
    counts = rng.poisson(np.maximum(np.diff(below, axis=0), 0) * expected_haloes(side))
    cells = (edges[1:] + edges[:-1]) / 2

    outputs: dict[str, float | None] = {}
    for name, (curve, centre) in OUTPUTS.items():
        width = CENTRES[curve][1] - CENTRES[curve][0]
        hosts = counts[np.abs(cells - centre) < width / 2].sum(axis=0)
        count, value, sd = int(hosts.sum()), None, None
        if curve == "smf":
            value = math.log10((count + 0.5) / (side**3 * width))
            sd = 1 / (math.log(10) * math.sqrt(count + 0.5))
        elif count:
            mean = np.average(galaxies[curve], weights=hosts)
            among_hosts = np.average((galaxies[curve] - mean) ** 2, weights=hosts)
            value = float(rng.normal(mean, _SCATTER[curve] / math.sqrt(count)))
            sd = math.sqrt((_SCATTER[curve] ** 2 + among_hosts) / count)
        outputs[name], outputs[f"{name}_sd"] = value, sd
    return outputs
