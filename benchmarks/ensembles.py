"""History matches of two real ensembles, camels_smf and jules."""

import sys

import numpy as np
import pandas as pd

import nroy
from benchmarks.common import scratch, table
from benchmarks.data import DATA, levels, unit_inputs


def create(name, path, **options):
    tables = {part: DATA / name / f"{part}.csv" for part in ("inputs", "outputs", "observations")}
    return nroy.Study.create(path, quiet=True, **tables | options)


def camels_study(path):
    discrepancy = [{"kind": "independent", "sd": 0.05}]
    study = create("camels_smf", path, levels=["low", "high"], discrepancy=discrepancy)
    study.add(DATA / "camels_smf" / "runs.csv")
    study.wave()
    return study


def left_out(x, y, level):
    """Each top-level run's error and sd, from an emulator fitted afresh without it."""
    found = []
    for row in np.flatnonzero(level == level.max()):
        kept = np.arange(len(x)) != row
        emulator = nroy.Emulator().fit(x[kept], y[kept], level=level[kept])
        mean, sd = emulator.predict(x[[row]], return_std=True)
        found.append([y[row] - mean[0], sd[0]])
    return np.swapaxes(found, 0, 1)


def camels():
    with scratch() as path:
        study = camels_study(path)
        volume, drawn = study.region.volume, len(study.sample(1000))
    runs = pd.read_csv(DATA / "camels_smf" / "runs.csv")
    y = runs.filter(like="smf_").to_numpy()
    errors, sd = left_out(unit_inputs("camels_smf", runs), y, levels(runs))
    rmse = np.sqrt(np.mean(errors**2, axis=0)).mean()
    return [
        [f"camels_smf: ruled out by one wave ({drawn} points drawn)", f"{1 - volume:.1%}"],
        ["camels_smf: RMSE, leaving out each `high` run", f"{rmse:.3f} dex"],
        ["camels_smf: their cover", f"{np.mean(np.abs(errors) <= 3 * sd):.1%}"],
    ]


def wind_farm():
    parts = (pd.read_csv(DATA / "wind_farm" / f"{part}.csv") for part in ("runs", "holdout"))
    runs = pd.concat(parts)
    errors, sd = left_out(unit_inputs("wind_farm", runs), runs.CT_star.to_numpy(), levels(runs))
    return [
        [
            "wind_farm: mean absolute error, leaving out each `high` run",
            f"{abs(errors).mean():.4f}",
        ],
        ["wind_farm: their cover", f"{np.mean(np.abs(errors) <= 3 * sd):.1%}"],
    ]


def jules():
    runs = pd.read_csv(DATA / "jules" / "runs.csv")
    first, second = runs[runs.wave == 0], runs[runs.wave == 1]
    limits = pd.read_csv(DATA / "jules" / "observations.csv").set_index("output")
    values = second[limits.index]
    meeting = second[((values >= limits["min"]) & (values <= limits["max"])).all(axis=1)]
    rows = []

    def record(label, study):
        kept = f"{study.region.contains(meeting).sum()} of {len(meeting)} matching runs kept"
        rows.append([f"jules: {label}", f"{1 - study.region.volume:.1%} ruled out; {kept}"])
        print(*rows[-1], file=sys.stderr)

    with scratch() as path:
        study = create("jules", path, outputs=list(limits.index))
        study.add(first)
        study.wave()
        record("the first 499 runs", study)
        study.add(second)
        study.wave()
        record("and the 400 later runs", study)
    return rows


def main(parts=("camels", "wind_farm", "jules")):
    return table(["measure", "result"], [row for part in parts for row in globals()[part]()])


if __name__ == "__main__":
    print(main(*filter(None, [sys.argv[1:]])))
