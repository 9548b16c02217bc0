"""What the galaxy study is matched to. Only the mass function is real; the rest is synthetic."""

import math

import numpy as np
import pandas as pd

from nroy.arrays import Array
from nroy.examples.galaxies.model import CENTRES, OUTPUTS, simulate
from nroy.problem.surveys import COLUMNS
from nroy.study.amalgamate import amalgamate
from nroy.tables import TableSource, read_table

FIDUCIAL = {
    "SNII_MinEnergyFraction": 0.3,
    "SNII_MaxEnergyFraction": 3.0,
    "SNII_rhogas_power": 0.87,
    "SNII_rhogas_physdensnormfac": 6.7,
    "SNII_Width_logTvir_dex": 0.5,
    "BlackHoleViscousAlpha": 1e5,
    "BH_ConstantHeatTemp": 10**8.5,
    "BlackHoleFeedbackFactor": 0.15,
}

_HUBBLE = 0.6777 / 0.7  # the study's h, over that of the published fit
_FIT_ERROR = 0.03  # dex, between the published fit and the published table
_SURVEY_VOLUME = 2.5e5  # Mpc^3. It is assumed, to give the rare galaxies a counting error.


def baldry_2012(x: Array) -> Array:
    """Galaxies per Mpc^3 and dex: the double Schechter fit of MNRAS 421, 621, at h = 0.6777."""
    m = 10 ** (x - 10.66) * _HUBBLE**2
    phi: Array = math.log(10) * np.exp(-m) * (3.96e-3 * m**0.65 + 0.79e-3 * m**-0.47)
    return phi * _HUBBLE**3


def observations() -> pd.DataFrame:
    within_bin = 0.25 * (np.arange(20) - 9.5) / 20
    phi = baldry_2012(CENTRES["smf"][:, None] + within_bin).mean(axis=1)
    counting = 1 / (math.log(10) * np.sqrt(phi * 0.25 * _SURVEY_VOLUME))
    size = 0.32 + 0.24 * (CENTRES["size"] - 9)
    metallicity = 9.2 - 0.4 * 10 ** (-0.4 * (CENTRES["metallicity"] - 9))
    values = np.concatenate([np.log10(phi), size, metallicity])
    sds = [*np.hypot(_FIT_ERROR, counting), *[0.02] * len(size), *[0.02] * len(metallicity)]
    return pd.DataFrame({"output": list(OUTPUTS), "value": values, "sd": sds}).round(4)


def with_surveys(
    published: pd.DataFrame, surveys: TableSource
) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """The observations with an amalgamated mass function, and the files that go with them."""
    amalgam = amalgamate(surveys, CENTRES["smf"], curve="smf")
    merged = amalgam.observations[published.columns]
    others = published[~published["output"].isin(merged["output"])]
    points = read_table(surveys, COLUMNS, "the surveys").frame()
    files = {"covariance.csv": amalgam.covariance, "surveys.csv": points}
    return pd.concat([merged, others], ignore_index=True), files


def reference_run() -> pd.DataFrame:
    """A run that was good enough in its day, though it has too few galaxies at the knee.

    It is the largest box from an older stand-in, whose black holes never waited for a heavy halo.
    """
    inputs = {name: value for name, value in FIDUCIAL.items() if name != "BlackHoleViscousAlpha"}
    inputs["BH_ConstantHeatTemp"] = 6e8
    outputs = simulate(inputs | {"BlackHoleViscousAlpha": math.inf}, "L100", seed=0)
    return pd.DataFrame([inputs | {name: outputs[name] for name in OUTPUTS}]).round(4)
