"""Reading the candidates, answering the question, and keeping the answer for the report."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nroy.design.experiments import advice
from nroy.design.experiments.analysis import Analysis
from nroy.design.experiments.preposterior import Preposterior
from nroy.design.experiments.question import Question
from nroy.errors import InputError, NroyError, StateError
from nroy.interface import option
from nroy.matching.history import History
from nroy.problem.candidates import COLUMNS, MOST_CANDIDATES
from nroy.problem.outputs import Output
from nroy.study.results import keep
from nroy.study.workspace import Workspace
from nroy.tables import Table, TableSource, read_table


def experiments(
    workspace: Workspace, source: TableSource, question: Question, other: Workspace | None = None
) -> pd.DataFrame:
    question.check(other is not None)
    table, own, rival = _preposteriors(workspace, source, question, other)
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


def _preposteriors(
    workspace: Workspace, source: TableSource, question: Question, other: Workspace | None
) -> tuple[Table, Preposterior, Preposterior | None]:
    names = [*COLUMNS, *workspace.space.controls, *available_outputs(workspace)]
    if other is not None:
        if other.store.is_same(workspace.store):
            raise InputError(f"{option('against')} is the study itself. Name the rival.")
        with _blaming(other):
            names += [*other.space.controls, *available_outputs(other)]
    table = read_table(source, names, "the candidates", most_rows=MOST_CANDIDATES)
    wanted, size = [*question.narrow, *question.outputs], int(question.points)
    purpose, history = ("own", question.seed), _with_every_output(workspace)
    own = Preposterior(
        workspace.store.name, history, table, size, purpose, wanted, question.controls
    )
    if question.controls and set(own.wanted) <= set(workspace.space.names):
        raise InputError(
            f"{option('set')} gives the controls for an output named in {option('narrow')}, and "
            "there is none. Give a candidate's controls in columns of its table."
        )
    if other is None:
        return table, own, None
    with _blaming(other):
        history = _with_every_output(other)
        return (
            table,
            own,
            Preposterior(other.store.name, history, table, size, ("rival", question.seed)),
        )


@contextmanager
def _blaming(rival: Workspace) -> Iterator[None]:
    """So that the user knows which of the two studies to put right."""
    try:
        yield
    except NroyError as error:
        raise type(error)(f"{option('against')} {rival.store.place()}: {error}") from None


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


def available_outputs(workspace: Workspace) -> list[str]:
    """Those declared or observed, and any other numbers that the runs have stored."""
    outputs, settings = workspace.problem.outputs, workspace.settings
    runs = list(workspace.ledger.runs.values())
    stored = dict.fromkeys(name for run in runs for name in run.values)
    known = {*outputs, *settings.inputs, *settings.runs.ignore, *COLUMNS}
    known |= {f"{name}_sd" for name in stored}
    others = (name for name in stored if name not in known)
    return [*outputs, *(n for n in others if any(np.isfinite(run.number(n)) for run in runs))]


def _with_every_output(workspace: Workspace) -> History:
    """With all the outputs that runs have stored declared, as they would be once observed."""
    problem, history = workspace.problem, workspace.history
    outputs = dict.fromkeys(available_outputs(workspace), Output()) | problem.outputs
    problem = replace(problem, settings=problem.settings.model_copy(update={"outputs": outputs}))
    return replace(history, problem=problem, completed=workspace.completed(outputs=tuple(outputs)))
