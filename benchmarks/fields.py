"""Fields: accuracy and hidden truths on ice_speed, and time and memory against the cells."""

import json
import resource
import subprocess
import sys
import time

import numpy as np

import nroy
from benchmarks.common import scratch, table
from benchmarks.data import DATA
from nroy.problem.discrepancy import Discrepancy
from nroy.problem.field_errors import Grid, Term
from nroy.tables.netcdf import import_xarray

ICE = DATA / "ice_speed"
DISCREPANCY = [
    {"name": "regional", "kind": "smooth", "sd": 0.15, "length": 100e3},
    {"name": "local", "kind": "independent", "sd": 0.2},
]
"""In dex. Together they are the size of the best run's misfit."""


def in_logs():
    """The runs, those held out and the observation, as log10 of the speed where it is 1 or more."""
    xarray = import_xarray()
    runs, held, seen = (
        xarray.load_dataset(ICE / f"{name}.nc") for name in ("runs", "holdout", "observations")
    )
    moving = (runs.speed >= 1).all("member") & (held.speed >= 1).all("member")
    seen = seen.where(seen.speed > 0)
    seen["speed_sd"] = seen.speed_sd / seen.speed / np.log(10)
    return [one.assign(speed=np.log10(one.speed.where(moving))) for one in (runs, held, seen)]


def ice_study(runs, seen=None, **stated):
    fields = {"speed": {} if seen is None else {"observed": seen}}
    study = nroy.Study.create(None, ICE / "inputs.csv", fields=fields, quiet=True, jobs=1, **stated)
    study.add(runs)
    return study


def inputs_of(runs):
    return runs.drop_vars(["speed", "x", "y"]).to_dataframe()


def accuracy():
    runs, held, _ = in_logs()
    rows = []
    for given, source in {"log10 of the speed": runs, "the speed": ICE / "runs.nc"}.items():
        start, found = time.process_time(), ice_study(source).predict_fields(inputs_of(held))
        mean, sd, actual = found.speed_mean.values, found.speed_sd.values, held.speed.values
        scored = np.isfinite(actual)
        mean, sd, actual = mean[scored], sd[scored], actual[scored]
        cover = np.mean(np.abs((actual if source is runs else 10**actual) - mean) <= 3 * sd)
        errors = actual - (mean if source is runs else np.log10(np.maximum(mean, 0.1)))
        seconds = time.process_time() - start
        rows.append([given, f"{np.sqrt(np.mean(errors**2)):.4f}", f"{cover:.1%}", f"{seconds:.0f}"])
    return table(["given", "RMSE (dex)", "cover", "CPU s"], rows)


def hidden_truths(count=20):
    """Each held-out run is observed through the survey's errors and the stated discrepancy."""
    runs, held, seen = in_logs()
    grid = Grid(("y", "x"), (runs.y.values, runs.x.values))
    cells, rng, found = np.arange(grid.size), np.random.default_rng(0), []
    terms = [Term.of(Discrepancy(**one), "speed", grid, cells, cells) for one in DISCREPANCY]
    for member in range(int(count)):
        errors = sum(term.draws(1, rng) for term in terms).reshape(grid.shape)
        errors += rng.standard_normal(grid.shape) * seen.speed_sd.values
        observed = seen.assign(speed=(grid.dims, held.speed.values[member] + errors))
        study = ice_study(runs, observed, discrepancy=DISCREPANCY)
        volume = study.wave().volume
        found.append([study.region.contains(inputs_of(held))[member], volume])
        print(member, *found[-1], file=sys.stderr)
    kept, volumes = np.array(found).T
    row = [f"{kept.sum():.0f} of {len(kept)}", f"{np.median(volumes):.2g}", f"{volumes.max():.2g}"]
    return table(["truths kept", "median volume", "largest volume"], [row])


def observed_ice():
    """A wave and a posterior on the speeds as published, with every cell that the runs have."""
    discrepancy = [one | {"sd": 2.3 * one["sd"], "relative": True} for one in DISCREPANCY]
    study = ice_study(ICE / "runs.nc", ICE / "observations.nc", discrepancy=discrepancy)
    study.wave()
    study.calibrate()


def synthetic(side):
    """Sixty runs of three inputs: added, matched and predicted."""
    xarray, rng, axis = import_xarray(), np.random.default_rng(0), np.linspace(0, 1, int(side))
    y, x, points = axis[:, None], axis, rng.random((61, 3))
    fields = [a * np.sin(6 * x + b) + np.exp(-((y - c) ** 2) / 0.1) * x for a, b, c in points]
    inputs = {name: ("run", column[1:]) for name, column in zip("abc", points.T, strict=True)}
    coords = {"y": axis, "x": axis}
    runs = xarray.Dataset({"h": (("run", "y", "x"), np.float32(fields[1:])), **inputs}, coords)
    seen = fields[0] + rng.normal(0, 0.1, fields[0].shape)
    with scratch() as path:
        study = nroy.Study.create(
            path,
            dict.fromkeys("abc", (0, 1)),
            fields={
                "h": {"observed": xarray.Dataset({"h": (("y", "x"), seen), "h_sd": 0.1}, coords)}
            },
            discrepancy=[{"kind": "smooth", "sd": 0.05, "length": 0.1}],
            quiet=True,
            jobs=1,
        )
        study.add(runs)
        study.wave()
        study.predict_fields(points[:1])
        assert study.region.contains(points[:1])[0]


def measured(*job):
    """CPU seconds and peak GB, in a process of its own."""
    words = [sys.executable, "-m", "benchmarks.fields", "--alone", *map(str, job)]
    seconds, peak = json.loads(subprocess.run(words, check=True, stdout=subprocess.PIPE).stdout)
    return [f"{seconds:.0f}", f"{peak:.2f}"]


def costs():
    rows = [[f"{side**2:,} cells", *measured("synthetic", side)] for side in (125, 250, 500)]
    rows.append(["ice_speed: a wave and a posterior", *measured("observed_ice")])
    return table(["study", "CPU s", "peak GB"], rows)


def main(*parts):
    """The costs are measured first, since a process inherits the peak memory of its parent."""
    parts = parts or ("accuracy", "hidden_truths", "costs")
    tables = {part: globals()[part]() for part in sorted(parts, key=lambda part: part != "costs")}
    return "\n\n".join(tables[part] for part in parts)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--alone"]:
        globals()[sys.argv[2]](*sys.argv[3:])
        print([time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20])
    else:
        print(main(*sys.argv[1:]))
