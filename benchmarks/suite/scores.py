"""One match, with default settings, against the exact posterior."""

import time
from functools import cache

import numpy as np
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neural_network import MLPClassifier

import nroy
from benchmarks.suite import problems, unseen

PROBLEMS = problems.PROBLEMS | unseen.PROBLEMS


def matches(problem, points):
    z, sd = problem.observed()
    return (np.abs(problem.simulate(points) - z) < 3 * sd).all(axis=1)


def misfit(problem, x):
    """Minus the log likelihood, infinite outside the box."""
    (z, sd), inside = problem.observed(), ((x > 0) & (x < 1)).all(axis=1)
    squares = ((problem.simulate(x.clip(0, 1)) - z) / sd) ** 2
    return np.where(inside, squares.sum(axis=1) / 2, np.inf)


@cache
def exact_posterior(name, size=4000):
    """By tempering from the uniform prior, with differential-evolution moves."""
    problem, rng = PROBLEMS[name], np.random.default_rng(0)
    x, heat = rng.random((size, len(problem.truth))), 0.0
    energy = misfit(problem, x)
    while heat < 1:
        step, above = 1 - heat, energy - energy.min()
        while (weights := np.exp(-step * above)).sum() ** 2 < 0.6 * size * (weights**2).sum():
            step *= 0.8
        heat, rows = min(1.0, heat + step), rng.choice(size, size, p=weights / weights.sum())
        x, energy = x[rows], energy[rows]
        for _ in range(100 if heat == 1 else 20):
            a, b = rng.integers(size, size=(2, size))
            proposal = x + rng.choice([0.03, 0.1, 0.3, 0.6, 1.0], (size, 1)) * (x[a] - x[b])
            proposed = misfit(problem, proposal)
            accepted = np.log(rng.random(size)) < heat * (energy - proposed)
            x[accepted], energy[accepted] = proposal[accepted], proposed[accepted]
    return x


def c2st(draws, exact):
    """How often a classifier tells the two samples apart."""
    count = min(len(draws), len(exact), 2000)
    whiten = np.linalg.inv(np.linalg.cholesky(np.cov(exact.T))).T
    x = ((np.r_[draws[:count], exact[:count]] - exact.mean(axis=0)) @ whiten).clip(-20, 20)
    network = MLPClassifier(
        (64, 64),
        learning_rate_init=0.005,
        early_stopping=True,
        n_iter_no_change=20,
        max_iter=1000,
        random_state=0,
    )
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    return float(cross_val_score(network, x, np.repeat([0, 1], count), cv=folds).mean())


def study_of(problem, seed, **options):
    def simulate(inputs, level):
        function = problem.cheap[level][1] if level in problem.cheap else problem.simulate
        return {f"y{i}": y for i, y in enumerate(function(np.column_stack([*inputs.values()])).T)}

    costs = {level: cost for level, (cost, _) in problem.cheap.items()}
    return nroy.Study.create(
        None,
        inputs={f"x{i}": (0, 1) for i in range(len(problem.truth))},
        observations={
            f"y{i}": pair for i, pair in enumerate(zip(*problem.observed(), strict=True))
        },
        levels=costs | {"top": 1} if costs else None,
        simulator={"python": simulate, "vectorised": True},
        seed=seed,
        **{"quiet": True, "jobs": 1} | options,
    )


def score(name, seed, exact, budget_times=1.0, waves=None, posterior=False):
    problem, start = PROBLEMS[name], time.process_time()
    study = study_of(problem, seed)
    status = study.match(problem.budget * budget_times, waves=waves)
    row = {"problem": name, "seed": seed, "cost": status.cost, "waves": len(status.waves)}
    row |= {"verdict": status.verdict, "volume": status.volume, "cpu": time.process_time() - start}
    if status.verdict == "empty":
        return row | {"purity": 0.0, "loss": 1.0, "c2st": 1.0}
    row["purity"] = float(matches(problem, study.sample(1000).to_numpy()).mean())
    row["loss"] = float(1 - study.region.contains(exact[matches(problem, exact)]).mean())
    if posterior:
        try:
            start = time.process_time()
            draws = study.calibrate(2000).to_numpy()
            row["cpu"] += time.process_time() - start
            row["c2st"] = c2st(draws, exact)
        except nroy.NroyError:
            row["c2st"] = 1.0
    return row
