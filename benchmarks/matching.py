"""History matches of the curve, scored against the simulator itself."""

import sys
from functools import cache

import numpy as np

from benchmarks.common import scratch, table
from nroy.examples import curve, curve2

OBSERVED = curve.curve(curve.TRUTH)[0]
USELESS = """
import numpy as np
from nroy.examples import curve

def simulate(inputs, level, seed):
    if level == "high":
        return curve.simulate(inputs, level, seed)
    rng = np.random.default_rng(0)
    return dict(zip(curve.OUTPUTS, np.sin(rng.normal(0, 2, (15, 8)) @ list(inputs.values()))))
"""


def errors(x):
    return (curve.curve(x) - OBSERVED) / curve.SD


def matches(x):
    return (np.abs(errors(x)).max(axis=1) <= 3) & ((x >= 0) & (x <= 1)).all(axis=1)


@cache
def matching_points(posterior):
    """4,000 points that match, uniform or from the posterior, by differential-evolution MCMC."""
    rng = np.random.default_rng(0)

    def log_density(x):
        return np.where(matches(x), -posterior * (errors(x) ** 2).sum(axis=1) / 2, -np.inf)

    x = curve.TRUTH + 1e-3 * rng.standard_normal((4000, 8))
    density = log_density(x)
    for _ in range(1500):
        proposed = x + rng.uniform(0, 0.4, (len(x), 1)) * (rng.permutation(x) - rng.permutation(x))
        found = log_density(proposed)
        taken = np.log(rng.random(len(x))) < found - density
        x[taken], density[taken] = proposed[taken], found[taken]
    return x


def make_runs(study, design):
    """The simulator is called here, which spares starting its worker processes."""
    x = design[curve.INPUTS].to_numpy()
    y = np.where((design.level == "low").to_numpy()[:, None], curve.curve(x, "low"), curve.curve(x))
    study.add(design.assign(**dict(zip(curve.OUTPUTS, y.T, strict=True))))


def one_level(path, seed):
    study = curve.create(path, seed, quiet=True)
    for _ in range(3):
        make_runs(study, study.design(80))
        study.wave()
    return study


def fixed_batches(path, seed):
    study = curve2.create(path, seed, quiet=True)
    for _ in range(4):
        make_runs(study, study.design(80, "low"))
        make_runs(study, study.design(10, "high"))
        study.wave()
    return study


def budgeted(path, seed):
    study = curve2.create(path, seed, quiet=True)
    study.match(60)
    return study


PLANS = {
    "one_level": ("one level, 3 waves of 80", one_level),
    "fixed_batches": ("two levels, 4 waves of 80 + 10", fixed_batches),
    "budgeted": ("two levels, `match --budget 60`", budgeted),
}


def score(plan, seed):
    """Cost, volume, purity, edge loss and posterior loss."""
    with scratch() as path:
        study = plan(path, seed)
        status = study.status()
        purity = matches(study.sample(2000).to_numpy()).mean()
        losses = (1 - study.region.contains(matching_points(kind)).mean() for kind in (0, 1))
        scores = status.cost, status.volume, purity, *losses
    print(plan.__name__, seed, *(f"{value:.3g}" for value in scores), file=sys.stderr)
    return scores


def share_spent_on_a_useless_level(seed):
    """After the first wave, with a cheap level that is another function altogether."""
    with scratch() as path:
        study = curve2.create(path, seed, quiet=True)
        settings = path / "study.toml"
        ours = f"{curve.__name__}:simulate"
        settings.write_text(settings.read_text().replace(ours, "useless.py:simulate"))
        (path / "useless.py").write_text(USELESS)
        first = study.match(60).waves[0]["cost"]
        costs = study.runs().level.map({"low": 0.05, "high": 1.0})
    later = costs[costs.cumsum() > first + 1e-6]
    return later[later < 1].sum() / later.sum()


def main(plans=tuple(PLANS), seeds=range(1, 11)):
    rows = []
    for label, plan in (PLANS[name] for name in plans):
        cost, volume, purity, edge, posterior = np.transpose([score(plan, s) for s in seeds])
        medians = [f"{np.median(volume):.1e}", f"{np.median(purity):.1%}", f"{np.median(edge):.1%}"]
        rows.append([label, f"{cost.max():g}", *medians, f"{posterior.mean():.2%}"])
        rows[-1].append(f"{posterior.max():.2%}")
    header = ["plan", "cost", "volume", "purity", "edge loss", "posterior loss: mean", "worst"]
    if "budgeted" not in plans:
        return table(header, rows)
    wasted = max(share_spent_on_a_useless_level(seed) for seed in seeds[:3])
    return (
        f"{table(header, rows)}\n\nWith a useless cheap level, `match --budget 60` gives it "
        f"{wasted:.1%} of what it spends after the first wave, in the worst of seeds 1 to 3."
    )


if __name__ == "__main__":
    print(main(sys.argv[1:] or tuple(PLANS)))
