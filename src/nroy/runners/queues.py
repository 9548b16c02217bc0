"""Dask workers from a batch queue. Each job is one worker, which makes one run at a time."""

import math
import shlex
import sys
from pathlib import Path
from typing import Any

from nroy.problem.simulator import Executor, Resources
from nroy.runners import slurm


def open_queue(executor: Executor, resources: Resources, study: Path) -> Any:
    """A dask-jobqueue cluster with no jobs yet."""
    import dask_jobqueue
    from distributed.core import Status

    cluster = getattr(dask_jobqueue, f"{executor.kind.upper()}Cluster")

    # Dask asserts on closing that its jobs say they are closed, which dask-jobqueue's never do.
    async def close(job: Any) -> None:
        await cluster.job_cls.close(job)
        job.status = Status.closed

    job_class = type(cluster.job_cls.__name__, (cluster.job_cls,), {"close": close})
    return cluster(job_cls=job_class, **cluster_options(executor, resources, study))


def submit_missing_jobs(cluster: Any, planned: int | None = None) -> None:
    """Submit the jobs that are planned but absent, such as those that reached their time limit."""

    async def settled() -> None:
        if planned:
            cluster.scale(planned)  # On the cluster's own loop, so that a refusal is raised here.
        await cluster

    cluster.sync(settled)


def cluster_options(executor: Executor, resources: Resources, study: Path) -> dict[str, Any]:
    """The arguments of SLURMCluster, PBSCluster or SGECluster. The user's `options` come last."""
    particular = {"slurm": _slurm, "pbs": _pbs, "sge": _sge}[executor.kind](resources)
    options = {
        "cores": 1,
        "processes": 1,
        "memory": "0B",  # To Dask, no limit. The queue's limit is among the directives.
        "python": f"exec {shlex.quote(sys.executable)}",  # No shell between it and the queue.
        "job_name": "nroy",
        "job_script_prologue": list(executor.setup),
        "log_directory": str(study / "queue"),
        **particular,
        **executor.options,
    }
    no_dashboard = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    return {**options, "scheduler_options": no_dashboard | options.get("scheduler_options", {})}


def _slurm(resources: Resources) -> dict[str, Any]:
    return {
        "job_mem": "0",  # Never written, but dask-jobqueue cannot derive it from "no limit".
        "job_directives_skip": ["#SBATCH -n ", "--cpus-per-task=", "--mem=", "#SBATCH -t "],
        "job_extra_directives": slurm.directives(resources),
    }


def _pbs(resources: Resources) -> dict[str, Any]:
    nodes = resources.nodes or 1
    tasks = math.ceil((resources.tasks or nodes) / nodes)
    chunk = f"select={nodes}:ncpus={tasks * (resources.cpus or 1)}:mpiprocs={tasks}"
    if resources.memory:
        chunk += f":mem={resources.memory.removesuffix('B').lower()}b"
    return {
        "resource_spec": chunk,
        "account": resources.account,
        **_common(resources, time_directive="walltime="),
    }


def _sge(resources: Resources) -> dict[str, Any]:
    """Parallel environments are named by each site, so slots are asked for in `directives`."""
    return {
        "resource_spec": resources.memory and f"h_vmem={resources.memory.removesuffix('B')}",
        "project": resources.account,
        **_common(resources, time_directive="h_rt="),
    }


def _common(resources: Resources, time_directive: str) -> dict[str, Any]:
    return {
        "queue": resources.partition,
        "walltime": resources.time and _hours_minutes_seconds(resources.time),
        "job_directives_skip": [] if resources.time else [time_directive],
        "job_extra_directives": list(resources.directives),
    }


def _hours_minutes_seconds(time: str) -> str:
    """From Slurm's forms: M, M:S, H:M:S, D-H, D-H:M and D-H:M:S."""
    days, _, clock = time.rpartition("-")
    parts = [int(part) for part in clock.split(":")]
    if not days and len(parts) < 3:
        parts.insert(0, 0)
    hours, minutes, seconds = [*parts, 0, 0][:3]
    return f"{24 * int(days or 0) + hours + minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
