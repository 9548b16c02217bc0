"""Runs and maps on a real Dask cluster on loopback."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count, islice

import numpy as np
import pytest

from nroy.errors import StateError
from nroy.problem.simulator import Executor
from nroy.runners.clusters import cluster_map
from nroy.runners.jobs import is_running
from tests.support.simulators import FUNCTION, Scratch, is_alive, until

distributed = pytest.importorskip("distributed")
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def executor(client):
    client.wait_for_workers(2)
    return {"kind": "dask", "address": client.scheduler.address}


def test_a_worker_killed_in_mid_batch_loses_nothing(tmp_path, client, executor):
    study = Scratch(tmp_path, ["wait", "wait", "segfault", *["ok"] * 5], executor, **FUNCTION)
    victim = min(client.run(os.getpid).values())
    with ThreadPoolExecutor() as threads:
        batch = threads.submit(study.run)
        try:
            until(lambda: study.pids(0) and study.pids(1))
            os.kill(victim, signal.SIGKILL)
            until(lambda: not is_alive(victim))
        finally:
            study.release()
    assert [result.outputs.get("y") for result in batch.result()] == [0, 2, None, 6, 8, 10, 12, 14]
    assert study.calls() == [1] * 8


def test_leaving_a_batch_stops_its_runs_on_the_cluster(tmp_path, executor):
    study = Scratch(tmp_path, ["hang", "ok"], executor, **FUNCTION)
    batch = study.execute()
    assert next(batch).run == "r1"
    (child,) = until(lambda: study.pids(0, "child"))
    batch.close()
    until(lambda: not is_alive(child) and not is_running(study.jobs[0].folder))


def test_the_map_is_ordered_lazy_and_passes_errors_on(tmp_path, executor):
    squares = partial(np.take, np.arange(2_000_000) ** 2)
    with cluster_map(Executor(**executor), tmp_path) as parallel:
        assert list(islice(parallel(squares, count()), 30)) == [i * i for i in range(30)]
        assert list(parallel(len, [(len, "ab"), "abc"])) == [2, 3]
        with pytest.raises(IndexError):
            list(parallel(squares, [10**7]))


def test_a_cluster_without_workers_is_reported(tmp_path):
    with distributed.LocalCluster(n_workers=0, **LOOPBACK) as empty:
        executor = {"kind": "dask", "address": empty.scheduler_address, "wait": 0.3}
        with pytest.raises(StateError, match="no worker"):
            Scratch(tmp_path, ["ok"], executor, **FUNCTION).run()


@pytest.mark.parametrize("victims", ["os.getppid()", "os.getppid(), dask"], ids=["told", "lost"])
def test_a_run_that_outlasts_its_workers_is_started_four_times_and_no_more(tmp_path, victims):
    (tmp_path / "model.py").write_text(
        "import os, psutil, time\n"
        "def simulate(inputs, *_):\n"
        "    print(os.getpid(), file=open('calls', 'a'), flush=True)\n"
        "    dask = psutil.Process(os.getppid()).ppid()\n"
        f"    for pid, signal in reversed(list(zip([{victims}], [15, 9]))): os.kill(pid, signal)\n"
        "    time.sleep(60)\n"
    )
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **LOOPBACK) as cluster:
        executor = {"kind": "dask", "address": cluster.scheduler_address}
        study = Scratch(tmp_path, ["ok"], executor, **FUNCTION)
        with pytest.raises(StateError, match=r"r0 was cut off 4 times.*pending. Raise time"):
            study.run()
    assert study.calls() == [4]
