"""Each run is made once on shared disks, whose locks and look-ups cannot be trusted."""

import errno
import fcntl
import json
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from nroy.runners.execute import cancel
from nroy.runners.folders import RunFolder
from nroy.runners.jobs import is_running
from tests.support.simulators import FUNCTION, Scratch, is_alive, until

FAULTY_DISK = Path(__file__).with_name("faulty_disk")


def claimed_elsewhere(folder, number=0, seconds_ago=0):
    claim = folder / ".nroy" / f"claim-{number}"
    claim.parent.mkdir(parents=True, exist_ok=True)
    claim.write_text(json.dumps({"machine": "another", "pid": 2**22}) + "\n")
    os.utime(claim, (time.time() - seconds_ago,) * 2)
    return claim


def test_four_hosts_with_no_locks_and_stale_look_ups_make_each_run_once(tmp_path):
    study = Scratch(tmp_path, ["wait", *["ok"] * 39], **FUNCTION)
    hosts = [study.spawn(FAULTY_DISK, workers=1) for _ in range(4)]
    try:
        until(lambda: all(study.calls()) or study.calls()[0] > 1, 90)
    finally:
        study.release()
        codes = [host.wait() for host in hosts]
    assert study.calls() == [1] * 40
    assert codes == [0] * 4


def test_another_hosts_claim_stands_until_its_lease_lapses(tmp_path):
    study = Scratch(tmp_path, ["ok", "ok"], **FUNCTION)
    for job, age in zip(study.jobs, [500, 700], strict=True):
        claimed_elsewhere(job.folder, seconds_ago=age)
    assert [is_running(job.folder) for job in study.jobs] == [True, False]
    batch = study.execute()
    assert next(batch).run == "r1"
    assert study.calls() == [0, 1]
    claimed_elsewhere(study.jobs[0].folder, seconds_ago=700)
    assert [result.run for result in batch] == ["r0"]


def test_a_holder_renews_its_lease_and_learns_if_it_was_taken_over(tmp_path, monkeypatch):
    monkeypatch.setattr("nroy.runners.claims.LEASE_SECONDS", 0)
    folder = RunFolder(tmp_path)
    folder.records.mkdir()
    with folder.claim() as claim:
        os.utime(folder.records / "claim-0", (0, 0))
        assert claim.renew()
        assert (folder.records / "claim-0").stat().st_mtime > time.time() - 60
        claimed_elsewhere(tmp_path, number=1)
        assert not claim.renew()


def test_a_suspended_worker_keeps_its_run_and_a_killed_one_frees_it_at_once(tmp_path):
    study = Scratch(tmp_path, ["wait"], **FUNCTION)
    folder = study.jobs[0].folder
    with study.spawn() as parent:
        (simulator,) = until(lambda: study.pids(0))
        parent.kill()
    worker = int(subprocess.check_output(["ps", "-o", "ppid=", "-p", str(simulator)]))
    os.kill(worker, signal.SIGSTOP)
    try:
        os.utime(folder / ".nroy" / "claim-0", (0, 0))
        assert is_running(folder)
        os.utime(folder / ".nroy" / "claim-0")
    finally:
        os.kill(worker, signal.SIGKILL)
    until(lambda: not is_alive(worker))
    assert not is_running(folder)


def test_a_disk_with_neither_locks_nor_links_still_has_one_holder(tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    monkeypatch.setattr(os, "link", unsupported)
    folder = RunFolder(tmp_path)
    folder.records.mkdir()
    with folder.claim() as first, folder.claim() as second:
        assert first and not second
    with folder.claim() as third:
        assert third


def test_waiting_for_many_runs_takes_few_look_ups(tmp_path, monkeypatch):
    study = Scratch(tmp_path, ["ok"] * 200, **FUNCTION)
    for job in study.jobs:
        (job.folder / ".nroy").mkdir(parents=True)
        (job.folder / ".nroy" / "submission.json").write_text('{"batch": "b", "index": 0}')
    naps, clock, looks = [], time.monotonic, []

    def nap(seconds):
        naps.append(seconds)
        if sum(naps) > 600:
            raise RuntimeError("ten minutes have passed")

    monkeypatch.setattr("nroy.runners.dispatch.settle_dead_jobs", lambda *_: looks.append("queue"))
    monkeypatch.setattr("nroy.runners.dispatch.read_record", lambda _: looks.append("run"))
    monkeypatch.setattr(time, "monotonic", lambda: clock() + sum(naps))
    monkeypatch.setattr(time, "sleep", nap)
    with pytest.raises(RuntimeError, match="ten minutes"):
        study.run()
    assert 10 < looks.count("run") / 200 < 30
    assert 10 < looks.count("queue") < 30


def test_a_run_of_0_1_0_that_is_under_way_is_waited_for(tmp_path):
    study = Scratch(tmp_path, ["ok", "ok"], **FUNCTION)
    (records := study.jobs[0].folder / ".nroy").mkdir(parents=True)
    with (records / "lock").open("ab") as lock, ThreadPoolExecutor() as threads:
        fcntl.flock(lock, fcntl.LOCK_EX)
        batch = threads.submit(study.run)
        until(lambda: study.pids(1))
        assert is_running(study.jobs[0].folder)
        cancel(study.jobs[0].folder)
    assert [result.run for result in batch.result()] == ["r1"]
