"""A stored posterior, forecast, sensitivity analysis or ranking of experiments."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import pandas as pd

from nroy.report.naming import Names
from nroy.report.wording import series


class StoredResult(Protocol):
    @property
    def tables(self) -> Mapping[str, pd.DataFrame]: ...
    @property
    def details(self) -> Mapping[str, Any]: ...
    @property
    def stale(self) -> Sequence[str]: ...


def staleness(result: StoredResult) -> str:
    return f"This result is stale: {series(result.stale, 2)}." if result.stale else ""


def held(result: StoredResult, names: Names) -> str:
    values = [names.setting(*pair) for pair in (result.details.get("held") or {}).items()]
    return f"Held fixed: {series(values)}." if values else ""
