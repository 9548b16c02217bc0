"""Calls a queue's commands, and tells a refusal from a queue that is full or does not answer."""

import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from nroy.errors import InputError, StateError

_PATIENCE_SECONDS = 180.0  # sbatch itself tries for two minutes while a queue is full.
# A user's default filters could hide a live job, and these defaults would make sbatch wait.
_UNWANTED = ("SQUEUE_", "SCANCEL_", "SCONTROL_")
_UNWANTED_WHEN_SUBMITTING = ("SBATCH_WAIT", "SBATCH_ARRAY_INX", "SBATCH_ERROR")
_FULL = re.compile(
    r"SubmitJob|Invalid job array specification|temporarily (unable|unavailable)|queue full"
    r"|would exceed|Maximum number of jobs|jobs are allowed per",  # The last are PBS's and SGE's.
    re.IGNORECASE,
)
_SILENT = re.compile(
    r"timed out|unable to contact|cannot connect|connection refused|zero bytes|commlib error",
    re.IGNORECASE,
)


class QueueSilentError(StateError):
    """The queue gave no answer, so nothing is known of what it holds or has done."""


class QueueFullError(StateError):
    """The queue takes no more jobs for now, or not so many at once."""


def ask(command: Sequence[str], seconds: float = _PATIENCE_SECONDS) -> str:
    """What a command about existing jobs prints."""
    unwanted = [name for name in os.environ if name.startswith(_UNWANTED)]
    done = _run(command, [*unwanted, "SLURM_CLUSTERS", "SLURM_TIME_FORMAT"], seconds)
    # squeue reports one cluster's silence among several, and exits with 0 all the same.
    if done.returncode or _SILENT.search(done.stderr):
        raise QueueSilentError(_failure(done))
    return done.stdout


def submit(command: Sequence[str], folder: Path | None = None, locks: Sequence[int] = ()) -> str:
    """What a submitting command prints. It inherits `locks`, which so hold until it ends."""
    done = _run(command, _UNWANTED_WHEN_SUBMITTING, _PATIENCE_SECONDS, folder, locks)
    if not done.returncode:
        return done.stdout
    # Slurm's general words on limits are also given for a time or a size that can never be had.
    unexplained = "submit limit" in done.stderr and not re.search(r"(QOS|Assoc)\w", done.stderr)
    if _FULL.search(done.stderr) or unexplained:
        raise QueueFullError(_failure(done))
    if _SILENT.search(done.stderr):
        raise QueueSilentError(_failure(done))
    raise InputError(f"{_failure(done)} Check the resources in study.toml, and the job script.")


def _failure(done: "subprocess.CompletedProcess[str]") -> str:
    return f"{done.args[0]} failed: {' '.join(done.stderr.split()).rstrip('.')}."


def _run(
    command: Sequence[str],
    unwanted: Sequence[str],
    seconds: float,
    folder: Path | None = None,
    locks: Sequence[int] = (),
) -> "subprocess.CompletedProcess[str]":
    try:
        return subprocess.run(
            command,
            cwd=folder,
            env={name: value for name, value in os.environ.items() if name not in unwanted},
            pass_fds=locks,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=seconds,
        )
    except FileNotFoundError:
        raise StateError(f"{command[0]} is not installed here. Use a login node.") from None
    except subprocess.TimeoutExpired:
        raise QueueSilentError(f"{command[0]} gave no answer in {seconds:g} s.") from None
