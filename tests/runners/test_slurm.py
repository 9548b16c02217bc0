"""Runs on a real Slurm, which `.ci/slurm` starts."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest

from nroy.errors import InputError, StateError
from nroy.problem.simulator import Resources
from nroy.runners.execute import cancel
from nroy.runners.jobs import is_running
from tests.support.simulators import COMMAND, FUNCTION, Scratch, is_alive, until

pytestmark = pytest.mark.skipif(
    "SLURM_CONF" not in os.environ, reason="SLURM_CONF is unset; `.ci/slurm make test` starts Slurm"
)
SLURM = {"kind": "slurm"}
LOOPBACK = {
    "scheduler_options": {"host": "127.0.0.1"},
    "worker_extra_args": ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"],
}
ONE_WORKER = {**SLURM, "workers": 1, "wait": 30, "options": LOOPBACK}


def queued(study, field="%i"):
    """A field of each live job that was submitted for the study."""
    names = ",".join(path.name for path in (study.path / "queue").iterdir())
    command = ["squeue", "--noheader", "--array", f"--name={names}", f"--format={field}"]
    return subprocess.check_output(command, text=True).split()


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
    from dask import config

    study = Scratch(tmp_path, ["ok", "wait"], ONE_WORKER, **COMMAND)
    quickly = config.set({"distributed.deploy.lost-worker-timeout": "0.1s"})
    with quickly, closing(study.execute()) as batch, ThreadPoolExecutor() as threads:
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
