"""What the report shows, and in what order. Whatever the study lacks is left out."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

from nroy.report import listings
from nroy.report.catalogue import FIGURES
from nroy.report.charts import Chart
from nroy.report.figures.region import Comparison, worth_zooming
from nroy.report.listings import Listing
from nroy.report.snapshot import Snapshot, View

_COMPARED = 4  # inputs, in the triangles that are set against each other
_MOST_WAVES = 8


@dataclass(frozen=True)
class Tab:
    command: str  # that draws the same
    chart: Callable[[], Chart]


@dataclass(frozen=True)
class Exhibit:
    """A figure, with a tab for each view of it."""

    name: str
    title: str
    tabs: dict[str, Tab]


Block: TypeAlias = Exhibit | Listing | None


def contents(study: Snapshot) -> dict[str, list[Block]]:
    """By the title of each section."""

    def figure(name: str, views: dict[str, View] | None = None) -> Exhibit:
        entry = FIGURES[name]
        tabs = _tabs(study, name, views or {"": View()}, partial(entry.chart, study))
        return Exhibit(name, entry.title, tabs)

    boxes = {"Whole box": View()} | ({"Zoomed": View(zoom=True)} if worth_zooming(study) else {})
    by_wave = {f"Wave {wave}": View(wave=wave) for wave in _waves(study)[::-1]}
    by_wave |= {name: view for name, view in boxes.items() if view.zoom}
    by_level = {name: View(level=k) for k, name in reversed(list(enumerate(study.level_names)))}
    raw = {"As stored": View(), "Smoothed": View(smoothed=True)}
    return {
        "The conflict": [figure("conflict"), listings.remedies(study), listings.closest(study)],
        "The region": [
            figure("region", boxes),
            figure("emulator", by_wave) if len(study.space.names) <= 2 else None,
            listings.inputs(study),
            _compared(study),
        ],
        "Model and data": [
            figure("curves"),
            figure("maps"),
            figure("misfits"),
            listings.observations(study),
        ],
        "Runs": [
            figure("runs", raw),
            figure("surveys"),
            figure("regimes"),
            figure("failures"),
            listings.failures(study),
            listings.suspects(study),
        ],
        "Waves": [
            figure("volume"),
            listings.waves(study),
            listings.notes(study),
            figure("cuts"),
            figure("budget"),
        ],
        "Emulators": [
            figure("predictions"),
            figure("errors"),
            figure("active", by_level),
            figure("levels"),
            listings.set_aside(study),
            listings.emulators(study),
        ],
        "Posterior": [figure("corner"), figure("posterior"), listings.posterior(study)],
        "Forecast": [figure("forecast"), listings.forecast(study)],
        "Sensitivity": [figure("sensitivity"), figure("effects")],
        "Experiments": [figure("experiments")],
    }


def _waves(study: Snapshot) -> list[int]:
    numbers = list(range(1, len(study.waves) + 1))
    return numbers[: _MOST_WAVES // 2] + numbers[_MOST_WAVES // 2 :][-_MOST_WAVES // 2 :]


def _compared(study: Snapshot) -> Exhibit:
    """Smaller triangles on the same axes, to flick between."""
    base = View(inputs=tuple(study.ranked_inputs[:_COMPARED]))
    views = {f"Wave {wave}": replace(base, wave=wave) for wave in _waves(study)}
    views["Zero emulator variance"] = replace(base, emulator_variance=False)
    for level, name in enumerate(study.level_names):
        if level != study.problem.matched_level:
            views[f"Level {name}"] = replace(base, level=level)
    tabs = _tabs(study, "region", views, Comparison(study, list(views.values())).chart)
    return Exhibit("compared", "The region by wave and by level", tabs)


def _tabs(
    study: Snapshot, figure: str, views: dict[str, View], chart: Callable[[View], Chart]
) -> dict[str, Tab]:
    return {
        k: Tab(_command(study, figure, view), partial(chart, view)) for k, view in views.items()
    }


def _command(study: Snapshot, figure: str, view: View) -> str:
    words = ["nroy", "plot", "DIR", figure]
    if view.wave:
        words += ["--wave", str(view.wave)]
    if view.level is not None and len(study.level_names) > 1:
        words += ["--level", study.level_names[view.level]]
    words += ["--zoom"] * view.zoom + ["--smoothed"] * view.smoothed
    words += ["--no-emulator-variance"] * (not view.emulator_variance)
    return shlex.join(words + [word for name in view.inputs for word in ("--inputs", name)])
