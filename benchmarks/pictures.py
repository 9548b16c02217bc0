"""Redraw the manual's pictures, in docs/pictures.

    python -m benchmarks.pictures [PAGE...] [--studies FOLDER]

Where it can be, a study is made by its page's code. With a FOLDER the studies are kept there, under
the names in `PAGES`, and one that is there already is drawn as it stands.
"""

import argparse
import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from PIL import Image

import nroy
from benchmarks import greenland
from benchmarks.data import DATA
from benchmarks.manual import DOCS, run_blocks
from nroy.examples import galaxies, outbreak
from nroy.report.charts import rendered

WIDEST, FINEST = 1100, 110  # in pixels, and in pixels an inch
MOST_BYTES = 80_000
GALAXY_INPUTS = (
    *("SNII_MaxEnergyFraction", "SNII_rhogas_physdensnormfac"),
    *("BH_ConstantHeatTemp", "BlackHoleFeedbackFactor"),
)


@dataclass(frozen=True)
class Page:
    study: str
    make: Callable[[Path], object]
    pictures: dict[str, Callable]  # by file, what draws it from the study


def by_its_code(page, path, until=None):
    text = (DOCS / f"{page}.md").read_text()
    done = run_blocks(text[: text.index(until)] if until else text, path.parent)
    print(done.stdout, done.stderr, sep="")
    done.check_returncode()


def as_the_demo(example, path):
    example.play(example.create(path))


def camels_runs(path):
    """With no wave, which takes minutes and which a picture of the runs does not need."""
    source = DATA / "camels_smf"
    tables = (source / f"{name}.csv" for name in ("inputs", "outputs", "observations"))
    nroy.Study.create(path, *tables, levels=["low", "high"]).add(source / "runs.csv")


def greenland_runs(path):
    greenland.build(path, pd.read_csv(greenland.SOURCE / "runs.csv"), [2100, 2300])


def plot(name, labels=None, **options):
    """One of nroy's own figures. `labels` name the axes, for a study that does not."""

    def draw(study):
        figure = study.plot(name, **options)
        for axes in figure.axes if labels else ():
            axes.set_xlabel(labels[0])
            axes.set_ylabel(labels[1])
        return figure

    return draw


PAGES = {
    "tutorial": Page(
        "coffee",
        partial(by_its_code, "tutorial", until="## Use the result"),
        {"coffee-runs": plot("runs", outputs="T*"), "coffee-region": plot("region", zoom=True)},
    ),
    "jets": Page(
        "jets",
        partial(by_its_code, "jets"),
        {"jets-curves": plot("curves"), "jets-corner": plot("corner")},
    ),
    "stochastic": Page(
        "village",
        partial(as_the_demo, outbreak),
        {"outbreak-emulator": plot("emulator", inputs="R0", outputs="final_size")},
    ),
    "fields": Page("ice", partial(by_its_code, "fields"), {"ice-maps": plot("maps")}),
    "galaxies": Page(
        "galaxies",
        partial(as_the_demo, galaxies),
        {
            "galaxies-curves": plot("curves"),
            "galaxies-region": plot("region", inputs=GALAXY_INPUTS, emulator_variance=False),
        },
    ),
    "camels": Page(
        "camels",
        camels_runs,
        {"camels-runs": plot("runs", ("log10 stellar mass", "log10 galaxies per Mpc³ and dex"))},
    ),
    "greenland": Page(
        "greenland",
        greenland_runs,
        {"greenland-runs": plot("runs", ("year", "sea level since 2008 (cm)"))},
    ),
}


def save(figure, path):
    dpi = min(FINEST, int(WIDEST / figure.get_figwidth()))
    image = Image.open(io.BytesIO(rendered(figure, "png", dpi))).convert("RGB")
    for colours in (256, 128):
        image.quantize(colours, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)
        if (size := path.stat().st_size) <= MOST_BYTES:
            break
    print(f"{path.name}: {size / 1000:.0f} kB" + ", which is too large" * (size > MOST_BYTES))


def redraw(page, studies):
    path = studies / page.study
    if not path.exists():
        page.make(path)
    study = nroy.Study.open(path)
    for name, draw in page.pictures.items():
        save(draw(study), DOCS / "pictures" / f"{name}.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Redraw the manual's pictures.")
    parser.add_argument("pages", nargs="*", metavar="PAGE", help=f"of {', '.join(PAGES)}")
    parser.add_argument("--studies", type=Path, metavar="FOLDER", help="where to keep the studies")
    asked = parser.parse_args()
    if unknown := set(asked.pages) - set(PAGES):
        parser.error(f"{', '.join(unknown)} has no pictures. Choose from {', '.join(PAGES)}.")
    with TemporaryDirectory() as scratch:
        folder = (asked.studies or Path(scratch)).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        for name in asked.pages or PAGES:
            redraw(PAGES[name], folder)
