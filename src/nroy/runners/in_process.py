"""Calls a Python simulator in this process: a run at a time, or once for each level's runs."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np

from nroy.errors import StateError
from nroy.problem.simulator import Simulator
from nroy.runners.arguments import adapted, name_of
from nroy.runners.calling import RunError
from nroy.runners.dispatch import all_failed
from nroy.runners.jobs import Job, Result
from nroy.runners.outputs import as_plain, checked_outputs


class InProcess:
    def __init__(
        self,
        function: Callable[..., Any],
        simulator: Simulator,
        inputs: Collection[str],
        outputs: Collection[str],
    ) -> None:
        self._call, self._name = adapted(function, inputs), simulator.python or name_of(function)
        self._simulator, self._outputs = simulator, outputs
        self._raised: Exception | None = None

    def results(self, jobs: Sequence[Job]) -> Generator[list[Result], None, None]:
        """Those of each call. After Ctrl-C, the runs not yet finished stay pending."""
        by_level = defaultdict(list)
        for job in jobs:
            by_level[job.level].append(job)
        for batch in by_level.values():
            if self._simulator.vectorised:
                yield self._together(batch)
                continue
            errors: dict[str, str | None] = {}
            for job in batch:
                if errors and len(errors) == self._simulator.stop_after and all(errors.values()):
                    raise all_failed(errors) from self._raised
                result = self._alone(job)
                errors[job.run] = result.error
                yield [result]

    def _alone(self, job: Job) -> Result:
        started = datetime.now(UTC), time.monotonic()
        for attempt in range(1, self._simulator.retries + 2):
            try:
                outputs, error = self._checked(self._call(dict(job.inputs), job.level, job.seed))
            except Exception as raised:
                outputs, error = (
                    {},
                    f"The simulator raised {type(raised).__name__}: {raised!s:.500}",
                )
                self._raised = raised
            provenance = self._provenance(job, *started) | {"attempts": attempt}
            if not error:
                break
        return Result(job.run, outputs, error, provenance)

    def _together(self, jobs: Sequence[Job]) -> list[Result]:
        """An error cannot be laid to any one run, so it leaves them all pending."""
        started = datetime.now(UTC), time.monotonic()
        inputs = {name: np.array([job.inputs[name] for job in jobs]) for name in jobs[0].inputs}
        try:
            returned = self._call(inputs, jobs[0].level, np.array([job.seed for job in jobs]))
        except Exception as error:
            raise StateError(
                f"The simulator raised {type(error).__name__}: {error!s:.500}. "
                f"Its {len(jobs)} runs "
                "are still pending. Correct it, and have it return NaN for a run that fails."
            ) from error
        if not hasattr(returned, "items") and len(self._outputs) == 1:
            returned = dict.fromkeys(self._outputs, returned)
        rows = self._rows(returned, len(jobs))
        return [
            Result(job.run, *self._checked(row), self._provenance(job, *started))
            for job, row in zip(jobs, rows, strict=True)
        ]

    def _rows(self, returned: Any, count: int) -> list[dict[str, Any]]:
        named = dict(returned.items()) if hasattr(returned, "items") else {}
        columns = {
            name: list(values) for name, values in named.items() if np.shape(values) == (count,)
        }
        wrong = [name for name in self._outputs if name in named and name not in columns]
        if wrong or not columns:
            cause = (
                f"{wrong[0]} with the shape {np.shape(named[wrong[0]])}"
                if wrong
                else f"{returned!r:.60}"
            )
            raise StateError(
                f"The simulator returned {cause} for {count} runs, which are still pending. A "
                "vectorised simulator returns a dict of arrays, with a value for each run."
            )
        return [{name: values[row] for name, values in columns.items()} for row in range(count)]

    def _checked(self, returned: Any) -> tuple[dict[str, float | None], str | None]:
        try:
            return checked_outputs(as_plain(returned), self._outputs), None
        except RunError as error:
            return {}, f"The simulator {error}."

    def _provenance(
        self, job: Job, started: datetime, clock: float
    ) -> dict[str, str | int | float]:
        return {
            "seed": job.seed,
            "started": started.isoformat(timespec="seconds"),
            "seconds": round(time.monotonic() - clock, 6),
            "executor": "in process",
            "simulator": self._name,
        }
