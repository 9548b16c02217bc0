"""No answer is written over the only copy of something."""

import shutil

import openpyxl
import pandas as pd
import pytest

from nroy import InputError, Study
from tests.support.studies import contents, create, nroy, refusal, runs


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    study = create(tmp_path_factory.mktemp("original") / "s")
    study.add(runs(12))
    study.wave()
    folder = study.path.parent
    runs(5, seed=1).to_csv(folder / "held.csv", index=False)
    runs(5, seed=1).assign(y_sd=0.1).to_csv(folder / "errors.csv", index=False)
    (folder / "titled.csv").write_text("From the meeting in May\na,b\n0.5,0.5\n")
    (folder / "filled.csv").write_text("run,y\nr0013,0.123\n")
    book = openpyxl.Workbook()
    for row in (["a", "b"], [0.5, 0.5]):
        book.active.append(row)
    book.create_sheet("Notes").append(["Weeks of work"])
    book.save(folder / "book.xlsx")
    return folder


@pytest.fixture
def study(original, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(original, tmp_path, dirs_exist_ok=True))
    return Study.open("s", jobs=1, quiet=True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("sample s -n 2 -o s/observations.csv", "part of a study"),
        ("runs s -o s/study.toml", "part of a study"),
        ("runs s -o s/model.py", "part of a study"),
        ("design s -n 2 -o s/events/000002.json", "part of a study"),
        ("report s -o s/../s/observations.csv", "part of a study"),
        ("amalgamate held.csv --covariance s/observations.csv", "part of a study"),
        ("validate s held.csv -o held.csv", "this command reads"),
        ("predict s titled.csv -o titled.csv", "this command reads"),
        ("predict s errors.csv -o errors.csv", "this command reads"),
        ("predict s book.xlsx -o book.xlsx", "other sheets"),
        ("sample s -n 2 -o book.xlsx", "other sheets"),
        ("design s -n 2 -o filled.csv", "results that the study lacks"),
        ("runs s -o held.csv", "results that the study lacks"),
    ],
)
def test_a_file_that_would_be_lost_is_refused_before_any_work(study, tmp_path, arguments, cause):
    before = contents(tmp_path)
    reply = nroy(*arguments.split())
    assert (reply.code, cause in reply.err) == (2, True), reply.err
    assert contents(tmp_path) == before


def test_a_link_to_a_file_of_the_study_is_that_file(study, tmp_path):
    (tmp_path / "link.csv").symlink_to(study.path / "observations.csv")
    assert "part of a study" in refusal(study, "runs", "-o", "link.csv")
    with pytest.raises(InputError, match="part of a study"):
        study.report(study.path / "study.toml")


def test_an_earlier_answer_is_replaced_and_keeps_its_mode(study, tmp_path):
    for arguments in ("runs s", "predict s held.csv", "design s -n 1", "sample s -n 3") * 2:
        (out := tmp_path / "out.csv").touch()
        out.chmod(0o600)
        assert nroy(*arguments.split(), "-o", out).code == 0
        assert out.stat().st_mode & 0o777 == 0o600
    assert len(pd.read_csv(out)) == 3
    out.chmod(0o400)
    assert "read-only" in refusal(study, "runs", "-o", out)


def test_a_bare_table_of_points_gains_its_answer_in_place(study):
    for _ in range(2):
        assert nroy("predict", study, "held.csv", "-o", "held.csv").code == 0
    assert list(pd.read_csv("held.csv")) == ["a", "b", "y", "y_mean", "y_sd"]


def test_a_private_study_file_stays_private_when_its_format_is_raised(study):
    stated = study.path / "study.toml"
    stated.write_text(stated.read_text().replace("format = 2", "format = 1"))
    stated.chmod(0o600)
    study.undo()
    assert ("format = 2" in stated.read_text(), stated.stat().st_mode & 0o777) == (True, 0o600)


def test_someone_elses_report_is_not_replaced(study, tmp_path):
    for folder in (tmp_path, study.path):
        (folder / "report.html").write_text("<p>My thesis</p>")
    before = contents(tmp_path)
    assert nroy("demo", tmp_path, "--example", "growth").code == nroy("report", study).code == 2
    assert contents(tmp_path) == before


def test_any_damage_to_a_waves_arrays_is_a_message(study):
    file = study.path / "waves/001-1/arrays.npz"
    whole = file.read_bytes()
    directory = whole.index(b"PK\x01\x02")
    for place, byte in [(directory + 8, 1), (directory + 10, 99), (directory + 6, 255), (900, 7)]:
        file.write_bytes(whole[:place] + bytes([byte]) + whole[place + 1 :])
        assert "arrays.npz" in refusal(study, "sample", "-n", 1)
    assert nroy("undo", study).code == 0
