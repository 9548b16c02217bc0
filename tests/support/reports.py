"""Small studies that between them have everything a report can show."""

from contextlib import contextmanager

import numpy as np
import pandas as pd
from matplotlib.text import Text

from nroy import Study
from nroy.study.verbs.snapshot import snapshot

HOSTILE = "<script>alert(1)</script> $a_b$"
TIMES = {"y_1": 1.0, "y_2": 2.0, "y_3": 3.0, "y_4": 4.0}
INPUTS = {
    HOSTILE: {"min": 0, "max": 1},
    "mass": {"min": 1e3, "max": 1e8, "scale": "log"},
    "scheme": {"choices": ["$x^$", "_new"]},
    "forcing": {"choices": [1, 2], "role": "control", "observed_at": 1},
}


def simulated(x, level="_fine"):
    a, size = x[HOSTILE], np.log10(x["mass"]) / 8
    curve = {
        name: a * t + size * x["forcing"] + 0.3 * (x["scheme"] == "_new") + 0.2 * (level != "_fine")
        for name, t in TIMES.items()
    }
    return x.assign(level=level, **curve, **{"</script>": np.exp(3 * size + a)})


def drawn(count, seed):
    rng = np.random.default_rng(seed)
    columns = {HOSTILE: rng.random(count), "mass": 10 ** rng.uniform(3, 8, count)}
    choices = {name: rng.choice(INPUTS[name]["choices"], count) for name in ("scheme", "forcing")}
    return pd.DataFrame(columns | choices)


def awkward(path):
    """Two levels, a curve, a control, surveys, a reference run, failed runs, and hostile names."""
    truth = simulated(pd.DataFrame([{HOSTILE: 0.3, "mass": 1e5, "scheme": "_new", "forcing": 1}]))
    seen = ["y_1", "y_2", "y_3"]
    study = Study.create(
        path,
        INPUTS,
        {name: {"curve": "$y", "x": t} for name, t in TIMES.items()}
        | {"</script>": {"transform": "log"}},
        pd.DataFrame({"output": seen, "value": truth[seen].iloc[0].to_numpy(), "sd": 0.03}),
        {"<b>coarse": 0.1, "_fine": 1},
        title=HOSTILE,
        discrepancy=[
            {"name": "_offset $", "kind": "vertical", "sd": 0.02},
            {"kind": "reference", "file": "reference.csv"},
        ],
        runs={"smooth": {"$y": 1.0}},
        jobs=1,
        quiet=True,
    )
    truth.to_csv(study.path / "reference.csv", index=False)
    surveys = [(name, t, 0.3 * t + 0.9, 0.05, 0.04) for name in ("_A", "$B$") for t in (1, 2, 3)]
    columns = ["survey", "x", "value", "err_lo", "err_hi"]
    pd.DataFrame(surveys, columns=columns).to_csv(study.path / "surveys.csv", index=False)
    text = (study.path / "study.toml").read_text()
    named = '[observations]\nsurveys = { "$y" = "surveys.csv" }\n'
    (study.path / "study.toml").write_text(text.replace("[observations]\n", named))
    coarse = simulated(drawn(40, 0), "<b>coarse")
    coarse.loc[coarse["mass"] > 3e7, [*TIMES, "</script>"]] = np.nan
    study.add(coarse, simulated(drawn(12, 1)))
    study.wave()
    return study


def line(path, observed=(1.0,), runs=10, wave=True):
    """y = a + b, observed as each of `observed`: two that differ leave nothing."""
    names = [f"y{k}" for k in range(len(observed))]
    table = pd.DataFrame({"name": names, "output": "y", "value": observed, "sd": 0.02})
    inputs = {"a": (0, 1), "b": (0, 1)}
    study = Study.create(path, inputs, ["y"], table if names else None, jobs=1, quiet=True)
    if runs:
        x = pd.DataFrame(np.random.default_rng(0).random((runs, 2)), columns=list(inputs))
        study.add(x.assign(y=x.a + x.b))
    if runs and wave:
        study.wave()
    return study


def make_stale(study):
    file = study.path / "observations.csv"
    file.write_text(file.read_text().replace("0.02", "0.04"))
    return study


def texts(figure):
    return [text for text in figure.findobj(Text) if text.get_visible() and text.get_text()]


def words(figure):
    return {text.get_text().replace("\n", "") for text in texts(figure)}


def assert_nothing_is_cut_off(figure):
    inner, outer = figure.get_tightbbox().extents, figure.bbox_inches.extents
    assert (inner[:2] > outer[:2] - 0.01).all()
    assert (inner[2:] < outer[2:] + 0.01).all()


@contextmanager
def seen(study):
    """The study as the report sees it."""
    with study.workspace() as workspace:
        yield snapshot(workspace)


def rows_of(listing):
    return [dict(zip(listing.columns, row, strict=True)) for row in listing.rows]
