"""What a job asks of its queue, from all the places in study.toml that may say."""

from pydantic import ValidationError

from nroy.errors import InputError
from nroy.problem.simulator import Executor, Resources

# dask-jobqueue's arguments that state resources, and nroy's keys for the same.
_KEYS = {
    "walltime": "time",
    "job_mem": "memory",
    "memory": "memory",
    "job_cpu": "cpus",
    "cores": "cpus",
    "queue": "partition",
    "account": "account",
    "project": "account",
}
_DIRECTIVES = ("job_extra_directives", "job_extra")
RESOURCE_OPTIONS = frozenset({*_KEYS, *_DIRECTIVES, "resource_spec"})
_THREADS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def requested(executor: Executor, own: Resources | None = None) -> Resources:
    """A level's `own` resources, over the executor's. Its `options` may state those too."""
    shared, options = executor.resources, executor.options
    for name in (name for name in _KEYS if name in options):
        key, value = _KEYS[name], options[name]
        if key == "memory":
            value = str(value).upper().replace(" ", "").replace("IB", "B").removesuffix("B")
        stated = getattr(shared, key)
        if stated is not None and str(stated).removesuffix("B") != str(value):
            raise InputError(
                f"study.toml: [executor] gives {key} as {stated}, and as {options[name]} in the "
                f"option {name}. Keep one of them."
            )
        shared = _checked(name, **{key: value}).over(shared)
    extra = [
        line
        for name in _DIRECTIVES
        for line in _checked(name, directives=options.get(name, ())).directives
    ]
    if spec := options.get("resource_spec"):
        if executor.kind == "slurm":
            raise InputError("study.toml: Slurm has no resource_spec. State its resources instead.")
        extra += _checked("resource_spec", directives=[f"-l {spec}"]).directives
    resources = own.over(shared) if own else shared
    return resources.model_copy(update={"directives": (*extra, *resources.directives)})


def _checked(option: str, **stated: object) -> Resources:
    try:
        return Resources.model_validate(stated)
    except ValidationError as error:
        raise InputError(
            f"study.toml: the option {option} under [executor] cannot be used: "
            f"{error.errors()[0]['msg']}. State it as {', '.join(stated)}, among the resources."
        ) from None


def thread_exports(cpus: int | None) -> list[str]:
    """Shell lines that give a simulator its processors. They go first, so `setup` can override."""
    names = (*_THREADS, "SRUN_CPUS_PER_TASK")  # Some releases of srun do not inherit the number.
    return [f"export {' '.join(f'{name}={cpus}' for name in names)}"] if cpus else []
