"""A stochastic SIR outbreak, from one case in a village of 1,000. It may take off, or die out.

One that took off has been seen. How large would the next be, if some people were vaccinated?
"""

from pathlib import Path
from typing import Any

import numpy as np

import nroy

POPULATION = 1_000
INPUTS: dict[str, dict[str, Any]] = {
    "R0": {"min": 1.5, "max": 4},
    "infectious_days": {"min": 2, "max": 8, "label": "infectious period", "unit": "days"},
    "vaccinated": {
        "min": 0,
        "max": 0.25,
        "role": "control",
        "observed_at": 0,
        "label": "share vaccinated",
    },
}
OUTPUTS = {
    "final_size": {"min": 1, "max": POPULATION, "label": "final size", "unit": "people"},
    "peak": {"min": 1, "label": "most ill at once", "unit": "people"},
    "peak_day": {"min": 0, "label": "day of the peak"},
}
OBSERVATIONS = {
    "final_size": {"value": 800, "sd": 15},
    "peak": {"value": 170, "distribution": "poisson"},
    "peak_day": {"value": 34, "sd": 1},
}
BUDGET = 600


def sir(r0: float, days: float, vaccinated: float, rng: np.random.Generator) -> dict[str, float]:
    """Gillespie's method: all who catch it, the most who have it at once, and the day of that."""
    susceptible = round((POPULATION - 1) * (1 - vaccinated))
    infected, total, peak, day, peak_day = 1, 1, 1, 0.0, 0.0
    events = 2 * POPULATION  # at most an infection and a recovery each
    lucks, waits = rng.random(events).tolist(), rng.exponential(size=events).tolist()
    for luck, wait in zip(lucks, waits, strict=True):
        if not infected:
            break
        odds = r0 * susceptible / POPULATION  # of an infection, against a recovery
        day += wait * days / (infected * (1 + odds))
        if luck * (1 + odds) < odds:
            susceptible, infected, total = susceptible - 1, infected + 1, total + 1
            if infected > peak:
                peak, peak_day = infected, day
        else:
            infected -= 1
    return {"final_size": total, "peak": peak, "peak_day": peak_day}


def simulate(inputs: dict[str, float], level: str, seed: int) -> dict[str, float]:
    r0, days, vaccinated = (inputs[name] for name in INPUTS)
    return sir(r0, days, vaccinated, np.random.default_rng(seed))


def create(path: Path | None, seed: int = 1, **options: Any) -> "nroy.Study":
    return nroy.Study.create(
        path,
        title="An outbreak that may die out",
        seed=seed,
        inputs=INPUTS,
        outputs=OUTPUTS,
        observations=OBSERVATIONS,
        runs={"stochastic": True},
        simulator={"python": f"{__name__}:simulate"},
        **options,
    )


def play(study: "nroy.Study") -> None:
    """Match, calibrate, and forecast the same outbreak under vaccination."""
    study.design(40, replicates=8)
    study.match(BUDGET)
    study.calibrate()
    study.forecast(set={"vaccinated": [0, 0.1, 0.25]})
