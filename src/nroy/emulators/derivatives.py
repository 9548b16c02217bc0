"""The gradient of a mean in the user's units."""

from collections.abc import Callable

from nroy.arrays import Array
from nroy.emulators.prediction import Prediction
from nroy.emulators.protocol import GroupEmulator


def user_gradient(
    emulator: GroupEmulator,
    output: str,
    points: Array,
    level: int,
    variance: Callable[[Prediction], Array] = lambda one: one.variance,
) -> Array:
    """Of the mean that its transform gives. On a stated scale that rests on the `variance`."""
    transform = emulator.transform(output)
    if not transform.uses_variance:
        mean = emulator.mean(output, points, level)
        return transform.mean_gradient(mean, emulator.gradient(output, points, level))
    at = emulator.predict(output, points, level)
    slopes = emulator.prediction_gradient(output, points, level)
    return transform.mean_gradient(at.mean, slopes.mean, (variance(at), variance(slopes)))
