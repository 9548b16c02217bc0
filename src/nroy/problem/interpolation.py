"""A curve between the x at which it is known, with an estimate of that step's own error."""

from dataclasses import dataclass

import numpy as np

from nroy.arrays import Array

_ON_A_POINT = 1e-9  # of the span


@dataclass(frozen=True, eq=False)
class Interpolated:
    """A row for each curve, and a column for each x that was asked for."""

    value: Array
    sd: Array  # what the given sds become, if they are independent
    error: Array  # the sd of the interpolation itself


def interpolate(
    x: Array, y: Array, at: Array, sd: Array | None = None, beyond: float = 0.0
) -> Interpolated:
    """By the cubic through the four nearest x. `y` has a row for each curve, and x is sorted.

    `at` is a row for all the curves, or a column with one x for each. It is NaN outside x, or
    further outside than `beyond` times the last step. The error is the largest change from
    dropping or shifting one of the four. A positive curve is taken in logs if that errs less.
    """
    at = np.broadcast_to(at, (len(y), at.shape[-1]))
    x, at = _evenly(x, at)
    steps = np.diff(x) if len(x) > 1 else np.zeros(1)
    slack = _ON_A_POINT * max(np.ptp(x), np.abs(x).max() * 1e-3)
    inside = (at >= x[0] - beyond * steps[0] - slack) & (at <= x[-1] + beyond * steps[-1] + slack)
    at = np.where(inside, at, x[0])
    right, size = np.searchsorted(x, at).clip(1, max(len(x) - 1, 1)), min(len(x), 4)
    main = _stencil(x, at, right - 2, size)
    fewer = max(size - 1, 1)
    rivals = [_stencil(x, at, right - shift, fewer) for shift in (2, 1)]
    rivals += [_stencil(x, at, right - shift, size) for shift in (3, 1)]

    def estimate(values: Array) -> tuple[Array, Array]:
        value = _applied(values, *main)
        return value, np.max([np.abs(_applied(values, *one) - value) for one in rivals], axis=0)

    value, error = estimate(y)
    noise = np.full(at.shape, np.nan) if sd is None else _applied(sd**2, main[0], main[1] ** 2)
    positive = (y > 0).all(axis=1, keepdims=True)
    if positive.any():
        logs, log_error = estimate(np.log(np.where(positive, y, 1.0)))
        geometric = np.exp(np.minimum(logs, 700))
        size_of = np.maximum(np.abs(value), geometric) + 1e-300
        better = positive & (np.sum(log_error - error / size_of, axis=1, keepdims=True) < 0)
        value = np.where(better, geometric, value)
        error = np.where(better, geometric * log_error, error)
    # A cubic must not take a positive quantity below zero, or a share above one.
    line = _applied(y, *_stencil(x, at, right - 1, min(len(x), 2)))
    lost = (y.min(axis=1, keepdims=True) >= 0) & (value <= 0)
    lost |= (y.max(axis=1, keepdims=True) <= 1) & (value >= 1)
    value = np.where(lost & (at >= x[0]) & (at <= x[-1]), line, value)
    error = np.where(np.isin(at, x), 0.0, error)
    return Interpolated(*(np.where(inside, one, np.nan) for one in (value, np.sqrt(noise), error)))


def _evenly(x: Array, at: Array) -> tuple[Array, Array]:
    """In logs, if the x are far more evenly spaced there."""
    if len(x) > 3 and x[0] > 0:
        plain, logs = (np.log(np.diff(one) + 1e-300).std() for one in (x, np.log(x)))
        if logs < plain / 2:
            return np.log(x), np.log(np.maximum(at, 1e-300))
    return x, at


def _stencil(x: Array, at: Array, start: Array, size: int) -> tuple[Array, Array]:
    """The indices and Lagrange's weights of `size` neighbouring x, along a last axis."""
    indices = start.clip(0, len(x) - size)[..., None] + np.arange(size)
    nodes, weights = x[indices], np.ones(indices.shape)
    for i in range(size):
        for k in (k for k in range(size) if k != i):
            weights[..., i] *= (at - nodes[..., k]) / (nodes[..., i] - nodes[..., k])
    return indices, weights


def _applied(values: Array, indices: Array, weights: Array) -> Array:
    return np.asarray((values[np.arange(len(values))[:, None, None], indices] * weights).sum(-1))
