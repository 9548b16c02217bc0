"""An exported model: its gradients, and its posterior in emcee."""

import warnings

import emcee
import numpy as np
import pandas as pd
from emcee.moves import DEMove, KDEMove
from scipy.special import softmax
from sklearn.mixture import GaussianMixture

import nroy
from benchmarks.common import scratch, table
from nroy.examples import curve
from tests.support import kinds
from tests.support.spaces import CASES, in_ball

WALKERS, STEPS = 128, 2000


def gradients():
    rows = []
    for kind in kinds.KINDS:
        with scratch() as path:
            study = kind(path)
            model = nroy.load(study.export(path.with_suffix(".npz")), kinds.functions(kind))
        levels, x = model.levels or [None], kinds.points(50, seed=9)
        rows.append(
            [kind.__name__, f"{max(kinds.gradient_error(model, x, level=k) for k in levels):.0e}"]
        )
    return table(["emulator", "gradient's largest error"], rows)


def against_emcee(study, functions=None, steps=STEPS):
    """The largest gaps in any input's mean and sd, in posterior sds.

    A walker may stick in a minor mode, so after a first pass all start from its better half.
    """
    with scratch() as path:
        model = nroy.load(study.export(path.with_suffix(".npz")), functions)
    start = model.sample(WALKERS)[model.parameters].to_numpy()
    # Whole differences, and draws from a density fitted to the walkers, jump between modes.
    moves = [(DEMove(), 0.5), (DEMove(gamma0=1.0), 0.25), (KDEMove(), 0.25)]
    sampler = emcee.EnsembleSampler(
        *start.shape,
        lambda x: model.log_prior(x) + model.log_likelihood(x),
        moves=moves,
        vectorize=True,
    )
    sampler.random_state = np.random.RandomState(0).get_state()
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        sampler.run_mcmc(start, STEPS // 5)
        chain, logs = (
            get(discard=STEPS // 10, thin=20, flat=True)
            for get in (sampler.get_chain, sampler.get_log_prob)
        )
        start = np.random.default_rng(0).permutation(
            np.unique(chain[logs >= np.median(logs)], axis=0)
        )
        sampler.reset()
        sampler.run_mcmc(start[:WALKERS], steps)
    theirs = model.complete(sampler.get_chain(discard=steps // 5, flat=True))
    ours = study.calibrate(10_000)
    gaps = (theirs.mean() - ours.mean()) / ours.std(), theirs.std() / ours.std() - 1
    return [f"{gap.abs().max():.3f}" for gap in gaps]


def against_importance(study, count=200_000):
    """The same gaps, by importance sampling, which has no need to move between modes."""
    with scratch() as path:
        model = nroy.load(study.export(path.with_suffix(".npz")))
    ours = study.calibrate(10_000).to_numpy()
    proposal = GaussianMixture(40, random_state=0).fit(np.vstack([ours, model.sample(2000)]))
    proposal.covariances_ *= 1.5
    proposal.precisions_cholesky_ /= np.sqrt(1.5)
    x = proposal.sample(count)[0]
    x = x[np.isfinite(model.log_prior(x))]
    weights = softmax(model.log_prior(x) + model.log_likelihood(x) - proposal.score_samples(x))
    mean, sd = weights @ x, np.sqrt(weights @ (x - weights @ x) ** 2)
    gaps = (mean - ours.mean(axis=0)) / ours.std(axis=0), sd / ours.std(axis=0) - 1
    return [f"{np.abs(gap).max():.3f}" for gap in gaps]


def posteriors(whole):
    rows = [["`curve`, 8 inputs", *against_emcee(whole, steps=2 * STEPS)]]
    rows.append(["the same, by importance sampling", *against_importance(whole)])
    for name, case in CASES.items():
        study = case.study()
        study.match(50)
        given = {"in_ball": in_ball} if "python" in case.constraints[0] else None
        rows.append([name, *against_emcee(study, given)])
    rows += [
        [kind.__name__, *against_emcee(kind(None))]
        for kind in (kinds.levels, kinds.regimes, kinds.modes, kinds.counts)
    ]
    return table(["study", "gap in the mean, in sds", "gap in the sd"], rows)


def main():
    seen = pd.DataFrame(
        {"output": curve.OUTPUTS, "value": curve.curve(curve.TRUTH)[0], "sd": curve.SD}
    )
    inputs = dict.fromkeys(curve.INPUTS, (0, 1))
    whole = nroy.match(curve.simulate, inputs, seen, 100, quiet=True)
    return "\n\n".join([gradients(), posteriors(whole)])
