"""Dask workers from a queue: their scripts, and a stand-in for qsub that runs them here."""

import re
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from nroy.errors import InputError, StateError
from nroy.problem.simulator import Executor
from nroy.runners.clusters import cluster_map
from tests.support.simulators import FUNCTION, LOOPBACK, Scratch, install, is_alive, until

distributed = pytest.importorskip("distributed")
pytest.importorskip("dask_jobqueue")

# A job's id is its process id. As on a real queue, only -V passes the environment on.
QSUB = """
grep -qE '^#(PBS|\\$) -V' "$1" || clean="env -i"
cp "$1" "$QUEUE/script"
$clean bash -c "$(<"$1")" </dev/null &>/dev/null &
echo $! >>"$QUEUE/jobs"
grep -q '^#PBS' "$QUEUE/script" && echo $!.server || echo "Your job $! has been submitted"
"""
QSTAT = """
for job in $(<"$QUEUE/jobs"); do
    ps -o stat= -p $job | grep -qv Z && echo "$job.server nroy user 0 R workq"
done; true
"""
QDEL = 'kill "$@"'


@pytest.fixture
def queue(tmp_path, monkeypatch):
    monkeypatch.setenv("QUEUE", str(tmp_path))
    install(tmp_path / "bin", monkeypatch, qsub=QSUB, qstat=QSTAT, qdel=QDEL)
    return lambda: [int(job) for job in (tmp_path / "jobs").read_text().split()]


def on(kind, **stated):
    options = {**LOOPBACK, **stated.pop("options", {})}
    return {"kind": kind, "workers": 1, "wait": 30, "options": options, **stated}


def ports(pid=None):
    sockets = psutil.Process(pid).net_connections()
    return {one.laddr.port for one in sockets if one.status == psutil.CONN_LISTEN}


def test_a_default_scheduler_refuses_strangers_and_serves_no_http(tmp_path, queue, monkeypatch):
    monkeypatch.setenv("FROM_LOGIN", "kept")
    (path := tmp_path / "my study").mkdir()
    study = Scratch(path, ["ok", "ok"], on("pbs", resources={"cpus": 16}), **FUNCTION)
    before = ports()
    with closing(study.execute()) as batch:
        assert next(batch).error is None
        (address,) = re.findall(r"://(127\.0\.0\.1:(\d+))", (tmp_path / "script").read_text())
        strangers = {"tcp": None, "tls": distributed.Security.temporary()}
        for scheme, security in strangers.items():
            with pytest.raises((OSError, distributed.comm.core.FatalCommClosedError)):
                distributed.Client(f"{scheme}://{address[0]}", security=security, timeout=1)
        assert ports() - before == {int(address[1])}
        assert len(ports(*queue())) == 1
        (key,) = path.glob("queue/.credentials-*/key")
        assert stat.S_IMODE(key.stat().st_mode) == 0o600
        assert next(batch).error is None
    assert not key.exists()
    assert study.environment(0) == {"OMP_NUM_THREADS": "16", "FROM_LOGIN": "kept"}
    until(lambda: not is_alive(*queue()))


def test_a_bad_node_is_reported_while_the_others_work_and_are_then_let_go(
    tmp_path, queue, monkeypatch, caplog
):
    monkeypatch.setattr("nroy.runners.fleet._IDLE_SECONDS", 0)
    monkeypatch.setattr("nroy.runners.fleet._RETRY_SECONDS", (0, 0))
    setup = [f"mkdir {tmp_path}/first 2>/dev/null && echo no such module && exit 1"]
    study = Scratch(tmp_path, ["wait", "wait"], on("sge", workers=2, setup=setup), **FUNCTION)
    with ThreadPoolExecutor() as threads:
        batch = threads.submit(study.run)
        try:
            until(lambda: study.calls() == [1, 1] or batch.done(), 60)
            (study.jobs[0].folder / "go").touch()
            until(lambda: sum(map(is_alive, queue())) == 1)
        finally:
            study.release()
    assert [result.error for result in batch.result()] == [None, None]
    assert study.calls() == [1, 1]
    assert re.search(r"(?s)before its worker connected.*no such module", caplog.text)


def test_analysis_runs_on_a_queue_and_security_may_be_turned_off(tmp_path, queue):
    with cluster_map(Executor(**on("sge", options={"security": False})), tmp_path) as parallel:
        assert list(parallel(abs, [-1, -2, 3])) == [1, 2, 3]
    assert "tcp://127.0.0.1" in (tmp_path / "script").read_text()


def script(tmp_path, monkeypatch, kind, **stated):
    """What the queue is given, and refuses."""
    keep = f'cp "${{@: -1}}" {tmp_path}/script; echo refused >&2; exit 1'
    install(tmp_path / "bin", monkeypatch, qsub=keep, sbatch=keep)
    with pytest.raises(StateError, match="refused"):
        Scratch(tmp_path, ["ok"], on(kind, **stated), **FUNCTION).run()
    return (tmp_path / "script").read_text()


@pytest.mark.parametrize(
    ("kind", "lines"),
    [
        ("pbs", ["select=2:ncpus=4:mpiprocs=4:mem=8gb", "walltime=36:00:00", "#PBS -q long"]),
        ("sge", ["h_vmem=8G", "h_rt=36:00:00", "#$ -q long", "#$ -V", "#$ -S /bin/bash"]),
        ("slurm", ["--nodes=2", "--ntasks=8", "--mem=8G", "--time=1-12", "--partition=long"]),
    ],
)
def test_resources_and_options_both_reach_each_queues_script(tmp_path, monkeypatch, kind, lines):
    resources = {"nodes": 2, "tasks": 8, "memory": "8GB", "time": "1-12", "partition": "long"}
    options = {"job_extra_directives": ["--qos=long"], "job_script_prologue": ["ulimit -s 99"]}
    stated = {"resources": resources, "options": options, "setup": ["module load mpi"]}
    written = script(tmp_path, monkeypatch, kind, **stated)
    for line in [*lines, "--qos=long", "module load mpi", "ulimit -s 99"]:
        assert line in written


def test_options_that_state_resources_are_honoured(tmp_path, monkeypatch):
    options = {"walltime": "48:00:00", "job_mem": "16GB", "job_cpu": 4}
    written = script(tmp_path, monkeypatch, "slurm", options=options)
    for line in ["--time=48:00:00", "--mem=16G", "--cpus-per-task=4", "OMP_NUM_THREADS=4"]:
        assert line in written


def test_a_nodes_memory_is_shared_among_its_sge_slots(tmp_path, monkeypatch):
    resources = {"nodes": 2, "memory": "16G", "directives": ["-pe mpi 32"]}
    assert "h_vmem=1024M" in script(tmp_path, monkeypatch, "sge", resources=resources)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"walltime": "10:00"}, "time as 5, and as 10:00"),
        ({"job_cpu": "many"}, "job_cpu.*State it as cpus"),
        ({"processes": 4}, "each job is one worker"),
        ({"protocol": "tcp://"}, "security = false"),
        ({"resource_spec": "select=4"}, "would take the place"),
    ],
)
def test_options_that_cannot_be_honoured_are_refused(tmp_path, queue, options, message):
    executor = on("pbs", options=options, resources={"time": "5", "memory": "1G"})
    with pytest.raises(InputError, match=message):
        Scratch(tmp_path, ["ok"], executor, **FUNCTION).run()
