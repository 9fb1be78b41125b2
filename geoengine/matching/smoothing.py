"""A Kalman (Rauch-Tung-Striebel) smoother of a vehicle's distance and speed along its path."""

import math

import numpy as np

from geoengine.jit import Records, inlined

# A fix on a path.
ESTIMATE = np.dtype(
    [
        ("time_s", np.float64),
        ("along_m", np.float64),
        ("speed_m_s", np.float64),  # as reported, or NaN
        ("on_path", np.float64),
        ("velocity", np.float64),  # as estimated
        ("variance", np.float64),  # of along_m
        ("covariance", np.float64),
        ("velocity_variance", np.float64),
        ("fix", np.int32),
        ("row", np.int32),  # of the fix, before cleaning
    ]
)
_ACCELERATION = 1.0  # variance that speed gains each second, in (m/s)^2
_SPEEDOMETER = 0.5  # variance of a reported speed
_UNKNOWN_SPEED = 900.0
_STILL_M_S = 0.3
_STILL_SHARE = 0.01  # of the usual acceleration, between two reports of standing still


@inlined
def smooth(estimates: Records, noise_m: float, length_m: float) -> None:
    """Replace each measured distance by its estimate from all of them, in order and on the path."""
    trusted = _speeds_are_real(estimates)
    for index in range(len(estimates)):
        estimate = estimates[index]
        if not trusted:
            estimate.speed_m_s = np.nan
        seen_m, noise = estimate.along_m, noise_m**2 + 1e-4
        if index:
            _predict(estimates[index - 1], estimate)
            _observe_distance(estimate, seen_m, noise)
        else:
            estimate.velocity, estimate.covariance = 0.0, 0.0
            estimate.variance, estimate.velocity_variance = noise, _UNKNOWN_SPEED
        if not math.isnan(estimate.speed_m_s):
            _observe_speed(estimate)
    for index in range(len(estimates) - 2, -1, -1):
        _rts_step(estimates[index], estimates[index + 1])
    _make_monotone(estimates, length_m)


@inlined
def speed_at(estimates: Records, index: int) -> float:
    """Return the reported speed, or else a harmonic mean of the speeds before and after."""
    if not math.isnan(estimates[index].speed_m_s):
        return estimates[index].speed_m_s
    before = _mean_speed(estimates, max(index - 1, 0))
    after = _mean_speed(estimates, min(index, len(estimates) - 2))
    return 2 * before * after / (before + after + 1e-9)


@inlined
def _mean_speed(estimates: Records, index: int) -> float:
    one, other = estimates[index], estimates[index + 1]
    return (other.along_m - one.along_m) / (other.time_s - one.time_s)


@inlined
def _speeds_are_real(estimates: Records) -> bool:
    """Check reported speeds against the distance covered: some feeds use other units, or 0."""
    reported_m, covered_m = 0.0, 0.0
    for index in range(1, len(estimates)):
        one, other = estimates[index - 1], estimates[index]
        mean_m_s = (one.speed_m_s + other.speed_m_s) / 2
        if not math.isnan(mean_m_s):
            reported_m += mean_m_s * (other.time_s - one.time_s)
            covered_m += other.along_m - one.along_m
    return abs(reported_m - covered_m) < 0.35 * covered_m + 50


@inlined
def _forecast(estimate: Records, later: Records) -> tuple[float, float, float]:
    """Return the variance, covariance and speed variance at `later`, given `estimate` alone."""
    dt = later.time_s - estimate.time_s
    gain = _ACCELERATION * dt
    if max(estimate.speed_m_s, later.speed_m_s) < _STILL_M_S and later.speed_m_s < _STILL_M_S:
        gain *= _STILL_SHARE if dt < 5 else 1.0
    return (
        estimate.variance
        + dt * (2 * estimate.covariance + dt * (estimate.velocity_variance + gain / 3)),
        estimate.covariance + dt * (estimate.velocity_variance + gain / 2),
        estimate.velocity_variance + gain,
    )


@inlined
def _predict(before: Records, estimate: Records) -> None:
    estimate.along_m = before.along_m + before.velocity * (estimate.time_s - before.time_s)
    estimate.velocity = before.velocity
    estimate.variance, estimate.covariance, estimate.velocity_variance = _forecast(before, estimate)


@inlined
def _observe_distance(estimate: Records, seen_m: float, noise: float) -> None:
    weight, innovation = 1 / (estimate.variance + noise), seen_m - estimate.along_m
    estimate.along_m += weight * estimate.variance * innovation
    estimate.velocity += weight * estimate.covariance * innovation
    estimate.velocity_variance -= weight * estimate.covariance**2
    estimate.variance *= weight * noise
    estimate.covariance *= weight * noise


@inlined
def _observe_speed(estimate: Records) -> None:
    weight, innovation = (
        1 / (estimate.velocity_variance + _SPEEDOMETER),
        estimate.speed_m_s - estimate.velocity,
    )
    estimate.along_m += weight * estimate.covariance * innovation
    estimate.velocity += weight * estimate.velocity_variance * innovation
    estimate.variance -= weight * estimate.covariance**2
    estimate.covariance *= weight * _SPEEDOMETER
    estimate.velocity_variance *= weight * _SPEEDOMETER


@inlined
def _rts_step(estimate: Records, later: Records) -> None:
    """Correct a filtered estimate by the smoothed one after it."""
    dt = later.time_s - estimate.time_s
    ss, sv, vv = _forecast(estimate, later)
    inverse = 1 / (ss * vv - sv * sv)
    s_s, v_s = (
        estimate.variance + dt * estimate.covariance,
        estimate.covariance + dt * estimate.velocity_variance,
    )
    a, b = (
        (s_s * vv - estimate.covariance * sv) * inverse,
        (estimate.covariance * ss - s_s * sv) * inverse,
    )
    c = (v_s * vv - estimate.velocity_variance * sv) * inverse
    d = (estimate.velocity_variance * ss - v_s * sv) * inverse

    off_m = later.along_m - estimate.along_m - dt * estimate.velocity
    off_m_s = later.velocity - estimate.velocity
    estimate.along_m += a * off_m + b * off_m_s
    estimate.velocity += c * off_m + d * off_m_s
    ss, sv, vv = later.variance - ss, later.covariance - sv, later.velocity_variance - vv
    estimate.variance = max(estimate.variance + a * a * ss + 2 * a * b * sv + b * b * vv, 0.0)
    estimate.covariance += a * c * ss + (a * d + b * c) * sv + b * d * vv
    estimate.velocity_variance += c * c * ss + 2 * c * d * sv + d * d * vv


@inlined
def _make_monotone(estimates: Records, length_m: float) -> None:
    """Replace each stretch that runs backwards by its mean (pool adjacent violators).

    `covariance`, now spent, holds the size of the pool that ends at each estimate.
    """
    for index in range(len(estimates)):
        estimate = estimates[index]
        estimate.along_m, size = min(max(estimate.along_m, 0.0), length_m), 1
        while size <= index and estimates[index - size].along_m > estimate.along_m:
            pool = estimates[index - size]
            share = pool.covariance / (pool.covariance + size)
            estimate.along_m += share * (pool.along_m - estimate.along_m)
            size += int(pool.covariance)
        estimate.covariance = size
    index = len(estimates) - 1
    while index >= 0:
        pool = estimates[index]
        for member in estimates[index - int(pool.covariance) + 1 : index]:
            member.along_m = pool.along_m
        index -= int(pool.covariance)
