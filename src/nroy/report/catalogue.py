"""Every figure, by the name that `nroy plot` knows it by, with the options that it takes."""

from collections.abc import Callable
from dataclasses import dataclass

from nroy.report.charts import Chart
from nroy.report.figures import (
    corner,
    curves,
    diagnostics,
    emulator,
    experiments,
    forecast,
    history,
    maps,
    misfits,
    posterior,
    regimes,
    region,
    runs,
    sensitivity,
    surveys,
    trouble,
)
from nroy.report.snapshot import Snapshot, View


@dataclass(frozen=True)
class Entry:
    title: str
    chart: Callable[[Snapshot, View], Chart]
    options: tuple[str, ...] = ()  # the fields of a View that it reads


_FITS = ("wave", "level", "outputs")

FIGURES = {
    "region": Entry(
        "The region, two inputs at a time",
        region.region,
        ("wave", "level", "inputs", "zoom", "emulator_variance"),
    ),
    "emulator": Entry(
        "The emulator along each input", emulator.emulator, (*_FITS, "inputs", "zoom")
    ),
    "conflict": Entry("The observations at the closest input", trouble.conflict, ("wave",)),
    "runs": Entry("Runs against observations", runs.runs, (*_FITS, "smoothed")),
    "curves": Entry("The region's curves", curves.curves, ("outputs",)),
    "maps": Entry("The region's fields", maps.maps, ("outputs",)),
    "misfits": Entry("The model against every observation", misfits.misfits, ("outputs",)),
    "surveys": Entry("The surveys behind the observations", surveys.surveys),
    "regimes": Entry("Regimes and modes", regimes.regimes, ("wave", "inputs", "outputs")),
    "failures": Entry("Where runs fail", trouble.failures, ("inputs",)),
    "volume": Entry("What each wave left, and what it cost", history.volume),
    "cuts": Entry("Which observations ruled inputs out", history.cuts),
    "budget": Entry("Where the uncertainty comes from", history.budget, ("wave",)),
    "predictions": Entry("Predicted against actual", diagnostics.predictions, _FITS),
    "errors": Entry("Standardised errors", diagnostics.errors, _FITS),
    "active": Entry("Which inputs each emulator uses", diagnostics.active, _FITS),
    "levels": Entry("Each level against the one below", diagnostics.levels, _FITS),
    "corner": Entry("The posterior, two inputs at a time", corner.corner, ("inputs",)),
    "posterior": Entry("Prior against posterior", posterior.posterior, ("inputs",)),
    "forecast": Entry("The forecast", forecast.forecast, ("outputs",)),
    "sensitivity": Entry("What drives each output", sensitivity.sensitivity, ("outputs",)),
    "effects": Entry("Main effects", sensitivity.effects, ("inputs", "outputs")),
    "experiments": Entry("What to measure next", experiments.experiments),
}
