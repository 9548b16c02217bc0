"""The region seen two inputs at a time: minimised implausibility, and optical depth."""

from nroy.report.projections.depth import Cloud, gather
from nroy.report.projections.grid import Grid
from nroy.report.projections.projector import Projector, implausibility, nominal_cutoff
from nroy.report.projections.search import ceiling

__all__ = ["Cloud", "Grid", "Projector", "ceiling", "gather", "implausibility", "nominal_cutoff"]
