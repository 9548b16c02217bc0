"""The region seen two inputs at a time: minimised implausibility, and optical depth."""

from nroy.matching.projections.depth import Cloud, gather
from nroy.matching.projections.grid import Grid
from nroy.matching.projections.projector import Projector, nominal_cutoff
from nroy.matching.projections.search import ceiling

__all__ = ["Cloud", "Grid", "Projector", "ceiling", "gather", "nominal_cutoff"]
