"""Noticing that an input or an output has been renamed, and that study.toml does not say so."""

from collections.abc import Callable, Collection

from nroy.errors import InputError, listing
from nroy.problem.statement import Problem
from nroy.study.storage.ledger import IMPORTED_ID, Ledger


def require_known_names(ledger: Ledger, problem: Problem, say: Callable[[str], None]) -> None:
    """Refuse if runs would take a default for an input that they have, or would count as failed."""
    inputs, outputs, roles = problem.settings.inputs, problem.outputs, ledger.roles
    accounted = {*inputs, *outputs, *problem.settings.runs.ignore, IMPORTED_ID}
    accounted |= set(problem.results(roles["outputs"] | roles["unknown"]))
    if advice := _advice(ledger, "input", roles["inputs"] - accounted, inputs)[1]:
        raise InputError(advice)
    former = roles["outputs"] - accounted
    if outputs.keys().isdisjoint(roles["outputs"] | roles["unknown"]):
        former |= roles["unknown"] - accounted
    former = {name for name in former - roles["inputs"] if not name.endswith("_sd")}
    single = [k for k, spec in outputs.items() if k in problem.settings.outputs or not spec.group]
    lacking, advice = _advice(ledger, "output", former, single)
    if advice and len(lacking) == len(outputs):
        raise InputError(advice)
    if advice and not roles["outputs"].issuperset(lacking):
        say(advice)


def _advice(
    ledger: Ledger, kind: str, former: set[str], declared: Collection[str]
) -> tuple[list[str], str]:
    """The declared names that are absent from every run with a `former` one, and what to do."""
    if not former:
        return [], ""
    held = set[str]().union(*(r.values for r in ledger.runs.values() if former & r.values.keys()))
    lacking, old = [name for name in declared if name not in held], sorted(former & held)
    if not (lacking and old):
        return [], ""
    return lacking, (
        f"study.toml: stored runs lack the {kind} {listing(lacking)}, but have {listing(old)}, "
        f"which is not declared. If it was renamed, give the new one its old name, as formerly = "
        f'"{old[0]}". If not, list the old one as ignore = ["{old[0]}"] under [runs].'
    )
