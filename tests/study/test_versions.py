"""Runs from before and after an edit to the simulator are never pooled unsaid."""

import json

import pytest

import nroy as library
from nroy import StateError, Study
from tests.support.studies import INPUTS, OBSERVED, append, create, edit, nroy, refusal

FILES = {
    "model.py": "from physics import GAIN\ndef simulate(x, level, seed): return {'y': 2 * GAIN}\n",
    "physics.py": "GAIN = 1\n",
    "model.sh": "echo '{\"y\": 2}' > outputs.json\n",
    "params.yml": "a: {{ a }}\nb: {{ b }}\nsteps: 2\n",
}
COMMAND = {"command": ["sh", "{study}/model.sh"], "template": "params.yml"}
PYTHON = {"python": "model.py:simulate"}


def made(path, simulator):
    study = create(path, simulator=simulator)
    for name, text in FILES.items():
        (path / name).write_text(text)
    study.design(2)
    study.run()
    return study


@pytest.mark.parametrize(
    ("simulator", "file", "old", "new"),
    [
        (PYTHON, "model.py", "2 *", "3 *"),
        (PYTHON, "physics.py", "1", "2"),
        (COMMAND, "model.sh", "2", "3"),
        (COMMAND, "params.yml", "2", "3"),
    ],
)
def test_an_edit_stops_run_and_match_but_a_comment_does_not(tmp_path, simulator, file, old, new):
    study = made(tmp_path, simulator)
    text = (tmp_path / file).read_text()
    (tmp_path / file).write_text(f"# Ω is next\n\n{text.rstrip()}  # and this\n", newline="\r\n")
    assert nroy("run", study).code == 0
    edit(study, old, new, file)
    for command in (["run"], ["match", "--budget", 9]):
        message = refusal(study, *command, code=1)
        assert all(part in message for part in (file, "--keep-outdated", "withdraw --outdated"))
    edit(study, new, old, file)
    assert nroy("run", study).code == 0


def test_outdated_runs_are_kept_or_withdrawn_as_the_user_says(tmp_path):
    study = made(tmp_path, COMMAND)
    study.design(1)
    edit(study, "2", "3", "model.sh")
    assert nroy("run", study, "--keep-outdated").code == nroy("run", study).code == 0
    edit(study, "3", "4", "model.sh")
    study.design(1)
    assert nroy("withdraw", study, "--outdated").code == nroy("run", study).code == 0
    assert study.runs().y.tolist() == [2, 2, 3, 4]
    assert study.runs().state.tolist() == ["withdrawn"] * 3 + ["done"]
    study.withdraw("r0001", restore=True)
    assert "1 run (r0001)" in refusal(study, "run", code=1)


def test_another_command_line_is_a_change_at_its_own_level_only(tmp_path):
    levels = [{"name": k, "cost": 1, "command": ["sh", "{study}/model.sh", k]} for k in "xy"]
    study = create(tmp_path, levels=levels, simulator=None)
    (tmp_path / "model.sh").write_text(FILES["model.sh"])
    study.design(1, "x")
    study.design(1, "y")
    study.run()
    edit(study, '.sh", "y"', '.sh", "-fast"')
    assert "1 run (r0002)" in refusal(study, "run", code=1)


def test_runs_in_format_1_are_known_by_the_hash_of_their_file(tmp_path):
    study = made(tmp_path, COMMAND)
    stored = [json.loads(file.read_text()) for file in sorted(tmp_path.glob("events/*"))]
    for file in tmp_path.glob("events/*"):
        file.unlink()
    for number, event in enumerate((one for one in stored if one["kind"] != "simulator"), start=1):
        old = {key: value for key, value in event.items() if key not in ("after", "digest")}
        (tmp_path / f"events/{number:06d}.json").write_text(json.dumps(old))
    assert nroy("run", study).code == 0
    append(study, "true", "model.sh")
    assert "model.sh" in refusal(study, "run", code=1)


CELL = """
import numpy as np
GAIN, SETTINGS, TABLE, calls = 2, {"power": 2}, np.array([0.0, 1]), []
class Model:
    def shift(self):
        return 0.0
def helper(x):
    return x["b"] ** SETTINGS["power"] + TABLE[0] + Model().shift()
def simulate(x, offset=0.0):
    calls.append(x)
    return {"y": GAIN * x["a"] / 2 + helper(x) + offset}
"""


def cell(text):
    exec(text, names := {"__name__": "notebook"})
    return names["simulate"]


def begun(path, text):
    study = Study.create(path, INPUTS, observations=OBSERVED, simulator=cell(text), quiet=True)
    study.design(2)
    study.run()
    return study


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("/ 2", "/ 3", "the simulator's function"),
        ("offset=0.0", "offset=0.1", "the simulator's function"),
        ("= 2, {", "= 3, {", "GAIN"),
        ('"power": 2', '"power": 3', "SETTINGS"),
        ("[0.0, 1]", "[0.5, 1]", "TABLE"),
        ('x["b"] **', 'x["a"] **', "helper"),
        ("return 0.0", "return 0.5", "shift"),
    ],
)
def test_a_cell_that_is_edited_and_run_again_is_refused(tmp_path, old, new, named):
    begun(tmp_path, CELL)
    edited = cell(CELL.replace(old, new))
    with pytest.raises(StateError, match=rf"{named}.*keep_outdated=True") as refused:
        library.match(edited, INPUTS, OBSERVED, 9, path=tmp_path, quiet=True)
    refused.value.study.withdraw(outdated=True)
    assert refused.value.study.run() == 0


def test_comments_docstrings_and_what_a_function_counts_are_no_change(tmp_path):
    first = begun(tmp_path, CELL)
    begun(tmp_path, CELL.replace("    calls.append(x)", '    "Doc."\n\n    calls.append(x)  # all'))
    first.design(1)
    first.run()
    assert first.status().runs == {"default": 5}


@pytest.mark.parametrize(
    ("old", "new"), [("    y += 1", "        y += 1"), ("start=2", "initial=2")]
)
def test_an_edit_to_indentation_or_to_a_keyword_is_a_change(tmp_path, old, new):
    text = """
def simulate(x):
    y = len(dict(start=2))
    if x["a"] > 0.5:
        y *= 2
    y += 1
    return y
"""
    begun(tmp_path, text)
    with pytest.raises(StateError, match="simulator has changed"):
        begun(tmp_path, text.replace(old, new))


@pytest.mark.parametrize(
    ("name", "comment"),
    [("in.nml", "! note"), ("in.txt", "% note"), ("in.c", "/* note */"), ("in", "{# note #}")],
)
def test_a_template_may_gain_a_comment_in_its_own_language(tmp_path, name, comment):
    (tmp_path / name).write_text("a = {{ a }}\nb = {{ b }}\n")
    study = made(tmp_path, COMMAND | {"template": name})
    append(study, comment, name)
    assert nroy("run", study).code == 0
    append(study, "c = 1", name)
    assert name in refusal(study, "run", code=1)


def test_a_study_saved_from_memory_remembers_its_simulator(tmp_path):
    begun(None, CELL).save(tmp_path)
    assert Study.open(tmp_path, simulator=cell(CELL), quiet=True).run() == 0
    with pytest.raises(StateError, match="simulator has changed since 2 runs"):
        Study.open(tmp_path, simulator=cell(CELL.replace("/ 2", "/ 3")), quiet=True).run()


def test_a_simulator_whose_runs_all_failed_may_be_mended(tmp_path):
    begun(tmp_path, CELL.replace("/ 2", "/ 0"))
    assert begun(tmp_path, CELL).runs().state.tolist() == ["failed"] * 2 + ["done"] * 2
