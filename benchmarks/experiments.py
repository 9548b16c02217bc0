"""How well `experiments` foretells what measurements do, and what it costs."""

import json
import resource
import shutil
import subprocess
import sys
import time
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.stats import norm, qmc

import nroy
from nroy.examples import epidemic

TRUTHS = 100
DISCREPANCY = 0.03


def linear_reduction(sd):
    """For an output that is uniform over a range of 1: the chance that |d + e| > 3 sd.

    d is the triangular difference between two points, so its distribution function with e added
    is a second difference of H, the normal distribution function integrated twice.
    """

    def twice_integrated(u):
        return ((u**2 + 1) * norm.cdf(u) + u * norm.pdf(u)) / 2

    ends = twice_integrated(3 + 1 / sd) + twice_integrated(3 - 1 / sd)
    return 2 - 2 * sd**2 * (ends - 2 * twice_integrated(3))


def fitted(path, runs, inputs, outputs, **sections):
    study = nroy.Study.create(
        path, dict.fromkeys(inputs, (0, 1)), outputs, jobs=1, quiet=True, **sections
    )
    study.add(runs)
    study.wave()
    return study


def linear(folder):
    x = pd.DataFrame(qmc.LatinHypercube(2, rng=0).random(20), columns=["a", "b"])
    study = fitted(folder / "linear", x.assign(y=x.a), x.columns, ["y"])
    ranking = study.experiments(pd.DataFrame({"output": "y", "sd": np.geomspace(0.002, 1, 20)}))
    error = np.abs(ranking["space_reduction"] - linear_reduction(ranking["sd"])).max()
    yield "linear, 20 sds: largest difference from the closed form", f"{error:.3f}"


def exact_region(study, rng, count=200_000):
    """The inputs that the simulator itself does not rule out, and their outputs."""
    inputs = study.workspace().space.frame(rng.random((count, len(epidemic.INPUTS))))
    runs = inputs.assign(**epidemic.sir(inputs.to_numpy()))
    for row in pd.read_csv(study.path / "observations.csv").itertuples():
        sd = np.hypot(row.sd, DISCREPANCY * row.value)
        runs = runs[np.abs(runs[row.output] - row.value) <= 3 * sd]
    return runs


def brute_force(study, rng):
    region, candidates = exact_region(study, rng), epidemic.candidates()
    values = region[candidates["output"]].to_numpy()
    sds = np.hypot(candidates["sd"].to_numpy(), DISCREPANCY * values.mean(axis=0))
    results = values + rng.normal(0, sds, values.shape)
    out = np.array([np.abs(z - values) > 3 * sds for z in results[:3000]])
    ranking = study.experiments(candidates).set_index("output").loc[candidates["output"]]
    mean, low = out.mean(axis=(0, 1)), np.quantile(out.mean(axis=1), 0.1, axis=0)
    exact = {"space_reduction": mean, "pessimistic": low, "with_more_runs": mean}
    yield (
        f"epidemic after {len(study.runs())} runs: largest difference from brute force in "
        + "; ".join(f"`{column}`" for column in exact),
        "; ".join(f"{np.abs(ranking[key] - exact[key]).max():.3f}" for key in exact),
    )
    chosen = study.experiments(candidates, 3)
    exact = out[:, :, candidates["output"].isin(chosen["output"])].any(axis=2).mean()
    yield (
        "the best three jointly; brute force",
        f"{chosen['space_reduction'].iloc[-1]:.3f}; {exact:.3f}",
    )


def hidden_truths(study, folder, rng):
    """Each truth's results are added to a copy of the study, and a real wave cuts with them."""
    region, candidates = exact_region(study, rng), epidemic.candidates()
    chosen = study.experiments(candidates, 2)
    values, sd = region[candidates["output"]].to_numpy(), candidates["sd"].to_numpy()
    system = values[:TRUTHS] * rng.normal(1, DISCREPANCY, (TRUTHS, len(sd)))
    results = system + rng.normal(0, sd, system.shape)
    pair = tuple(np.flatnonzero(candidates["output"].isin(chosen["output"])))

    points, realised, kept = study.sample(4000), [], []
    for truth, result in enumerate(results):
        copy = nroy.Study(shutil.copytree(study.path, folder / "copy"), jobs=1, quiet=True)
        file, new = copy.path / "observations.csv", candidates.assign(value=result).iloc[list(pair)]
        pd.concat([pd.read_csv(file), new.drop(columns="cost")]).to_csv(file, index=False)
        copy.wave(outputs=list(chosen["output"]))
        realised.append(1 - copy.region.contains(points).mean())
        kept.append(copy.region.contains(region[list(epidemic.INPUTS)].iloc[[truth]])[0])
        shutil.rmtree(copy.path)
    predicted = chosen["space_reduction"].iloc[-1]
    yield (
        f"the chosen pair over {TRUTHS} hidden truths: predicted; realised by real waves",
        f"{predicted:.3f}; {np.mean(realised):.3f}",
    )

    survives = np.abs(results[:, None] - values) <= 3 * np.hypot(sd, DISCREPANCY * results)[:, None]
    deserving = survives[np.arange(TRUTHS), np.arange(TRUTHS)][:, pair].all(axis=1)
    yield (
        "truths that the exact simulator keeps; of those, kept by the waves",
        f"{deserving.sum()}; {np.sum(deserving & kept)}",
    )
    left = {p: survives[:, :, p].all(axis=2).mean() for p in combinations(range(len(sd)), 2)}
    beaten = sum(volume > left[pair] for volume in left.values())
    yield (
        "other pairs that leave more volume, on the exact simulator",
        f"{beaten} of {len(left) - 1}",
    )
    yield (
        "share left by the chosen pair; the best pair in hindsight; the mean pair",
        f"{left[pair]:.3f}; {min(left.values()):.3f}; {np.mean(list(left.values())):.3f}",
    )


def already_lost(study):
    region = exact_region(study, np.random.default_rng(1))
    lost = 1 - study.region.contains(region[list(epidemic.INPUTS)]).mean()
    yield "share of the exact region that the first three waves rule out", f"{lost:.3f}"


def rivals(study, folder):
    """The rival epidemic differs only in that half as many are immune in week 8."""
    rival = epidemic.create(folder / "rival", jobs=1, quiet=True)
    runs = study.runs().drop(columns=["run", "level", "state"])
    rival.add(runs.assign(immune_8=runs["immune_8"] / 2))
    rival.wave()
    rival.wave()
    ranking = study.experiments(epidemic.candidates(), against=rival)
    best, second = ranking.iloc[0], ranking.iloc[1]
    yield (
        "`--against` a model that differs in `immune_8`: the best candidate; the next",
        f"`{best['name']}` {best['discrimination']:.3f}; {second['discrimination']:.3f}",
    )


def scaling(folder, rng):
    """Each size in a process of its own, for its peak memory."""
    x = pd.DataFrame(qmc.LatinHypercube(6, rng=0).random(50), columns=list("abcdef"))
    y = pd.DataFrame(np.exp(x.to_numpy() @ rng.normal(0, 0.3, (6, 500)))).add_prefix("y")
    observed = pd.DataFrame({"output": ["y0"], "value": y["y0"].median(), "sd": y["y0"].std() / 5})
    study = fitted(folder / "wide", x.join(y), x.columns, list(y.columns), observations=observed)
    candidates = pd.DataFrame({"output": y.columns, "sd": y.std() * rng.uniform(0.2, 0.4, 500)})
    for count in (125, 250, 500):
        candidates[:count].to_csv(folder / "candidates.csv", index=False)
        command = [sys.executable, "-m", __spec__.name, study.path, folder / "candidates.csv"]
        seconds, peak = json.loads(subprocess.check_output(command))
        yield (
            f"5 of {count} candidates on 5,000 points: CPU time; per candidate; peak memory",
            f"{seconds:.1f} s; {1000 * seconds / count:.0f} ms; {peak:.2f} GB",
        )


def timed_choice(path, candidates):
    study = nroy.Study(path, jobs=1, quiet=True)
    study.experiments(pd.read_csv(candidates)[:1], points=200)  # imports, and loads the wave
    start = time.process_time()
    study.experiments(candidates, 5, points=5000)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.process_time() - start, peak / (1e9 if sys.platform == "darwin" else 1e6)


def main() -> str:
    rng = np.random.default_rng(1)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        costs = list(scaling(folder, rng))  # first, since a child inherits its parent's peak
        study = epidemic.create(folder / "epidemic", jobs=1, quiet=True)
        epidemic.match(study, waves=2)
        rows = [*linear(folder), next(brute_force(study, rng))]
        epidemic.match(study)
        rows += [
            *brute_force(study, rng),
            *hidden_truths(study, folder, rng),
            *already_lost(study),
            *rivals(study, folder),
            *costs,
        ]
    return "\n".join(["| measure | result |", "|---|---|", *(f"| {a} | {b} |" for a, b in rows)])


if __name__ == "__main__":
    print(json.dumps(timed_choice(*sys.argv[1:])) if sys.argv[1:] else main())
