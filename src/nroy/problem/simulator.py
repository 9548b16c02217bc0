"""How the simulator is called, where it runs, and what one run needs."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StringConstraints, field_validator, model_validator

from nroy.problem.section import Section

_Line = Annotated[str, StringConstraints(pattern=r"^[^\r\n]+$")]
_Word = Annotated[str, StringConstraints(pattern=r"^[\w.,:@+-]+$")]

_RUN_FILES = ("", ".", "..", "inputs.json", "outputs.json", "log.txt")


def _argument_list(command: object) -> object:
    if isinstance(command, str):
        raise ValueError('no shell is used, so list the arguments: ["{study}/model", "-v"]')
    return command


Command = Annotated[tuple[str, ...], Field(min_length=1), BeforeValidator(_argument_list)]


class Simulator(Section):
    """[simulator]: a Python function or a command. With neither, each level names a command."""

    python: str | None = None
    command: Command | None = None
    vectorised: bool = False
    timeout: float | None = Field(default=None, gt=0)
    retries: int = Field(default=0, ge=0, le=10)
    template: str | None = None
    parameter_file: str | None = None
    stop_after: int = Field(default=5, ge=0)

    @field_validator("python")
    @classmethod
    def _names_a_function(cls, reference: str | None) -> str | None:
        if reference is not None:
            module, _, name = reference.rpartition(":")
            if not module or not name.isidentifier():
                raise ValueError('write it as "model.py:simulate" or "package.module:function"')
        return reference

    @field_validator("parameter_file")
    @classmethod
    def _is_a_free_name(cls, name: str | None) -> str | None:
        if name is not None and (name in _RUN_FILES or "/" in name or name.startswith(".nroy")):
            raise ValueError('give a plain file name that nroy does not use, such as "params.yml"')
        return name

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.python and self.command:
            raise ValueError("python and command are both set; keep one of them")
        if self.vectorised and (self.command or self.timeout or self.template):
            raise ValueError(
                "a vectorised simulator is a Python function that nroy calls itself, with no "
                "command, timeout or template; remove either"
            )
        if self.parameter_file and not self.template:
            raise ValueError("parameter_file is filled from a template; set template too")
        return self


class Resources(Section):
    """What one run asks of a queue. Whatever is left out takes the queue's default."""

    nodes: int | None = Field(default=None, ge=1)
    tasks: int | None = Field(default=None, ge=1)
    cpus: int | None = Field(default=None, ge=1)
    memory: str | None = Field(default=None, pattern=r"^\d+[KMGT]B?$")
    time: str | None = Field(default=None, pattern=r"^(\d+-)?\d+(:\d\d){0,2}$")
    partition: _Word | None = None
    account: _Word | None = None
    directives: tuple[_Line, ...] = ()

    def over(self, defaults: "Resources") -> "Resources":
        """These resources, with `defaults` for those that are not stated."""
        return defaults.model_copy(update=self.model_dump(exclude_defaults=True))


class Executor(Section):
    """[executor]: where runs are made."""

    kind: Literal["local", "dask", "slurm", "pbs", "sge"] = "local"
    address: str | None = None
    workers: int | None = Field(default=None, ge=1)
    resources: Resources = Resources()
    setup: tuple[_Line, ...] = ()
    script: str = "job.sbatch"
    options: dict[str, Any] = Field(default_factory=dict)
    wait: float = Field(default=86400, gt=0)
    analysis: bool = False

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.kind == "dask" and not self.address:
            raise ValueError('kind = "dask" needs the scheduler, as address = "tcp://host:8786"')
        if self.kind != "dask" and self.address:
            raise ValueError('address names a Dask scheduler; set kind = "dask", or remove it')
        if self.kind == "local" and self.analysis:
            raise ValueError("analysis = true needs a cluster; set kind, or remove it")
        return self
