"""Slurm's own commands. Jobs are known by name, which can be recorded before they exist."""

import os
import subprocess
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from nroy.errors import InputError, NroyError, StateError
from nroy.problem.simulator import Resources

_ENDED = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED"),
    *("NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"),
}


@dataclass(frozen=True)
class Task:
    """One element of a job array."""

    id: str
    state: str

    @property
    def is_live(self) -> bool:
        """Whether it may yet make its run."""
        return self.state not in _ENDED


def directives(resources: Resources) -> list[str]:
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


def tasks(names: Collection[str]) -> dict[tuple[str, int], Task]:
    """What the queue remembers of the arrays called `names`, by name and index."""
    listed = _call(
        ["squeue", "--noheader", "--all", "--array", "--states=all", "--format=%j %K %i %T"],
        f"--name={','.join(names)}",
        remedy="Nothing was resubmitted. Try again where and when the queue answers.",
    )
    found = {}
    for name, index, task, state in (line.split() for line in listed.splitlines()):
        if index.isdecimal():
            found[name, int(index)] = Task(task, state)
    return found


def submit(script: Path, name: str, size: int, at_once: int | None, locks: Sequence[int]) -> None:
    """Submit an array. sbatch inherits `locks`, so they hold until it ends, whatever befalls us."""
    array = f"0-{size - 1}" + (f"%{at_once}" if at_once else "")
    _call(
        ["sbatch", f"--job-name={name}", f"--array={array}", "--output=%a/slurm.log"],
        script.name,
        remedy="Check the resources in study.toml, and the job script.",
        error=InputError,
        folder=script.parent,
        locks=locks,
    )


def cancel(task: Task) -> None:
    """Take one task out of the queue, or stop it."""
    _call(["scancel"], task.id, remedy=f"Cancel the job {task.id} by hand.")


def _call(
    command: list[str],
    argument: str,
    *,
    remedy: str,
    error: type[NroyError] = StateError,
    folder: Path | None = None,
    locks: Sequence[int] = (),
) -> str:
    # A user's default filters could hide a live job, which would then be taken for dead.
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("SQUEUE_", "SCANCEL_"))
    }
    try:
        done = subprocess.run(
            [*command, argument],
            cwd=folder,
            env=environment,
            pass_fds=locks,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
    except FileNotFoundError:
        raise error(f"{command[0]} is not installed here. Use a login node.") from None
    if done.returncode:
        raise error(f"{command[0]} failed: {done.stderr.strip().rstrip('.')}. {remedy}")
    return done.stdout
