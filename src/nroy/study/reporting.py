"""The verbs that draw a study."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from nroy.study.folder import StudyFolder

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class ReportingVerbs(StudyFolder):
    def report(self, path: str | PathLike[str] | None = None) -> Path:
        """Write one self-contained HTML file, by default the study's report.html."""
        from nroy.workflows.report import report

        with self.workspace() as workspace:
            return report(workspace, None if path is None else Path(path))

    def findings(self) -> dict[str, str]:
        """The questions on the report's first screen, with their answers in plain words."""
        from nroy.workflows.report import plain_findings

        with self.workspace() as workspace:
            return plain_findings(workspace)

    def plot(
        self,
        name: str = "region",
        path: str | PathLike[str] | None = None,
        *,
        wave: int | None = None,
        level: str | None = None,
        inputs: str | Sequence[str] = (),
        outputs: str | Sequence[str] = (),
        zoom: bool = False,
        emulator_variance: bool = True,
        smoothed: bool = False,
    ) -> "Figure":
        """One of the report's figures. With a `path`, it is also saved as PNG, PDF or SVG."""
        from nroy.workflows.report import plot, view_of

        with self.workspace() as workspace:
            view = view_of(
                workspace,
                wave,
                level,
                [inputs] if isinstance(inputs, str) else list(inputs),
                [outputs] if isinstance(outputs, str) else list(outputs),
                zoom=zoom,
                emulator_variance=emulator_variance,
                smoothed=smoothed,
            )
            return plot(workspace, name, view, None if path is None else Path(path))
