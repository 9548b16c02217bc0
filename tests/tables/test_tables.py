"""Users' tables read the same however they were saved, or are refused with the cause."""

import subprocess
import sys
import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import pytest

from nroy.errors import InputError
from nroy.tables import read_table, write_table
from nroy.tables.reading import MAX_BYTES

NAMES = ["level", "débit", "y"]
CLEAN = "level,débit,y\nlow,1.5,-2000\nhigh,0.25,3\n"
SAVED = {
    "clean": CLEAN.encode(),
    "semicolons": "level;débit;y\nlow;1,5;-2000\nhigh;0,25;3\n".encode(),
    "quoted decimal commas": 'level,débit,y\nlow,"1,5",-2000\nhigh,"0,25",3\n'.encode(),
    "tabs": CLEAN.replace(",", "\t").encode(),
    "aligned": "# y by débit\n# level  débit y\n low  1.5 -2000\n# ok\n high 0.25  3 ".encode(),
    "numpy header": f"# {CLEAN}".encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "title": f"level débit y for March\nby,me\n\n{CLEAN}".encode(),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n").encode(),
    "empty columns": CLEAN.replace("\n", ",,\n").encode(),
    "index": ",level,débit,y\n0,low,1.5,-2000\n7,high,0.25,3\n".encode(),
    "index twice": ",Unnamed: 0,level,débit,y\n0,0,low,1.5,-2000\n1,1,high,0.25,3\n".encode(),
    "case and spaces": CLEAN.replace("level,débit,y", "Level , DÉBIT,Y ").encode(),
    "decomposed": unicodedata.normalize("NFD", CLEAN).encode(),
    "fortran": CLEAN.replace("-2000", "-2.0D+03").encode(),
    "unicode minus": CLEAN.replace("-", "\u2212").encode(),
    "thousands": CLEAN.replace("-2000", '"-2,000.0"').encode(),
}


@pytest.fixture
def read(tmp_path):
    def read(content, names=("x", "y")):
        path = tmp_path / "runs.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, names)

    return read


def assert_clean(table):
    assert table.columns == tuple(NAMES)
    assert table.text("level") == ["low", "high"]
    assert table.numbers("débit").tolist() == [1.5, 0.25]
    assert table.numbers("y").tolist() == [-2000, 3]


@pytest.mark.parametrize("form", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(read, form):
    assert_clean(read(SAVED[form], NAMES))


def test_a_workbook_is_read_from_the_sheet_and_row_that_hold_the_names(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes", "y"])
    sheet = book.create_sheet()
    for row in (
        ["Runs"],
        [],
        [None, *NAMES],
        [None, "low", 1.5, -2e3],
        [],
        [None, "high", 0.25, 3],
    ):
        sheet.append(row)
    book.save(tmp_path / "runs.xlsx")
    table = read_table(tmp_path / "runs.xlsx", NAMES)
    assert_clean(table)
    assert table.place(1) == "runs.xlsx, row 6"


@pytest.mark.parametrize(
    ("content", "values"),
    [("x\n1.5\n2\n", [1.5, 2]), ("x\n1,5\n2\n", [1.5, 2]), ("Some x\nx\n1\n", [1]), ("x\n", [])],
)
def test_a_single_column_is_a_table(read, content, values):
    assert read(content).numbers("x").tolist() == values


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y\n1,2\n3\n4,5\n", "row 3 has 1 cells"),
        ("x,y\n1,5,2,5\n", "row 2 has 4 cells.*decimal points"),
        ("x y\n1 2\n3\n", "row 3 has 1 cells"),
        ('x,y\n1,"2\n3,4\n', "row 2.*quotation marks"),
        ('Title\n\nx,y\n1,"a\nb"\n\nabc,3\n', 'runs.csv, row 7: x is "abc"'),
        ("x,y\n,2\n", "row 2: x is empty"),
        ("x,y\ninf,2\n", "finite"),
        ('x,y\n"1,234",2\n', "decimals or thousands"),
        ("x\ty\n1,234\t2\n", "decimals or thousands"),
        ("x;y\n1.234;2,5\n", "decimals or thousands"),
        ("x;y\n1,234;2.5\n", "decimals or thousands"),
        ("x,y,x\n1,2,3\n", 'columns 1 and 3 are both "x"'),
        ("xx;yy\n1,5;2,5\n", 'no column "x". Did you mean "xx"'),
        ("", "is empty"),
        ("\n\n", "no header"),
        (bytes(range(256)), "not readable text"),
        (b"PK\x03\x04 cut short", "not a readable Excel"),
        (b"PAR1 cut short PAR1", "not readable Parquet"),
    ],
)
def test_a_faulty_file_is_refused_with_its_place_and_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content).numbers("x")


def test_missing_values_are_allowed_only_on_request_and_text_never(read):
    table = read("x,y\n,1\nNA,1\n#N/A,1\nnull,1\nNaN,1\n-inf,failed\n")
    np.testing.assert_array_equal(table.numbers("x", missing=True), [np.nan] * 5 + [-np.inf])
    assert table.text("x")[:2] == ["", "NA"]
    with pytest.raises(InputError, match='row 7: y is "failed"'):
        table.numbers("y", missing=True)


def test_an_exact_name_wins_over_another_letter_case(read):
    assert read("H,h\n1,2\n", ["h"]).columns == ("H", "h")
    assert read("H,h\n1,2\n", ["h", "H"]).numbers("h") == [2]
    with pytest.raises(InputError, match="could be"):
        read("AB\n1\n", ["ab", "Ab"])


def test_the_row_labels_of_a_matrix_are_kept(read):
    matrix = pd.DataFrame(np.eye(2), index=["x", "y"], columns=["x", "y"])
    for table in (read(matrix.to_csv()), read_table(matrix, ["x", "y"])):
        assert table.text(table.columns[0]) == ["x", "y"]


def test_extra_columns_are_echoed_with_every_digit(read):
    frame = read("x,id,seed,note\n1.5,007,9007199254740993,NA\n2,008,1,ok\n").frame()
    assert frame.iloc[0].tolist() == [1.5, "007", 9007199254740993, "NA"]


def test_a_dataframe_keeps_its_index_and_is_not_shared():
    given = pd.DataFrame({"X": [26.0, np.nan]}, index=pd.Index(["r1", "r2"], name="run"))
    table = read_table(given, ["x", "run"], "the points")
    pd.testing.assert_frame_equal(table.frame(), given)
    given.iloc[0, 0] = 0
    assert (table.text("x"), table.text("run")) == (["26", ""], ["r1", "r2"])
    assert table.place(1) == "the points, row r2"


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_what_is_written_is_read_back_exactly(tmp_path, suffix):
    rng = np.random.default_rng(1)
    values = np.append(
        rng.normal(size=198) * 10.0 ** rng.integers(-300, 300, 198), [np.nan, np.inf]
    )
    notes = ["=1+1", "'=x", "@a", "-b", "-1", 'a,"b"\nc', "<script>", "NA"] * 25
    frame = pd.DataFrame({"x": values, "=note": notes, "ok": [True, False] * 100})
    write_table(frame, tmp_path / f"out{suffix}")
    table = read_table(tmp_path / f"out{suffix}", ["x", "=note"])
    np.testing.assert_array_equal(table.numbers("x", missing=True), values)
    assert table.text("=note") == notes
    assert table.text("ok")[:2] == ["true", "false"]
    assert len(list(tmp_path.iterdir())) == 1


def test_text_is_never_written_as_a_formula(tmp_path, capsys):
    frame = pd.DataFrame({"=a": ["=1+1"], "b": [-1.5]})
    write_table(frame)
    assert capsys.readouterr().out == "'=a,b\n'=1+1,-1.5\n"
    write_table(frame, tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [cell.data_type for row in sheet for cell in row] == ["s", "s", "s", "n"]


def test_an_absent_or_oversized_file_is_refused(tmp_path):
    path = tmp_path / "big.csv"
    with pytest.raises(InputError, match="Check the path"):
        read_table(path, [])
    with path.open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(InputError, match="500 MB"):
        read_table(path, [])


def test_reading_tables_loads_no_numerical_library():
    code = "import sys, nroy.tables; assert not {'scipy', 'numba', 'matplotlib'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
