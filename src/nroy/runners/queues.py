"""The scheduler for a batch queue's Dask workers, and their job scripts, from dask-jobqueue.

Each job is one worker, which makes one run at a time.
"""

import math
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from nroy.errors import InputError
from nroy.problem.simulator import Executor, Resources
from nroy.runners import slurm
from nroy.runners.requests import RESOURCE_OPTIONS, thread_exports

_MERGED = ("job_script_prologue", "job_directives_skip", "worker_extra_args")
_OWN = ("security", "log_directory")
_FIXED = {"processes": 1, "n_workers": 0}
_KIBIBYTES = {"K": 1, "M": 2**10, "G": 2**20, "T": 2**30}


class Queue:
    """A scheduler with no workers yet, and the script of a job that would be one."""

    def __init__(self, kind: str, cluster: Any, logs: Path, tls: Sequence[str]) -> None:
        self.kind, self.cluster, self._logs, self._tls = kind, cluster, logs, tls

    def log(self, worker: str) -> Path:
        return self._logs / f"{worker}.log"

    def script(self, worker: str) -> str:
        options, scheduler = dict(self.cluster.new_spec["options"]), self.cluster.scheduler
        # dask-jobqueue quotes no path, so it is given none but in lines that are quoted here.
        options["security"] = None
        options["worker_extra_args"] = [*options["worker_extra_args"], shlex.join(self._tls)]
        if self.kind != "slurm":  # PBS keeps a job's output on its node until the job ends.
            redirect = f"exec >>{shlex.quote(str(self.log(worker)))} 2>&1"
            options["job_script_prologue"] = [redirect, *options["job_script_prologue"]]
        address = scheduler.contact_address or scheduler.address
        return str(self.cluster.job_cls(address, name=worker, **options).job_script())


@contextmanager
def open_queue(executor: Executor, resources: Resources, study: Path) -> Iterator[Queue]:
    """The scheduler takes only those who hold its one-off key, unless `security` is false."""
    import dask_jobqueue

    from nroy.runners.private import PrivateScheduler, credentials

    options = cluster_options(executor, resources)
    logs = study / executor.options.get("log_directory", "queue")
    logs.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        tls: list[str] = []
        if executor.options.get("security", True):
            options["security"], tls = stack.enter_context(credentials(logs))
        stated = options["scheduler_options"]
        if not stated.get("dashboard", "dashboard_address" in stated):
            options["scheduler_cls"] = PrivateScheduler
            options["scheduler_options"] = {**stated, "dashboard": False}
        new = getattr(dask_jobqueue, f"{executor.kind.upper()}Cluster")
        yield Queue(executor.kind, stack.enter_context(new(**options)), logs, tls)


def cluster_options(executor: Executor, resources: Resources) -> dict[str, Any]:
    """The arguments of SLURMCluster, PBSCluster or SGECluster, with the user's `options`."""
    stated = executor.options
    _refuse_conflicts(stated)
    particular = {"slurm": _slurm, "pbs": _pbs, "sge": _sge}[executor.kind](resources)
    cpus = resources.cpus
    if executor.kind == "sge" and cpus:
        cpus = min(cpus, _slots(resources))
    threads = thread_exports(cpus) or [
        'export OMP_NUM_THREADS="${OMP_NUM_THREADS:-${SLURM_CPUS_PER_TASK:-1}}"'
    ]
    options = {
        "cores": 1,
        "processes": 1,
        "memory": "0B",  # To Dask, no limit. The queue's limit is among the directives.
        "nanny": False,  # It would hold the simulator to one thread.
        "python": f"exec {shlex.quote(sys.executable)}",  # No shell between it and the queue.
        "job_name": "nroy",
        "job_script_prologue": [*threads, *executor.setup],
        "worker_extra_args": [
            "--no-dashboard",
            "--worker-class=nroy.runners.private.PrivateWorker",
        ],
        "scheduler_options": {},
        **particular,
    }
    for name, value in stated.items():
        if name in _MERGED:
            options[name] = [*options[name], *([value] if isinstance(value, str) else value)]
        elif name not in RESOURCE_OPTIONS and name not in _OWN:
            options[name] = value
    return options


def _refuse_conflicts(options: dict[str, Any]) -> None:
    for name, value in _FIXED.items():
        if options.get(name, value) != value:
            raise InputError(
                f"study.toml: the option {name} under [executor] cannot be used, since each job "
                "is one worker. Remove it, and set the number of jobs as workers."
            )
    protocols = [
        one.get("protocol", "tls") for one in (options, options.get("scheduler_options", {}))
    ]
    if options.get("security", True) and not all(one.startswith("tls") for one in protocols):
        raise InputError(
            "study.toml: the option protocol under [executor] would let anyone use the scheduler. "
            "Remove it or, on a network that you trust, add security = false."
        )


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
    common = _common(resources, "walltime=", ["-V", "-j oe", "-o /dev/null"])
    if own := [line for line in resources.directives if re.search(r"\b(select|nodes)=", line)]:
        if resources.nodes or resources.tasks or resources.cpus or resources.memory:
            raise InputError(
                f'study.toml: "{own[0]}" would take the place of nodes, tasks, cpus and memory. '
                "Keep either, under [executor] and in each level."
            )
        common["job_directives_skip"].append("select=")
    return {"resource_spec": chunk, "account": resources.account, **common}


def _sge(resources: Resources) -> dict[str, Any]:
    """`memory` is for each node, but h_vmem is for each slot."""
    per_slot = None
    if resources.memory:
        per_slot = resources.memory.removesuffix("B")
        if (slots := _slots(resources)) > 1:
            total = int(per_slot[:-1]) * _KIBIBYTES[per_slot[-1]] * (resources.nodes or 1)
            per_slot = f"{math.ceil(total / slots / _KIBIBYTES['M'])}M"
    return {
        "resource_spec": per_slot and f"h_vmem={per_slot}",
        "project": resources.account,
        **_common(resources, "h_rt=", ["-V", "-S /bin/bash", "-o /dev/null"]),
    }


def _slots(resources: Resources) -> int:
    """Parallel environments are named by each site, so slots are asked for in `directives`."""
    stated = re.findall(r"(?:^| )-pe +\S+ +(\d+)", " ".join(resources.directives))
    return max(1, int(stated[-1])) if stated else 1


def _common(resources: Resources, time_directive: str, ours: list[str]) -> dict[str, Any]:
    return {
        "queue": resources.partition,
        "walltime": resources.time and _hours_minutes_seconds(resources.time),
        "job_directives_skip": [] if resources.time else [time_directive],
        "job_extra_directives": [*ours, *resources.directives],
    }


def _hours_minutes_seconds(time: str) -> str:
    """From Slurm's forms: M, M:S, H:M:S, D-H, D-H:M and D-H:M:S."""
    days, _, clock = time.rpartition("-")
    parts = [int(part) for part in clock.split(":")]
    if not days and len(parts) < 3:
        parts.insert(0, 0)
    hours, minutes, seconds = [*parts, 0, 0][:3]
    return f"{24 * int(days or 0) + hours + minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
