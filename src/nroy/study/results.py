"""The latest posterior, forecast and the like, kept for later commands and for the report."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from nroy.records import as_json
from nroy.study.storage.staleness import differing, digest, fingerprints
from nroy.study.workspace import Workspace


@dataclass(frozen=True, eq=False)
class Kept:
    tables: dict[str, pd.DataFrame]
    details: dict[str, Any]
    stale: list[str]  # what has changed since, of the things that it rests on


def keep(
    workspace: Workspace, name: str, tables: Mapping[str, pd.DataFrame], **details: Any
) -> None:
    """Replace results/<name>.json."""
    plain = {
        key: table.astype(object).where(table.notna(), None).to_dict("list")
        for key, table in tables.items()
    }
    content = {"rests_on": _basis(workspace, name), "details": details, "tables": plain}
    workspace.store.write(f"results/{name}.json", as_json(content, indent=None))


def recall(workspace: Workspace, name: str) -> Kept | None:
    if (stored := workspace.store.read_json(f"results/{name}.json")) is None:
        return None
    try:
        then, details = dict(stored["rests_on"]), dict(stored["details"])
        tables = {key: pd.DataFrame(columns) for key, columns in stored["tables"].items()}
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise workspace.store.damaged(f"results/{name}.json", repr(error)) from None
    stale = [f"{what} changed" for what in differing(then, _basis(workspace, name))]
    return Kept(tables, details, stale + [f"wave {number} is stale" for number in workspace.stale])


def _basis(workspace: Workspace, result: str) -> dict[str, str]:
    problem = workspace.problem
    observed = problem.observations
    outputs = observed.outputs if result == "posterior" else problem.outputs
    basis = fingerprints(problem, workspace.ledger, set(outputs), set(observed.names))
    if result != "posterior":  # only a posterior owes nothing to outputs that are not observed
        basis["the discrepancy"] = digest([d.model_dump() for d in problem.settings.discrepancy])
    for name, spec in problem.settings.inputs.items():
        stated = spec.model_dump(include={"prior", "role"}, exclude_defaults=True)
        basis[f"the prior of {name}"] = digest(stated)
    if problem.settings.priors:
        basis["[[priors]]"] = digest([one.model_dump() for one in problem.settings.priors])
    if workspace.wave_names:
        return basis | {"the list of waves": digest(workspace.wave_names)}
    return basis | {"the list of runs": digest(workspace.completed().ids)}
