"""However the verbs are interleaved, a result stays with the inputs at which it was computed."""

import math
import shutil
import tempfile
from pathlib import Path

import pandas as pd
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from nroy import Study

COMPUTED = []  # every (first input, second input, result) so far
SETTINGS = """format = 2
[inputs]
{0[0]} = {{min = 0, max = 1, formerly = {0[1]}}}
{1[0]} = {{min = 0, max = 1, formerly = {1[1]}}}
[outputs]
{2[0]} = {{formerly = {2[1]}}}
[[levels]]
name = "{3[0]}"
formerly = {3[1]}
"""


def compute(first, second):
    COMPUTED.append((first, second, result := first + math.pi * second**2))
    return result


def simulate(inputs):
    return compute(*inputs.values())


class Interleaving(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        COMPUTED.clear()
        self.folder, self.names = Path(tempfile.mkdtemp()), [["a"], ["b"], ["y"], ["top"]]
        self.withdrawn, self.waves = set(), 0
        self.state()
        self.study = Study.open(self.folder, jobs=1, quiet=True, simulator=simulate)
        self.study.design(6)
        self.study.run()

    def teardown(self):
        shutil.rmtree(self.folder)

    def state(self):
        text = SETTINGS.format(*((names[-1], names[:-1]) for names in self.names))
        (self.folder / "study.toml").write_text(text)

    def stored(self):
        return self.study.runs().set_axis(["run", "level", "state", "a", "b", "y"], axis=1)

    def add(self, table, age):
        """With today's names, or earlier ones."""
        a, b, y, level = (names[max(0, len(names) - 1 - age)] for names in self.names)
        results = [compute(*row) for row in zip(table.a, table.b, strict=True)]
        table = table.assign(y=results, level=level)
        self.study.add(table.rename(columns={"a": a, "b": b, "y": y}))

    def refit(self):
        if self.study.status().stale:
            self.study.undo(to=0)
            self.waves = 0

    @rule(count=st.integers(1, 4))
    def design(self, count):
        self.refit()
        self.study.design(count)

    @rule()
    def run(self):
        assert self.study.run() == 0

    @rule(
        digits=st.sampled_from([1, 2, 4, 17]),
        ids=st.booleans(),
        some=st.integers(1, 4),
        age=st.integers(0, 1),
    )
    def add_designed(self, digits, ids, some, age):
        """They are run at the inputs as rounded."""
        table = self.stored().query("state == 'pending'").head(some)
        if len(table):
            self.add(table[["run"] * ids + ["a", "b"]].round(digits), age)

    @rule(a=st.integers(0, 10), b=st.integers(0, 10), age=st.integers(0, 1))
    def add_hand_picked(self, a, b, age):
        pending = self.study.status().pending
        self.add(pd.DataFrame({"a": [a / 10], "b": b / 10}), age)
        assert self.study.status().pending == pending

    @rule(which=st.integers(0, 50), restore=st.booleans())
    def withdraw(self, which, restore):
        ids = self.stored().run
        self.study.withdraw(run := ids[which % len(ids)], restore)
        (self.withdrawn.discard if restore else self.withdrawn.add)(run)

    @rule(which=st.integers(0, 3))
    def rename(self, which):
        names = self.names[which]
        names.append(f"{names[0]}{len(names)}")
        self.state()

    @rule()
    def wave(self):
        self.refit()
        status = self.study.status()
        if status.unused and sum(status.runs.values()) >= 5:
            self.waves += 1
            assert self.study.wave().number == self.waves

    @precondition(lambda self: self.waves)
    @rule()
    def undo(self):
        self.study.undo()
        self.waves -= 1

    @invariant()
    def every_result_is_stored_with_its_own_inputs(self):
        stored = self.stored()
        assert set(stored.dropna()[["a", "b", "y"]].itertuples(index=False, name=None)) == set(
            COMPUTED
        )
        assert set(stored.run[stored.state == "withdrawn"]) == self.withdrawn
        assert "failed" not in set(stored.state)
        assert len(self.study.status().waves) == self.waves


TestInterleaving = seed(14)(Interleaving).TestCase
TestInterleaving.settings = settings(
    max_examples=12,
    stateful_step_count=25,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
