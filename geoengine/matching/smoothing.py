"""Smooth a vehicle's progress along its path with a Kalman smoother on distance and speed."""

import math

import numpy as np

from geoengine.jit import Records, inlined

# A fix on a path.
MARK = np.dtype(
    [
        ("time_s", np.float64),
        ("along_m", np.float64),
        ("speed_m_s", np.float64),  # as reported, or NaN
        ("on_path", np.float64),
        ("velocity", np.float64),  # as estimated
        ("variance", np.float64),  # of along_m
        ("covariance", np.float64),
        ("velocity_variance", np.float64),
        ("fix", np.int64),
    ]
)
STANDING_M_S = 1.0
_ACCELERATION = 1.0  # variance that speed gains each second, in (m/s)^2
_SPEEDOMETER = 0.5  # variance of a reported speed
_UNKNOWN_SPEED = 900.0
_STILL_M_S = 0.3
_STILL_SHARE = 0.01  # of the usual acceleration, between two reports of standing still


@inlined
def smooth(marks: Records, noise_m: float, length_m: float) -> None:
    """Replace each mark's distance by its estimate from all marks, in order and on the path."""
    trusted = _speeds_are_real(marks)
    for index, mark in enumerate(marks):
        if not trusted:
            mark.speed_m_s = np.nan
        seen_m, noise = mark.along_m, noise_m**2 + 1e-4
        if index:
            _predict(marks[index - 1], mark)
            _observe_distance(mark, seen_m, noise)
        else:
            mark.velocity, mark.covariance = 0.0, 0.0
            mark.variance, mark.velocity_variance = noise, _UNKNOWN_SPEED
        if not math.isnan(mark.speed_m_s):
            _observe_speed(mark)
    for index in range(len(marks) - 2, -1, -1):
        _revise(marks[index], marks[index + 1])
    _straighten(marks, length_m)


@inlined
def speed_at(marks: Records, index: int) -> float:
    """Return the reported speed, or else a harmonic mean of the speeds before and after."""
    if not math.isnan(marks[index].speed_m_s):
        return marks[index].speed_m_s
    before = _mean_speed(marks, max(index - 1, 0))
    after = _mean_speed(marks, min(index, len(marks) - 2))
    return 2 * before * after / (before + after + 1e-9)


@inlined
def _mean_speed(marks: Records, index: int) -> float:
    one, other = marks[index], marks[index + 1]
    return (other.along_m - one.along_m) / (other.time_s - one.time_s)


@inlined
def _speeds_are_real(marks: Records) -> bool:
    """Check reported speeds against the distance covered: some feeds use other units, or 0."""
    reported_m, covered_m = 0.0, 0.0
    for index in range(1, len(marks)):
        one, other = marks[index - 1], marks[index]
        mean_m_s = (one.speed_m_s + other.speed_m_s) / 2
        if not math.isnan(mean_m_s):
            reported_m += mean_m_s * (other.time_s - one.time_s)
            covered_m += other.along_m - one.along_m
    return abs(reported_m - covered_m) < 0.35 * covered_m + 50


@inlined
def _forecast(mark: Records, later: Records) -> tuple[float, float, float]:
    """Return the variance, covariance and speed variance at `later`, given `mark` alone."""
    dt = later.time_s - mark.time_s
    gain = _ACCELERATION * dt
    if max(mark.speed_m_s, later.speed_m_s) < _STILL_M_S and later.speed_m_s < _STILL_M_S:
        gain *= _STILL_SHARE if dt < 5 else 1.0
    return (
        mark.variance + dt * (2 * mark.covariance + dt * (mark.velocity_variance + gain / 3)),
        mark.covariance + dt * (mark.velocity_variance + gain / 2),
        mark.velocity_variance + gain,
    )


@inlined
def _predict(before: Records, mark: Records) -> None:
    mark.along_m = before.along_m + before.velocity * (mark.time_s - before.time_s)
    mark.velocity = before.velocity
    mark.variance, mark.covariance, mark.velocity_variance = _forecast(before, mark)


@inlined
def _observe_distance(mark: Records, seen_m: float, noise: float) -> None:
    weight, surprise = 1 / (mark.variance + noise), seen_m - mark.along_m
    mark.along_m += weight * mark.variance * surprise
    mark.velocity += weight * mark.covariance * surprise
    mark.velocity_variance -= weight * mark.covariance**2
    mark.variance *= weight * noise
    mark.covariance *= weight * noise


@inlined
def _observe_speed(mark: Records) -> None:
    weight, surprise = 1 / (mark.velocity_variance + _SPEEDOMETER), mark.speed_m_s - mark.velocity
    mark.along_m += weight * mark.covariance * surprise
    mark.velocity += weight * mark.velocity_variance * surprise
    mark.variance -= weight * mark.covariance**2
    mark.covariance *= weight * _SPEEDOMETER
    mark.velocity_variance *= weight * _SPEEDOMETER


@inlined
def _revise(mark: Records, later: Records) -> None:
    """Take the Rauch-Tung-Striebel step: correct a filtered mark by the smoothed one after it."""
    dt = later.time_s - mark.time_s
    ss, sv, vv = _forecast(mark, later)
    inverse = 1 / (ss * vv - sv * sv)
    s_s, v_s = mark.variance + dt * mark.covariance, mark.covariance + dt * mark.velocity_variance
    a, b = (s_s * vv - mark.covariance * sv) * inverse, (mark.covariance * ss - s_s * sv) * inverse
    c = (v_s * vv - mark.velocity_variance * sv) * inverse
    d = (mark.velocity_variance * ss - v_s * sv) * inverse

    off_m = later.along_m - mark.along_m - dt * mark.velocity
    off_m_s = later.velocity - mark.velocity
    mark.along_m += a * off_m + b * off_m_s
    mark.velocity += c * off_m + d * off_m_s
    ss, sv, vv = later.variance - ss, later.covariance - sv, later.velocity_variance - vv
    mark.variance = max(mark.variance + a * a * ss + 2 * a * b * sv + b * b * vv, 0.0)
    mark.covariance += a * c * ss + (a * d + b * c) * sv + b * d * vv
    mark.velocity_variance += c * c * ss + 2 * c * d * sv + d * d * vv


@inlined
def _straighten(marks: Records, length_m: float) -> None:
    """Replace each stretch that runs backwards by its mean (pool adjacent violators).

    `covariance`, now spent, holds the size of the pool that ends at each mark.
    """
    for index, mark in enumerate(marks):
        mark.along_m, size = min(max(mark.along_m, 0.0), length_m), 1
        while size <= index and marks[index - size].along_m > mark.along_m:
            pool = marks[index - size]
            share = pool.covariance / (pool.covariance + size)
            mark.along_m += share * (pool.along_m - mark.along_m)
            size += int(pool.covariance)
        mark.covariance = size
    index = len(marks) - 1
    while index >= 0:
        pool = marks[index]
        for member in marks[index - int(pool.covariance) + 1 : index]:
            member.along_m = pool.along_m
        index -= int(pool.covariance)
