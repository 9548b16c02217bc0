"""What went wrong: where runs fail, and why a region is empty."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from scipy.stats import rankdata

from nroy.arrays import Array
from nroy.matching.region import Region
from nroy.report.axes import name_rows, rows_size
from nroy.report.charts import Chart, Key, NothingToDrawError, Panel
from nroy.report.projections import nominal_cutoff
from nroy.report.snapshot import Snapshot, View
from nroy.report.style import BLUE, GREY, INK, RED
from nroy.report.wording import percent, undrawn

_MOST_COMPLETED, _MOST_ROWS = 1500, 30


def failures(study: Snapshot, view: View) -> Chart:
    runs, space = study.runs, study.problem.space
    if not study.status["failed"] or not runs.failed.any():
        raise NothingToDrawError("No run has failed, so there is nothing to draw.")
    names = list(view.inputs) or [space.names[c] for c in _telling(runs.unit, runs.failed)[:3]]
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, (len(runs), len(space.names) + 1))
    completed = np.flatnonzero(~runs.failed)[:: 1 + len(runs) // _MOST_COMPLETED]

    def placed(name: str) -> Array:
        column = space.names.index(name)
        scatter = jitter[:, column] * bool(space.inputs[name].choices)
        return np.asarray(study.axis(name).place(runs.unit[:, column]) + scatter)

    def draw(across: str, up: str | None, axes: Axes) -> None:
        x, y = placed(across), jitter[:, -1] if up is None else placed(up)
        axes.plot(x[completed], y[completed], "o", color=GREY, ms=2.5, mew=0)
        axes.plot(x[runs.failed], y[runs.failed], "x", color=RED, ms=4.5, clip_on=False)
        study.axis(across).apply(axes.xaxis)
        axes.set_yticks([]) if up is None else study.axis(up).apply(axes.yaxis)

    def draw_share(name: str, axes: Axes) -> None:
        axis, unit = study.axis(name), runs.unit[:, space.names.index(name)]
        edges = axis.edges(int(np.clip(len(runs) // 10, 2, 10)))
        failed, every = (np.histogram(x.clip(0, 1), edges)[0] for x in (unit[runs.failed], unit))
        shares = failed / np.maximum(every, 1)
        axes.stairs(shares, axis.place(edges), fill=True, color=RED, alpha=0.6, linewidth=0)
        axes.set_ylabel("share of runs that failed")
        axes.locator_params("y", nbins=5, steps=[1, 2, 5, 10])
        axes.yaxis.set_major_formatter(lambda share, _: percent(share))
        axis.apply(axes.xaxis)

    others: list[str | None] = [*names[1:]] or [None]
    return Chart(
        "These inputs best tell failed runs from the rest; a cluster of crosses marks where the "
        "simulator breaks, which does not by itself rule those inputs out.",
        [
            Panel(partial(draw_share, names[0])),
            *(Panel(partial(draw, names[0], k)) for k in others),
        ],
        [
            Key(f"completed: {(~runs.failed).sum():,}", GREY, "o"),
            Key(f"failed: {runs.failed.sum():,}", RED, "x"),
        ],
    )


def _telling(unit: Array, failed: Array) -> list[int]:
    """The columns, by how unevenly the failed runs rank in them (Anderson and Darling)."""

    def distance(x: Array) -> float:
        ranks = np.sort(rankdata(x)[failed]) / (len(x) + 1)
        weights = 2 * np.arange(len(ranks)) + 1
        return -float(weights @ np.log(ranks * (1 - ranks[::-1])))

    return sorted(range(unit.shape[1]), key=lambda column: -distance(unit[:, column]))


def conflict(study: Snapshot, view: View) -> Chart:
    number = study.wave(view)[0]
    if (found := study.summaries[number - 1].conflict) is None:
        raise NothingToDrawError("The region is not empty, so there is no conflict to draw.")
    closest = study.point(found["closest"])[None]
    region = study.waves[number - 1].region
    misfits, cutoff = _misfits(region, closest), nominal_cutoff(region)
    worst = sorted(misfits, key=lambda n: (n not in found["observations"], -abs(misfits[n])))
    names = [name for name in misfits if name in worst[:_MOST_ROWS]]
    labels = list(map(study.names.observation, names))

    def draw(axes: Axes) -> None:
        colours = [RED if name in found["observations"] else BLUE for name in names]
        axes.barh(range(len(names)), [misfits[name] for name in names], 0.7, color=colours)
        for place, style in ((-cutoff, "--"), (0, "-"), (cutoff, "--")):
            axes.axvline(place, color=INK, linestyle=style, linewidth=0.8)
        reach = 1.1 * max(cutoff, *map(abs, misfits.values()))
        name_rows(axes, labels)
        axes.set(xlim=(-reach, reach), xlabel="model less observed (sd)")

    return Chart(
        "Even the closest input misses the observations whose bars cross the cutoff; bars on "
        "opposite sides pull the model in opposite directions.",
        [Panel(draw, rows_size(labels))],
        [
            Key("cannot be met together", RED, "band"),
            Key("other observations", BLUE, "band"),
            Key("cutoff", INK, "dashed"),
        ],
        undrawn(map(study.names.observation, worst[_MOST_ROWS:]), "with smaller misfits"),
    )


def _misfits(region: Region, point: Array) -> dict[str, float]:
    """Each observation's signed implausibility, in the cut where it is largest."""
    misfits: dict[str, float] = {}
    for cut in region.cuts:
        signed = (-cut.assess(point).signed[:, 0]).tolist()
        for name, value in zip(cut.target.observations.names, signed, strict=True):
            misfits[name] = max(misfits.get(name, 0.0), value, key=abs)
    return misfits
