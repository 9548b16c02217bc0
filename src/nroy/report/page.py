"""The report as one HTML file, which needs nothing else to be read."""

import gc
import re
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import Environment, FunctionLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure

from nroy.arrays import Progress, silent
from nroy.errors import counted
from nroy.report import listings
from nroy.report.brushing import linked_view
from nroy.report.charts import Chart, Easel, NothingToDrawError, rendered
from nroy.report.contents import Exhibit, contents
from nroy.report.findings import findings
from nroy.report.snapshot import Snapshot
from nroy.report.style import styled
from nroy.report.wording import VERDICTS

_PIXELS = 100  # to the inch


@dataclass(frozen=True)
class _Image:
    source: str
    description: str
    width: int
    height: int


@contextmanager
def _sparing_the_collector() -> Iterator[None]:
    """Figures are cyclic garbage, and each collection would otherwise scan all that is loaded."""
    ours = not gc.get_freeze_count()
    if ours:
        gc.freeze()
    try:
        yield
    finally:
        if ours:
            gc.unfreeze()


@_sparing_the_collector()
def page(study: Snapshot, progress: Progress = silent) -> str:
    planned = contents(study)
    total = sum(
        len(b.tabs) for blocks in planned.values() for b in blocks if isinstance(b, Exhibit)
    )
    done, easel = 0, Easel()

    def drawn(exhibit: Exhibit) -> dict[str, Any] | None:
        nonlocal done
        tabs = []
        for name, tab in exhibit.tabs.items():
            progress("Drawing the report", done, total)
            done += 1
            try:
                chart = tab.chart()
            except NothingToDrawError:
                continue
            images = _images(chart, easel)
            tabs.append({"name": name, "command": tab.command, "chart": chart, "images": images})
        return {"name": exhibit.name, "title": exhibit.title, "tabs": tabs} if tabs else None

    sections = {
        title: list(filter(None, (drawn(b) if isinstance(b, Exhibit) else b for b in blocks)))
        for title, blocks in planned.items()
    }
    progress("Drawing the report", total, total)
    return _filled(study, {title: blocks for title, blocks in sections.items() if blocks})


def _images(chart: Chart, easel: Easel) -> list[_Image]:
    with styled():
        return [
            _Image(
                "data:image/svg+xml;base64," + b64encode(rendered(figure, "svg")).decode(),
                _described(figure),
                *(round(_PIXELS * inches) for inches in figure.get_size_inches()),
            )
            for figure in chart.pieces(easel)
        ]


def _described(figure: Figure) -> str:
    """For a reader who cannot see it: its title, and what its axes are."""
    texts = [text.get_text() for text in figure.texts]
    for axes in figure.axes:
        texts += [axes.get_title("left"), axes.get_ylabel(), axes.get_xlabel()]
    return "; ".join(dict.fromkeys(" ".join(text.split()) for text in texts if text))


def _asset(name: str) -> str:
    return (files("nroy.report") / "templates" / name).read_text("utf-8")


def _with_code(text: str) -> Markup:
    """Escaped, with commands in backticks set as code."""
    parts = re.split(r"`((?:nroy|[Ss]tudy\.)[^`]*)`", text)
    return Markup("").join(
        Markup("<code>{}</code>").format(p) if i % 2 else p for i, p in enumerate(parts)
    )


def _filled(study: Snapshot, sections: dict[str, list[Any]]) -> str:
    environment = Environment(
        loader=FunctionLoader(_asset),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["with_code"] = _with_code
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    script = "\n".join(map(_asset, ("tabs.js", "saving.js", "canvas.js", "brush.js")))
    problem = study.problem
    sizes = {
        "input": len(problem.space.names),
        "output": len(problem.outputs),
        "observation": len(problem.observations),
        "level": len(study.level_names),
    }
    return environment.get_template("report.html").render(
        title=study.title,
        outline=[
            counted(many, noun) for noun, many in sizes.items() if noun != "level" or many > 1
        ],
        verdict=VERDICTS[study.status["verdict"]],
        has_fields=bool(problem.settings.fields),
        whole=study.whole,
        matched=study.level_names[problem.matched_level] * (len(study.level_names) > 1),
        findings=findings(study),
        sections=sections,
        linked=linked_view(study),
        provenance=listings.provenance(study),
        statement=study.statement,
        style=Markup(_asset("report.css")),
        script=Markup(script),
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )
