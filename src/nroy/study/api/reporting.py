"""The verbs that draw a study."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from nroy.study.api.opening import StudyBase
from nroy.study.arguments import as_names, optional_path

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class ReportingVerbs(StudyBase):
    def report(self, path: str | PathLike[str] | None = None) -> Path:
        """Write one self-contained HTML file, and return its path.

        Parameters
        ----------
        path : path, optional
            By default report.html, in the study's folder or else in the working directory.
        """
        from nroy.study.verbs.report import report

        with self.workspace() as workspace:
            return report(workspace, optional_path(path))

    def findings(self) -> dict[str, str]:
        """The questions on the report's first screen, with their answers in plain words."""
        from nroy.study.verbs.report import plain_findings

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
        """One of the report's figures, as a Matplotlib figure.

        Parameters
        ----------
        name : str
            Which figure.
        path : path, optional
            A PNG, PDF or SVG file to save it in as well.
        wave : int, optional
            By default the last.
        level : str, optional
            By default the matched one.
        inputs, outputs : str or list of str
            Those to draw. By default the ones that matter most.
        zoom : bool
            Whether to show only the part of the box that the region spans.
        emulator_variance : bool
            If false, draw the region as if the last emulators were exact.
        smoothed : bool
            Whether to draw the runs as the emulators see them.
        """
        from nroy.study.verbs.report import plot, view_of

        with self.workspace() as workspace:
            view = view_of(
                workspace,
                wave,
                level,
                as_names(inputs),
                as_names(outputs),
                zoom=zoom,
                emulator_variance=emulator_variance,
                smoothed=smoothed,
            )
            return plot(workspace, name, view, optional_path(path))
