"""Detached runs: submits them as Slurm job arrays, and settles those whose jobs have died."""

import os
import shlex
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from pathlib import Path

from nroy.errors import InputError, NroyError, StateError
from nroy.problem.simulator import Executor, Resources
from nroy.runners import slurm
from nroy.runners.folders import RunFolder, read_record, write_record
from nroy.runners.jobs import Job, Result
from nroy.runners.orders import Order
from nroy.runners.processes import python_module
from nroy.runners.templates import Template

_ARRAY_SIZE = 200  # Each run's lock is an open file while its array is submitted.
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


def submit(work: Sequence[tuple[Job, Order]], executor: Executor, study: Path) -> None:
    """Submit the runs that nobody else has in hand, in an array for each kind of resources."""
    path = study / executor.script
    if not path.exists():
        path.write_text(_SCRIPT, encoding="utf-8")
    template = Template(path)
    groups: dict[Resources, list[tuple[RunFolder, Order]]] = defaultdict(list)
    for job, order in work:
        resources = (job.resources or Resources()).over(executor.resources)
        groups[resources].append((RunFolder(job.folder), order))
    for number, (resources, runs) in enumerate(groups.items()):
        for start in range(0, len(runs), _ARRAY_SIZE):
            home = study / "queue" / f"nroy-{runs[0][1].batch}-{number}-{start}"
            script = _script(template, resources, executor, home)
            _submit_array(runs[start : start + _ARRAY_SIZE], script, home, executor.workers)


def _script(template: Template, resources: Resources, executor: Executor, home: Path) -> str:
    order = RunFolder(home).order(home.name).relative_to(home)
    worker = shlex.join(python_module("nroy.runners.worker"))
    command = f'{worker} {shlex.quote(str(home))}/"$SLURM_ARRAY_TASK_ID"/{order}'
    directives = "\n".join(f"#SBATCH {line}" for line in slurm.directives(resources))
    script = template.fill(
        {"directives": directives, "setup": "\n".join(executor.setup), "command": command}
    )
    if command not in script:
        raise InputError(f"{template.path.name} never makes the run. Add: exec {{{{ command }}}}")
    return script


def _submit_array(
    runs: Sequence[tuple[RunFolder, Order]], script: str, home: Path, at_once: int | None
) -> None:
    """`home` holds the script, and a link to each run's folder under its index in the array."""
    with ExitStack() as claims:
        locks: list[int] = []
        for folder, order in runs:
            folder.records.mkdir(parents=True, exist_ok=True)
            lock = claims.enter_context(folder.claim())
            if lock is None or folder.result.exists() or folder.submission.exists():
                continue
            home.mkdir(parents=True, exist_ok=True)
            (home / str(len(locks))).symlink_to(os.path.relpath(folder.path.resolve(), home))
            folder.started.unlink(missing_ok=True)
            with suppress(FileNotFoundError):
                folder.queue_log.replace(folder.queue_log.with_suffix(".previous.log"))
            write_record(folder.order(home.name), asdict(replace(order, batch=home.name)))
            write_record(folder.submission, {"batch": home.name, "index": len(locks)})
            locks.append(lock)
        if not locks:
            return
        (home / "job.sbatch").write_text(script, encoding="utf-8")
        try:
            slurm.submit(home / "job.sbatch", home.name, len(locks), at_once, locks)
        except NroyError:
            # Should the queue have taken the job after all, it finds no order and does nothing.
            for folder, _ in runs:
                if folder.order(home.name).exists():
                    _release(folder, home.name)
            raise


def settle_dead_jobs(jobs: Sequence[Job], retries: int) -> None:
    """Fail each run whose job ended without a result, or free it to be tried again."""
    folders = [(job, RunFolder(job.folder)) for job in jobs]
    queued = [
        (job, folder)
        for job, folder in folders
        if folder.submission.exists() and not folder.result.exists() and not folder.is_claimed()
    ]
    suspects = [run for run, task in zip(queued, _tasks(queued), strict=True) if _is_dead(task)]
    unstarted = []
    for start in range(0, len(suspects), _ARRAY_SIZE):
        # Ask again under the claims, in case a submission was on its way the first time.
        with ExitStack() as claims:
            chosen = suspects[start : start + _ARRAY_SIZE]
            held = [run for run in chosen if claims.enter_context(run[1].claim()) is not None]
            for (job, folder), task in zip(held, _tasks(held), strict=True):
                if _is_dead(task) and not _settle(job, folder, task, retries):
                    unstarted.append(folder)
    if unstarted:
        log = unstarted[0].queue_log
        raise StateError(
            f"{len(unstarted)} queued job(s) could not make their runs, which are still pending. "
            f"Correct the cause, then run again. {log} ends:\n"
            + log.read_text(errors="replace").strip()[-500:]
        )


def cancel_job(folder: RunFolder) -> None:
    """Take the run's job out of the queue."""
    if not folder.result.exists() and (submission := read_record(folder.submission)):
        _release(folder, submission["batch"])
        task = slurm.tasks([submission["batch"]]).get((submission["batch"], submission["index"]))
        if task and task.is_live:
            slurm.cancel(task)


def _tasks(runs: Sequence[tuple[Job, RunFolder]]) -> list[slurm.Task | None]:
    records = [read_record(folder.submission) for _, folder in runs]
    names = {record["batch"] for record in records if record}
    known = slurm.tasks(names) if names else {}
    return [record and known.get((record["batch"], record["index"])) for record in records]


def _is_dead(task: slurm.Task | None) -> bool:
    return task is None or not task.is_live


def _settle(job: Job, folder: RunFolder, task: slurm.Task | None, retries: int) -> bool:
    """Deal with one dead job. False if it ran, but could not get the simulator going."""
    present = set(folder.records.iterdir())  # Listing makes NFS forget which files were absent.
    if folder.result in present or folder.submission not in present:
        return True
    batch = read_record(folder.submission)["batch"]
    if folder.started not in present:
        _release(folder, batch)
        return not folder.queue_log.exists()
    deaths = folder.records / "dead-jobs.json"
    batches = sorted({*(read_record(deaths) or []), batch})
    if len(batches) <= retries:
        write_record(deaths, batches)
        _release(folder, batch)
        return True
    folder.check_space()
    ending = f"ended as {task.state}" if task else "left the queue"
    error = f"Its Slurm job {ending} before the run finished. See {folder.queue_log}"
    order = read_record(folder.order(batch)) or {"provenance": {}}
    provenance = {"seed": job.seed, "attempts": len(batches), **order["provenance"]}
    folder.settle(asdict(Result(job.run, {}, error, provenance)), job.inputs)
    return True


def _release(folder: RunFolder, batch: str) -> None:
    folder.submission.unlink(missing_ok=True)
    folder.order(batch).unlink(missing_ok=True)
