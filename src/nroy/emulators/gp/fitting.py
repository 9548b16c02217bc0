"""From the runs of one output, at all levels, to its emulator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nroy.arrays import Array, evenly
from nroy.emulators.gp.averaging import are_enough, pseudo_values, replicate_means
from nroy.emulators.gp.base_level import fit_base_level, unfitted
from nroy.emulators.gp.detaching import FEWEST_RUNS as FEWEST_ALONE
from nroy.emulators.gp.detaching import log_evidence
from nroy.emulators.gp.edges import find_edges
from nroy.emulators.gp.features import FEATURE_SD, UNIFORM_SD, Features, Scaling
from nroy.emulators.gp.hyperparameters import Fit
from nroy.emulators.gp.judgements import Judgements, Link
from nroy.emulators.gp.link_model import Step
from nroy.emulators.gp.link_priors import LowerLink
from nroy.emulators.gp.link_scales import suiting_link
from nroy.emulators.gp.links import fit_link, unrun_link
from nroy.emulators.gp.many_runs import with_every_run
from nroy.emulators.gp.monotone import made_monotone
from nroy.emulators.gp.output import OutputEmulator
from nroy.emulators.gp.own_errors import expected_variances
from nroy.emulators.gp.planes import Planes
from nroy.emulators.gp.runs import Runs, pool
from nroy.emulators.gp.scales import learn_scale, plain
from nroy.emulators.gp.stage import Stage
from nroy.emulators.gp.structure import Structure
from nroy.emulators.gp.unidentified import unidentified
from nroy.emulators.prediction import is_constant
from nroy.emulators.transforms import NONE, TRANSFORMS, Transform

FEWEST_RUNS = 3
"""At one level, for it to carry an emulator."""
_RUNS_FOR_A_SCALE, _PER_INPUT = 100, 8  # that choose a scale: so many, or more with many inputs
_WORTH_EDGES = 0.02  # the error, over the output's sd, above which sharp edges are looked for
_EDGES_LEAVE = 0.95  # the share of that error which they may leave, and be kept
_CATEGORY_STRETCH = 0.5  # of a column of zeros and ones, however rare its choice
_MOST_BORROWED = 0.9  # the share of a change that the levels with no runs below it may take
MOST_RUNS = 2000
"""A level with more takes its hyperparameters from this many, and has at most as many knots."""


class TooFewRunsError(ValueError):
    def __init__(self, count: int) -> None:
        super().__init__(f"it needs {FEWEST_RUNS} distinct runs at one level, and has {count}")


@dataclass(frozen=True, eq=False)
class Training:
    """The runs of one output. A run whose y is not finite is left out."""

    x: Array
    y: Array
    level: Array
    inputs: Array  # the input of each column of x, before those that `Judgements` adds
    links: Sequence[Link] = (Link(),)  # one for each level; the first gives only a size
    judgements: Judgements = Judgements()  # noqa: RUF009
    sd: Array | None = None  # NaN where the simulator gave none
    distance: Array | None = None  # from the region: at most 1 inside it
    observed: tuple[float, ...] = ()  # values that a learned scale must be able to reach
    resolution: float = 0.0  # a difference in y that is too small to matter to any observation
    rising: tuple[Array, Array] | None = None  # pairs of points between which y cannot fall
    discrete: tuple[int, ...] = ()  # the inputs that take only declared choices
    absent: Sequence[tuple[int, ...]] = ()  # by level, the inputs that it does not have

    def absent_at(self, level: int) -> tuple[int, ...]:
        return self.absent[level] if self.absent else ()

    def expected(self, y: Array, stated: Array) -> Array:
        """Stated variances on the emulated scale, freed of any dependence on their own noise."""
        return expected_variances(self.x[:, : len(self.inputs)], self.level, y, stated)


def fit_output(training: Training) -> OutputEmulator:
    if not training.judgements.averaged:
        return _fit_output(training)
    if not (training.judgements.anchored or are_enough(_points(training))):
        training = replace(training, judgements=replace(training.judgements, transform="none"))
    return replace(_fit_output(training), averaged=True)


def _points(training: Training) -> Array:
    """The level and the inputs of each run that has a value."""
    return np.column_stack([training.level, training.x])[np.isfinite(training.y)]


def _fit_output(training: Training) -> OutputEmulator:
    """Inputs that the cheapest level lacks may call for a scale of which it gives no sign."""
    fitted = _fit_on(training, *choose_transform(training))
    known = np.isfinite(training.y)
    top = int(training.level[known].max())
    own = known & (training.level == top)
    new = {*training.absent_at(fitted.cheapest)} - {*training.absent_at(top)}
    if not new or fitted.constant or len(np.unique(training.x[own], axis=0)) < FEWEST_ALONE:
        return fitted
    others = (*training.observed, *training.y[known])
    alone = replace(training, y=np.where(own, training.y, np.nan), observed=others)
    if (transform := choose_transform(alone)[0]) == fitted.transform:
        return fitted

    def evidence(one: OutputEmulator) -> float:
        stage = one.stages[top]
        y = one.transform.backward(one.scaling.y_centre + one.scaling.y_scale * stage.y)
        return log_evidence(stage) + float(
            np.log(one.transform.slope(y) / one.scaling.y_scale).sum()
        )

    return max(fitted, _fit_on(training, transform, None), key=evidence)


def _fit_on(training: Training, transform: Transform, start: Fit | None) -> OutputEmulator:
    y, variance = _transformed(training, transform)
    cheapest = _cheapest_level(training, y)
    y[training.level < cheapest] = np.nan
    scaling = _scaling(training, y, cheapest)
    levels, inputs = range(cheapest, len(training.links)), training.inputs
    structure = _structure(training, scaling, cheapest)
    if scaling.y_scale == 0:
        stage = unfitted(_runs(training, y, variance, scaling, -1), structure)
        for _ in levels[1:]:
            stage = replace(stage, below=stage)
        return OutputEmulator(scaling, transform, cheapest, stage, inputs)

    base = _runs(training, y, variance, scaling, cheapest)
    planes, structure = _layout(training, base, structure)
    hidden = unidentified(base.x, base.y, planes, structure) if planes else None
    stage = fit_base_level(base, structure, start, planes)
    if stage.error > _WORTH_EDGES and len(edges := _edges(training, base)):
        features = scaling.features.with_edges(edges, training.x[np.isfinite(y)])
        wider = replace(scaling, features=features)
        groups = np.append(inputs, inputs.max() + 1 + np.arange(len(edges)))
        edged = replace(structure, inputs=groups, stretch=wider.features.stretch)
        base = _runs(training, y, variance, wider, cheapest)
        rival = fit_base_level(base, edged, planes=Planes.of(base.x, planes.ranks))
        if rival.error < _EDGES_LEAVE * stage.error:
            scaling, structure, stage = wider, edged, rival
            inputs = np.append(inputs, inputs[edges[:, 0].astype(int)])

    runs = {k: _runs(training, y, variance, scaling, k) for k in levels[1:]}

    def completed(stage: Stage, level: int, in_planes: bool = False) -> Stage:
        if len(stage.y) < MOST_RUNS:
            return stage
        every = _near(_every_run(training, y, variance, scaling, level))
        return with_every_run(stage, every, in_planes) if len(every) > MOST_RUNS else stage

    stage = _constrained(completed(stage, cheapest, bool(planes)), training, scaling)
    last, lower_link = cheapest, LowerLink()
    for k in levels[1:]:
        link = training.links[k]
        step = _step(training, runs[k], range(cheapest, last + 1), k, structure, lower_link)
        if len(runs[k]):
            stage, lower_link = fit_link(stage, step)
            stage = _constrained(_bridged(completed(stage, k), k - last - 1), training, scaling)
        elif any(link.stated) or not any(len(runs[above]) for above in levels if above > k):
            for gap in range(last + 1, k + 1):
                shrink = training.links[gap].shrink_from(training.links[gap - 1])
                stage = unrun_link(stage, replace(step, shrink=shrink))
        else:
            continue
        last = k
    return OutputEmulator(scaling, transform, cheapest, stage, inputs, hidden)


def prior_output(
    x: Array, inputs: Array, links: Sequence[Link], absent: Sequence[tuple[int, ...]]
) -> OutputEmulator:
    """A typical output before any run, over the space that the points x span."""
    training = Training(x, x[:, 0], np.zeros(len(x), int), inputs, links, absent=absent)
    scaling = replace(_scaling(training, training.y, 0), y_scale=1.0)
    structure = _structure(training, scaling, 0)
    none = _runs(training, training.y, training.y, scaling, -1)
    stage = unfitted(none, structure)
    for k in range(1, len(links)):
        stage = unrun_link(stage, _step(training, none, range(k), k, structure, LowerLink()))
    return OutputEmulator(scaling, Transform(), 0, stage, inputs)


def choose_transform(training: Training) -> tuple[Transform, Fit | None]:
    """The stated one, or else one learned at the cheapest level, with the fit that chose it."""
    judgements, y = training.judgements, np.where(np.isfinite(training.y), training.y, np.nan)
    if judgements.transform not in ("auto", "none"):
        return TRANSFORMS[judgements.transform], None
    if judgements.basis or judgements.anchored:  # they are stated on the user's own scale
        return Transform(), None
    if judgements.averaged:
        y[np.isfinite(y)] = replicate_means(_points(training), y[np.isfinite(y)])[0]
    own = plain(y)
    if judgements.transform == "none":
        return own, None
    scaled = own.forward(y)
    cheapest = _cheapest_level(training, scaled)
    scaling = _scaling(training, scaled, cheapest)
    structure = _structure(training, scaling, cheapest)
    rows = np.flatnonzero(np.isfinite(y) & (training.level == cheapest))
    unknown = np.zeros(len(rows))
    runs = pool(scaling.features(training.x[rows]), scaled[rows], unknown, unknown, rows)
    runs = replace(runs, y=y[runs.source])[
        evenly(len(runs), max(_RUNS_FOR_A_SCALE, _PER_INPUT * len(structure.active)))
    ]
    structure = _layout(training, runs, structure)[1]
    must_take = np.append(y[np.isfinite(y)], training.observed)
    learned, fit = learn_scale(runs, structure, must_take, training.resolution)
    top = np.isfinite(y) & (training.level == training.level[np.isfinite(y)].max())
    if fit is None or learned == own or top[rows].any():
        return learned, fit
    return suiting_link(learned, fit, own, runs, scaling.features(training.x[top]), y[top])


def _structure(training: Training, scaling: Scaling, level: int) -> Structure:
    stretch, absent = scaling.features.stretch, training.absent_at(level)
    return Structure(training.inputs, stretch, training.judgements, absent=absent)


def _step(
    training: Training, runs: Runs, below: range, level: int, structure: Structure, lower: LowerLink
) -> Step:
    """`below` are the levels that are fitted so far."""
    link, absent = training.links[level], training.absent_at(level)
    new = tuple(sorted(set.intersection(*({*training.absent_at(k)} for k in below)) - {*absent}))
    shrink, own = link.shrink_from(training.links[below[-1]]), replace(structure, absent=absent)
    return Step(runs, link, shrink, own, LowerLink() if new else lower, new)


def _layout(training: Training, runs: Runs, structure: Structure) -> tuple[Planes, Structure]:
    planes = Planes.of(runs.x, structure.continuous_columns(training.discrete))
    return planes, replace(structure, repeats=planes.repeats(runs.x))


def _transformed(training: Training, transform: Transform) -> tuple[Array, Array]:
    """y and its stated variance on the scale that is emulated, NaN for runs that say nothing."""
    y, variance = np.full((2, len(training.y)), np.nan)
    rows = np.isfinite(training.y)
    y[rows] = transform.forward(training.y[rows])
    if training.judgements.averaged and transform.kind != NONE and rows.any():
        y[rows] = pseudo_values(transform, _points(training), training.y[rows])
    if training.sd is not None:
        variance[rows] = (training.sd[rows] * transform.slope(training.y[rows])) ** 2
        variance = training.expected(y[:, None], variance[:, None])[:, 0]
    if training.judgements.anchored:
        envelope = np.where(training.x[:, -1] > 1e-6, training.x[:, -1], np.nan)
        y, variance = (y - training.x[:, -2]) / envelope, variance / envelope**2
    return y, variance


def _cheapest_level(training: Training, y: Array) -> int:
    """The first level that can carry those above: it has enough runs, and they differ."""
    finite = np.isfinite(y)
    counts = []
    for level in range(len(training.links)):
        rows = finite & (training.level == level)
        counts.append(len(np.unique(training.x[rows], axis=0)))
        if counts[-1] >= FEWEST_RUNS and (
            not is_constant(y[rows]) or is_constant(y[finite & (training.level >= level)])
        ):
            return level
    raise TooFewRunsError(counts[-1] if max(counts) >= FEWEST_RUNS else max(counts))


def _scaling(training: Training, y: Array, cheapest: int) -> Scaling:
    """Inputs to sd 0.5 and the output to sd 1, on these runs, so that units do not matter."""
    width = len(training.inputs) + training.judgements.basis
    x = np.unique(training.x[np.isfinite(y), :width], axis=0)
    varied = np.ptp(x, axis=0) > 0
    stretch = FEATURE_SD / np.where(varied, x.std(axis=0), UNIFORM_SD)
    for i in {i for absent in training.absent for i in absent}:
        having = np.array([i not in absent for absent in training.absent])[training.level]
        for column in np.flatnonzero(training.inputs == i):
            own = np.unique(training.x[np.isfinite(y) & having, column])
            stretch[column] = FEATURE_SD / (own.std() if len(own) >= FEWEST_ALONE else UNIFORM_SD)
    stretch[np.flatnonzero(np.bincount(training.inputs)[training.inputs] > 1)] = _CATEGORY_STRETCH
    rows = np.isfinite(y) & (training.level == cheapest)
    values = np.unique(np.column_stack([training.x[rows], y[rows]]), axis=0)[:, -1]
    constant = is_constant(values)
    return Scaling(
        Features(np.where(varied, x.mean(axis=0), x[0]), stretch),
        float(values[0] if constant else values.mean()),
        0.0 if constant else float(values.std()),
        training.judgements.anchored,
    )


def _edges(training: Training, runs: Runs) -> Array:
    """None are sought where the user has said what shape the output has."""
    stated = training.judgements
    usual = Judgements(stated.transform, stated.correlation)
    if replace(stated, stochastic=False, averaged=False) != usual:
        return np.empty((0, 3))
    return find_edges(training.x[runs.source], runs.y)


def _runs(training: Training, y: Array, variance: Array, scaling: Scaling, level: int) -> Runs:
    """Those to which the level's hyperparameters are fitted."""
    runs = _every_run(training, y, variance, scaling, level)
    return runs if len(runs) <= MOST_RUNS else _spread(_near(runs))


def _every_run(training: Training, y: Array, variance: Array, scaling: Scaling, level: int) -> Runs:
    rows = np.flatnonzero(np.isfinite(y) & (training.level == level))
    scale = scaling.y_scale or 1.0
    return pool(
        scaling.features(training.x[rows]),
        (y[rows] - scaling.y_centre) / scale,
        variance[rows] / scale**2,
        np.zeros(len(rows)) if training.distance is None else training.distance[rows],
        rows,
    )


def _near(runs: Runs) -> Runs:
    """Of many runs, those in or nearest the region. The others have served a coarser cut."""
    return runs[runs.distance <= max(1.0, np.sort(runs.distance)[MOST_RUNS - 1])]


def _spread(runs: Runs) -> Runs:
    """Thinned by farthest-point traversal."""
    x = runs.x
    norms, gaps, chosen = (x**2).sum(axis=1), np.full(len(runs), np.inf), [0]
    while len(chosen) < MOST_RUNS:
        gaps = np.minimum(gaps, norms + norms[chosen[-1]] - 2 * x @ x[chosen[-1]])
        gaps[chosen[-1]] = -np.inf
        chosen.append(int(gaps.argmax()))
    return runs[np.sort(chosen)]


def _bridged(stage: Stage, gaps: int) -> Stage:
    """Put levels with no runs under `stage`. They share out its change, so it stays as fitted."""
    if not gaps:
        return stage
    below = stage.below
    assert below is not None
    widening = float(np.sqrt(below.inflation))
    gain = stage.gain / widening
    share = min(1.0, _MOST_BORROWED / max(gain**2, 1e-12))
    for _ in range(gaps):
        below = Stage(
            below=below,
            gain=float(np.sqrt(below.inflation)),
            kernel=stage.kernel.times(share / gaps),
            x=stage.x[:0],
            y=stage.y[:0],
            noise=stage.noise[:0],
            inactive=below.inactive.times(below.inflation),
            stochastic=below.stochastic.times(below.inflation),
            tail=max(below.tail, stage.tail),
            origin="borrowed",
        )
    if stage.detached:
        return replace(stage, below=below)
    return replace(stage, below=below, gain=gain, kernel=stage.kernel.times(1 - share * gain**2))


def _constrained(stage: Stage, training: Training, scaling: Scaling) -> Stage:
    if training.rising is None:
        return stage
    x = np.vstack(training.rising)
    offset, factor = (np.broadcast_to(part, len(x)) for part in scaling.y(x))
    steps = np.kron([-1.0, 1.0], np.eye(len(x) // 2)) / scaling.y_scale
    return made_monotone(stage, scaling.features(x), steps * factor, steps @ offset)
