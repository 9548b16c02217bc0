"""A whole match gives the same study wherever its runs, fits and sweeps are made."""

import os

import pytest

from tests.support.simulators import until
from tests.support.studies import BUDGET, calls, demanding, outcome


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    study = demanding(tmp_path_factory.mktemp("local"))
    study.match(BUDGET)
    return outcome(study)


def test_a_match_on_dask_with_its_analysis_equals_a_local_one(tmp_path, local):
    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **loopback) as cluster:
        executor = {"kind": "dask", "address": cluster.scheduler_address, "analysis": True}
        study = demanding(tmp_path, executor=executor)
        study.match(BUDGET)
        assert {"carry_out", "apply"} <= cluster.scheduler.task_prefixes.keys()
    assert set(study.runs(details=True).executor) == {"dask"}
    assert outcome(study) == local
    assert calls(study) == dict.fromkeys(study.runs().run, 1)


@pytest.mark.skipif(
    "SLURM_CONF" not in os.environ, reason="SLURM_CONF is unset; `.ci/slurm make test` starts Slurm"
)
def test_a_detached_match_advanced_step_by_step_equals_a_local_one(tmp_path, local):
    study = demanding(tmp_path, executor={"kind": "slurm"})
    (tmp_path / "hold").touch()
    first = study.match(BUDGET, detach=True)
    assert first.running == first.pending == study.run(detach=True) > 0
    assert study.match(BUDGET, detach=True) == first
    assert len(list((tmp_path / "queue").iterdir())) == 1
    (tmp_path / "hold").unlink()
    while study.status().pending:
        until(lambda: not study.status().running, 300)
        assert "Collect" in study.status().next
        study.match(BUDGET, detach=True)
    assert study.runs(details=True).slurm_job.notna().all()
    assert outcome(study) == local
    assert calls(study) == dict.fromkeys(study.runs().run, 1)
