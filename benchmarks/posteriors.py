"""Posteriors and Sobol' indices that are known, each through a study's own runs."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.stats import norm, qmc

import nroy
from benchmarks.common import table

UNIT = {"min": 0, "max": 1}
DESIGNS = 10


def billionth():
    """Two modes, each a tiny box in five inputs. The prior favours one by three to one."""
    sd, inputs = 0.0009, {f"x{i}": UNIT for i in range(5)}
    inputs["x0"] = UNIT | {"prior": "beta(a=2, b=1)"}

    def simulate(runs):
        sums = {f"y{i}": runs[f"x{i}"] + runs[f"x{i - 1}"] * (i > 1) for i in range(1, 5)}
        return {"y0": 2 * (runs.x0 - 0.5) ** 2} | sums

    observed = {"y0": 0.125, "y1": 0.3, "y2": 0.9, "y3": 1.0, "y4": 1.1}
    sds = [sd, 3 * sd, 3 * sd, 3 * sd, 3 * sd]
    return inputs, simulate, observed, sds, lambda draws: draws.x0 > 0.5, 0.75, np.log(2)


def ring():
    """A thin circle in two of four inputs."""

    def simulate(runs):
        return {"y": (runs.a - 0.5) ** 2 + (runs.b - 0.5) ** 2}

    inputs = dict.fromkeys("abcd", UNIT)
    return inputs, simulate, {"y": 0.09}, [0.001], lambda d: d.a > 0.65, 1 / 3, np.log(np.pi)


def choices():
    """A category moves a narrow ridge, and one of its values cannot match."""
    lifts = {"p": 0.0, "q": 0.5, "r": 3.0}
    inputs = {"a": UNIT, "b": UNIT, "kind": {"choices": list(lifts), "prior": "weights(1, 2, 1)"}}

    def simulate(runs):
        return {"y": runs.a + runs.b + runs.kind.map(lifts)}

    masses = np.array([0.25 * 0.9, 0.5 * 0.4])  # the weight, by the density of a + b
    share, evidence = masses[0] / masses.sum(), np.log(masses.sum())
    return inputs, simulate, {"y": 0.9}, [0.002], lambda d: d.kind == "p", share, evidence


def twelve():
    """Twelve inputs, each observed to a twentieth of its range."""
    inputs = {f"x{i}": UNIT for i in range(12)}

    def simulate(runs):
        return {f"y{i}": runs[f"x{i}"] for i in range(12)}

    observed = {f"y{i}": 0.5 for i in range(12)}
    return inputs, simulate, observed, [0.05] * 12, lambda d: d.x0 > 0.55, norm.sf(1), 0.0


def measure(case, path):
    inputs, simulate, observed, sds, event, probability, evidence = case()
    unit = qmc.Halton(len(inputs), rng=1).random(80)
    runs = pd.DataFrame(unit, columns=list(inputs))
    for name, spec in inputs.items():
        if options := spec.get("choices"):
            runs[name] = np.array(options)[(runs[name] * len(options)).astype(int)]
    stated = pd.DataFrame({"output": list(observed), "value": observed.values(), "sd": sds})
    study = nroy.Study.create(path, inputs, observations=stated, jobs=1, quiet=True)
    study.add(runs.assign(**simulate(runs)))
    study.wave()
    start = time.process_time()
    draws = study.calibrate()
    return [
        case.__doc__.split(".")[0],
        f"{study.region.volume:.1g}",
        f"{event(draws).mean():.3f} ({probability:.3f})",
        f"{draws.attrs['log_evidence']:.2f} ({evidence:.2f})",
        f"{draws.attrs['likelihood_calls']:,}",
        f"{time.process_time() - start:.0f}",
    ]


def ishigami(count, path):
    """Sobol' indices from some Latin hypercubes of `count` runs."""
    first, second, joint = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0.01 * np.pi**8 * 8 / 225
    exact = np.array([[first, first + joint], [second, second], [0, joint]]) / (
        first + second + joint
    )
    errors, held = [], []
    for seed in range(DESIGNS):
        a, b, c = np.pi * (2 * qmc.LatinHypercube(3, rng=seed).random(count).T - 1)
        y = np.sin(a) * (1 + 0.1 * c**4) + 7 * np.sin(b) ** 2
        inputs = dict.fromkeys("abc", (-np.pi, np.pi))
        study = nroy.Study.create(path / f"{count}-{seed}", inputs, ["y"], jobs=1, quiet=True)
        study.add(pd.DataFrame({"a": a, "b": b, "c": c, "y": y}))
        indices = study.sensitivity()
        found, low, high = (
            indices[[f"main{e}", f"total{e}"]].to_numpy() for e in ("", "_lo", "_hi")
        )
        errors.append(np.abs(found - exact).max())
        held.append((low.round(2) <= exact) & (exact <= high))
    return [str(count), f"{np.median(errors):.3f}", f"{max(errors):.3f}", f"{np.mean(held):.0%}"]


def main() -> str:
    with TemporaryDirectory() as scratch:
        cases = billionth, ring, choices, twelve
        posteriors = table(
            [
                "posterior",
                "volume",
                "a probability (exact)",
                "log evidence (exact)",
                "calls",
                "CPU s",
            ],
            [measure(case, Path(scratch, case.__name__)) for case in cases],
        )
        indices = table(
            ["runs", "largest error, median design", "worst design", "limits that hold the truth"],
            [ishigami(count, Path(scratch)) for count in (35, 100, 200)],
        )
    return f"{posteriors}\n\n{indices}"


if __name__ == "__main__":
    print(main())
