"""Turns jobs into orders, and refuses a simulator that could not start."""

import re
import shutil
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

from nroy.errors import InputError
from nroy.problem.simulator import Executor, Simulator
from nroy.runners.arguments import name_of
from nroy.runners.arrays import forms_of
from nroy.runners.calling import Interpreter
from nroy.runners.functions import file_hash, locate_file, pickled
from nroy.runners.jobs import Job
from nroy.runners.orders import LOAD_SECONDS, Order
from nroy.runners.requests import requested
from nroy.runners.templates import Template

_SCRIPTS = (".py", ".sh", ".r", ".jl", ".pl")
_LEAST_LOAD_SECONDS = 15.0  # Quick functions, with short time-outs, import slow libraries too.


def prepare(
    jobs: Sequence[Job],
    simulator: Simulator,
    executor: Executor,
    study: Path,
    outputs: Collection[str],
    batch: str,
    trial: bool = False,
    function: Callable[..., Any] | None = None,
) -> list[Order]:
    """An order for each job. Nothing is written. A `trial` is made only for its refusals."""
    # Where the nodes have an environment of their own, only they can tell what is installed.
    same_environment = executor.kind == "local" or not (executor.setup or executor.address)
    if executor.kind not in ("local", "dask"):
        requested(executor)  # refuses resources that contradict each other
    hashed = cache(file_hash)
    template = ParameterFile(simulator, study) if simulator.template else None
    search_path = [str(Path(entry).absolute()) for entry in sys.path]
    reference = name_of(function) if function else simulator.python
    sent = pickled(function) if function and not all(job.command for job in jobs) else None
    orders = []
    forms = forms_of(outputs)
    wanted = dict.fromkeys(outputs) | forms if forms else list(outputs)
    for job in jobs:
        own = _placeholders(job, study)
        written = job.command or simulator.command or ()
        command = [_filled(argument, {**own, "python": sys.executable}) for argument in written]
        provenance: dict[str, str] = {"executor": executor.kind}
        files = {}
        if command:
            provenance["simulator"] = " ".join(written)
            if program := _program(command, same_environment):
                provenance["simulator_sha256"] = hashed(program)
        elif reference:
            provenance["simulator"] = reference
        else:
            raise InputError(
                f'study.toml: nothing makes the runs at level "{job.level}". Under [simulator], '
                'set python = "model.py:simulate" or command = ["{study}/model"].'
            )
        if template:
            files[template.name] = template.fill(job)
            provenance["template_sha256"] = hashed(template.path)
        orders.append(
            Order(
                batch=batch,
                run=job.run,
                level=job.level,
                inputs=job.inputs,
                seed=job.seed,
                study=str(study),
                outputs=wanted,
                function=None if command else reference,
                pickled=None if command else sent,
                search_path=search_path,
                command=command,
                files=files,
                timeout=simulator.timeout,
                load_timeout=max(simulator.timeout or LOAD_SECONDS, _LEAST_LOAD_SECONDS),
                retries=simulator.retries,
                provenance=provenance,
            )
        )
    calls = [order for order in orders if order.function]
    if calls and reference:
        locate_file(reference, study)
        # A local worker's first act is to load the function, which need not be done twice.
        if same_environment and (trial or executor.kind != "local" or len(calls) < len(orders)):
            with closing(Interpreter(calls[0])) as interpreter:
                interpreter.load(lambda: None)
    return orders


class ParameterFile:
    """The simulator's template, and the name that it has once it is filled."""

    def __init__(self, simulator: Simulator, study: Path) -> None:
        self.study, self.path = study, study / str(simulator.template)
        self.name, self._template = simulator.parameter_file or self.path.name, Template(self.path)
        if not self._template.names - {"study"}:
            raise InputError(
                f"The template {self.path.name} has no placeholder that changes from run to run. "
                "Write each input as {{ name }}, or remove template from [simulator]."
            )

    def fill(self, job: Job) -> str:
        return self._template.fill(
            {**job.inputs, **_placeholders(job, self.study), "inputs": job.inputs}
        )


def _placeholders(job: Job, study: Path) -> dict[str, object]:
    return {"run": job.run, "level": job.level, "seed": job.seed, "study": study}


def _filled(argument: str, values: Mapping[str, object]) -> str:
    return re.sub(r"\{(\w+)\}", lambda found: str(values.get(found[1], found[0])), argument)


def _program(command: Sequence[str], same_environment: bool) -> Path | None:
    """The file that holds the simulator: the script after an interpreter, or else the program."""
    name = command[0]
    relative = "/" in name and not Path(name).is_absolute()
    found = None if relative else shutil.which(name)
    if not found and (same_environment or relative):
        raise InputError(
            f'study.toml: the command "{name}" is not an executable file. It starts in the '
            'run\'s own folder, so give a whole path, as in "{study}/model", and chmod +x it.'
        )
    script = Path(command[1] if len(command) > 1 else "")
    if script.is_absolute() and script.suffix.lower() in _SCRIPTS:
        if script.is_file():
            return script
        if same_environment:
            raise InputError(f"study.toml: the script {script} is absent. Correct the command.")
    return Path(found) if found else None
