"""Reading the candidates, answering the question, and keeping the answer for the report."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from nroy.errors import InputError, NroyError, StateError
from nroy.problem.candidates import COLUMNS, MOST_CANDIDATES
from nroy.tables import Table, TableSource, read_table
from nroy.workflows.experiments import advice
from nroy.workflows.experiments.analysis import Analysis
from nroy.workflows.experiments.outlook import Outlook, available_outputs
from nroy.workflows.experiments.question import Question
from nroy.workflows.results import keep
from nroy.workflows.workspace import Workspace


def experiments(
    workspace: Workspace, source: TableSource, question: Question, against: Path | None = None
) -> pd.DataFrame:
    question.check(against is not None)
    table, own, rival = _outlooks(workspace, source, question, against)
    allowance = question.allowance(own.candidates, table.source)
    for note in advice.on_table(table, [own] if rival is None else [own, rival]):
        workspace.console.say(note)
    analysis = Analysis(question, own, rival)
    name = analysis.scores.criterion.name
    tables = {"ranking": analysis.ranking(table)}
    notes = advice.on_ranking(tables["ranking"], name, own.doubts | (rival.doubts if rival else {}))
    regret, scored = None, tables["ranking"].head(1)
    if allowance is not None:
        chosen, regret = analysis.choose(allowance)
        tables["chosen"] = analysis.cumulative(table, chosen)
        notes = advice.on_choice(tables["chosen"], name, question, regret) + notes[1:]
        scored = tables["chosen"].tail(1)
    notes += advice.on_method(scored, question.points, own)
    workspace.console.say("\n  ".join(notes))
    details = {"criterion": name, "against": rival and rival.name, "regret": regret, "notes": notes}
    _keep(workspace, tables, narrow=own.wanted, quantile=question.quantile, **details)
    return tables.get("chosen", tables["ranking"])


def _outlooks(
    workspace: Workspace, source: TableSource, question: Question, against: Path | None
) -> tuple[Table, Outlook, Outlook | None]:
    names, other = [*COLUMNS, *workspace.space.controls, *available_outputs(workspace)], None
    if against is not None:
        if against.resolve() == workspace.folder.path.resolve():
            raise InputError(f"--against {against} is the study itself. Name the rival's folder.")
        other = workspace.enter_context(Workspace(against, workspace.console, workspace.jobs))
        with _blaming(against):
            names += [*other.space.controls, *available_outputs(other)]
    table = read_table(source, names, "the candidates", most_rows=MOST_CANDIDATES)
    wanted, size = [*question.narrow, *question.outputs], int(question.points)
    own = Outlook(workspace, table, size, ("own", question.seed), wanted, question.controls)
    if question.controls and set(own.wanted) <= set(workspace.space.names):
        raise InputError(
            "--set gives the controls for an output named in --narrow, and there is none. "
            "Give a candidate's controls in columns of its table."
        )
    if other is None:
        return table, own, None
    with _blaming(other.folder.path):
        return table, own, Outlook(other, table, size, ("rival", question.seed))


@contextmanager
def _blaming(rival: Path) -> Iterator[None]:
    """So that the user knows which of the two studies to put right."""
    try:
        yield
    except NroyError as error:
        raise type(error)(f"--against {rival}: {error}") from None


def _keep(workspace: Workspace, tables: dict[str, pd.DataFrame], **details: Any) -> None:
    """The user's own columns may hold dates and the like, which are kept as text."""
    plain = {
        key: pd.DataFrame(
            {
                str(name): column if column.dtype.kind in "biuf" else column.astype("string")
                for name, column in table.items()
            }
        )
        for key, table in tables.items()
    }
    try:
        keep(workspace, "experiments", plain, **details)
    except StateError as error:
        workspace.console.say(f"The ranking is not kept for the report. {error}")
