"""`export`."""

from pathlib import Path

from nroy.emulators.model_file import model_bytes, write_model
from nroy.errors import counted, listing
from nroy.interface import command
from nroy.problem.relations import title_of
from nroy.study.exported.record import study_record
from nroy.study.overwriting import require_writable
from nroy.study.workspace import Workspace


def export(workspace: Workspace, path: Path) -> Path:
    require_writable(path, workspace)
    record = study_record(workspace)
    written = write_model(path, model_bytes("study", record))
    outputs = record["outputs"][workspace.problem.matched_level]
    lines = [f"Wrote {path}, with {counted(len(outputs), 'output')}. Read it with nroy.load."]
    if workspace.summaries and (unused := workspace.unused()):
        lines.append(
            f"Its region owes nothing to {counted(len(unused), 'run')} that came after the last "
            f"wave. Run {command('wave')} to use them."
        )
    if functions := [title_of(reference) for reference in record["witnesses"]]:
        lines.append(
            f"It holds no code, so whoever loads it needs {listing(functions)} too, to give as "
            "nroy.load's functions."
        )
    workspace.console.say("\n  ".join(lines))
    return written
