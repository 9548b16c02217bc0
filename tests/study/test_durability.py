"""Kills, Ctrl-C, two commands at once and full disks lose no run and repeat none."""

import errno
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest

from nroy import StateError, Study
from tests.support.simulators import until
from tests.support.studies import BUDGET, calls, create, demanding, nroy, outcome, runs

LEVELS = {"low": 0.25, "high": 1}


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    study = demanding(tmp_path_factory.mktemp("whole"))
    assert len(study.match(BUDGET).waves) >= 2
    return outcome(study)


def test_a_match_killed_at_20_random_moments_ends_as_an_uninterrupted_one(tmp_path, uninterrupted):
    command = [sys.executable, "-m", "tests.support.kills", tmp_path, "20"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    kills = json.loads(done.stdout)
    assert sum(kills.values()) == 20
    for path in kills:
        study = Study.open(path, jobs=1)
        assert outcome(study) == uninterrupted
        assert calls(study) == dict.fromkeys(study.runs().run, 1)


def test_two_matches_at_once_share_the_work_of_one(tmp_path, uninterrupted):
    study = demanding(tmp_path)
    with ThreadPoolExecutor() as threads:
        matches = [threads.submit(Study(tmp_path, 1, quiet=True).match, BUDGET) for _ in range(2)]
    assert [match.result().verdict for match in matches] == [study.status().verdict] * 2
    assert outcome(study) == uninterrupted
    assert calls(study) == dict.fromkeys(study.runs().run, 1)


def test_commands_at_once_each_keep_their_runs(tmp_path):
    study = create(tmp_path)
    with ThreadPoolExecutor(8) as threads:
        designs = [threads.submit(study.design, 3) for _ in range(2)]
        added = list(threads.map(study.add, [runs(5, seed % 4) for seed in range(8)]))
    stored = study.runs().set_index("run")
    assert len(stored) == len(stored.drop_duplicates(["a", "b"])) == 26
    for seed, ids in enumerate(added):
        assert stored.y[ids].tolist() == runs(5, seed % 4).y.tolist()
    for design in (design.result() for design in designs):
        assert stored.a[design.run].tolist() == design.a.tolist()


def test_match_never_exceeds_its_budget_and_goes_on_with_a_larger_one(tmp_path):
    study = demanding(tmp_path, levels=LEVELS)
    study.add(runs(1).assign(level="high", y=None))
    study.withdraw(study.design(1).run)
    study.design(1)
    assert study.match(1).cost == 1.5
    for budget in (6.6, 8):
        status = study.match(budget)
        assert (status.verdict, status.pending) == ("budget", 0)
        assert budget - 1 < status.cost <= budget
    assert study.match(8) == status
    assert set(calls(study).values()) == {1}


def test_a_disk_that_fills_at_any_write_loses_and_corrupts_nothing(tmp_path, monkeypatch):
    def steps(study):
        yield lambda: study.add(runs(8))
        yield lambda: study.status().pending or study.design(2)
        yield study.run
        yield lambda: study.withdraw("r0001")
        yield lambda: study.status().waves or study.wave()

    def filling(allowed):
        writes, sync = count(), os.fsync

        def fsync(descriptor):
            if next(writes) >= allowed:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            sync(descriptor)

        return fsync

    clean, study, refusals = create(tmp_path / "clean"), create(tmp_path / "full"), 0
    for plain, step in zip(steps(clean), steps(study), strict=True):
        plain()
        for allowed in count():
            with monkeypatch.context() as patch:
                patch.setattr(os, "fsync", filling(allowed))
                try:
                    step()
                    break
                except StateError as error:
                    assert "No space left" in str(error)
            assert study.status().stale == []
            refusals += 1
    assert refusals >= 12
    assert outcome(study) == outcome(clean)
    assert set(calls(study).values()) == {1}
    assert not list(study.path.rglob(".draft*"))


def test_ctrl_c_keeps_what_finished_and_leaves_the_rest_pending(tmp_path):
    study = create(tmp_path)
    study.design(3)
    (tmp_path / "hold").touch()
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "from nroy.cli import main; main()"
    )
    command = [sys.executable, "-c", script, "run", tmp_path, "-j", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            until(lambda: calls(study).get("r0001"), 120)
            (tmp_path / "runs" / "r0001" / "go").touch()
            until(lambda: calls(study).get("r0002"), 120)
            assert study.runs().state.tolist() == ["done", "running", "pending"]
        finally:
            process.send_signal(signal.SIGINT)
        message = process.stderr.read()
    assert (process.returncode, "Traceback" in message) == (130, False)
    assert "Stopped" in message
    assert study.runs().state.tolist() == ["done", "pending", "pending"]


def test_an_empty_row_does_not_fail_a_run_that_is_being_made(tmp_path):
    study = create(tmp_path)
    sheet = study.design(1).assign(y=None)
    (tmp_path / "hold").touch()
    with ThreadPoolExecutor() as threads:
        threads.submit(study.run)
        try:
            until(lambda: calls(study), 120)
            study.add(sheet)
        finally:
            (tmp_path / "hold").unlink()
    assert study.runs().state.tolist() == ["done"]


def test_a_run_withdrawn_while_it_waits_its_turn_is_never_made(tmp_path):
    study = create(tmp_path)
    study.design(3)
    (tmp_path / "hold").touch()
    with ThreadPoolExecutor() as threads:
        running = threads.submit(study.run)
        try:
            until(lambda: calls(study), 120)
            assert nroy("withdraw", study, "r0002").code == 0
        finally:
            (tmp_path / "hold").unlink()
    assert (running.result(), calls(study)) == (0, {"r0001": 1, "r0003": 1})


def test_a_run_that_a_table_settles_while_it_is_being_made_is_stopped(tmp_path):
    study = create(tmp_path)
    sheet = study.design(1).assign(y=5.0)
    (tmp_path / "hold").touch()
    with ThreadPoolExecutor() as threads:
        running = threads.submit(study.run)
        try:
            until(lambda: calls(study), 120)
            study.add(sheet)
            assert running.result(timeout=20) == 0
        finally:
            (tmp_path / "hold").unlink()
    assert study.runs().y.tolist() == [5]
