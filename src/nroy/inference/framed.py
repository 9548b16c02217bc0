"""One of the posterior's two independent runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import logsumexp

from nroy.arrays import Array, Progress, Rng
from nroy.inference.density import Density
from nroy.inference.frames import Frame
from nroy.sampling.nested import OUTSIDE, Effort, NestedRun
from nroy.sampling.weighted import Weighted

MOST_UNSEEN = 0.02
TASK = "Sampling the posterior"


@dataclass(frozen=True, eq=False)
class ReferencePoints:
    """The region's own uniform samples, which show a mode that a run has missed."""

    points: Array
    log_density: Array
    log_spacing: float  # the volume that each stands for


class FramedRun:
    """A nested run in each frame. Their weights add, since each divides by all the densities."""

    def __init__(self, density: Density, frames: Sequence[Frame], effort: Effort, rng: Rng) -> None:
        self.density, self.frames = density, frames
        width = len(density.prior.names)
        self.parts = [NestedRun(partial(self._ratio, f), width, effort, rng) for f in frames]

    def _coverage(self, moving: Array) -> Array:
        return np.array([frame.log_density(moving) for frame in self.frames])

    def _ratio(self, frame: Frame, cube: Array) -> Array:
        moving = frame.quantile(cube)
        log = self.density(moving)
        inside = log > OUTSIDE / 2
        log[inside] -= np.logaddexp.reduce(self._coverage(moving[inside]), axis=0)
        log[~inside] = OUTSIDE * (1 + self.density.distance(moving[~inside]))
        return log

    def advance(self, goal: float, number: int, progress: Progress) -> bool:
        """First measure each frame's mass, and then sample in proportion to it."""

        def tick() -> None:
            effective = sum(part.effective for part in self.parts)
            progress(TASK, int(number * goal + min(effective, goal - 1)), int(2 * goal))

        if not all(part.advance(goal / 10, tick) or part.shut_out for part in self.parts):
            return False
        return self._fill([part for part in self.parts if not part.shut_out], goal, tick)

    def _fill(self, parts: list[NestedRun], goal: float, tick: Callable[[], None]) -> bool:
        while parts:
            masses = np.array([part.log_evidence for part in parts])
            wanted = 1.01 * goal * np.exp(masses - logsumexp(masses))
            if not all(part.advance(n, tick) for part, n in zip(parts, wanted, strict=True)):
                return False
            if self.sample().effective >= goal:
                return True
        return False

    def sample(self) -> Weighted:
        cubes, logs = zip(*(part.weighted() for part in self.parts), strict=True)
        moving = [frame.quantile(cube) for frame, cube in zip(self.frames, cubes, strict=True)]
        return Weighted(np.vstack(moving), np.concatenate(logs))

    def unseen(self, references: ReferencePoints) -> float:
        """The mass of the references near which the run put next to no points, over its own."""
        log_evidence = self.sample().log_mass
        coverage = self._coverage(references.points)
        spacing = np.zeros(len(references.points))
        for index, (frame, part) in enumerate(zip(self.frames, self.parts, strict=True)):
            if (rows := coverage.argmax(axis=0) == index).any():
                spacing[rows] = part.log_spacing(frame.cdf(references.points[rows]))
        weight = references.log_density + spacing - np.logaddexp.reduce(coverage, axis=0)
        overlooked = references.log_density[weight - log_evidence > np.log(MOST_UNSEEN)]
        return float(
            np.exp(np.minimum(overlooked + references.log_spacing - log_evidence, 100)).sum()
        )
