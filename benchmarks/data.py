"""The public ensembles, which are read from NROY_DATA or ../shared/data."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

DATA = Path(os.environ.get("NROY_DATA", Path(__file__).parents[2] / "shared" / "data"))


@dataclass
class Split:
    """Training and test runs, with the inputs on their declared scales in the unit cube."""

    x: np.ndarray
    y: np.ndarray
    level: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray
    categorical: tuple = ()


def unit_inputs(name, runs):
    columns = []
    for spec in pd.read_csv(DATA / name / "inputs.csv").itertuples():
        scale = np.log if spec.scale == "log" else np.asarray
        low, high = scale(spec.min), scale(spec.max)
        columns.append((scale(runs[spec.name]) - low) / (high - low))
    if "rcp" in runs:
        columns.append((runs.rcp - 26) / 59)
    return np.column_stack(columns)


def levels(runs):
    return (runs.level == "high").to_numpy(int) if "level" in runs else np.zeros(len(runs), int)


def ensemble(name):
    runs, test = (pd.read_csv(DATA / name / f"{part}.csv") for part in ("runs", "holdout"))
    outputs = list(pd.read_csv(DATA / name / "outputs.csv").name)
    outputs = {"power_spectrum": outputs[::4], "greenland": ["slc_2100"]}.get(name, outputs)
    runs = runs.dropna(subset=outputs)
    return Split(
        unit_inputs(name, runs),
        runs[outputs].to_numpy(),
        levels(runs),
        unit_inputs(name, test),
        test[outputs].to_numpy(),
        (0, 11) if name == "greenland" else (),
    )


def scores(y, mean, sd):
    """Error, cover and sharpness, as docs/benchmarks.md defines them."""
    standardised = (y - mean) / np.maximum(sd, 1e-300)
    error = np.median(np.sqrt(np.mean((y - mean) ** 2, axis=0)) / y.std(axis=0))
    sharpness = np.median(np.sqrt(np.mean(np.minimum(np.abs(standardised), 1e6) ** 2, axis=0)))
    return float(error), float(np.mean(np.abs(standardised) <= 3)), float(sharpness)
