"""One level's runs of one output, with replicates pooled and in an order of their own."""

from dataclasses import dataclass, fields, replace

import numpy as np
import scipy

from nroy.arrays import Array
from nroy.emulators.gp.noise import FEWEST_FOR_SLOPES, STATED_DEGREES, Noise, measured_noise
from nroy.emulators.gp.noise_surface import bent

FEWEST_CHECKED = 20
_DEGREES_PER_SLOPE = 15  # with which replicates are taken to have measured the noise


@dataclass(frozen=True, eq=False)
class Runs:
    """A row for each distinct input, in scaled units."""

    x: Array
    y: Array  # the mean of the replicates
    count: Array
    stated: Array  # the variance of one run, where the simulator gave it, else NaN
    scatter: Array  # the sample variance of the replicates
    distance: Array  # from the region: at most 1 inside it
    source: Array  # the caller's row for the first replicate

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Array) -> "Runs":
        return Runs(*(getattr(self, field.name)[rows] for field in fields(self)))

    def stochastic_noise(self, prior: Noise, guide: Array | None = None) -> Noise:
        """`guide` is the output's mean at each run, if that is known better than y."""
        mean = self.y if guide is None else guide
        stated = np.isfinite(self.stated)
        variances = np.where(stated, self.stated, self.scatter)
        degrees = np.where(stated, STATED_DEGREES, self.count - 1.0)
        noise = measured_noise(self.x, mean, variances, degrees, prior)
        few = (degrees > 0).sum() < FEWEST_FOR_SLOPES
        if few or not self.replicates_differ or noise.slopes is None:
            return noise
        noise = bent(noise, self.x, mean, variances, degrees)
        enough = degrees.sum() >= _DEGREES_PER_SLOPE * (2 + self.x.shape[1])
        return replace(noise, measured=bool(enough))

    @property
    def replicates_differ(self) -> bool:
        return bool(self.scatter.any())

    def noise_of_means(self, stochastic: Array) -> Array:
        noise: Array = np.where(np.isfinite(self.stated), self.stated, stochastic) / self.count
        return noise

    @property
    def shows_noise(self) -> bool:
        """Whether replicates or stated sds measure the stochastic noise, be it zero."""
        return bool(np.isfinite(self.stated).any() or (self.count > 1).any())

    @property
    def checked(self) -> Array:
        """The runs that judge the emulator: those in the region, and the nearest if few are."""
        if len(self) <= FEWEST_CHECKED:
            return np.ones(len(self), bool)
        limit = max(1.0, np.sort(self.distance)[FEWEST_CHECKED - 1])
        return self.distance <= limit


def replicate_groups(x: Array) -> Array:
    """For each row, the first row with the same inputs, to a billionth of their spread."""
    _, first, inverse = np.unique(x, axis=0, return_index=True, return_inverse=True)
    leaders = first.copy()
    for one, other in sorted(scipy.spatial.KDTree(x[first]).query_pairs(1e-9, p=np.inf)):
        leaders[other] = leaders[one]
    return leaders[inverse.ravel()]


def pool(x: Array, y: Array, stated: Array, distance: Array, source: Array) -> Runs:
    """Pool replicates, and sort so that the order of neither rows nor columns matters."""
    first, group, count = np.unique(replicate_groups(x), return_inverse=True, return_counts=True)
    mean = np.bincount(group, y) / count
    scatter = np.bincount(group, (y - mean[group]) ** 2) / np.maximum(count - 1, 1)
    scatter[scatter < 1e-18] = 0.0
    runs = Runs(
        x[first],
        mean,
        count,
        np.bincount(group, stated) / count,
        scatter,
        distance[first],
        source[first],
    )
    return runs[np.lexsort((np.round(runs.x.sum(axis=1), 9), np.round(mean, 9)))]
