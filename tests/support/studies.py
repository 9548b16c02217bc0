"""A tiny study, y = a + b^2 observed at 1, and the command line called in this process."""

import io
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from nroy import Study
from nroy.cli import main

MODEL = """
import pathlib, time

def simulate(inputs, level, seed):
    with open("calls", "a") as calls:
        print(seed, file=calls)
    while pathlib.Path("../../hold").exists() and not pathlib.Path("go").exists():
        time.sleep(0.02)
    return {"y": inputs["a"] + inputs["b"] ** 2}
"""
BUDGET = 16
INPUTS = {"a": (0, 1), "b": (0, 1)}
OBSERVED = pd.DataFrame({"output": ["y"], "value": [1.0], "sd": [0.02]})


def create(path, **changes):
    """The study, with its simulator and no runs."""
    options = {
        "inputs": INPUTS,
        "outputs": ["y"],
        "observations": OBSERVED,
        "simulator": {"python": "model.py:simulate"},
    }
    study = Study.create(path, jobs=1, quiet=True, **options | changes)
    (study.path / "model.py").write_text(MODEL)
    return study


def demanding(path, **changes):
    """The study, observed so closely that one wave is not enough."""
    return create(path, observations=OBSERVED.assign(sd=1e-6), **changes)


def outcome(study):
    """What two studies share if they made the same runs and cut the same region."""
    return study.runs().to_csv(), study.status().waves, study.sample(20).to_csv()


def simulated(points):
    return points.assign(y=points.a + points.b**2)


def runs(count, seed=0):
    return simulated(
        pd.DataFrame(np.random.default_rng(seed).random((count, 2)), columns=[*INPUTS])
    )


def calls(study):
    """How often the simulator was called for each run that it has seen."""
    return {p.parent.name: len(p.read_text().split()) for p in study.path.glob("runs/*/calls")}


def edit(study, old, new, file="study.toml"):
    text = (study.path / file).read_text()
    assert old in text
    (study.path / file).write_text(text.replace(old, new, 1))


def append(study, text, file="study.toml"):
    with (study.path / file).open("a") as stream:
        stream.write(f"\n{text}\n")


def contents(path):
    """Everything stored under `path`, to show that nothing changed."""
    files = (file for file in Path(path).rglob("*") if file.is_file() and file.name != ".lock")
    return {file: file.read_bytes() for file in files}


@dataclass
class Reply:
    code: int
    out: str
    err: str

    @property
    def table(self):
        assert self.code == 0, self.err
        return pd.read_csv(io.StringIO(self.out))


def nroy(*arguments):
    """Any exception but the command's own exit is a traceback for the user, and fails the test."""
    out, err, code = io.StringIO(), io.StringIO(), 0
    with redirect_stdout(out), redirect_stderr(err):
        try:
            main([str(getattr(argument, "path", argument)) for argument in arguments])
        except SystemExit as ending:
            code = ending.code
    return Reply(code, out.getvalue(), err.getvalue())


def refusal(study, *arguments, code=2):
    """The message with which a command declines, having printed and changed nothing."""
    before = contents(study.path)
    reply = nroy(arguments[0], study, *arguments[1:])
    assert (reply.code, reply.out) == (code, ""), reply.err
    assert contents(study.path) == before
    return reply.err
