"""What `experiments` says beside its table."""

from collections.abc import Mapping, Sequence

import pandas as pd

from nroy.design.experiments.preposterior import Preposterior
from nroy.design.experiments.question import Question
from nroy.errors import listing
from nroy.interface import option
from nroy.problem.candidates import COLUMNS
from nroy.tables import Table

_FEW_SURVIVORS = 10  # points, on average: too few to tell close choices apart
_UNLIKELY = 0.05  # a chance of telling two models apart that is not worth quoting


def on_table(table: Table, preposteriors: Sequence[Preposterior]) -> list[str]:
    """A misspelt `discrepancy` or `group` would otherwise change the answer unseen."""
    used = {*COLUMNS}
    for preposterior in preposteriors:
        used |= {*preposterior.problem.space.controls, *preposterior.candidates.outputs}
    notes, candidates = [], preposteriors[0].candidates
    if unused := [name for name in table.columns if name not in used]:
        notes.append(f"{table.source}: these columns are kept, but not used: {listing(unused)}.")
    for group, rows in candidates.experiments.items():
        if len(rows) == 1 and group != candidates.names[rows[0]]:
            notes.append(f'{table.place(rows[0])}: no other row is in the group "{group}".')
    return notes


def on_ranking(ranking: pd.DataFrame, criterion: str, doubts: Mapping[str, str]) -> list[str]:
    """The best experiment comes first."""
    best = ranking[ranking["rank"] == 1]
    notes = [f"Best: {listing(best['name'])}. {_expectation(best.iloc[0], criterion)}"]
    for label in ("emulator", "rival's emulator"):
        if len(held := ranking[ranking["limited_by"] == label]):
            notes.append(
                f"The {label}, and not the measurement, limits {listing(held['name'])}. "
                "Make more runs in its region before you decide."
            )
    return notes + [f"A wave would now set {name} aside: {why}." for name, why in doubts.items()]


def on_choice(
    chosen: pd.DataFrame, criterion: str, question: Question, regret: float | None
) -> list[str]:
    last = chosen.iloc[-1]
    cost = f", at a cost of {last['total_cost']:g}" if "total_cost" in chosen else ""
    notes = [f"Chosen: {listing(chosen['name'], most=12)}{cost}. {_expectation(last, criterion)}"]
    if question.choose is not None and last["step"] < question.choose:
        notes.append(
            f"The best set within the budget has fewer than {question.choose} experiments."
        )
    if regret is not None:
        notes.append(
            f"With sds misjudged by up to {question.vary:g} times, its score "
            f"stays within {regret:.2g} of the best set's in every scenario tried."
        )
    return notes


def on_method(scored: pd.DataFrame, points: int, own: Preposterior) -> list[str]:
    """`scored` is the row of the best experiment, or of the whole set."""
    notes = []
    if (left := (1 - scored["space_reduction"].iloc[0]) * points) < _FEW_SURVIVORS:
        notes.append(
            f"On average {left:.2g} of the {points:,} points survive, which is too few to tell "
            f"close choices apart. Raise {option('points')}, or measure in stages."
        )
    if tuple(own.problem.settings.matching.rules) != ("maximum",):
        notes.append("The figures are for the maximum implausibility, not the study's other rules.")
    return notes


def _expectation(row: pd.Series, criterion: str) -> str:
    score = row[criterion]
    if criterion == "utility":
        return f"The expected utility is {score:.3g}."
    if criterion == "narrowing":
        return f"Expect the sds to narrow by {score:.1%}."
    if criterion == "space_reduction":
        return (
            f"Expect it to rule out {score:.1%} of the region, or pessimistically "
            f"{row['pessimistic']:.1%}."
        )
    if score < _UNLIKELY:
        return "Even so, neither model is likely to be ruled out."
    return (
        f"It would rule out the rival with chance {row['rules_out_rival']:.0%} if this model is "
        f"right, and this model with chance {row['rules_out_this']:.0%} if the rival is."
    )
