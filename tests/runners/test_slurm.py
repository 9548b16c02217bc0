"""Runs on a real Slurm, which `.ci/slurm` starts."""

import json
import os
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest

from nroy.errors import InputError, StateError
from nroy.problem.simulator import Resources
from nroy.runners.execute import cancel
from nroy.runners.jobs import is_running
from tests.runners.test_claims import FAULTY_DISK
from tests.support.simulators import COMMAND, FUNCTION, LOOPBACK, Scratch, install, is_alive, until

pytestmark = pytest.mark.skipif(
    "SLURM_CONF" not in os.environ, reason="SLURM_CONF is unset; `.ci/slurm make test` starts Slurm"
)
SLURM = {"kind": "slurm"}
ONE_WORKER = {**SLURM, "workers": 1, "wait": 30, "options": LOOPBACK}


def queued(study, field="%i"):
    """A field of each live job that was submitted for the study."""
    names = ",".join(path.name for path in (study.path / "queue").iterdir())
    command = ["squeue", "--noheader", "--array", f"--name={names}", f"--format={field}"]
    return subprocess.check_output(command, text=True).split()


def spy(tmp_path, monkeypatch, command, first=""):
    """Count the calls of a Slurm command, and run the shell line `first` before each."""
    calls = tmp_path / f"{command}.calls"
    calls.touch()
    script = f'echo >>"{calls}"\n{first}\nexec {shutil.which(command)} "$@"'
    install(tmp_path / "bin", monkeypatch, **{command: script})
    return lambda: len(calls.read_text())


def held(*directives, **resources):
    """An executor whose jobs stay in the queue."""
    return {**SLURM, "resources": {"directives": ["--hold", *directives], **resources}}


@pytest.fixture(autouse=True)
def no_jobs_left(tmp_path):
    yield
    if names := ",".join(path.name for path in tmp_path.glob("queue/nroy-*")):
        for job in subprocess.check_output(["squeue", "-h", "-n", names, "-o", "%F"]).split():
            subprocess.run(["scancel", job], check=True)


def test_detached_runs_are_submitted_once_and_collected_later(tmp_path):
    (path := tmp_path / "my study's").mkdir()
    study = Scratch(path, ["wait", "wait", "raise"], SLURM, **FUNCTION)
    study.jobs[0] = replace(study.jobs[0], resources=Resources(time="7"))
    assert study.run(detach=True) == []
    assert all(is_running(job.folder) for job in study.jobs)
    assert "7:00" in queued(study, "%l")
    study.run(detach=True)
    assert len(list((path / "queue").iterdir())) == 2
    study.release()
    results = study.run()
    assert [result.outputs.get("y") for result in results] == [0, 2, None]
    assert all("slurm_job" in result.provenance for result in results)
    assert study.calls() == [1, 1, 1]


def test_a_dead_job_is_retried_and_then_failed(tmp_path):
    study = Scratch(tmp_path, ["wait"], SLURM, retries=1, **COMMAND)
    for attempt in (1, 2):
        assert study.run(detach=True) == []
        until(lambda attempt=attempt: study.calls() == [attempt])
        subprocess.run(["scancel", *queued(study)], check=True)
        until(lambda: not queued(study))
    (result,) = study.run(detach=True)
    assert "CANCELLED" in result.error
    assert result.error.endswith("slurm.log")


def test_cancelling_a_run_ends_its_job_alone(tmp_path):
    study = Scratch(tmp_path, ["wait", "wait"], {**SLURM, "workers": 1}, **COMMAND)
    study.run(detach=True)
    until(lambda: study.pids(0))
    cancel(study.jobs[1].folder)
    assert queued(study, "%K") == ["0"]
    cancel(study.jobs[0].folder)
    until(lambda: not queued(study) and not is_alive(*study.pids(0)))
    assert not any(is_running(job.folder) for job in study.jobs)


def test_a_refused_or_broken_job_script_fails_no_run(tmp_path):
    refused = {**SLURM, "resources": {"partition": "absent"}}
    with pytest.raises(InputError, match="partition"):
        Scratch(tmp_path, ["ok"], refused, **COMMAND).run(detach=True)
    study = Scratch(tmp_path, ["ok"], SLURM, **COMMAND)
    assert not is_running(study.jobs[0].folder)
    script = tmp_path / "job.sbatch"
    script.write_text(script.read_text().replace("exec ", "no_such_module\nexec "))
    study.run(detach=True)
    until(lambda: not queued(study))
    with pytest.raises(StateError, match="no_such_module"):
        study.run(detach=True)
    assert Scratch(tmp_path, ["ok"], **COMMAND).run()[0].error is None


def test_short_runs_share_the_queues_jobs_through_dask(tmp_path):
    pytest.importorskip("dask_jobqueue")
    study = Scratch(tmp_path, ["ok"] * 6, ONE_WORKER, **FUNCTION)
    study.jobs[5] = replace(study.jobs[5], level="high", resources=Resources(time="5"))
    results = study.run()
    assert [result.outputs["y"] for result in results] == [0, 2, 4, 6, 8, 10]
    assert len({result.provenance["slurm_job"] for result in results}) == 2
    refused = {**ONE_WORKER, "resources": {"partition": "absent"}}
    with pytest.raises(StateError, match="partition"):
        Scratch(tmp_path, ["ok"] * 7, refused, **FUNCTION).run()


def test_a_worker_whose_job_ends_is_replaced_and_its_run_does_not_fail(tmp_path):
    pytest.importorskip("dask_jobqueue")
    study = Scratch(tmp_path, ["ok", "wait"], ONE_WORKER, **COMMAND)
    with closing(study.execute()) as batch, ThreadPoolExecutor() as threads:
        job = next(batch).provenance["slurm_job"]
        second = threads.submit(next, batch)
        try:
            until(lambda: study.pids(1))
            subprocess.run(["scancel", job], check=True)
            until(lambda: study.calls() == [1, 2])
        finally:
            study.release()
        assert second.result().error is None
        assert second.result().provenance["slurm_job"] != job


def test_at_a_submit_limit_what_fits_is_submitted_and_the_rest_later(tmp_path, monkeypatch, caplog):
    submissions = spy(tmp_path, monkeypatch, "sbatch")
    study = Scratch(tmp_path, ["ok"] * 7, held("--qos=few"), **COMMAND)
    assert study.run(detach=True) == []
    assert [is_running(job.folder) for job in study.jobs] == [True] * 5 + [False] * 2
    assert len(queued(study)) == 5
    assert submissions() <= 6
    assert "2 runs must wait" in caplog.text
    for job in study.jobs[:2]:
        cancel(job.folder)
    del study.jobs[:2]
    study.run(detach=True)
    assert all(is_running(job.folder) for job in study.jobs)
    assert len(queued(study)) == 5


def test_dask_workers_at_a_submit_limit_share_the_runs_and_seldom_ask_for_more(
    tmp_path, monkeypatch
):
    pytest.importorskip("dask_jobqueue")
    others = Scratch(tmp_path, ["ok"] * 4, held("--qos=few"), **COMMAND)
    others.run(detach=True)
    submissions = spy(tmp_path, monkeypatch, "sbatch")
    (path := tmp_path / "100% my study").mkdir()
    options = {**LOOPBACK, "job_extra_directives": ["--qos=few"]}
    executor = {**ONE_WORKER, "workers": 20, "options": options, "resources": {"cpus": 2}}
    study, began = Scratch(path, ["ok"] * 20, executor, **FUNCTION), time.monotonic()
    results = study.run()
    assert submissions() <= 2 + (time.monotonic() - began) / 5
    assert [result.error for result in results] == [None] * 20
    assert len({result.provenance["slurm_job"] for result in results}) == 1
    assert study.environment(0)["OMP_NUM_THREADS"] == "2"


def test_a_job_that_dies_before_its_worker_connects_is_reported(tmp_path):
    pytest.importorskip("dask_jobqueue")
    (path := tmp_path / "100% my study").mkdir()
    executor = {**ONE_WORKER, "setup": ["no_such_module || exit 1"]}
    with pytest.raises(StateError, match=r"(?s)before its worker connected.*no_such_module"):
        Scratch(path, ["ok"], executor, **FUNCTION).run()


def test_preempted_runs_are_made_again_whether_requeued_or_cancelled(tmp_path):
    study = Scratch(tmp_path, ["wait"] * 2, SLURM, command=["srun", *COMMAND["command"]])
    for index, partition in enumerate(["requeued", "cancelled"]):
        study.jobs[index] = replace(study.jobs[index], resources=Resources(partition=partition))
    study.run(detach=True)
    until(lambda: study.calls() == [1, 1])
    urgent = ["--partition=urgent", "--cpus-per-task=2", "--output=/dev/null", "--wrap=true"]
    subprocess.run(["sbatch", *urgent], check=True)
    until(lambda: not is_alive(*study.pids(0)) and not is_alive(*study.pids(1)), 90)
    study.release()
    until(lambda: "cancelled" not in queued(study, "%P"), 90)
    study.run(detach=True)
    results = study.run()
    assert [result.error for result in results] == [None, None]
    assert study.calls() == [2, 2]
    assert len(list((tmp_path / "queue").iterdir())) == 3


def test_a_run_whose_step_is_stopped_is_left_for_its_job_to_be_requeued(tmp_path):
    study = Scratch(tmp_path, ["wait"], SLURM, command=["srun", *COMMAND["command"]])
    study.run(detach=True)
    until(lambda: study.pids(0))
    subprocess.run(["scancel", "--signal=TERM", *queued(study)], check=True)
    until(lambda: not queued(study))
    assert is_running(study.jobs[0].folder)
    (result,) = study.run(detach=True)
    assert result.error.endswith("before the run finished. See runs/r0/slurm.log")
    assert "status 143" in (study.jobs[0].folder / "slurm.log").read_text()


@pytest.mark.parametrize("named_by", ["directive", "variable", "0.1.0"])
def test_jobs_on_another_cluster_are_found_and_cancelled_there(tmp_path, monkeypatch, named_by):
    for command in ("squeue", "scancel"):  # Their own cluster has no jobs.
        spy(tmp_path, monkeypatch, command, '[[ "$*" == *--clusters=local* ]] || exit 0')
    if named_by == "variable":
        monkeypatch.setenv("SBATCH_CLUSTERS", "local")
    study = Scratch(tmp_path, ["ok"], held(*["-M local"] * (named_by != "variable")), **COMMAND)
    study.run(detach=True)
    monkeypatch.delenv("SBATCH_CLUSTERS", raising=False)
    if named_by == "0.1.0":
        record = study.jobs[0].folder / ".nroy" / "submission.json"
        record.write_text(
            json.dumps({"batch": json.loads(record.read_text())["batch"], "index": 0})
        )
    study.run(detach=True)
    assert len(list((tmp_path / "queue").iterdir())) == 1
    cancel(study.jobs[0].folder)
    monkeypatch.undo()
    assert not queued(study)


def test_jobs_that_are_hidden_from_a_colleague_are_not_submitted_again(tmp_path, monkeypatch):
    study = Scratch(tmp_path, ["ok"], held(), **COMMAND)
    study.run(detach=True)
    nobody = f'exec setpriv --reuid=65534 {shutil.which("squeue")} "$@"'
    with monkeypatch.context() as colleague:
        spy(tmp_path, colleague, "squeue", nobody)
        colleague.setattr(os, "getuid", lambda: 65534)
        assert not queued(study)
        study.run(detach=True)
    assert len(queued(study)) == 1


def test_hosts_with_no_locks_and_stale_look_ups_submit_each_run_once(tmp_path):
    study = Scratch(tmp_path, ["ok"] * 30, held(), **COMMAND)
    hosts = [study.spawn(FAULTY_DISK, detach=True) for _ in range(3)]
    assert [host.wait() for host in hosts] == [0] * 3
    assert len(queued(study)) == 30


def test_a_silent_queue_ends_no_wait_and_has_nothing_resubmitted(tmp_path, monkeypatch, caplog):
    study = Scratch(tmp_path, ["wait"], SLURM, **COMMAND)
    study.run(detach=True)
    with monkeypatch.context() as patch, ThreadPoolExecutor() as threads:
        asked = spy(tmp_path, patch, "squeue", "echo Socket timed out on send/recv >&2; exit 1")
        try:
            assert study.run(detach=True) == []
            batch = threads.submit(study.run)
            until(lambda: asked() >= 3 or batch.done())
        finally:
            study.release()
    assert batch.result()[0].error is None
    assert len(list((tmp_path / "queue").iterdir())) == 1
    assert "timed out" in caplog.text


def test_jobs_whose_sbatch_timed_out_are_kept_if_the_queue_took_them(tmp_path, monkeypatch):
    study = Scratch(tmp_path, ["ok"], held(), **COMMAND)
    lost_reply = f'{shutil.which("sbatch")} "$@"; echo Socket timed out >&2; exit 1'
    with monkeypatch.context() as patch, pytest.raises(StateError, match="none twice"):
        spy(tmp_path, patch, "sbatch", lost_reply)
        study.run(detach=True)
    study.run(detach=True)
    assert len(queued(study)) == 1


def test_study_toml_wins_over_sbatch_variables_which_fill_its_gaps(tmp_path, monkeypatch):
    variables = {"TIMELIMIT": "9", "PARTITION": "urgent", "MEM_PER_CPU": "7", "QOS": "few"}
    for name, value in variables.items():
        monkeypatch.setenv(f"SBATCH_{name}", value)
    executor = held(partition="main", memory="100M") | {"options": {"walltime": "00:07:00"}}
    study = Scratch(tmp_path, ["ok"], executor, **COMMAND)
    study.run(detach=True)
    assert queued(study, "%l %P %m %q") == ["7:00", "main", "100M", "few"]
