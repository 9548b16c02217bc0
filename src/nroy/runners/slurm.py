"""Slurm's own commands. Jobs are known by name, which can be recorded before they exist."""

import os
import re
import shlex
import shutil
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from nroy.errors import InputError, StateError
from nroy.runners import queue_commands

if TYPE_CHECKING:
    from nroy.problem.simulator import Resources

_ENDED = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED"),
    *("NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"),
}
_SECONDS_BEFORE_A_KILL = 20  # Slurm waits 30 s, by default, between SIGTERM and SIGKILL.


@dataclass(frozen=True)
class Task:
    """A job, or one element of a job array. With no `cluster`, it is on this one."""

    name: str
    index: str
    id: str
    state: str
    cluster: str | None = None

    @property
    def is_live(self) -> bool:
        """Whether it may yet make its run."""
        return self.state not in _ENDED


def directives(resources: "Resources") -> list[str]:
    """The options of sbatch that ask for `resources`."""
    options = {
        "nodes": resources.nodes,
        "ntasks": resources.tasks,
        "cpus-per-task": resources.cpus,
        "mem": resources.memory and resources.memory.removesuffix("B"),
        "time": resources.time,
        "partition": resources.partition,
        "account": resources.account,
    }
    stated = [f"--{name}={value}" for name, value in options.items() if value]
    return [*stated, *resources.directives]


def stated_options(script: str) -> list[str]:
    """The arguments in a script's #SBATCH lines, which end at its first command."""
    head = takewhile(lambda line: line.strip()[:1] in ("", "#"), script.splitlines())
    options = []
    for line in (line for line in head if line.startswith("#SBATCH")):
        try:
            options += shlex.split(line.removeprefix("#SBATCH"), comments=True)
        except ValueError as error:
            raise InputError(f"The job script's line {line}: {error}. Correct it.") from None
    return options


def stated_clusters(script: str) -> str | None:
    """The clusters to which the script, or else the environment, sends a job."""
    stated = re.findall(r"(?:^| )(?:--clusters?[= ]|-M ?)(\S+)", " ".join(stated_options(script)))
    default = os.environ.get("SBATCH_CLUSTERS") or os.environ.get("SLURM_CLUSTERS")
    return stated[-1] if stated else default


def submit(
    script: Path, options: Sequence[str], folder: Path | None = None, locks: Sequence[int] = ()
) -> tuple[str | None, str | None]:
    """The new job's id and its cluster, so far as sbatch names them.

    SBATCH_* variables override a script's directives, and the command line overrides both. So the
    directives are given there too.
    """
    stated = stated_options(script.read_text(encoding="utf-8"))
    command = ["sbatch", *stated, *options, "--parsable", str(script)]
    printed = queue_commands.submit(command, folder, locks)
    found = re.search(r"^(?:Submitted batch job )?(\d+)(?:;(\S+))?$", printed, re.MULTILINE)
    return (found[1], found[2]) if found else (None, None)


def tasks(names: Collection[str], clusters: str | None = None) -> list[Task]:
    """What the queue remembers of the jobs called `names`, so far as this user may see."""
    command = ["squeue", "--all", "--array", "--states=all", "--format=%j %K %i %T"]
    listed = queue_commands.ask([*command, *_on(clusters), f"--name={','.join(names)}"])
    found, cluster = [], clusters
    for line in listed.splitlines():
        if line.startswith("CLUSTER: "):
            cluster = line.split()[1]
        elif len(words := line.rsplit(maxsplit=3)) == 4 and words[0] in names:
            name, index, task, state = words
            found.append(Task(name, index, task, state, cluster))
    return found


def cancel(ids: Sequence[str], cluster: str | None) -> None:
    """Take jobs out of the queue, or stop them."""
    queue_commands.ask(["scancel", *_on(cluster), *ids])


def setting(name: str) -> str | None:
    """A value from the configuration of the cluster that this machine belongs to."""
    scontrol = shutil.which("scontrol")
    return _settings(scontrol, os.environ.get("SLURM_CONF")).get(name) if scontrol else None


@cache
def _settings(scontrol: str, _configuration: str | None) -> dict[str, str]:
    listed = queue_commands.ask([scontrol, "show", "config"])
    return dict(re.findall(r"^(\w+) *= *(.*?) *$", listed, re.MULTILINE))


def is_being_preempted() -> bool:
    """Whether this process belongs to a job that Slurm has chosen to preempt."""
    if not (job := os.environ.get("SLURM_JOB_ID")):
        return False
    try:
        command = ["scontrol", "--oneliner", "show", "job", job]
        listed = queue_commands.ask(command, _SECONDS_BEFORE_A_KILL)
    except StateError:
        return False
    # One element of an array has the id of the whole, for which every element is listed.
    own = next((line for line in listed.splitlines() if line.startswith(f"JobId={job} ")), "")
    stated = dict(re.findall(r"\b(JobState|StartTime|PreemptTime)=(\S+)", own))
    since = stated.get("PreemptTime", "None")  # An earlier one may be from before a requeue.
    start = stated.get("StartTime", "")  # It is a word, once the job has been requeued.
    chosen = since != "None" and not (start[:1].isdigit() and since < start)
    return chosen or stated.get("JobState") == "PREEMPTED"


def _on(clusters: str | None) -> list[str]:
    return [f"--clusters={clusters}"] if clusters else []
