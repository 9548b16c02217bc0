"""The tables of inputs, outputs and runs, as people bring them."""

import json
import tomllib

import pandas as pd
import pytest

from benchmarks.data import DATA
from nroy import InputError, Study
from tests.support.studies import append, contents, create, nroy, refusal, runs

INPUTS = pd.DataFrame(
    {
        "name": ["mass", "step", "kind"],
        "min": [0.25, None, 0],
        "max": [4.5, None, 2],
        "scale": ["log", "linear", "categorical"],
        "choices": [None, "0.5|1.5", None],
        "default": [1.5, None, None],
        "unit": "kg",
        "source": "handbook",
    }
)
OUTPUTS = pd.DataFrame({"name": ["f_0", "f_1", "total"], "x": [8.15, 8.45, None]})
RUNS = pd.DataFrame(
    {
        "level": ["low", "high", "low"],
        "mass": [0.3, 1.25, 4.0],
        "step": [0.5, 1.5, 0.5],
        "kind": [0, 1, 2],
        "f_0": [-1.5, 2.5e-9, None],
        "f_1": [1.0, 1234.5, None],
        "total": [3.0, None, None],
    }
)


def text(table, **options):
    return table.to_csv(index=False, **options)


FORMS = {
    "semicolons": lambda t: text(t, sep=";", decimal=",").encode(),
    "tabs in UTF-16": lambda t: text(t, sep="\t").encode("utf-16"),
    "aligned": lambda t: (
        b"# " + t.map(lambda v: "NA" if pd.isna(v) else str(v)).to_string(index=False).encode()
    ),
    "Windows": lambda t: text(t, lineterminator="\r\n").encode("utf-8-sig"),
    "title and gaps": lambda t: ("My table\n\n" + text(t).replace("\n", "\n\n")).encode(),
    "index": lambda t: t.to_csv().encode(),
    "capitals, reversed": lambda t: text(t.rename(columns=str.upper).iloc[:, ::-1]).encode(),
    "xlsx": lambda t, file: t.to_excel(file, index=False),
    "parquet": lambda t, file: t.to_parquet(file),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_study_is_the_same_however_its_tables_were_saved(tmp_path, form):
    clean = Study.create(tmp_path / "clean", INPUTS, OUTPUTS, levels="low,high", quiet=True)
    clean.add(RUNS)
    files = []
    for name, table in {"inputs": INPUTS, "outputs": OUTPUTS, "runs": RUNS}.items():
        files.append(file := tmp_path / f"{name}.{form if form in ('xlsx', 'parquet') else 'csv'}")
        file.write_bytes(FORMS[form](table)) if file.suffix == ".csv" else FORMS[form](table, file)
    study = Study.create(tmp_path / "other", *files[:2], levels="low,high", quiet=True)
    study.add(files[2])
    assert (study.path / "study.toml").read_text() == (clean.path / "study.toml").read_text()
    assert study.runs().equals(clean.runs())


def test_init_states_what_the_tables_say_and_names_what_it_ignores(tmp_path):
    INPUTS.to_csv(inputs := tmp_path / "inputs.csv", index=False)
    OUTPUTS.to_csv(outputs := tmp_path / "outputs.csv", index=False)
    (observed := tmp_path / "seen.csv").write_text("output,value,sd,survey\nf_0,1,0.1,x\nf0,1,1,x")
    options = ["--inputs", inputs, "--outputs", outputs, "--observations", observed]
    reply = nroy("init", tmp_path / "study", *options, "--levels", "low,high=1")
    for note in ("inputs.csv: ignored the column source", "column survey", "observed: f0"):
        assert note in reply.err
    stated = tomllib.loads((tmp_path / "study" / "study.toml").read_text())
    assert stated["inputs"] == {
        "mass": {"min": 0.25, "max": 4.5, "scale": "log", "default": 1.5, "unit": "kg"},
        "step": {"choices": [0.5, 1.5], "ordered": True, "unit": "kg"},
        "kind": {"choices": [0, 1, 2], "unit": "kg"},
    }
    assert stated["outputs"]["f_1"] == {"curve": "f", "x": 8.45}
    assert stated["levels"] == [{"name": "low"}, {"name": "high", "cost": 1}]
    assert "already holds a study" in refusal(Study(tmp_path / "study"), "init", *options)


@pytest.mark.parametrize(
    ("rows", "levels", "message"),
    [
        ("a,0,1,\nb,2,1,", "", "inputs.csv, row 3, b: min (2) is not below max (1)"),
        ("a,0,1,log", "", 'row 2, a: min is 0, but scale is "log"'),
        ("a,1,2,cubic", "", "row 2, a, scale"),
        ("a,0,one,", "", 'row 2: max is "one"'),
        ("a,0,inf,", "", "finite"),
        ("a,0,1e12,categorical", "", "choices"),
        ("a,0,1,\na,0,2,", "", 'row 3: the name "a" is used twice'),
        ("level,0,1,", "", 'the name "level"'),
        ("", "", "no rows"),
        pytest.param("\n".join(f"x{k},0,1," for k in range(201)), "", "than 200 rows", id="long"),
        ("a,0,1,", "low=0,125,high=1", '"125" is unclear'),
        ("a,0,1,", "high=1,low=0.1", "cheapest first"),
        ("a,0,1,", "low=-1", "greater than 0"),
    ],
)
def test_init_refuses_a_faulty_statement_and_makes_no_folder(tmp_path, rows, levels, message):
    (inputs := tmp_path / "inputs.csv").write_text(f"name,min,max,scale\n{rows}\n")
    reply = nroy("init", tmp_path / "study", "--inputs", inputs, "--levels", levels)
    assert reply.code == 2
    assert message in reply.err
    assert not (tmp_path / "study").exists()


def test_a_range_of_three_numbers_is_not_cut_to_two(tmp_path):
    with pytest.raises(InputError, match="choices"):
        Study.create(tmp_path, {"a": [1, 2, 3]})


def test_init_never_overwrites_observations_that_are_in_the_folder(tmp_path):
    (own := tmp_path / "observations.csv").write_text("# mine\noutput,value,sd\ny,1,0.1\n")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="exists"):
        create(tmp_path)
    create(tmp_path, observations=own)
    assert contents(tmp_path).items() > before.items()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("level,a,y\nlow,1,1", 'bad.csv has no column "b"'),
        ("a,b,y\n1,1,1", 'no column "level"'),
        ("level,a,b,y\nlow,1,1,1\nhihg,1,1,1", 'row 3: level "hihg" is unknown. Did you mean'),
        ("level,a,b,y\nlow,1,oops,1", 'row 2: b is "oops"'),
        ("level,a,b,y\nlow,1,,1", "row 2: b is empty"),
        ("level,a,b,y\nlow,1,1,crashed", 'row 2: y is "crashed"'),
        ("level,a,b,y\nlow,1,1,0", 'row 2: y is 0, but its transform "log"'),
        ("level,a,b,y,y_sd\nlow,1,1,1,-1", "row 2: y_sd is negative"),
        ("level,a,b,why\nlow,1,1,1", "none of the study's outputs"),
        ("level,a,b,y\n", "no runs"),
        pytest.param("level,a,b,y\n" + "low,1,1,1\n" * 200_001 + '"', "200,000 rows", id="long"),
    ],
)
def test_one_faulty_file_of_runs_keeps_all_from_being_stored(tmp_path, content, message):
    study = create(tmp_path / "study", outputs={"y": {"transform": "log"}}, levels=["low", "high"])
    runs(3).assign(level="LOW").to_csv(tmp_path / "good.csv")
    (tmp_path / "bad.csv").write_text(content)
    assert message in refusal(study, "add", tmp_path / "good.csv", tmp_path / "bad.csv")


def test_awkward_names_work_everywhere_and_stay_text(tmp_path):
    a, b, y, level = '=Ω [g/cm³] "dry"', "../$(touch x), b", "<script>{{y}}[/b]", "../low; ls"
    study = create(
        tmp_path / "my study's",
        inputs={a: (0, 1), b: (0, 1)},
        outputs=[y],
        levels={level: 1},
        observations=pd.DataFrame({"output": [y], "value": [1], "sd": [0.02]}),
    )
    body = f"return {{{y!r}: inputs[{a!r}] + inputs[{b!r}] ** 2}}"
    (study.path / "model.py").write_text(f"def simulate(inputs, level, seed): {body}", "utf-8")
    assert f"'{a}" in nroy("design", study, "-n", 12).table
    study.run()
    assert study.add(write(study, "runs", tmp_path)) == study.runs().run.tolist()
    assert y in nroy("wave", study, "-j", 1).err + nroy("status", study).out
    assert not study.check(write(study, "sample", tmp_path, "-n", 5)).ruled_out.any()
    assert json.loads(nroy("status", study, "--json").out)["runs"] == {level: 12}
    assert "<script>" not in study._repr_html_()
    assert {path.name for path in tmp_path.iterdir()} == {"my study's", "runs.xlsx", "sample.xlsx"}


def write(study, command, folder, *options):
    assert nroy(command, study, *options, "-o", folder / f"{command}.xlsx").code == 0
    return folder / f"{command}.xlsx"


@pytest.mark.skipif(not DATA.is_dir(), reason="the public ensembles are absent")
@pytest.mark.parametrize(
    "name", ["camels_smf", "greenland", "jules", "power_spectrum", "wind_farm"]
)
def test_each_public_ensemble_is_stored_value_for_value(tmp_path, name):
    given = pd.read_csv(file := DATA / name / "runs.csv")
    tables = (DATA / name / f"{part}.csv" for part in ("inputs", "outputs"))
    levels = "low,high" if "level" in given else None
    study = Study.create(tmp_path, *tables, levels=levels, quiet=True)
    if name == "greenland":
        assert '"rcp"' in refusal(study, "add", file)
        append(study, '[inputs.rcp]\nchoices = [26, 45, 85]\nrole = "control"\nobserved_at = 45')
    assert study.add(file) == study.add(given)
    stored = study.runs(details=True)[list(given)]
    pd.testing.assert_frame_equal(stored.astype(given.dtypes), given, rtol=1e-12, atol=0)
