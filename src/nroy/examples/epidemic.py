"""An SIR epidemic in a town of 100,000, of which three weeks of reported cases have been seen.

They fix how fast it grows, but not how far it will go. What should be measured next, and when?
"""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import nroy
from nroy.arrays import Array

if TYPE_CHECKING:
    import pandas as pd

POPULATION = 100_000
INPUTS: dict[str, dict[str, Any]] = {
    "R0": {"min": 1.2, "max": 3},
    "infectious_days": {"min": 4, "max": 10},
    "first_infected": {"min": 10, "max": 200, "scale": "log"},
    "reported_share": {"min": 0.1, "max": 0.6},
}
TRUTH = {"R0": 1.7, "infectious_days": 7.0, "first_infected": 50.0, "reported_share": 0.3}
OBSERVED_WEEKS, LATER_WEEKS = (1, 2, 3), (4, 6, 8, 10)
WEEKS = {"cases": OBSERVED_WEEKS + LATER_WEEKS, "infected": LATER_WEEKS, "immune": LATER_WEEKS}
OBSERVED_SD = (4.0, 6.0, 10.0)
SURVEYS = {"cases": (150.0, 1.0), "infected": (400.0, 3.0), "immune": (1200.0, 4.0)}  # sd, cost


def sir(x: Array) -> dict[str, Array]:
    """The outputs for each row of inputs, by Runge-Kutta steps of a day.

    They are a week's reported cases, those infected and immune at its end, and the most ever
    infected at once.
    """
    r0, days, first, reported = np.atleast_2d(x).T

    def rates(state: Array) -> Array:
        infections = r0 / days * state[0] * state[1] / POPULATION
        return np.array([-infections, infections - state[1] / days])

    daily = [np.array([POPULATION - first, first])]
    for _ in range(7 * LATER_WEEKS[-1]):
        a = rates(daily[-1])
        b = rates(daily[-1] + a / 2)
        c = rates(daily[-1] + b / 2)
        daily.append(daily[-1] + (a + 2 * b + 2 * c + rates(daily[-1] + c)) / 6)
    susceptible, infected = np.swapaxes(daily[::7], 0, 1)
    curves = {
        "cases": -reported * np.diff(susceptible, axis=0, prepend=POPULATION),
        "infected": infected,
        "immune": POPULATION - susceptible - infected,
    }
    peak = POPULATION * (1 - (1 + np.log(r0 * susceptible[0] / POPULATION)) / r0)
    weekly = {f"{kind}_{week}": curves[kind][week] for kind in WEEKS for week in WEEKS[kind]}
    return weekly | {"peak": peak}


def simulate(inputs: dict[str, float], level: str, seed: int) -> dict[str, float]:
    outputs = sir(np.array([inputs[name] for name in INPUTS]))
    return {name: float(values[0]) for name, values in outputs.items()}


def candidates() -> "pd.DataFrame":
    """Count a week's cases, swab a sample of the town, or test a sample for antibodies."""
    import pandas as pd

    rows = [(f"{kind}_{week}", *SURVEYS[kind]) for kind in SURVEYS for week in LATER_WEEKS]
    return pd.DataFrame(rows, columns=["output", "sd", "cost"])


def measured(outputs: Iterable[str], sds: Iterable[float], seed: int = 1) -> "pd.DataFrame":
    """What the town itself would show, as rows of an observations table."""
    import pandas as pd

    truth, table = simulate(TRUTH, "", 0), pd.DataFrame({"output": list(outputs), "sd": list(sds)})
    errors = np.random.default_rng(seed).normal(0, table["sd"])
    table.insert(1, "value", (table["output"].map(truth) + errors).round())
    return table


def create(path: Path, seed: int = 1, **options: Any) -> "nroy.Study":
    """The study, with candidates.csv in its folder."""
    from nroy.tables import write_table

    weekly = {
        f"{kind}_{week}": {"curve": kind, "x": week, "transform": "log"}
        for kind in WEEKS
        for week in WEEKS[kind]
    }
    study = nroy.Study.create(
        path,
        title="An epidemic: what to measure, and when",
        seed=seed,
        inputs=INPUTS,
        outputs=weekly | {"peak": {}},
        observations=measured([f"cases_{week}" for week in OBSERVED_WEEKS], OBSERVED_SD),
        discrepancy=[{"name": "mixing", "kind": "independent", "sd": 0.03, "relative": True}],
        simulator={"python": f"{__name__}:simulate"},
        **options,
    )
    write_table(candidates(), Path(path) / "candidates.csv")
    return study


def match(study: "nroy.Study", waves: int = 1) -> None:
    for _ in range(waves):
        study.design(40)
        study.run()
        study.wave()


def play(study: "nroy.Study") -> None:
    """Match, choose two measurements, make them, match again, and rank what could follow."""
    import pandas as pd

    from nroy.tables import write_table

    assert study.path
    options, observations = study.path / "candidates.csv", study.path / "observations.csv"
    match(study, waves=3)
    chosen = study.experiments(options, choose=2)
    results = measured(chosen["output"], chosen["sd"], seed=2)
    write_table(pd.concat([pd.read_csv(observations), results]), observations)
    study.wave()
    match(study)
    study.experiments(options)
