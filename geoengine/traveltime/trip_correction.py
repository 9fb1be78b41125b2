"""The median and range of a trip from A to B: an additive quantile model of its two ends.

It gives three factors on the duration that a search found. They depend on the ends, the departure
and the *usual route*, the best one on all-week dry costs, and not on the route found. So whatever
lengthens a duration, such as rain, a jam or road works, lengthens the median and the range too.

Each term is a multilinear surface over some features. The coefficients at its knots are in one hash
table, which holds only the knots that several training trips came near.
"""

import math
from typing import NamedTuple

import numpy as np

from geoengine.conditions.calendar import SATURDAY
from geoengine.conditions.slots import DAY_SLOTS, SLOT_S
from geoengine.geodesy import DEGREE_M
from geoengine.jit import Floats, Ints, inlined, kernel, read_only
from geoengine.network.arrays import NONE
from geoengine.routing.snapping import Endpoints
from geoengine.routing.weights import MINOR_BITS, MINOR_MASK, NEVER, TICKS_PER_S
from geoengine.traveltime.spread import default_spread, widened

# Columns of a trip's description. Those from ROUTE_S on add up over the legs of a route.
FROM_LON, FROM_LAT, TO_LON, TO_LAT, NOVELTY, ROUTE_S, EXPECTED_S, STRAIGHT_M = range(8)
MEDIAN, BELOW, ABOVE = range(3)  # outputs, in logarithms

# Features. The first three are held to the range of the training trips.
_SIZE, _PREFERENCE, _PACE, _COS_HOUR, _SIN_HOUR, _WEEKEND, _FROM_X, _FROM_Y, _TO_X, _TO_Y = range(
    10
)
_HOUR, _FROM, _TO = (_COS_HOUR, _SIN_HOUR), (_FROM_X, _FROM_Y), (_TO_X, _TO_Y)
_END_S = 300.0  # what happens at an end counts for half in a trip this long
_MOST_CHANGE, _MOST_FACTOR = 1.5, 4.0

# A term: its prior spread, whether it fades with the trip's length, and its knots' spacing along
# each feature. The keys of saved models depend on the order and the spacings.
_TERMS: tuple[tuple[float, bool, dict[int, float]], ...] = (
    (0.3, False, {}),
    (0.1, False, {_SIZE: 1.5}),
    (0.05, False, {_SIZE: 0.5}),
    (0.1, False, {_PREFERENCE: 0.4}),
    (0.05, False, {_PACE: 0.4}),
    (0.03, False, {_SIZE: 1.0, _PACE: 0.5}),
    (0.03, False, {_SIZE: 1.0, _PREFERENCE: 0.4}),
    (0.015, False, dict.fromkeys(_HOUR, 0.5) | {_WEEKEND: 1.0}),
    (0.02, False, dict.fromkeys(_HOUR, 1.0) | {_SIZE: 1.5}),
    *((0.06, True, dict.fromkeys(end, m)) for end in (_FROM, _TO) for m in (1500.0, 400.0, 120.0)),
    (0.025, False, dict.fromkeys(_FROM + _TO, 2000)),
    (0.03, False, dict.fromkeys(_FROM + _TO, 600)),
)
_SPREAD = np.array([term[0] for term in _TERMS])
_FADES = np.array([term[1] for term in _TERMS])
_AXIS = np.array([[*term[2], *[NONE] * 4][:4] for term in _TERMS])
_SPACING = np.array([[*term[2].values(), *[1.0] * 4][:4] for term in _TERMS])
_KNOTS = sum(2 ** len(term[2]) for term in _TERMS)  # that bear on one trip
_MIX = 0x5851F42D4C957F2D


class TripCorrection(NamedTuple):
    """The trained model. It does not depend on the network's ids."""

    key: Ints  # int64 by slot of the hash table, a power of two: odd, or 0 where it is empty
    coefficient: Floats  # float32 (slots, outputs)
    bounds: Floats  # float64 (2, 3): the least and the most of the first three features
    east_m: Floats  # float64 (1): metres in a degree of longitude
    calibration: Floats  # float64 (outputs): added to each


class Sites(NamedTuple):
    """What a trip's description needs of the map."""

    tail: Ints
    head: Ints
    lon: Floats
    lat: Floats
    novelty: Floats  # by node


@kernel
def describe_trips(
    sites: Sites, origins: Endpoints, origin: Ints, destinations: Endpoints, destination: Ints,
    usual: Ints,
) -> Floats:  # fmt: skip
    """Return a row for each trip, given its weight on `usual_engine`. With no route, 0 s."""
    trips = np.zeros((len(usual), 8))
    for row in range(len(usual)):
        if usual[row] < NEVER:
            from_lon, from_lat, from_novelty = _position(sites, origins, origin[row])
            to_lon, to_lat, to_novelty = _position(sites, destinations, destination[row])
            east = (to_lon - from_lon) * math.cos(math.radians(from_lat))
            trips[row, FROM_LON], trips[row, FROM_LAT] = from_lon, from_lat
            trips[row, TO_LON], trips[row, TO_LAT] = to_lon, to_lat
            trips[row, NOVELTY] = math.sqrt((from_novelty**2 + to_novelty**2) / 2)
            trips[row, ROUTE_S] = (usual[row] >> MINOR_BITS) / TICKS_PER_S
            trips[row, EXPECTED_S] = (usual[row] & MINOR_MASK) / TICKS_PER_S
            trips[row, STRAIGHT_M] = DEGREE_M * math.sqrt(east**2 + (to_lat - from_lat) ** 2)
    return trips


@inlined
def _position(sites: Sites, places: Endpoints, place: int) -> tuple[float, float, float]:
    """Return a place's lon, lat and novelty, taking its link to be straight."""
    link, share = places.link[places.first[place]], places.share[places.first[place]]
    tail, head = sites.tail[link], sites.head[link]
    return (
        sites.lon[tail] + share * (sites.lon[head] - sites.lon[tail]),
        sites.lat[tail] + share * (sites.lat[head] - sites.lat[tail]),
        sites.novelty[tail] + share * (sites.novelty[head] - sites.novelty[tail]),
    )


def joined_legs(legs: Floats) -> Floats:
    """Return the description of one trip through via points, from those of its legs."""
    ends = [*legs[0, :TO_LON], *legs[-1, TO_LON:NOVELTY], legs[:, NOVELTY].mean()]
    return np.array([[*ends, *legs[:, ROUTE_S:].sum(0)]])


@kernel
def trip_factors(model: TripCorrection, trips: Floats, week_slot: Ints, clock_s: Floats) -> Floats:
    """Return p10, p50 and p90 over the duration: (3, trips). `clock_s` counts from slot 0."""
    factors, features = np.empty((3, len(trips))), np.empty(_TO_Y + 1)
    key, weight = np.empty(_KNOTS, np.int64), np.empty(_KNOTS)
    for row in range(len(trips)):
        _features(model, trips[row], week_slot, clock_s[row], features)
        _knots(features, key, weight)
        median, below, above = _outputs(model, key, weight)
        expected_s, novelty = trips[row, EXPECTED_S], trips[row, NOVELTY]
        spread = default_spread(expected_s)
        factor = (expected_s + 5) / (trips[row, ROUTE_S] + 5) * math.exp(median)
        factor = min(max(factor, 1 / _MOST_FACTOR), _MOST_FACTOR)
        factors[0, row] = factor * math.exp(-widened(spread * math.exp(below), novelty))
        factors[1, row] = factor
        factors[2, row] = factor * math.exp(widened(spread * math.exp(above), novelty))
    return factors


@kernel
def trip_basis(
    model: TripCorrection, trips: Floats, week_slot: Ints, clock_s: Floats
) -> tuple[Floats, Ints, Floats]:
    """Return, for training, each trip's features and the keys and weights of its knots."""
    features = np.empty((len(trips), _TO_Y + 1))
    key, weight = np.empty((len(trips), _KNOTS), np.int64), np.empty((len(trips), _KNOTS))
    for row in range(len(trips)):
        _features(model, trips[row], week_slot, clock_s[row], features[row])
        _knots(features[row], key[row], weight[row])
    return features, key, weight


def hash_table(key: Ints, coefficient: Floats) -> tuple[Ints, Floats]:
    """Return the first two fields of `TripCorrection` for distinct keys."""
    keys = np.zeros(2 << len(key).bit_length(), np.int64)
    coefficients = np.zeros((len(keys), 3), np.float32)
    coefficients[_insert(keys, key)] = coefficient
    return read_only(keys), read_only(coefficients)


@kernel
def _insert(table: Ints, key: Ints) -> Ints:
    slot = np.empty_like(key)
    for row in range(len(key)):
        slot[row] = _slot(table, key[row])
        table[slot[row]] = key[row]
    return slot


@inlined
def _slot(table: Ints, key: int) -> int:
    """Return the slot that holds a key, or else the empty one where it belongs."""
    slot = (key >> 32) & (len(table) - 1)
    while table[slot] != key and table[slot] != 0:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@inlined
def _outputs(model: TripCorrection, key: Ints, weight: Floats) -> tuple[float, float, float]:
    median = below = above = 0.0
    for knot in range(_KNOTS):
        slot = _slot(model.key, key[knot])
        median += weight[knot] * model.coefficient[slot, MEDIAN]
        below += weight[knot] * model.coefficient[slot, BELOW]
        above += weight[knot] * model.coefficient[slot, ABOVE]
    return (
        min(max(median, -_MOST_CHANGE), _MOST_CHANGE) + model.calibration[MEDIAN],
        min(max(below, -_MOST_CHANGE), _MOST_CHANGE) + model.calibration[BELOW],
        min(max(above, -_MOST_CHANGE), _MOST_CHANGE) + model.calibration[ABOVE],
    )


@inlined
def _features(
    model: TripCorrection, trip: Floats, week_slot: Ints, clock_s: float, features: Floats
) -> None:
    features[_SIZE] = math.log(trip[EXPECTED_S] + 20)
    features[_PREFERENCE] = math.log((trip[ROUTE_S] + 5) / (trip[EXPECTED_S] + 5))
    features[_PACE] = math.log((trip[EXPECTED_S] + 10) / (trip[STRAIGHT_M] + 50))
    for each in range(_PACE + 1):
        features[each] = min(max(features[each], model.bounds[0, each]), model.bounds[1, each])
    features[_FROM_X], features[_FROM_Y] = (
        trip[FROM_LON] * model.east_m[0],
        trip[FROM_LAT] * DEGREE_M,
    )
    features[_TO_X], features[_TO_Y] = trip[TO_LON] * model.east_m[0], trip[TO_LAT] * DEGREE_M

    # Blending two slots keeps the factors continuous into a holiday, or as the clocks change.
    slot = min(max(int(clock_s / SLOT_S), 0), len(week_slot) - 2)
    features[_COS_HOUR] = features[_SIN_HOUR] = features[_WEEKEND] = 0.0
    for at in range(slot, slot + 2):
        share = max(1 - abs(clock_s / SLOT_S - at), 0.0)
        angle = 2 * math.pi / DAY_SLOTS * week_slot[at]
        features[_COS_HOUR] += share * math.cos(angle)
        features[_SIN_HOUR] += share * math.sin(angle)
        features[_WEEKEND] += share * (week_slot[at] >= SATURDAY * DAY_SLOTS)


@inlined
def _knots(features: Floats, key: Ints, weight: Floats) -> None:
    """List the knots around a trip in each term, doubling them along one feature after another."""
    start, fade = 0, _END_S / (math.exp(features[_SIZE]) + _END_S)
    for term in range(len(_SPREAD)):
        count, key[start] = 1, (term + 1) * _MIX
        weight[start] = _SPREAD[term] * (fade if _FADES[term] else 1.0)
        for axis in range(4):
            if _AXIS[term, axis] != NONE:
                position = features[_AXIS[term, axis]] / _SPACING[term, axis]
                cell = math.floor(position)
                for low in range(start, start + count):
                    seed = key[low] ^ (key[low] >> 29)
                    key[low], key[low + count] = (seed + cell) * _MIX, (seed + cell + 1) * _MIX
                    weight[low + count] = weight[low] * (position - cell)
                    weight[low] -= weight[low + count]
                count *= 2
        start += count
    for knot in range(_KNOTS):
        key[knot] |= 1
