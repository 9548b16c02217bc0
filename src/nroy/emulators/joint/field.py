"""The emulator of every cell of a field. Matching needs only a few sums of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from nroy.arrays import Array, Rng
from nroy.emulators.encoding import Encoding
from nroy.emulators.gp.fitting import TooFewRunsError
from nroy.emulators.gp.records import read_transform, transform_record
from nroy.emulators.gp.scales import plain
from nroy.emulators.joint.basis import FEWEST_RUNS, mean_of
from nroy.emulators.joint.fitting import fit_joint, usable_points
from nroy.emulators.joint.model import JointModel
from nroy.emulators.joint.scales import learned_scale, transformed
from nroy.emulators.protocol import Ensemble
from nroy.emulators.transforms import TRANSFORMS, Transform
from nroy.errors import StateError
from nroy.records import Fields

_EVENINGS = (0.0, 0.5, 1.0)  # for each model, the power of its noise by which a cell is divided
_AT_A_TIME = 2**17  # values
_FIELD = Fields("cells", "usual", "usual_sd")


@dataclass(frozen=True, eq=False)
class FieldEmulator:
    """An equal mixture of three joint models, whose components favour different cells.

    Those of the first follow the cells that vary most, and those of the last the cells that the
    inputs explain best. A few runs fix any one basis poorly, and the mixture predicts better.
    """

    models: tuple[JointModel, ...]
    transform: Transform
    cells: Array  # those that the models have
    usual: Array  # in the others, which are constant or rare: the runs' mean, and its sd
    usual_sd: Array

    @classmethod
    def fit(cls, ensemble: Ensemble, y: Array, name: str) -> Self:
        """`y` has each run's cells. The ensemble's one output gives the judgements."""
        training = Encoding(ensemble.problem).training(ensemble.outputs[0], ensemble)
        cells, y = np.flatnonzero(usable_points(y, training.level)), y.astype(float)
        counts, usual = np.isfinite(y).sum(axis=0), mean_of(y)
        spread = np.sqrt(mean_of((y - usual) ** 2) * (counts + 1) / np.maximum(counts - 1, 1))
        usual[counts < 3] = spread[counts < 3] = np.nan
        y, stated = y[:, cells], ensemble.problem.settings.fields[name].transform
        try:
            if not len(cells):
                raise TooFewRunsError(0)
            scale = plain(y) if stated == "none" else TRANSFORMS[stated]
            if stated == "auto":
                scale = learned_scale(training, y, ensemble.mapper)
            y = transformed(scale, np.where(scale.takes(y), y, np.nan), None)[0]
            fits = [fit_joint(training, y, None, ensemble.mapper, evening=k)[0] for k in _EVENINGS]
        except TooFewRunsError:
            raise StateError(
                f"{name} cannot be emulated: it needs {FEWEST_RUNS} runs that differ, at one "
                "level. Add runs."
            ) from None
        return cls(tuple(fits), scale, cells, usual, spread)

    def reaches(self, level: int) -> bool:
        return all(level in model.remainders and model.reaches(level) for model in self.models)

    def moments(self, x: Array, level: int) -> tuple[Array, Array]:
        """The mean and sd of one new run in the user's units, with a row of cells for each x."""
        mean, sd = (np.tile(one, (len(x), 1)) for one in (self.usual, self.usual_sd))
        size = max(_AT_A_TIME // max(len(x), 1), 1)
        for tile in (slice(start, start + size) for start in range(0, len(self.cells), size)):
            found = [model.predict(x, level, tile) for model in self.models]
            means = np.array([one.mean for one in found])
            variance = np.mean([one.variance for one in found], axis=0) + means.var(axis=0)
            parts = self.transform.moments(means.mean(axis=0).ravel(), variance.ravel())
            for whole, part in zip((mean, sd), parts, strict=True):
                whole[:, self.cells[tile]] = part.reshape(variance.shape)
        absent = self.cells[self.models[0].cheapest > level]
        mean[:, absent] = sd[:, absent] = np.nan
        return mean, sd

    def draws(self, x: Array, level: int, rng: Rng) -> Array:
        """A field that the simulator could give at each x, with correlated errors."""
        fields = self.usual + self.usual_sd * rng.standard_normal((len(x), len(self.usual)))
        for turn, model in enumerate(self.models):
            rows = slice(turn, None, len(self.models))
            scores = model.scores(x[rows], level, True)
            found, variances = model.combined(scores, level), scores[1:].sum(axis=0)
            loadings = model.loadings * np.sqrt(model.remainders[level].inflation)
            shared = (np.sqrt(variances) * rng.standard_normal(variances.shape)) @ loadings
            own = np.sqrt(np.maximum(found.variance - variances @ loadings**2, 0.0))
            values = found.mean + shared + own * rng.standard_normal(own.shape)
            fields[rows, self.cells] = self.transform.backward(values)
        return np.asarray(fields)

    def to_record(self) -> dict[str, Any]:
        models = [model.to_record() for model in self.models]
        return _FIELD.of(self) | {"models": models, "transform": transform_record(self.transform)}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        models = tuple(map(JointModel.from_record, record["models"]))
        return cls(models, read_transform(record["transform"]), **_FIELD.read(record))
