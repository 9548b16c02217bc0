"""From the caller's x and y to the units in which an emulator is fitted."""

from dataclasses import dataclass, replace

import numpy as np

from nroy.arrays import Array
from nroy.emulators.gp.edges import edge_columns

FEATURE_SD = 0.5
"""Each feature is stretched to this sd over the runs, for which all the priors are stated."""
UNIFORM_SD = 12**-0.5
"""Of a unit coordinate. It stands in where the runs do not vary an input."""


@dataclass(frozen=True, eq=False)
class Features:
    """Each column of x, and then one for each sharp edge, centred and stretched."""

    centre: Array
    stretch: Array
    edges: Array | None = None  # only where x has nothing but inputs

    def columns(self, x: Array) -> Array:
        """Before they are centred and stretched."""
        return x if self.edges is None else np.hstack([x, edge_columns(x, self.edges)])

    def __call__(self, x: Array) -> Array:
        scaled: Array = (self.columns(x)[:, : len(self.centre)] - self.centre) * self.stretch
        return scaled

    def with_edges(self, edges: Array, runs: Array) -> "Features":
        columns = edge_columns(np.unique(runs, axis=0), edges)
        return replace(
            self,
            centre=np.append(self.centre, columns.mean(axis=0)),
            stretch=np.append(self.stretch, FEATURE_SD / columns.std(axis=0)),
            edges=edges,
        )


@dataclass(frozen=True, eq=False)
class Scaling:
    features: Features
    y_centre: float
    y_scale: float
    anchored: bool  # whether the last two columns of x are an offset and an envelope

    def y(self, x: Array) -> tuple[Array | float, Array | float]:
        """The offset and the factor that turn a scaled output at x into a transformed one."""
        if not self.anchored:
            return self.y_centre, self.y_scale
        return x[:, -2] + x[:, -1] * self.y_centre, x[:, -1] * self.y_scale
