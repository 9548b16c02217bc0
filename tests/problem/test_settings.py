"""study.toml, written by hand."""

import pytest

from nroy import InputError, Study
from tests.support.studies import create, nroy, refusal

LEAST = "format = 1\n[inputs]\na = { min = 0, max = 1 }\n"


def study_with(path, text):
    (path / "study.toml").write_text(text, encoding="utf-8")
    return Study(path, quiet=True)


def test_format_and_inputs_make_a_study(tmp_path):
    status = study_with(tmp_path, LEAST).status()
    assert (status.verdict, status.volume, status.cost, status.waves) == ("continue", 1, 0, [])
    assert list(tmp_path.iterdir()) == [tmp_path / "study.toml"]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("b = { min = 0, mxa = 1 }", 'inputs.b.mxa: unknown key. Did you mean "max"?'),
        ("min = { min = 0, mxa = 1 }", 'inputs.min.mxa: unknown key. Did you mean "max"?'),
        ("[matchng]", 'matchng: unknown key. Did you mean "matching"?'),
        (
            '[[levels]]\nname = "x"\nlink = { gama = 1 }',
            "levels[1].link.gama: unknown key. Did you",
        ),
        ('[simulator]\npython = "m.py:f"\ncutoff = 3', "It belongs under [matching]"),
        ("[matching]\nseed = 3", "above the first section"),
        ("seed = 3", "Move it above the first section"),
        ("b = [0, 1]", "inputs.b: it is [0, 1], but should be a table"),
        (
            'b = { min = "low", max = 1 }',
            "inputs.b.min: it is 'low', but should be a finite number",
        ),
        ("b = { min = 0, max = inf }", "should be a finite number"),
        ("b = { min = 0, max = 1", "line 4"),
        ("a = { min = 0, max = 2 }", "line 4"),
        ('[levels]\nname = "x"', "[[section]]"),
        ("[[levels]]\ncost = 1", "levels[1].name: it is required"),
        ('[[levels]]\nname = "x"\n[[levels]]\nname = "x"', '"x" twice'),
        ('[[levels]]\nname = "x"\ncommand = "./model -v"', "list the arguments"),
        ('[[levels]]\nname = "high"\n[matching]\nlevel = "hi"', 'Did you mean "high"?'),
        ("[matching]\ncutoff = 0", "matching.cutoff: it is 0, but should be greater than 0"),
        ('[runs]\nignore = "rcp"', "should be a list"),
        ('[executor]\nkind = "lsf"', "'slurm'"),
        ('[executor]\nresources = { time = "2h" }', '"02:30:00"'),
        ('[[discrepancy]]\nname = "d"\nkind = "independent"\nsd = { y = "big" }', "sd.y: it is"),
        ("[outputs]\ny = {}\ny_sd = {}", 'the name "y_sd"'),
        ("[outputs]\ny = { min = 2, max = 1 }", "outputs.y: its min is not below"),
        ("[curves.f]\nmin = 2\nmax = 1", "curves.f: its min is not below"),
        ("[fields.f]\nmin = 2\nmax = 1", "fields.f: its min is not below"),
        ('[curves.f]\npower = 1\ncovariance = "gaussian"', "curves.f: power belongs"),
        ('[curves.f]\ncurve = "g"', "a curve does not take curve"),
        ("[outputs]\na = {}", "both an input and an output"),
        ("ruled_out_x = { min = 0, max = 1 }", 'the name "ruled_out_x"'),
        ('[observations]\nfile = "absent.csv"', "absent.csv cannot be read"),
    ],
)
def test_a_mistake_is_named_with_its_place_and_remedy(tmp_path, more, message):
    assert message in refusal(study_with(tmp_path, f"{LEAST}{more}\n"), "status")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "format = 2"),
        (LEAST.replace("format = 1", "format = 3"), "Upgrade"),
        ("format = 1\n[inputs]", "inputs: it is empty"),
        (LEAST + "".join(f"x{k} = {{min=0, max=1}}\n" for k in range(200)), "limit is 200"),
        (LEAST + "[outputs]\n" + "".join(f"y{k} = {{}}\n" for k in range(5001)), "limit is 5,000"),
        (LEAST + "".join(f'[[levels]]\nname = "{k}"\n' for k in range(11)), "limit is 10"),
        (LEAST + f"b = {{ choices = {list(range(1001))} }}", "1,000 choices"),
    ],
    ids=lambda value: value[:16],
)
def test_an_unknown_format_or_a_study_beyond_the_limits_is_refused(tmp_path, text, message):
    assert message in refusal(study_with(tmp_path, text), "runs")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_study_toml_may_come_from_a_windows_editor(tmp_path, encoding):
    text = f'{LEAST}"température" = {{ min = 0, max = 1 }}\n'.replace("\n", "\r\n")
    (tmp_path / "study.toml").write_bytes(text.encode(encoding))
    assert list(nroy("runs", tmp_path).table) == ["run", "level", "state", "a", "température"]


def test_an_observed_output_in_another_letter_case_is_not_taken_for_a_new_one(tmp_path):
    with pytest.raises(InputError, match='spells that output "Y"'):
        create(tmp_path / "study", outputs=["Y"])
