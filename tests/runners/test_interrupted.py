"""No run is lost or made twice, whatever happens to the processes around it."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from nroy.errors import StateError
from nroy.runners.execute import cancel
from nroy.runners.jobs import is_running
from tests.support.simulators import COMMAND, FUNCTION, Scratch, is_alive, until


def test_a_run_outlives_a_killed_parent_and_is_not_repeated(tmp_path):
    study = Scratch(tmp_path, ["ok", "wait", "wait", "ok"], **FUNCTION)
    with study.spawn() as parent:
        until(lambda: study.calls() == [1, 1, 1, 0])
        parent.kill()
    assert [is_running(job.folder) for job in study.jobs] == [False, True, True, False]
    resumed = study.execute()
    assert [next(resumed).run, next(resumed).run] == ["r0", "r3"]
    study.release()
    assert [result.error for result in resumed] == [None, None]
    assert study.calls() == [1] * 4
    until(lambda: not is_alive(*study.pids(1)))


def test_kills_at_any_moment_lose_and_repeat_nothing(tmp_path):
    study = Scratch(tmp_path, ["ok"] * 150, **FUNCTION)
    for reached in (0, 10, 45, 90):
        with study.spawn() as parent:
            until((study.jobs[reached].folder / ("calls" if reached else "")).exists)
            parent.kill()
    assert [result.outputs["y"] for result in study.run()] == list(range(0, 300, 2))
    assert study.calls() == [1] * 150


def test_two_batches_at_once_make_each_run_once(tmp_path):
    study = Scratch(tmp_path, ["ok"] * 60, **FUNCTION)
    with ThreadPoolExecutor() as threads:
        first, second = threads.map(lambda _: study.run(), range(2))
    assert first == second
    assert len(first) == 60
    assert study.calls() == [1] * 60


@pytest.mark.parametrize("kind", [FUNCTION, COMMAND], ids=["function", "command"])
def test_ctrl_c_stops_the_children_and_fails_no_run(tmp_path, kind):
    study = Scratch(tmp_path, ["ok", "hang", "wait"], **kind)
    with study.spawn() as parent:
        (child,) = until(lambda: study.pids(2) and study.pids(1, "child"))
        parent.send_signal(signal.SIGINT)
    assert not any(is_running(job.folder) for job in study.jobs)
    until(lambda: not is_alive(child))
    study.release()
    assert [result.error for result in study.run()] == [None] * 3
    assert study.calls() == [1, 2, 2]


def test_a_killed_worker_takes_its_simulator_along_and_is_replaced(tmp_path):
    study = Scratch(tmp_path, ["hang"], **COMMAND)
    with ThreadPoolExecutor() as threads:
        batch = threads.submit(study.run)
        try:
            (child,) = until(lambda: study.pids(0, "child"))
            worker = subprocess.check_output(["ps", "-o", "ppid=", "-p", str(study.pids(0)[0])])
            os.kill(int(worker), signal.SIGKILL)
            until(lambda: not is_alive(child))
        finally:
            study.release()
    assert batch.result()[0].error is None


def test_a_cancelled_run_is_stopped_or_never_started(tmp_path):
    study = Scratch(tmp_path, ["hang", "ok", "ok"], **FUNCTION)
    with ThreadPoolExecutor() as threads:
        batch = threads.submit(study.run, workers=1)
        until(lambda: study.pids(0))
        cancel(study.jobs[1].folder)
        cancel(study.jobs[0].folder)
    assert [result.run for result in batch.result()] == ["r2"]
    assert study.calls() == [1, 0, 1]


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="there is no /dev/full")
@pytest.mark.parametrize("writer", ["simulator", "nroy"])
def test_a_full_disk_leaves_the_run_pending(tmp_path, writer):
    study = Scratch(tmp_path, ["full" if writer == "simulator" else "ok"], **COMMAND)
    inputs = study.jobs[0].folder / "inputs.json"
    if writer == "nroy":
        inputs.parent.mkdir(parents=True)
        inputs.symlink_to("/dev/full")
    with pytest.raises(StateError, match="No space left"):
        study.run()
    inputs.unlink()
    assert Scratch(tmp_path, ["ok"], **COMMAND).run()[0].error is None
