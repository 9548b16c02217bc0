"""Where runs are wanted besides the whole region: at the likely match, and against its cuts."""

import numpy as np

from nroy.arrays import Array, Rng
from nroy.design.spread import well_spread
from nroy.matching.cut import POSSIBLE
from nroy.matching.history import History
from nroy.matching.region import Region
from nroy.matching.variance import CuttingVariance
from nroy.problem.domain import Domain
from nroy.sampling.tempering import tempered

_POPULATION, _STEPS = 256, 6  # of the tempering towards the likely match
_OF_THE_BOX, _OF_A_WAVE = 1024, 256  # points among which to look for a doubtful cut
_OF_THE_REGION = 1000  # points among which to look for a boundary
_DOUBT = 3.0  # the factor on every emulator's sd, in asking which cuts might be wrong
_RIM = 1.0  # in sds: a point that doubt lets in by less lies on the region's rim, and tests nothing
_BOUNDING = 0.5  # the share of a batch at a boundary, if all the region lay beyond it
_TELLING = -0.5  # runs aim where the regime has this normal score, which is a chance of 31%
_CONTENDERS = 8  # points shortlisted for each run, so that the runs can be kept apart


def likely_match(history: History, rng: Rng) -> Array:
    """Distinct points of the region, weighted by the likelihood that the emulators expect.

    A wrong guess here rules nothing out, so it does without the allowances that a cut makes.
    """
    region, points = history.region, history.failures.viable(history.found.points)[:_POPULATION]
    finest, domain = region.cuts[-1], region.domain
    if not finest.rules.cutoffs or not region.cuts[0].explored.contains(points).all():
        return points
    bold = finest.changed(lambda _, variance: variance if variance.released else CuttingVariance())

    def log_likelihood(charted: Array) -> Array:
        x = domain.lift(charted)
        logs, rows = np.full(len(x), -np.inf), np.flatnonzero(region.admits(x))
        logs[rows] = bold.assess(x[rows]).log_likelihood
        return np.asarray(logs + history.failures.log_success_as_observed(x))

    likely = tempered(points[:, domain.columns], log_likelihood, rng, _STEPS)
    return domain.lift(rng.permutation(np.unique(likely, axis=0)))


def challenges(history: History, count: int, made: Array, rng: Rng) -> Array:
    """Up to `count` points that are ruled out only if the emulators' sds can be trusted.

    Half are the weakest of the box and of every earlier region, so that each cut is tested. The
    others differ from a point of the region in one input, since a region that is cut short
    continues there. All are kept apart from the points that have been `made`.
    """
    region, found = history.region, history.explored.points[: _OF_THE_BOX // 2]
    box = region.domain.sample(_OF_THE_BOX, rng)
    beyond = _doubtful(history, _one_input_from(found, box, region.domain, rng))
    half = (count + int(rng.integers(2))) // 2  # so that a lone challenge may be of either kind
    beyond = beyond[well_spread(beyond, half, made, whiten=False)]
    count, made = count - len(beyond), np.vstack([made, beyond])
    earlier = (wave.found.points[-_OF_A_WAVE:] for wave in history.waves[:-1])
    weakest = _doubtful(history, np.vstack([box, *earlier]))[: _CONTENDERS * count]
    return np.vstack([beyond, weakest[well_spread(weakest, count, made, whiten=False)]])


def _one_input_from(points: Array, others: Array, domain: Domain, rng: Rng) -> Array:
    """Each point with one input as another has it, where the constraints allow that."""
    points, others = points[:, domain.columns], others[: len(points), domain.columns]
    moved = np.arange(points.shape[1]) == rng.integers(points.shape[1], size=(len(points), 1))
    points = np.where(moved, others, points)
    return domain.lift(points[domain.chart.contains(points)])


def _doubtful(history: History, points: Array) -> Array:
    """Those that are ruled out, and would be well inside under doubt. The weakest come first."""
    region, mapper = history.region, history.context.mapper
    points = points[~region.contains(points, mapper)]
    excess = _doubted(region).excess(points, mapper)
    return np.asarray(points[np.argsort(excess)[: np.sum(excess <= -_RIM)]])


def least_refuted(history: History, count: int, made: Array, rng: Rng) -> Array:
    """For an empty region: the points that the first cut comes nearest to keeping.

    Finer cuts have left out any lone run that strays towards the observations, as on a peak's foot.
    """
    region = history.region
    points = region.domain.sample(4 * _OF_THE_BOX, rng)
    excess = Region(region.cuts[:1], region.domain).excess(points, history.context.mapper)
    points = points[np.argsort(excess)[: _CONTENDERS * count]]
    return np.asarray(points[well_spread(points, count, made, whiten=False)])


def at_the_boundary(history: History, batch: int, made: Array) -> Array:
    """Points that show where the regime of the match ends, for a batch of this size.

    Much of a region may be there only because that regime is possible, though it is unlikely. Runs
    chosen for the emulators keep away from that part, and so never rule it out.
    """
    points, finest = history.found.points[:_OF_THE_REGION], history.region.cuts[-1]
    if len(finest.branches) == 1 or finest.emulator.has_modes or not finest.rules.cutoffs:
        return points[:0]
    regime = finest.branches.index(finest.main_branch(points))
    scores = -POSSIBLE - finest.regime_excess(points)[regime]  # its chance, as a normal score
    count = int(_BOUNDING * batch * np.mean(scores < 0))
    points = points[np.argsort(np.abs(scores - _TELLING))[: _CONTENDERS * count]]
    return points[well_spread(points, count, made, whiten=False)] if count else points


def is_surely_empty(history: History, rng: Rng) -> bool:
    """Whether nothing would pass even if the emulators' sds were far too small."""
    points = np.vstack([history.explored.closest, history.region.domain.sample(_OF_THE_BOX, rng)])
    return not _doubted(history.region).contains(points, history.context.mapper).any()


def _doubted(region: Region) -> Region:
    cuts = (cut.widened(dict.fromkeys(cut.variances[0], _DOUBT)) for cut in region.cuts)
    return Region(tuple(cuts), region.domain)
