"""Submits detached runs as Slurm job arrays."""

import os
import shlex
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path

from nroy.errors import InputError, NroyError, StateError, counted
from nroy.problem.simulator import Executor, Resources
from nroy.runners import slurm
from nroy.runners.files import publish_record, write_record
from nroy.runners.folders import RunFolder
from nroy.runners.jobs import Job
from nroy.runners.notices import notify
from nroy.runners.orders import Order
from nroy.runners.processes import python_module
from nroy.runners.queue_commands import QueueFullError, QueueSilentError
from nroy.runners.requests import requested, thread_exports
from nroy.runners.templates import Template
from nroy.runners.tracking import CLAIMS_AT_ONCE, Submission, release

_SCRIPT = """\
#!/bin/bash
{# `nroy run --detach` fills in this template for each job array. Edit it freely.
   The directives come from `resources`, and the setup from `setup`, in study.toml.
   Do not put srun before the last line: it belongs in the simulator's own command. -#}
{{ directives }}

set -e
{{ setup }}
exec {{ command }}
"""

_Runs = Sequence[tuple[RunFolder, Order]]


def submit(work: Sequence[tuple[Job, Order]], executor: Executor, study: Path) -> None:
    """Submit the runs that nobody else has in hand, in arrays for each kind of resources."""
    path = study / executor.script
    if not path.exists():
        path.write_text(_SCRIPT, encoding="utf-8")
    template = Template(path)
    groups: dict[Resources, list[tuple[RunFolder, Order]]] = defaultdict(list)
    for job, order in work:
        if not (folder := RunFolder(job.folder)).submission.exists():
            groups[requested(executor, job.resources)].append((folder, order))
    homes = (study / "queue" / f"nroy-{work[0][1].batch}-{number}" for number in count())
    for resources, runs in groups.items():
        _submit_what_fits(runs, template, resources, executor, homes)


def _submit_what_fits(
    runs: _Runs, template: Template, resources: Resources, executor: Executor, homes: Iterator[Path]
) -> None:
    """A queue refuses a whole array if part of it is over a limit, so each refusal halves it."""
    size = CLAIMS_AT_ONCE
    while runs:
        size, home = min(size, len(runs)), next(homes)
        script = _script(template, resources, executor, home)
        try:
            _submit_array(runs[:size], script, home, executor.workers)
            runs = runs[size:]
        except QueueFullError as error:
            shutil.rmtree(home)
            if not (size := size // 2):
                notify(
                    f"The queue is full, so {counted(len(runs), 'run')} must wait. Repeat this "
                    f"command when some jobs have ended. {error}"
                )
                return
        except QueueSilentError as error:
            raise StateError(
                f"{error} Repeat this command when the queue answers. It will find out whether "
                "the jobs were taken, and submit none twice."
            ) from None


def _script(template: Template, resources: Resources, executor: Executor, home: Path) -> str:
    order = RunFolder(home).order(home.name).relative_to(home)
    worker = shlex.join(python_module("nroy.runners.worker"))
    command = f'{worker} {shlex.quote(str(home))}/"$SLURM_ARRAY_TASK_ID"/{order}'
    directives = "\n".join(f"#SBATCH {line}" for line in slurm.directives(resources))
    setup = "\n".join([*thread_exports(resources.cpus), *executor.setup])
    script = template.fill({"directives": directives, "setup": setup, "command": command})
    if command not in script:
        raise InputError(f"{template.path.name} never makes the run. Add: exec {{{{ command }}}}")
    return script


def _submit_array(runs: _Runs, script: str, home: Path, at_once: int | None) -> None:
    """`home` holds the script, and a link to each run's folder under its index in the array."""
    origin, clusters = slurm.setting("ClusterName"), slurm.stated_clusters(script)
    with ExitStack() as claims:
        locks: list[int] = []
        taken: dict[RunFolder, Submission] = {}
        for folder, order in runs:
            folder.records.mkdir(parents=True, exist_ok=True)
            claim = claims.enter_context(folder.claim())
            submission = Submission(home.name, len(taken), os.getuid(), clusters, origin)
            if not claim or folder.result.exists():
                continue
            if publish_record(folder.submission, asdict(submission)):
                _enlist(folder, order, home, submission.index)
                taken[folder] = submission
                locks.append(claim.lock)
        if not taken:
            return
        (home / "job.sbatch").write_text(script, encoding="utf-8")
        array = f"--array=0-{len(taken) - 1}" + (f"%{at_once}" if at_once else "")
        options = [f"--job-name={home.name}", array, "--output=%a/slurm.log"]
        try:
            _, cluster = slurm.submit(home / "job.sbatch", options, home, locks)
        except QueueSilentError:
            raise  # The jobs may exist. If they do not, they are later found to be dead.
        except NroyError:
            for folder in taken:
                release(folder, home.name)
            raise
        if cluster and cluster != clusters:  # It chose among several, or the site chose.
            for folder, submission in taken.items():
                write_record(folder.submission, asdict(replace(submission, clusters=cluster)))


def _enlist(folder: RunFolder, order: Order, home: Path, index: int) -> None:
    folder.started.unlink(missing_ok=True)
    with suppress(FileNotFoundError):
        folder.queue_log.replace(folder.queue_log.with_suffix(".previous.log"))
    home.mkdir(parents=True, exist_ok=True)
    (home / str(index)).symlink_to(os.path.relpath(folder.path.resolve(), home.resolve()))
    write_record(folder.order(home.name), asdict(replace(order, batch=home.name)))
