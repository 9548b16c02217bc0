"""What the report shows, and in what order. Whatever the study lacks is left out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

from nroy.report import listings
from nroy.report.catalogue import FIGURES
from nroy.report.charts import Chart
from nroy.report.figures.region import region, worth_zooming
from nroy.report.listings import Listing
from nroy.report.snapshot import Snapshot, View

_COMPARED = 4  # inputs, in the triangles that are set against each other
_MOST_WAVES = 8


@dataclass(frozen=True)
class Exhibit:
    """A figure, with a tab for each view of it."""

    name: str
    title: str
    tabs: dict[str, Callable[[], Chart]]


Block: TypeAlias = Exhibit | Listing | None


def contents(study: Snapshot) -> dict[str, list[Block]]:
    """By the title of each section."""

    def figure(name: str, views: dict[str, View] | None = None) -> Exhibit:
        entry = FIGURES[name]
        tabs = (views or {"": View()}).items()
        return Exhibit(name, entry.title, {k: partial(entry.chart, study, v) for k, v in tabs})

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
            figure("curves"),
            figure("maps"),
            Exhibit("compared", "The region by wave and by level", dict(_compared(study))),
        ],
        "Runs": [
            figure("runs", raw),
            figure("surveys"),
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
        "Posterior": [figure("posterior"), figure("forecast"), listings.forecast(study)],
        "Sensitivity": [figure("sensitivity"), figure("effects")],
        "Experiments": [figure("experiments")],
    }


def _waves(study: Snapshot) -> list[int]:
    numbers = list(range(1, len(study.waves) + 1))
    return numbers[: _MOST_WAVES // 2] + numbers[_MOST_WAVES // 2 :][-_MOST_WAVES // 2 :]


def _compared(study: Snapshot) -> Iterator[tuple[str, Callable[[], Chart]]]:
    """Smaller triangles on the same axes, to flick between."""
    base = View(inputs=tuple(study.ranked_inputs[:_COMPARED]))
    views = {f"Wave {wave}": replace(base, wave=wave) for wave in _waves(study)}
    views["Zero emulator variance"] = replace(base, emulator_variance=False)
    for level, name in enumerate(study.level_names):
        if level != study.problem.matched_level:
            views[f"Level {name}"] = replace(base, level=level)
    for tab, view in views.items():
        yield tab, partial(region, study, view, shared=True)
