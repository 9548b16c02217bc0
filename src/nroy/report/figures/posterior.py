"""Each input before and after the observations."""

from functools import partial

from matplotlib.axes import Axes

from nroy.report.charts import Chart, Key, Panel
from nroy.report.draws import Draws
from nroy.report.results import held, staleness
from nroy.report.snapshot import Snapshot, View
from nroy.report.style import BLUE, RULE
from nroy.report.wording import sentences, undrawn

_MOST_SHOWN = 12


def posterior(study: Snapshot, view: View) -> Chart:
    draws = Draws.of(study)
    names = draws.chosen(view.inputs, _MOST_SHOWN)

    def draw(name: str, axes: Axes) -> None:
        axis = draws.close_up(study.axis(name))
        draws.marginal(axis, axes)
        axes.set(yticks=[], ylim=(0, 1.05))
        axes.spines["left"].set_visible(False)
        axis.apply(axes.xaxis, 4)

    return Chart(
        "The further an input's posterior is from its prior, the more the observations have said "
        "about it; a narrow posterior is shown close up.",
        [Panel(partial(draw, name), (2.8, 1.9)) for name in names],
        [Key("prior", RULE, "band"), Key("posterior", BLUE)],
        sentences(
            undrawn(study.names.of(name) for name in draws.ranked if name not in names),
            held(draws.result, study.names),
        ),
        columns=4,
        warning=staleness(draws.result),
    )
