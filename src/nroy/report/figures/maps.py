"""Each field: the observation beside what the region gives."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from nroy.arrays import Array
from nroy.problem.field_errors import Errors, Grid, ObservedField, Term
from nroy.problem.observations import Quantity
from nroy.report.axes import Plain, name_axis
from nroy.report.charts import Chart, NothingToDrawError, Panel
from nroy.report.snapshot import Snapshot, View
from nroy.report.style import BLUE
from nroy.report.wording import label

_POINTS, _MOST_SD = 400, 4.0
_MISFIT = "observed less mean, in sd"


def maps(study: Snapshot, view: View) -> Chart:
    study.wave(view)
    names = [k for k in study.fields if not view.outputs or f"{k}:1" in view.outputs]
    panels = [panel for name in names for panel in _panels(study, name, *study.fields[name])]
    if not panels:
        raise NothingToDrawError("The last wave emulates no field. Declare one under [fields].")
    averaged = [name for name in names if len(study.fields[name][0].dims) > 2]
    return Chart(
        "The emulated field over the region, in the cells that are compared. A misfit that reaches "
        "beyond 3 sd over a wide area calls for more discrepancy there.",
        panels,
        [],
        "A field of more than two dimensions is averaged over its first ones." * bool(averaged),
        columns=4,
    )


def _panels(study: Snapshot, name: str, grid: Grid, observed: ObservedField | None) -> list[Panel]:
    problem, level = study.problem, study.problem.matched_level
    sums = problem.derived.sums(name)
    if not sums or not all(study.history.region.cuts[0].emulator.reaches(k, level) for k in sums):
        return []
    projection = problem.derived.projections[name]
    quantities = [Quantity(one, problem.space.control_setting()) for one in sums]
    found = study.history.predictor.means(quantities, study.samples[:_POINTS], level, study.mapper)
    mean = projection.centre + found.mean(axis=0) @ projection.patterns
    covariance = np.atleast_2d(np.cov(found.T, bias=True))
    variance = np.einsum("kj,kj->j", covariance @ projection.patterns, projection.patterns)
    limits, spread = np.quantile(mean, [0.01, 0.99]), np.sqrt(np.maximum(variance, 0))
    drawn = [
        ("mean over the region", mean, "viridis", limits),
        ("sd over the region", spread, "cividis", np.array([0, np.quantile(spread, 0.99)])),
    ]
    if observed:
        z, cells = observed.value[projection.cells], projection.cells
        statements = (one for one in problem.of_field(name) if one in problem.statements(level))
        terms = [Term.of(one, name, grid, cells, z) for one in statements]
        sd = np.sqrt(
            Errors(observed.sd[cells] ** 2 + projection.spread**2, terms).diagonal + variance
        )
        misfit = (z - mean - sum(term.mean for term in terms)) / sd
        drawn.insert(0, ("observed", z, "viridis", limits))
        drawn.append((_MISFIT, misfit, "RdBu_r", np.array([-1, 1]) * _MOST_SD))
    spec = problem.settings.fields[name]
    tall = len(grid.shape) > 1 and grid.shape[-2] > 1.2 * grid.shape[-1]
    return [
        Panel(
            partial(
                _map,
                f"{label(spec.label or name, 26)}: \n{title}",
                "sd" if title == _MISFIT else spec.unit or "",
                *(grid, projection.cells, values, colours, ends),
            ),
            (2.85, 3.9) if tall else (3.4, 2.9),
        )
        for title, values, colours, ends in drawn
    ]


def _map(
    title: str,
    unit: str,
    grid: Grid,
    cells: Array,
    values: Array,
    colours: str,
    limits: Array,
    axes: Axes,
) -> None:
    whole = np.full(grid.size, np.nan)
    whole[cells] = values
    axes.set_title(title, size=9)
    axes.set_xlabel(label(grid.dims[-1]))
    axes.locator_params(nbins=4)
    axes.grid(False)
    if len(grid.dims) == 1:
        axes.plot(grid.coords[0], whole, color=BLUE, linewidth=0.8)
        name_axis(axes.yaxis, unit)
        return
    layers = np.ma.masked_invalid(whole.reshape(-1, *grid.shape[-2:]))
    rows, columns = (np.argsort(x, kind="stable") for x in grid.coords[-2:])
    mesh = axes.pcolormesh(
        grid.coords[-1][columns],
        grid.coords[-2][rows],
        layers.mean(axis=0)[np.ix_(rows, columns)],
        cmap=colours,
        vmin=limits[0],
        vmax=limits[1],
        rasterized=True,
    )
    axes.set_ylabel(label(grid.dims[-2]))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(Plain())
    axes.tick_params("y", labelrotation=90)
    axes.locator_params("x", nbins=2 if len(rows) > len(columns) else 3)
    axes.figure.colorbar(mesh, ax=axes, fraction=0.06, pad=0.03, label=label(unit))
