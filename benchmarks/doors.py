"""Every verb and every command, in CPU seconds, on small and large studies.

Each verb is called on a study that has just been opened, so it pays for reading that study.
Name some of the `STUDIES`, or `commands`, to time only those.
"""

import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd

import nroy
from benchmarks.common import scratch, seconds, table

LEVELS = {"coarse": 0.01, "low": 0.05, "medium": 0.25, "high": 1.0}
TIMES, SIDE = np.linspace(0, 1, 60), np.linspace(0, 1, 100)
CANDIDATES = pd.DataFrame({"output": ["y0", "y1"], "sd": 0.01})


@dataclass(frozen=True)
class Case:
    """Sums of sines. The `runs` of each level are shared out among the waves."""

    runs: tuple[int, ...]
    inputs: int = 5
    scalars: int = 6
    waves: int = 1
    shape: str = ""  # "curve" or "field", beside the scalars
    noise: float = 0.0

    @property
    def names(self):
        return [f"x{i}" for i in range(self.inputs)]

    @property
    def levels(self):
        return list(LEVELS)[-len(self.runs) :] if self.runs[1:] else [None]

    def exact(self, x, level=None):
        weights = np.random.default_rng(0).normal(0, 1.5, (2, self.inputs, 8))
        weights /= np.arange(1, self.inputs + 1)[:, None] ** 0.7
        y = np.sin(x @ weights[0]) + (x @ weights[1]) * x[:, :1]
        y += 0.1 * (1 - LEVELS.get(level, 1.0) ** 0.5) * np.cos(3 * x[:, 1:2] + y)
        found = {f"y{k}": y[:, k] for k in range(self.scalars)}
        if self.shape == "curve":
            found["h"] = y[:, 6:7] * np.exp(-TIMES) + np.sin(3 * TIMES * (1 + y[:, 7:8] / 4))
        if self.shape == "field":
            a, b = y[:, 6, None, None], y[:, 7, None, None]
            found["h"] = a * np.sin(3 * SIDE) + np.cos(2 * SIDE[:, None] * (1 + b / 4))
        return found

    def simulate(self, inputs, level, seed):
        y = self.exact(np.column_stack([inputs[name] for name in self.names]), level)
        rng = np.random.default_rng(seed)
        return {name: one + self.noise * rng.normal(size=one.shape) for name, one in y.items()}

    def create(self, path):
        truth = {name: y[0] for name, y in self.exact(np.full((1, self.inputs), 0.4)).items()}
        shaped, sections = truth.pop("h", None), {}
        seen = {name: (value, 0.03) for name, value in truth.items()}
        if self.shape == "curve":
            sections["curves"] = {"h": {"x": TIMES}}
            seen["h"] = {"x": TIMES[::4], "value": shaped[::4], "sd": 0.03}
        if self.shape == "field":
            import xarray

            observed = xarray.Dataset(
                {"h": (("y", "x"), shaped), "h_sd": 0.3}, {"y": SIDE, "x": SIDE}
            )
            sections["fields"] = {"h": {"observed": observed}}
        return nroy.Study.create(
            path,
            dict.fromkeys(self.names, (0, 1)),
            observations=seen,
            levels={name: LEVELS[name] for name in self.levels} if self.runs[1:] else None,
            simulator={"python": self.simulate, "vectorised": True},
            quiet=True,
            jobs=1,
            **sections,
        )


STUDIES = {
    "100 runs": Case((100,)),
    "10 waves": Case((300,), waves=10),
    "4 levels": Case((100, 40, 20, 10)),
    "curve": Case((100, 12), scalars=2, shape="curve"),
    "field": Case((100,), scalars=2, shape="field"),
    "1,000 runs": Case((1000,), scalars=2, noise=0.03),
    "10,000 runs": Case((10_000,), scalars=2, noise=0.03),
}


def building(case):
    """Each door, and its call, from an empty study to the last wave."""
    for _ in range(case.waves):
        for level, count in zip(case.levels, case.runs, strict=True):
            yield "design, in all", lambda s, n=count // case.waves, k=level: s.design(n, k)
        yield "run, in all", nroy.Study.run
        yield "wave, in all", nroy.Study.wave


def using(case, path):
    x, model = np.random.default_rng(1).random((10**6, case.inputs)), path.with_suffix(".npz")
    doors = {
        "status": nroy.Study.status,
        "runs": nroy.Study.runs,
        "predict 1 point": lambda s: s.predict(x[:1]),
        "predict 10,000": lambda s: s.predict(x[:10_000]),
        "predict_fields 100": lambda s: s.predict_fields(x[:100]),
        "check 10,000": lambda s: s.check(x[:10_000]),
        "region.contains 1,000,000": lambda s: s.region.contains(x),
        "sample 1,000": lambda s: s.sample(1000),
        "validate": nroy.Study.validate,
        "tune": nroy.Study.tune,
        "calibrate": nroy.Study.calibrate,
        "forecast": nroy.Study.forecast,
        "forecast_fields": nroy.Study.forecast_fields,
        "sensitivity": nroy.Study.sensitivity,
        "experiments": lambda s: s.experiments(CANDIDATES),
        "export": lambda s: s.export(model),
        "load, and 1 likelihood": lambda s: nroy.load(model).log_likelihood(x[0]),
        "findings": nroy.Study.findings,
        "plot": lambda s: s.plot(path=path.with_suffix(".png")),
        "report": nroy.Study.report,
        "save": lambda s: s.save(path.with_name("copy")),
        "design 20 more": lambda s: s.design(20),
        "add them": lambda s: s.add(_made(case, s.runs().query("state == 'pending'"))),
        "withdraw": lambda s: s.withdraw("r0001"),
        "redo": nroy.Study.redo,
        "match, 1 more wave": lambda s: s.match(s.status().cost + 20, waves=1),
        "undo": nroy.Study.undo,
    }
    # With many runs, `redo` and `match` would only repeat the time of the wave.
    skipped = {"redo", "match, 1 more wave"} if case.runs[0] >= 1000 else set()
    skipped |= {name for name in doors if "fields" in name and case.shape != "field"}
    return ((name, None if name in skipped else call) for name, call in doors.items())


def _made(case, design):
    y = case.exact(design[case.names].to_numpy(), case.levels[0])
    return design[["run"]].assign(**{name: one for name, one in y.items() if name != "h"})


def times_of(case):
    with scratch() as path:
        found = {"create": seconds(case.create, path)}
        simulator = {"python": case.simulate, "vectorised": True}
        for name, call in (*building(case), *using(case, path)):
            study = nroy.Study.open(path, jobs=1, quiet=True, simulator=simulator)
            found[name] = call and found.get(name, 0.0) + seconds(call, study)
            if name == "predict 1 point":
                found["the same again"] = min(seconds(call, study) for _ in range(3))
    return found


def shown(value):
    return "" if value is None else f"{value:.2g}" if value < 10 else f"{value:.0f}"


def verbs(names):
    times_of(Case((12, 6), inputs=2, scalars=2))  # so that no door pays for importing or compiling
    columns = {}
    for name in names:
        columns[name] = found = times_of(STUDIES[name])
        print(name, {door: shown(value) for door, value in found.items()}, file=sys.stderr)
    rows = [[door, *(shown(one[door]) for one in columns.values())] for door in found]
    return table(["verb", *columns], rows)


SIMULATOR = """
import math

def simulate(inputs):
    a, b, c = inputs["a"], inputs["b"], inputs["c"]
    return {"y0": math.sin(3 * a) + b * c, "y1": a * b + c**2}
"""
FILES = {
    "inputs.csv": "name,min,max\na,0,1\nb,0,1\nc,0,1\n",
    "seen.csv": "output,value,sd\ny0,1.1,0.03\ny1,0.4,0.03\n",
    "points.csv": "a,b,c\n0.4,0.4,0.5\n",
    "candidates.csv": CANDIDATES.to_csv(index=False),
    "surveys.csv": "survey,x,value,sd\n"
    + "".join(f"s{s},{x},{x + s / 20},0.1\n" for s in range(3) for x in range(10)),
}
COMMANDS = (
    *("--help", "init s --inputs inputs.csv --observations seen.csv", "trust s", "design s -n 100"),
    *("run s", "wave s", "status s", "runs s", "predict s points.csv", "check s points.csv"),
    *("sample s -n 1000", "validate s", "tune s", "calibrate s", "forecast s", "sensitivity s"),
    *("experiments s candidates.csv", "export s -o model.npz", "plot s", "report s"),
    *("withdraw s r0001", "redo s", "match s --budget 120 --waves 1", "undo s"),
    *("add s many.csv", "status s", "amalgamate surveys.csv", "demo d --example curve2"),
)


def commands():
    """Each in a process of its own, on one study of 3 inputs. many.csv has 100,000 runs."""
    rows = []
    with scratch() as path:
        path.mkdir()
        for name, text in FILES.items():
            (path / name).write_text(text)
        many = np.random.default_rng(0).random((100_000, 5))
        pd.DataFrame(many, columns=["a", "b", "c", "y0", "y1"]).to_csv(
            path / "many.csv", index=False
        )
        for command in COMMANDS:
            rows.append([f"`nroy {command}`", shown(seconds(run_command, command.split(), path))])
            if command.startswith("init"):
                (path / "s" / "model.py").write_text(SIMULATOR)
                with (path / "s" / "study.toml").open("a") as file:
                    file.write('\n[simulator]\npython = "model.py:simulate"\n')
    return table(["command, in this order", "CPU seconds"], rows)


def run_command(arguments, folder=None, environment=None):
    command = [sys.executable, "-m", "nroy", *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"nroy {arguments}: {done.stderr}")


def main(names=(*STUDIES, "commands")):
    studies = [name for name in names if name != "commands"]
    parts = [verbs(studies)] if studies else []
    return "\n\n".join(parts + ([commands()] if "commands" in names else []))


if __name__ == "__main__":
    print(main(*filter(None, [sys.argv[1:]])))
