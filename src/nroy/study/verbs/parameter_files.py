"""`design --write`: each run's parameter file, for runs that the user will make."""

from collections.abc import Sequence
from pathlib import Path

from nroy.errors import InputError, counted
from nroy.interface import command, option
from nroy.records import as_json
from nroy.runners.preparing import ParameterFile
from nroy.study.overwriting import require_no_loss
from nroy.study.storage.ledger import Run
from nroy.study.verbs.collecting import job_for
from nroy.study.versions.current import stated_simulator
from nroy.study.workspace import Workspace
from nroy.tables.writing import replacing


class ParameterFiles:
    """A folder for each run, with what its own would hold before the simulator started."""

    def __init__(self, workspace: Workspace, folder: Path) -> None:
        stated = workspace.settings.simulator or workspace.handle.simulator
        simulator = stated_simulator(workspace)[0] if stated else None
        if simulator is None or not simulator.template:
            raise InputError(
                f"{option('write')} fills in a template, and study.toml names none. Under "
                '[simulator], set template = "params.yml".'
            )
        self.workspace, self.folder = workspace, folder
        self.template = ParameterFile(simulator, workspace.store.home)

    def checked(self, runs: Sequence[Run]) -> dict[Path, bytes]:
        """The files that are yet to be written. One that holds anything else is refused."""
        files = {}
        for job in (job_for(self.workspace, run) for run in runs):
            given = {"inputs": job.inputs, "level": job.level, "seed": job.seed}
            files[self.folder / job.run / "inputs.json"] = as_json(given)
            files[self.folder / job.run / self.template.name] = self.template.fill(job).encode()
        for path in {self.folder, *self.folder.parents, *(file.parent for file in files)}:
            if path.exists() and not path.is_dir():
                raise InputError(f"{path} is a file. Give {option('write')} another folder.")
        for file in (file for file in files if file.exists()):
            if not file.is_file() or file.read_bytes() != files[file]:
                raise InputError(
                    f"{file} holds something else, which would be lost. Move it, or give "
                    f"{option('write')} another folder."
                )
        files = {file: content for file, content in files.items() if not file.exists()}
        if files:
            require_no_loss(next(iter(files)), self.workspace)
        return files

    def write(self, runs: Sequence[Run]) -> None:
        try:
            for file, content in self.checked(runs).items():
                file.parent.mkdir(parents=True, exist_ok=True)
                with replacing(file) as stream:
                    stream.write(content)
        except OSError as error:
            raise InputError(
                f"{self.folder} cannot be written: {error.strerror or error}. The runs are "
                f"pending, so write their files with {command('design', write='FOLDER')} alone."
            ) from None
        self.workspace.console.say(
            f"Wrote {self.template.name} for {counted(len(runs), 'run')} in {self.folder}. Nothing "
            f"was run. Store the results with {command('add')}."
        )
