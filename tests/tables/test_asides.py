"""Text in any language, rows that are not data, ambiguous numbers, workbooks and R's tables."""

import re
import zipfile

import openpyxl
import pytest

from nroy import Study
from tests.support.studies import append, create, edit, nroy, refusal, runs

CLEAN = [[0.1, 0.2, 1.5], [0.3, 0.6, 2.5]]


@pytest.fixture
def study(tmp_path):
    return create(tmp_path / "study")


def file(study, text, name="runs.csv"):
    (path := study.path.parent / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return path


def stored(study):
    return study.runs()[["a", "b", "y"]].to_numpy().tolist()


def workbook(study, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.active = len(sheets) - 1
    book.save(path := study.path.parent / "runs.xlsx")
    return path


@pytest.mark.parametrize("name", ["\u03c38", "Ω", "Δt", "µ", "débit", "温度"])
def test_utf_8_is_read_as_utf_8(tmp_path, name):
    (tmp_path / "inputs.csv").write_text(f"name,min,max\n{name},0.1,0.5\n", "utf-8")
    study = Study.create(tmp_path / "study", tmp_path / "inputs.csv", quiet=True)
    assert list(study.runs())[3:] == [name]
    (study.path / "study.toml").write_text(
        f'format = 1\n[inputs]\n"{name}" = {{min = 0, max = 1}}', "utf-8"
    )
    assert list(study.runs())[3:] == [name]


def test_a_comment_in_greek_leaves_a_wave_fresh(tmp_path):
    inputs = '[inputs]\n"\u03c38" = {min = 0, max = 1}\nb = {min = 0, max = 1}\n'
    (tmp_path / "study.toml").write_text(f"format = 1\n{inputs}[outputs]\ny = {{}}\n", "utf-8")
    study = Study.open(tmp_path, jobs=1, quiet=True)
    study.add(runs(12).rename(columns={"a": study.runs().columns[3]}))
    study.wave()
    append(study, "# Ω")
    assert study.status().stale == []


SAME = {
    "a comment": "run,a,b,y\nx0,0.1,0.2,1.5\n# x2,0.3,0.4,5000\nx1,0.3,0.6,2.5",
    "a comment of numbers": "a,b,y\n0.1,0.2,1.5\n#0.3,0.4,5000\n0.3,0.6,2.5",
    "comment with commas": "a,b,y\n0.1,0.2,1.5\n# one, two, three, four\n0.3,0.6,2.5",
    "ids with hashes": "run,a,b,y\n#1,0.1,0.2,1.5\n#2,0.3,0.6,2.5",
    "total": "run,a,b,y\nx0,0.1,0.2,1.5\nx1,0.3,0.6,2.5\nTotal,0.4,0.8,4",
    "total among the inputs": "a,b,y\n0.1,0.2,1.5\n0.3,0.6,2.5\nTOTAL:,,4",
    "statistics": "id,a,b,y\nx0,0.1,0.2,1.5\nx1,0.3,0.6,2.5\nMean,0.2,0.4,2\nMax,0.3,0.6,2.5",
    "a run called mean": "run,a,b,y\nx0,0.1,0.2,1.5\nmean,0.3,0.6,2.5",
    "a category called total": "kind,a,b,y\ntotal,0.1,0.2,1.5\ntotal,0.3,0.6,2.5",
    "units": "a,b,y\nm,kg/s,K\n0.1,0.2,1.5\n0.3,0.6,2.5",
    "units in brackets": "run,a,b,y\n,[-],[1],(m3/s)\nx0,0.1,0.2,1.5\nx1,0.3,0.6,2.5",
    "units beside a label": "run,a,b,y\nid,1,1e10 Msun,°C\nx0,0.1,0.2,1.5\nx1,0.3,0.6,2.5",
    "R": '"a" "b" "y"\n"1" 0.1 0.2 1.5\n"2" 0.3 0.6 2.5\n',
    "R with named rows": '"a","b","y"\n"one",0.1,0.2,1.5\n"two",0.3,0.6,2.5\n',
    "R unquoted": "a\tb\ty\n1\t0.1\t0.2\t1.5\n2\t0.3\t0.6\t2.5\n",
    "JSON": '[{"a": 0.1, "b": 0.2, "y": 1.5}, {"a": 0.3, "b": 0.6, "y": 2.5}]',
}


@pytest.mark.parametrize("form", SAME)
def test_only_the_rows_of_data_are_stored(study, form):
    reply = nroy("add", study, file(study, SAME[form]))
    assert (reply.code, stored(study)) == (0, CLEAN), reply.err
    assert ("skipped as" in reply.err) == form.startswith(("a comment", "total", "stat", "units"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("run,a,b,y\nx0,0.1,0.2,1\n#x2,0.3,0.4,5000", 'row 3 starts with "#x2"'),
        ("run,a,b,y\nx0,0.1,0.2,1\nTotal,0.3,0.4,5000", 'row 3 is labelled "total"'),
        ("a,b,y\n0.1,0.2,crashed\n0.3,0.4,1", 'row 2: y is "crashed"'),
        ("a,b,y\nfailed,failed,failed\n0.3,0.4,1", 'row 2: a is "failed"'),
        ('"run","a","b","y"\n"x1",0,1,2,5', "row 2 has 5 cells"),
        ("a\tb\ty\n0.5\t1\t2\n0,25\t1\t1.234", "decimals or thousands"),
        ("a,b,y\n1,2,3,5\n2,4,6,5", "row 2 has 4 cells"),
        ("a\tb\ty\tgrid\n0\t1\t1,234\t64,64", "decimals or thousands"),
        ("a\tb\ty\tgrid\n0.5\t0.25\t1,234\t64,64", "decimals or thousands"),
        ("a\tb\ty\tnote\n0\t1\t1.234\t0,5", "decimals or thousands"),
        ("a;b;y\n0.5;0,25;1,234", "decimals or thousands"),
    ],
)
def test_what_could_be_read_in_two_ways_is_refused_by_row(study, text, message):
    assert message in refusal(study, "add", file(study, text))


def test_decimal_marks_are_judged_by_the_columns_that_are_used(study):
    study.add(file(study, "a\tb\ty\tgrid\n0.5\t1\t1.234\t64,64"))
    study.add(file(study, "a\tb\ty\tversion\n0,25\t1\t1,234\t1.5"))
    assert stored(study) == [[0.5, 1, 1.234], [0.25, 1, 1.234]]


@pytest.mark.parametrize(
    ("row", "names"), [("# c,0,1", ["a", "b"]), ("#c,0,1", None), ("Total,1,3", None)]
)
def test_a_comment_or_a_total_among_the_inputs_is_no_input(tmp_path, row, names):
    (inputs := tmp_path / "inputs.csv").write_text(f"name,min,max\na,0,1\nb,1,2\n{row}\n")
    reply = nroy("init", tmp_path / "study", "--inputs", inputs)
    assert "row 4" in reply.err
    assert (reply.code == 0 and list(Study(tmp_path / "study").runs())[3:]) == (names or False)


def test_a_first_input_that_is_all_words_is_no_row_of_units(tmp_path):
    rows = ["kind,,,p|q,p,log", "a,0,1,,0.5,", "b,0,1,,,", "c,0,1,,,", "d,,,r|s,,"]
    (inputs := tmp_path / "inputs.csv").write_text(
        "\n".join(["name,min,max,choices,default,scale", *rows])
    )
    assert list(Study.create(tmp_path / "study", inputs, quiet=True).runs())[3:] == [
        "kind",
        *"abcd",
    ]


def test_a_label_that_starts_with_a_hash_survives_being_written(study, tmp_path):
    study.add(runs(12))
    points = file(study, "label,a,b\n'#7,0.1,0.2\nx,0.3,0.4")
    assert nroy("predict", study, points, "-o", tmp_path / "out.csv").code == 0
    assert study.predict(tmp_path / "out.csv").label.tolist() == ["#7", "x"]


def test_an_empty_cell_that_takes_its_default_is_said(study):
    edit(study, "max = 1}", "max = 1, default = 0.5}")
    table = file(study, "a,b,y\n0.1,0.2,1\n,0.4,2\nNA,0.6,3")
    said = "row 3 has no value for a, which is taken as its default, 0.5"
    assert said in nroy("add", study, table).err
    assert study.runs().a.tolist() == [0.1, 0.5, 0.5]
    study.add(runs(10))
    assert said in nroy("predict", study, table).err


def test_held_out_runs_are_read_as_stored_ones_are(study):
    edit(study, "max = 1}", "max = 1, default = 0.5}")
    study.add(runs(12))
    held = "a,b,y,state\n,0.5,0.75,done\n0.2,0.5,0.45,done\n0.1,0.1,9e9,failed\n0,0,oops,failed"
    reply = nroy("validate", study, file(study, held))
    assert "row 2 has no value for a" in reply.err
    assert reply.table.equals(nroy("validate", study, file(study, held.rsplit("\n", 2)[0])).table)


def test_a_choice_may_hold_a_comma(tmp_path):
    study = create(tmp_path / "study", inputs={"a": (0, 1), "grid": {"choices": ["64,64", "8,8"]}})
    study.add(file(study, "a;grid;y\n0,5;64,64;1"))
    assert study.runs().iloc[0, 3:].tolist() == [0.5, "64,64", 1]


def test_two_columns_under_a_header_are_a_table_and_not_names_with_values(tmp_path):
    study = create(tmp_path / "study", inputs={"a": (0, 1)}, outputs=None, observations=None)
    study.add(file(study, "a,2020\n0.8,80\n0.9,3"))
    assert study.runs().a.tolist() == [0.8, 0.9]


def test_a_survey_that_is_spelt_in_two_ways_is_not_two_surveys(tmp_path):
    (surveys := tmp_path / "f.csv").write_text("survey,x,value,sd\nGAMA,1,1,1\nGama,2,1,1\n")
    assert 'row 3: the survey "Gama" is elsewhere spelt "GAMA"' in nroy("amalgamate", surveys).err


def test_a_level_is_known_by_its_number_however_that_is_written(tmp_path):
    study = create(tmp_path / "study", levels=["64", "128"])
    study.add(file(study, "level,a,b,y\n64.0,0.1,0.2,1\n1.28e2,0.3,0.4,2"))
    assert study.runs().level.tolist() == ["64", "128"]


def test_a_workbook_is_read_from_its_visible_sheet_without_its_asides(study):
    rows = [["a", "b", "y"], ["m", "s", "K"], CLEAN[0], ["# later"], CLEAN[1], ["Sum", None, 4]]
    study.add(workbook(study, hidden=[["a", "b", "y"], [0.9, 0.9, 99]], shown=rows))
    assert stored(study) == CLEAN


def test_two_sheets_of_runs_are_named(study):
    book = workbook(study, May=[["a", "b", "y"], CLEAN[0]], June=[["y", "b", "a"], CLEAN[1]])
    assert '"May" and "June"' in refusal(study, "add", book)


@pytest.mark.parametrize("kept", [b"", b"<v>0</v>", b"<v>1.5</v>"])
def test_a_formula_counts_only_once_it_has_been_worked_out(study, kept):
    book = workbook(study, runs=[["a", "b", "y"], [0.1, 0.2, "=A2*15"], CLEAN[1]])
    with zipfile.ZipFile(book) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(book, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, re.sub(rb"</f><v\s*(/>|></v>)", b"</f>" + kept, content))
    if kept == b"<v>1.5</v>":
        study.add(book)
        assert stored(study) == CLEAN
    else:
        assert "row 2: y is a formula with no stored value" in refusal(study, "add", book)


ONE_RUN = {
    "out.csv": "a,b,y\n{},{},{}\n",
    "pairs.csv": "name,value\na,{}\nb,{}\ny,{}\n",
    "out.txt": "# results\na = {}\nb = {}\ny = {}  # K\n",
    "out.dat": "a  {}\nb  {}\ny  {}\n",
    "out.json": '{{"inputs": {{"a": {}, "b": {}}}, "outputs": {{"y": {}}}}}',
}


@pytest.mark.parametrize("name", ONE_RUN)
def test_a_file_for_each_run_is_read_singly_or_by_its_folder(study, name):
    files = [
        file(study, ONE_RUN[name].format(*row), f"all/{k}/{name}") for k, row in enumerate(CLEAN)
    ]
    file(study, "Starting the solver, at last.\nDone\n", "all/0/log.txt")
    assert study.add(study.path.parent / "all") == study.add(*files) == ["r0001", "r0002"]
    assert stored(study) == CLEAN
    assert study.runs(details=True).file.tolist() == [f"0/{name}", f"1/{name}"]


def test_a_file_of_outputs_alone_settles_the_run_that_it_is_named_for(study):
    design = study.design(2)
    study.add(file(study, '{"y": 2}', "r0002/outputs.json"), file(study, "y\n1\n", "r0001.csv"))
    assert study.runs().y.tolist() == [1, 2]
    assert study.runs().a.equals(design.a)


def test_an_error_in_one_of_many_files_names_its_folder(study):
    good, bad = (file(study, f"a,b,y\n0,0,{y}", f"{y}/out.csv") for y in ("1", "oops"))
    assert "oops/out.csv, row 2" in refusal(study, "add", good, bad)
