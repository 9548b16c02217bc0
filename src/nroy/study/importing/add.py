"""`add`: storing runs that were made elsewhere. Every file is checked before any is stored."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from nroy.errors import InputError, counted, listing
from nroy.interface import command
from nroy.problem.settings import MOST_RUNS
from nroy.study.importing.hidden_inputs import require_no_hidden_input
from nroy.study.importing.recognition import Outcome, Recogniser
from nroy.study.importing.rows import (
    read_rows,
    require_one_level,
)
from nroy.study.importing.sources import open_tables
from nroy.study.storage.ledger import Event, event
from nroy.study.verbs.collecting import stop_work_on
from nroy.study.verbs.runs import withdraw
from nroy.study.workspace import Workspace
from nroy.tables import TableSource

_MOST_NOTES = 30


def add(workspace: Workspace, sources: Sequence[TableSource]) -> list[str]:
    """The id of each row's run."""
    workspace = workspace.as_stored()
    ledger, notes = workspace.ledger, list[str]()
    tables = open_tables(workspace, sources, notes)
    batches = [read_rows(workspace, table, name, notes) for name, table in tables]
    recogniser = Recogniser(workspace)

    def decide() -> Event | None:
        recogniser.place(batches)
        _require_consistent(workspace, recogniser, listing(table.source for _, table in tables))
        held = set[str]().union(*(entry["values"] for entry in recogniser.entries))
        declared = {
            "inputs": [name for name in workspace.settings.inputs if name in held],
            "outputs": [name for name in workspace.problem.results(sorted(held)) if name in held],
        }
        workspace.fields.save()
        added = datetime.now(UTC).isoformat(timespec="seconds")
        return event("import", recogniser.entries, declared=declared, provenance={"added": added})

    ledger.commit(decide)
    outcomes = recogniser.outcomes
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = ["There are more such notes."]
    workspace.console.say(
        "\n  ".join([_describe(workspace, outcomes), *notes, *_remarks(workspace, recogniser)])
    )
    if recogniser.withdrawals:
        withdraw(workspace, recogniser.withdrawals)
    stop_work_on(workspace, [run for run, kind in outcomes if kind in ("settled", "known")])
    return [run for run, _ in outcomes]


def _remarks(workspace: Workspace, recogniser: Recogniser) -> Iterator[str]:
    if recogniser.left_out:
        yield f"Left out {counted(recogniser.left_out, 'row')}, as withdrawn."
    if recogniser.foreign:
        yield (
            f"Here {listing(recogniser.foreign)} mean other runs, as in another copy of the study. "
            "Those rows were placed by their inputs."
        )
    if recogniser.neighbours:
        yield (
            f"Still pending: {listing(recogniser.neighbours)}. Rows lie near them, but with too "
            f"few digits to be taken for them. If they were meant, use {command('withdraw')}."
        )
    if recogniser.replicates:
        yield (
            f"Taken as replicates: {counted(recogniser.replicates, 'run')} with the inputs of "
            f"earlier ones, but other values. If they are not, use {command('withdraw')}."
        )
    runs = workspace.ledger.runs
    if aside := dict.fromkeys(run for run, _ in recogniser.outcomes if runs[run].withdrawn):
        yield f"Still withdrawn: {listing(aside)}. {command('withdraw', restore=True)} undoes that."


def _require_consistent(workspace: Workspace, recogniser: Recogniser, source: str) -> None:
    runs = list(recogniser.runs.values())
    if len(runs) > MOST_RUNS:
        raise InputError(f"{source}: the limit for a study is {MOST_RUNS:,} runs. Thin them.")
    if not workspace.settings.levels:
        require_one_level([run.level for run in runs], f"With {source}, the study")
    added = {entry["run"] for entry in recogniser.entries}
    require_no_hidden_input(workspace, runs, added, source)


def _describe(workspace: Workspace, outcomes: Sequence[tuple[str, Outcome]]) -> str:
    counts = Counter(kind for _, kind in outcomes)
    stored = {run for run, kind in outcomes if kind != "known"}
    failed = sum(workspace.state(workspace.ledger.runs[run]) == "failed" for run in stored)
    phrases = [
        (counts["new"], f"stored {counted(counts['new'], 'new run')}"),
        (counts["settled"], f"settled {counted(counts['settled'], 'pending run')}"),
        (counts["filled"], f"filled gaps in {counted(counts['filled'], 'run')}"),
        (failed, f"{failed:,} failed, with no finite output"),
        (counts["known"], f"skipped {counted(counts['known'], 'row')} already stored"),
        (counts["awaited"], f"skipped {counted(counts['awaited'], 'empty row')} for runs in hand"),
    ]
    text = "; ".join(phrase for count, phrase in phrases if count) or "stored nothing"
    return f"{text[0].upper()}{text[1:]}."
