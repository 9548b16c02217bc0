"""Galaxy studies with a hidden true input, with three plans of runs that cost the same.

`python -m benchmarks.galaxies [FILE]` adds each study to FILE as it ends, and resumes from it.
"""

import shutil
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from nroy import Study
from nroy.examples import galaxies
from nroy.examples.galaxies import targets
from nroy.examples.galaxies.model import OUTPUTS, simulate
from nroy.matching.target import Target
from nroy.problem.input_spec import Input
from nroy.problem.inputs import Space

STUDIES = 20
SPACE = Space({name: Input(**spec) for name, spec in galaxies.INPUTS.items()})

ALL, SMALL, LARGEST = "three boxes", "the two small boxes", "the largest box"
LATER_WAVES = {ALL: galaxies.WAVES[1:], SMALL: ({"L25": 356},)}
"""Both start from the example's first wave, and cost as much."""


def stated_discrepancy(folder):
    """The example's, with what its reference run adds now fixed, since the truth will move."""
    with galaxies.create(folder, quiet=True).workspace() as workspace:
        problem = workspace.problem
        reference = problem.discrepancy(problem.matched_level, {})[-1]
    sd = dict(zip(OUTPUTS, np.sqrt(reference.covariance.diagonal()), strict=True))
    fixed = {"name": reference.name, "kind": "independent", "sd": sd}
    return [*(part for part in galaxies.DISCREPANCY if part["kind"] != "reference"), fixed]


def hidden_study(folder, seed, discrepancy):
    """The truth is uniform over the box. Its largest box is seen through the stated errors."""
    rng = np.random.default_rng(seed)
    truth = SPACE.frame(rng.random((1, len(SPACE.names))))
    outputs = simulate(truth.iloc[0].to_dict(), "L100", int(rng.integers(2**31)))
    exact = targets.observations().assign(value=[outputs[name] for name in OUTPUTS]).dropna()
    study = galaxies.create(
        folder, seed, observations=exact, discrepancy=discrepancy, jobs=1, quiet=True
    )
    with study.workspace() as workspace:
        problem = workspace.problem
        components = problem.discrepancy(problem.matched_level, {})
    target = Target.of(problem.observations, components, list(OUTPUTS))
    observed = rng.multivariate_normal(exact.value + target.shift, target.fixed)
    exact.assign(value=observed).to_csv(folder / "observations.csv", index=False)
    return truth


def advance(study, counts):
    """One wave, with the simulator called in this process."""
    for level, count in counts.items():
        study.design(count, level)
    runs = study.runs(details=True).query("state == 'pending'")
    results = [
        {"run": run["run"], "level": run["level"]}
        | {name: run[name] for name in SPACE.names}
        | simulate(run, run["level"], int(run["seed"]))
        for run in runs.to_dict("records")
    ]
    study.add(pd.DataFrame(results))
    study.wave()


def continued(source, folder, waves):
    study = Study.open(shutil.copytree(source, folder), jobs=1, quiet=True)
    for counts in waves:
        if study.status().verdict != "empty":
            advance(study, counts)
    return study


def one_truth(seed, wanted):
    with TemporaryDirectory() as scratch:
        root = Path(scratch)
        truth = hidden_study(root / "stated", seed, stated_discrepancy(root / "example"))
        first = continued(root / "stated", root / "first", galaxies.WAVES[:1])
        arms = {arm: (first.path, waves) for arm, waves in LATER_WAVES.items()}
        arms[LARGEST] = (root / "stated", [{"L100": 6}])
        for arm, (source, waves) in ((arm, arms[arm]) for arm in wanted):
            start = time.process_time()
            study = continued(source, root / arm, waves)
            status, kept = study.status(), bool(study.region.contains(truth)[0])
            yield {
                "seed": seed,
                "arm": arm,
                "kept": kept,
                "volume": status.volume,
                "cost": status.cost,
                "seconds": round(time.process_time() - start, 1),
            }


def table(results):
    lines = [
        "| runs in | cost | truth kept | median volume | quartiles |",
        "|---|---|---|---|---|",
    ]
    for arm, rows in results.groupby("arm", sort=False):
        low, median, high = rows.volume.quantile([0.25, 0.5, 0.75])
        lines.append(
            f"| {arm} | {rows.cost.max():.2f} | {rows.kept.sum()} of {len(rows)} | {median:.3f} "
            f"| {low:.3f} to {high:.3f} |"
        )
    return "\n".join(lines)


def main(record=None, seeds=range(1, STUDIES + 1), arms=(ALL, SMALL, LARGEST)) -> str:
    rows = pd.read_csv(record).to_dict("records") if record and Path(record).exists() else []
    for seed in seeds:
        done = {row["arm"] for row in rows if row["seed"] == seed}
        if wanted := [arm for arm in arms if arm not in done]:
            rows += one_truth(seed, wanted)
            if record:
                pd.DataFrame(rows).to_csv(record, index=False)
    return table(pd.DataFrame(rows))


if __name__ == "__main__":
    print(main(*sys.argv[1:2]))
