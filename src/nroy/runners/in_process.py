"""Calls a Python simulator in this process: a run at a time, or once for each level's runs."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Sequence
from datetime import UTC, datetime
from numbers import Real
from typing import Any

import numpy as np

from nroy.errors import StateError, listing
from nroy.problem.simulator import Simulator
from nroy.runners.arguments import adapted, name_of
from nroy.runners.arrays import array_names, by_run
from nroy.runners.calling import RunError
from nroy.runners.dispatch import stop_if_all_failed
from nroy.runners.jobs import Job, Result
from nroy.runners.notices import UnusableOutputs, notify
from nroy.runners.outputs import Outputs, as_plain, checked_outputs
from nroy.runners.processes import without_forks


class InProcess:
    """A function that raises, or that calls sys.exit, fails its run and no more."""

    def __init__(
        self,
        function: Callable[..., Any],
        simulator: Simulator,
        inputs: Collection[str],
        outputs: Collection[str],
    ) -> None:
        self._function = adapted(function, inputs)
        self._name = simulator.python or name_of(function)
        self._simulator, self._outputs = simulator, outputs
        self._raised: BaseException | None = None
        self._unusable = UnusableOutputs()

    def results(
        self, jobs: Sequence[Job], is_wanted: Callable[[Job], bool]
    ) -> Generator[list[Result], None, None]:
        """Those of each call. After Ctrl-C, the runs not yet finished stay pending.

        A run is passed over if it is no longer wanted when its turn comes.
        """
        by_level = defaultdict(list)
        for job in jobs:
            by_level[job.level].append(job)
        for batch in by_level.values():
            if self._simulator.vectorised:
                if wanted := list(filter(is_wanted, batch)):
                    yield self._together(wanted)
                continue
            errors: dict[str, str | None] = {}
            for job in filter(is_wanted, batch):
                stop_if_all_failed(errors, self._simulator.stop_after, self._raised)
                result = self._alone(job)
                errors[job.run] = result.error
                yield [result]

    def _call(self, inputs: Any, level: str, seed: Any) -> Any:
        with without_forks():
            return self._function(inputs, level, seed)

    def _alone(self, job: Job) -> Result:
        started = datetime.now(UTC), time.monotonic()
        for attempt in range(1, self._simulator.retries + 2):
            try:
                outputs, error = self._checked(self._call(dict(job.inputs), job.level, job.seed))
            except (Exception, SystemExit) as raised:
                outputs, self._raised = Outputs({}), raised
                error = f"The simulator raised {type(raised).__name__}: {raised!s:.500}"
            provenance = self._provenance(job, *started) | {"attempts": attempt}
            if not error:
                break
        return self._result(job, outputs, error, provenance)

    def _together(self, jobs: Sequence[Job]) -> list[Result]:
        """An error cannot be laid to any one run, so it leaves them all pending."""
        started = datetime.now(UTC), time.monotonic()
        inputs = {name: np.array([job.inputs[name] for job in jobs]) for name in jobs[0].inputs}
        try:
            returned = self._call(inputs, jobs[0].level, np.array([job.seed for job in jobs]))
        except (Exception, SystemExit) as error:
            raise StateError(
                f"The simulator raised {type(error).__name__}: {error!s:.500}. Its {len(jobs)} "
                "runs are still pending. Correct it, and have it return NaN for a run that fails."
            ) from error
        if not hasattr(returned, "items") and len(self._outputs) == 1:
            returned = dict.fromkeys(self._outputs, returned)
        rows = self._rows(returned, len(jobs))
        return [
            self._result(job, *self._checked(row), self._provenance(job, *started))
            for job, row in zip(jobs, rows, strict=True)
        ]

    def _rows(self, returned: Any, count: int) -> list[dict[str, Any]]:
        """An output of the wrong shape is unusable in every run. Some output must be right."""
        named = dict(returned.items()) if hasattr(returned, "items") else {}
        columns = {name: list(one) for name, one in named.items() if _shape(one) == (count,)}
        for name in named.keys() & array_names(self._outputs):
            columns.pop(name, None)
            if rows := by_run(named[name], count):
                columns[name] = rows
        wrong = [name for name in self._outputs if name in named and name not in columns]
        if not columns or (wrong and columns.keys().isdisjoint(self._outputs)):
            cause = (
                f"{wrong[0]} with the shape {_shape(named[wrong[0]])}"
                if wrong
                else f"{returned!r:.60}"
            )
            raise StateError(
                f"The simulator returned {cause} for {count} runs, which are still pending. A "
                "vectorised simulator returns a dict of arrays, with a value for each run."
            )
        sds = [f"{name}_sd" for name in self._outputs]
        columns |= {k: [named[k]] * count for k in sds if isinstance(named.get(k), Real)}
        if unused := [name for name in sds if named.get(name) is not None and name not in columns]:
            notify(
                f"The simulator gave {listing(unused)}, but not for each of its {count} runs, so "
                "that is not stored. Have it give an sd in the same shape as its output."
            )
        columns |= {name: [f"the shape {_shape(named[name])}"] * count for name in wrong}
        return [{name: values[row] for name, values in columns.items()} for row in range(count)]

    def _checked(self, returned: Any) -> tuple[Outputs, str | None]:
        try:
            plain = as_plain(returned, array_names(self._outputs))
            return checked_outputs(plain, self._outputs), None
        except RunError as error:
            return Outputs({}), f"The simulator {error}."

    def _result(
        self, job: Job, outputs: Outputs, error: str | None, provenance: dict[str, Any]
    ) -> Result:
        result = Result(job.run, outputs.values, error, provenance | outputs.provenance)
        return self._unusable.noted(result)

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


def _shape(values: Any) -> tuple[int, ...]:
    """A list's entries are judged one by one, so it may be ragged or hold masked values."""
    return (len(values),) if isinstance(values, list | tuple) else np.shape(values)
