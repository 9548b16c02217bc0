"""Finds the jobs of detached runs, cancels them, and settles the runs whose jobs have died."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass

from nroy.errors import StateError
from nroy.runners import slurm
from nroy.runners.claims import Claim
from nroy.runners.files import read_record, write_record
from nroy.runners.folders import RunFolder, end_of
from nroy.runners.jobs import Job, Result
from nroy.runners.notices import notify
from nroy.runners.paths import place_of

CLAIMS_AT_ONCE = 200  # Each is an open file.


@dataclass(frozen=True)
class Submission:
    """Where to look for a run's job: the element `index` of the array called `batch`."""

    batch: str
    index: int
    user: int
    clusters: str | None  # to which it was sent, if any were named
    origin: str | None = None  # the cluster from which it was submitted


def settle_dead_jobs(jobs: Sequence[Job], retries: int) -> None:
    """Fail each run whose job ended without a result, or free it to be tried again."""
    folders = {RunFolder(job.folder): job for job in jobs}
    queued = [one for one in folders if one.submission.exists() and not one.result.exists()]
    suspects = [folder for folder in _dead(queued) if not folder.is_claimed()]
    unstarted = []
    for start in range(0, len(suspects), CLAIMS_AT_ONCE):
        # Ask again under the claims, in case a submission was on its way the first time.
        with ExitStack() as stack:
            chosen = suspects[start : start + CLAIMS_AT_ONCE]
            held = {one: claim for one in chosen if (claim := stack.enter_context(one.claim()))}
            for folder, (batch, state) in _dead(list(held)).items():
                if not _settle(folders[folder], folder, held[folder], batch, state, retries):
                    unstarted.append(folder)
    if unstarted:
        raise StateError(
            f"{len(unstarted)} queued job(s) could not make their runs, which are still pending. "
            f"Correct the cause, then run again. {end_of(unstarted[0].queue_log)}"
        )


def cancel_job(folder: RunFolder) -> None:
    """Take the run's job out of the queue. One that cannot be reached stops by itself."""
    if folder.result.exists() or not (submission := _submission(folder)):
        return
    release(folder, submission.batch)
    try:
        task = _tasks([submission]).get(submission)
        if task and task.is_live:
            slurm.cancel([task.id], task.cluster)
    except StateError as error:
        notify(
            f"The job of run {folder.path.name} was not cancelled: {error} It will end by itself, "
            "as soon as it runs and finds that it is not wanted."
        )


def release(folder: RunFolder, batch: str) -> None:
    """Take the run from its job. Should that job start after all, it finds no order."""
    folder.order(batch).unlink(missing_ok=True)
    folder.submission.unlink(missing_ok=True)


def _submission(folder: RunFolder) -> Submission | None:
    if not (record := read_record(folder.submission)):
        return None
    if "user" not in record:  # 0.1.0 recorded only the batch and the index.
        record |= {"user": os.getuid(), "clusters": None}
        with suppress(FileNotFoundError):
            record["user"] = folder.submission.stat().st_uid
            script = folder.path.parents[1] / "queue" / record["batch"] / "job.sbatch"
            record["clusters"] = slurm.stated_clusters(script.read_text(encoding="utf-8"))
    return Submission(**record)


def _elsewhere(submission: Submission) -> str | None:
    """The clusters that may hold the job, or None if it is on this one."""
    if submission.origin and submission.origin != slurm.setting("ClusterName"):
        return submission.clusters or submission.origin
    return submission.clusters


def _tasks(submissions: Sequence[Submission]) -> dict[Submission, slurm.Task]:
    """Those that the queue lists. Each cluster is asked once."""
    by_cluster = defaultdict(list)
    for submission in submissions:
        by_cluster[_elsewhere(submission)].append(submission)
    found: dict[Submission, slurm.Task] = {}
    for clusters, group in by_cluster.items():
        listed = slurm.tasks({one.batch for one in group}, clusters)
        # A job that was requeued, or offered to several clusters, may be listed as ended too.
        known = {(t.name, t.index): t for t in sorted(listed, key=lambda task: task.is_live)}
        found |= {one: task for one in group if (task := known.get((one.batch, str(one.index))))}
    return found


def _may_be_hidden(submission: Submission) -> bool:
    """With PrivateData=jobs, squeue lists only one's own. Other clusters' settings are unknown."""
    if submission.user == os.getuid():
        return False
    private = slurm.setting("PrivateData")
    return bool(_elsewhere(submission)) or private is None or "jobs" in private


def _dead(folders: Sequence[RunFolder]) -> dict[RunFolder, tuple[str, str | None]]:
    """For each run whose job has surely ended, its batch, and its state if that is remembered."""
    submissions = {folder: one for folder in folders if (one := _submission(folder))}
    tasks, dead = _tasks(list(submissions.values())), {}
    for folder, submission in submissions.items():
        task = tasks.get(submission)
        if not (task.is_live if task else _may_be_hidden(submission)):
            dead[folder] = submission.batch, task.state if task else None
    return dead


def _settle(
    job: Job, folder: RunFolder, claim: Claim, batch: str, state: str | None, retries: int
) -> bool:
    """Deal with one dead job. False if it ran, but could not get the simulator going."""
    present = set(folder.records.iterdir())  # Listing makes NFS forget which files were absent.
    if folder.result in present or folder.submission not in present:
        return True
    events = folder.events(batch)
    preempted = state == "PREEMPTED" or events[-1:] == ["preempted"]
    order = read_record(folder.order(batch))
    if preempted or not events or not order:
        release(folder, batch)
        return preempted or bool(events) or not folder.queue_log.exists()
    deaths = folder.records / "dead-jobs.json"
    batches = sorted({*(read_record(deaths) or []), batch})
    if len(batches) <= retries:
        write_record(deaths, batches)
        release(folder, batch)
        return True
    ending = f"ended as {state}" if state else "left the queue"
    log = place_of(folder.queue_log, order["study"])
    error = f"Its Slurm job {ending} before the run finished. See {log}"
    provenance = {"seed": job.seed, "attempts": len(batches), **order["provenance"]}
    with folder.reserved_space() as draft:
        folder.settle(claim, draft, asdict(Result(job.run, {}, error, provenance)), job.inputs)
    folder.order(batch).unlink(missing_ok=True)
    return True
