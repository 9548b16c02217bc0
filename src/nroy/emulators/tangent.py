"""An emulator on a curved scale, replaced by its tangent where it best meets an observation.

With t ~ Normal(m, s^2) and z ~ Normal(h(t), sigma^2), that place minimises

    F(t) = (z - h(t))^2 / sigma^2 + (t - m)^2 / s^2

The tangent there gives a mean and an sd in the user's units, whose usual implausibility is the
square root of F, and whose normal density is Laplace's approximation to the likelihood. So it is
exact if either error vanishes, and tends to 0 as either grows.
"""

from nroy.emulators import transforms
from nroy.emulators.transforms import ASINH, LOGIT, NONE
from nroy.numerics.compiling import compiled

_forward, value_of, _stretch = map(
    compiled, (transforms.forward, transforms.backward, transforms.stretch)
)
_MOST_STEPS, _CLOSE = 40, 1e-7
_VAST = 1e60  # in sds: further makes no difference, and its square is finite
_EXACT = 1e-30  # of s^2: the least error of a zero on a square-root scale that the descent can take


@compiled
def tangent_at(kind: int, m: float, s: float, z: float, sigma: float) -> tuple[float, float]:
    """The tangent's mean and sd. They, z and sigma are in the transform's unit."""
    if kind == NONE:
        return m, s
    sigma = max(sigma, 1e-290)
    if kind == transforms.SQRT and z == 0:
        sigma = max(sigma, _EXACT * s * s)
    t = _closest(kind, m, s, z, sigma) if s > 0 else m
    y = value_of(kind, t)
    slope = min(_stretch(kind, y), _VAST * sigma / max(s, 1e-30))
    return y + slope * (m - t), slope * s


@compiled
def _closest(kind: int, m: float, s: float, z: float, sigma: float) -> float:
    """F may have a minimum near each of its two terms' own, so descend from both."""
    at_mean = value_of(kind, m)
    side = 1.0 if z > at_mean else -1.0
    near, far = m, m + side * s * min(abs(z - at_mean) / sigma, _VAST)  # no better beyond this
    if _takes(kind, z):
        observed = _forward(kind, z)
        far = observed if side * (far - observed) > 0 else far
        limit = z - side * sigma * abs(observed - m) / s  # nor beyond this
        if side * (limit - at_mean) > 0 and _takes(kind, limit):
            near = _forward(kind, limit)
    low, high = min(near, far), max(near, far)
    first, misfit = _descend(kind, m, s, z, sigma, near, low, high)
    if high - low < 0.1 and kind != transforms.SQRT:  # too short a stretch to bend much
        return first
    second, other = _descend(kind, m, s, z, sigma, far, low, high)
    return first if misfit <= other else second


@compiled
def _takes(kind: int, y: float) -> bool:
    return kind == ASINH or (y > 0 and (kind != LOGIT or y < 1))


@compiled
def _descend(
    kind: int, m: float, s: float, z: float, sigma: float, t: float, low: float, high: float
) -> tuple[float, float]:
    """Gauss-Newton steps, within a bracket that closes on the minimum. The place, and F there."""
    misfit = 0.0
    for _ in range(_MOST_STEPS):
        y = value_of(kind, t)
        miss = max(min((z - y) / sigma, _VAST), -_VAST)
        rate, moved = min(_stretch(kind, y) * s / sigma, _VAST), (t - m) / s
        misfit, downhill = miss * miss + moved * moved, miss * rate - moved
        step = downhill / (1 + rate * rate)
        if step * downhill < _CLOSE * misfit:
            break
        low, high = (t, high) if downhill > 0 else (low, t)
        t += s * step
        if not low + 0.02 * (high - low) < t < high - 0.02 * (high - low):
            t = min(max(t, low), high) if abs(s * step) < 0.1 * (high - low) else (low + high) / 2
    return t, misfit
