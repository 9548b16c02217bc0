"""From the runs of a curve or a field to its joint model, checked on whole runs left out."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from nroy.arrays import Array, Map, evenly
from nroy.emulators.gp.checks import AMPLE, bearing_on
from nroy.emulators.gp.fitting import FEWEST_RUNS as FEWEST_FOR_A_LEVEL
from nroy.emulators.gp.fitting import TooFewRunsError, Training, fit_output
from nroy.emulators.gp.output import OutputEmulator
from nroy.emulators.joint.basis import FEWEST_RUNS, Basis, Values, mean_of
from nroy.emulators.joint.model import JointModel
from nroy.emulators.joint.remainder import Leftovers, remainders
from nroy.emulators.student import Student

_BATCH, _PATIENCE = 2, 2  # components fitted at a time, and useless ones in a row that end it
_USEFUL = 1.5  # the gain in log density, over the level's mean, that earns a component its place
_NEGLIGIBLE = 0.01  # of a point's squared error, for all that the further components hold
_POOLED_RUNS = 30.0  # what the other points' errors count for, where all of it is stated noise
_STUDENTS = 24  # points whose errors show how much wider a Student t is


@dataclass(frozen=True, eq=False)
class Tested:
    """One level's runs as predicted without them, with a column for each point."""

    rows: Array  # among all the runs
    checked: Array  # whether each is in or near the region
    y: Array
    errors: Array
    variance: Array
    noise_share: Array  # of each point's variance


def usable_points(y: Array, level: Array) -> Array:
    """Those that vary, and that a third of the runs of some well-run level have."""
    enough = np.zeros(y.shape[1], bool)
    for k in np.unique(level):
        own = y[(level == k) & np.isfinite(y).any(axis=1)]
        if len(own) >= FEWEST_RUNS:
            spread = np.fmax.reduce(own) - np.fmin.reduce(own)
            varies = spread > 1e-12 * np.fmax.reduce(np.abs(own))
            enough |= varies & (np.isfinite(own).sum(axis=0) >= max(FEWEST_RUNS, len(own) / 3))
    return enough


def fit_joint(
    training: Training,
    y: Array,
    stated: Array | None,
    mapper: Map,
    smoother: Array | None = None,
    evening: float = 1.0,
) -> tuple[JointModel, dict[int, Tested]]:
    """`y` has a column for each usable point, and `stated` its variances, on the emulated scale.

    `training` gives the runs' inputs and levels, and the judgements that the points share.
    """
    stated = None if stated is None else training.expected(y, stated)
    present = np.isfinite(y).any(axis=1)
    counts = np.bincount(training.level[present])
    rows = np.flatnonzero(present & (training.level >= np.argmax(counts >= FEWEST_FOR_A_LEVEL)))
    values = Values(y[rows], training.level[rows], _completed(stated, y, training.level, rows))
    basis = Basis.of(training.x[rows, : len(training.inputs)], values, smoother, evening)
    unbiased, errors, likeliest = basis.scores(values)
    base = basis.centres[values.levels[0]]
    middle = np.zeros((len(training.links), len(basis.variances)))
    for level, centre in basis.centres.items():
        middle[level:] = basis.directions @ ((centre - base) / basis.scale)

    def of_scores(k: int) -> Training:
        scores, sd = np.full((2, len(y)), np.nan)
        scores[rows], sd[rows] = unbiased[:, k] + middle[values.level, k], np.sqrt(errors[:, k])
        return replace(
            training,
            y=scores,
            sd=sd if errors.any() else None,
            # A link that passed through noisy scores would move the whole curve at once.
            links=[replace(link, shrunk=True) for link in training.links],
            judgements=replace(training.judgements, transform="none"),
            observed=(),
        )

    components = _components([of_scores(k) for k in range(len(basis.variances))], basis, mapper)
    count = len(components)
    scores, middle = likeliest[:, :count], middle[:, :count]
    loadings, weights = basis.directions[:count] * basis.scale, basis.weights
    gram = scores.T * weights @ scores
    leverage = np.linalg.inv(gram + np.diag(1e-6 * len(rows) * basis.variances[:count]))
    predicted, leftovers, leaks = {}, {}, {}
    known, (residuals, noise) = np.isfinite(values.y), basis.residuals(values, count)
    # A point that few runs have is fitted more closely than the others.
    slack = np.sqrt((1 - count / len(rows)) / np.maximum(1 - count / known.sum(axis=0), 0.05))
    for level in values.levels:
        own = np.flatnonzero(values.level == level)
        predicted[level] = _unseen(components, training.x, rows[own], level)
        apart = predicted[level][0] - middle[level]
        leak = _leak(scores[own], apart, weights[own], leverage)
        leaks[level] = np.nan_to_num(residuals[own]) * leak
        if smoother is not None:  # only the level's mean is left unsmoothed
            rough = np.nan_to_num(residuals[own]) @ (np.eye(len(smoother)) - smoother).T
            whole, leak = leak, np.minimum(leak, 1 / max(len(own) - 1, 1))
            leaks[level] -= (whole - leak) * rough
        leftovers[level] = Leftovers(
            residuals[own] * (1 + leak) * slack,
            None if noise is None else noise[own] * ((1 + leak) * slack) ** 2,
            basis.centres[level] - middle[level] @ loadings,
            basis.centres[level],
            np.where(known[own], basis.centres[level] + apart @ loadings, np.nan),
            None if values.stated is None else values.stated[own],
        )
    model = JointModel(
        tuple(components),
        loadings,
        remainders(leftovers, training.links, basis.scale),
        leverage,
        mean_of(residuals**2 * weights[:, None], empty=0.0) * weights.sum() / (weights @ known),
        middle,
        np.where(known, values.level[:, None], len(training.links)).min(axis=0),
    )
    tests = {
        level: _tested(model, level, values, rows, predicted[level], leaks[level])
        for level in values.levels
        if components[0].stages.get(level) and components[0].stages[level].validation
    }
    return _inflated(model, tests)


def _completed(stated: Array | None, y: Array, level: Array, rows: Array) -> Array | None:
    """A value with no stated error has the usual one of its point and level, or else none."""
    if stated is None or not np.isfinite(stated[rows]).any():
        return None
    stated, level = np.where(np.isfinite(y), stated, np.nan)[rows], level[rows]
    for k in np.unique(level):
        own = stated[level == k]
        stated[level == k] = np.where(np.isfinite(own), own, mean_of(own, empty=0.0))
    return np.where(np.isfinite(y[rows]), stated, np.nan)


def _components(trainings: list[Training], basis: Basis, mapper: Map) -> list[OutputEmulator]:
    """In order, for as long as the inputs explain them and they matter. The first always stays."""
    fits: list[OutputEmulator] = []
    kept, error = 0, np.zeros(len(basis.scale))
    for start in range(0, len(trainings), _BATCH):
        for fit in mapper(_fit, trainings[start : start + _BATCH]):
            if fit is None and not fits:
                raise TooFewRunsError(0)
            if fit is None or (fits and fit.cheapest > fits[0].cheapest):
                return fits[:kept]
            fits.append(fit)
            kept = len(fits) if _gain(fit) > _USEFUL or len(fits) == 1 else kept
            least = min(stage.error for stage in fit.stages.values()) * fit.scaling.y_scale
            error += (np.nan_to_num(least, posinf=0.0) * basis.directions[len(fits) - 1]) ** 2
            rest = basis.variances[len(fits) :] @ basis.directions[len(fits) :] ** 2
            if len(fits) - kept >= _PATIENCE:
                return fits[:kept]
            if (rest < _NEGLIGIBLE * error).all():
                return fits
    return fits[:kept]


def _fit(training: Training) -> OutputEmulator | None:
    try:
        fit = fit_output(training)
    except TooFewRunsError:
        return None
    return None if fit.constant else fit


def _gain(fit: OutputEmulator) -> float:
    """In log density, of its cross-validation over each level's mean, where that is a gain."""
    gain = 0.0
    for stage in fit.stages.values():
        ample = stage.below is None or len(stage.y) >= AMPLE or len(stage.y) > len(stage.below.y)
        if (held := stage.validation) is not None and ample:
            weights, count = 1 / (held.variance + held.noise), len(stage.y)
            plain = (stage.y - np.average(stage.y, weights=weights)) * count / (count - 1)
            ratio = (weights @ plain**2 + 1e-300) / (weights @ held.errors**2 + 1e-300)
            gain += max(count / 2 * np.log(ratio), 0.0)
    return gain


def _unseen(components: list[OutputEmulator], x: Array, rows: Array, level: int) -> Array:
    """As `JointModel.scores`, for runs of one level, each from its cross-validation."""
    found = np.zeros((4, len(rows), len(components)))
    for k, fit in enumerate(components):
        if level in fit.stages:
            found[:, :, k] = cross_validated(fit, x, rows, level)
    return found


def cross_validated(fit: OutputEmulator, x: Array, rows: Array, level: int) -> Array:
    """The mean and the parts of the variance of some runs, as predicted without them.

    `rows` are sorted. A replicate is predicted without any of its fellows.
    """
    stage, scale = fit.stages[level], fit.scaling.y_scale
    found = fit.predict(x[rows], level).stacked()
    if (held := stage.validation) is not None:
        places = {inputs.tobytes(): k for k, inputs in enumerate(x[held.source])}
        place = np.array([places.get(inputs.tobytes(), -1) for inputs in x[rows]], int)
        seen, place = place >= 0, place[place >= 0]
        found[0, seen] = fit.scaling.y_centre + scale * (stage.y - held.errors)[place]
        found[1, seen] = held.variance[place] * stage.inflation * (stage.tail * scale) ** 2
    return found


def _leak(scores: Array, predicted: Array, weights: Array, leverage: Array) -> Array:
    """The share of its own residual that a run lends its prediction, through the basis.

    The loadings are a regression of the values on the scores, so leaving a run out has a closed
    form.
    """
    mean = np.minimum(weights / weights.sum(), 0.5)
    own, lent = (
        mean + weights * np.einsum("ik,ik->i", scores @ leverage, other)
        for other in (scores, predicted)
    )
    return np.asarray(np.maximum(lent, 0.0) / np.maximum(1 - own, 0.05))[:, None]


def _tested(
    model: JointModel, level: int, values: Values, rows: Array, scores: Array, leak: Array
) -> Tested:
    own, held = values.level == level, model.components[0].stages[level].validation
    assert held is not None
    prediction = model.combined(scores, level)
    noise = prediction.inactive + (
        prediction.stochastic if values.stated is None else values.stated[own]
    )
    variance, kept = prediction.adjusted_variance + noise + 1e-300, np.isin(rows[own], held.source)
    return Tested(
        rows[own][kept],
        np.isin(rows[own][kept], held.source[held.checked]),
        values.y[own][kept],
        (values.y[own] - prediction.mean + leak)[kept],
        variance[kept],
        mean_of(noise / variance, empty=0.0),
    )


def informative(tests: Mapping[int, Tested], level: int) -> list[int]:
    """The levels whose tests bear on this one."""
    return bearing_on({k: len(test.rows) for k, test in tests.items()}, level)


def _inflated(model: JointModel, tests: dict[int, Tested]) -> tuple[JointModel, dict[int, Tested]]:
    """With each point's variance raised to what its cross-validation errors call for."""
    needed = {
        level: _inflation(one, level == min(tests), model.remainders[level].stated is not None)
        for level, one in tests.items()
    }
    widened = {
        level: replace(
            one,
            inflation=np.max(
                [one.inflation, *map(needed.__getitem__, informative(tests, level))], 0
            ),
        )
        for level, one in model.remainders.items()
    }
    tests = {
        level: replace(one, variance=one.variance * widened[level].inflation)
        for level, one in tests.items()
    }
    return replace(model, remainders=widened), tests


def _inflation(test: Tested, cheapest: bool, stated: bool) -> Array:
    """The mean square of the standardised errors. At the cheapest level, a Student t's variance.

    Where the errors are mostly stated noise, a point's own few say less than those of all.
    """
    standardised = (test.errors / np.sqrt(test.variance))[test.checked]
    squares = mean_of(standardised**2, empty=1.0)
    if stated:
        own, others = np.isfinite(standardised).sum(axis=0), _POOLED_RUNS * test.noise_share + 1e-9
        squares = (own * squares + others * squares.mean()) / (own + others)
    if stated or not cheapest:
        return squares
    ratios = []
    for point in evenly(len(squares), _STUDENTS):
        if len(own := standardised[np.isfinite(standardised[:, point]), point]):
            own = own / np.sqrt(squares[point] + 1e-300)
            ratios.append(Student.fit(own, float(test.noise_share[point])).variance)
    return np.asarray(squares * np.median(ratios or [1.0]))
