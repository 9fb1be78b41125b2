"""Find each key's *states* in the R-tree, the places where the vehicle may be, and score them."""

import math

import numpy as np

from geoengine.geodesy import DEGREE_M
from geoengine.jit import Floats, Ints, Records, inlined, kernel
from geoengine.matching.arcs import Arcs
from geoengine.matching.cleaning import Fixes
from geoengine.matching.keys import FARTHEST_M, between_m, spread
from geoengine.matching.weights import Weights
from geoengine.network.arrays import Shapes, Tree
from geoengine.network.nearest import Found, links_near, new_found

STATE = np.dtype(
    [
        ("score", np.float64),  # the cost of the best path that ends here
        ("arc", np.int32),
        ("key", np.int32),
        ("offset_m", np.float32),  # along the arc
        ("distance_m", np.float32),  # from the key
        ("left_m", np.float32),  # how far the key lies to the left
        ("east", np.float32),  # the direction of travel
        ("north", np.float32),
        ("misfit", np.float32),  # the emission cost
        ("slack", np.float32),  # how much dearer than the best is the best whole path through here
        ("before", np.int32),  # the state before it on its best path
        ("first_arc", np.int32),  # the arcs entered since then, last first, in `Lattice.trail`
        ("n_arcs", np.int32),
        ("move", np.int32),  # how it left that state
    ],
    align=True,
)
MOST_ROADS = 20
_LEAST_GUESS_M, _UNDERRATED = 4.0, 2.0
_NOISE_PER_NEAREST, _GUESS_KEYS = 1.4, 8  # the radius follows the noise of the latest keys
_PRECIOUS_S = 8.0  # so sparse a fix gets a second, wider search rather than none
_LEAST_TRUST = 0.15
_LANE_M = 3.0
_MOVING_M_S = 2.0
_ACCURACY_SIGMAS = 1.5  # receivers report the radius that holds 68% of their fixes
_CROWDING_M = 40.0  # at this noise, the nearest road is only half as far as the true one


@kernel
def find_states(
    tree: Tree,
    shapes: Shapes,
    lanes: Ints,
    arcs: Arcs,
    fixes: Fixes,
    keys: Records,
    first_key: Ints,
    noise: Records,
    weights: Weights,
) -> Records:
    """Return the states of all keys, and note in each key its states and its noise."""
    states = np.empty(2 * MOST_ROADS * len(keys), STATE)
    found, sample = new_found(MOST_ROADS), np.empty(len(keys))
    size = 0
    for trip, own in enumerate(noise):
        start, stop, first_state = first_key[trip], first_key[trip + 1], size
        heading = weights.heading * _headings_are_real(fixes, keys, start, stop)
        prior_m = seen_m = max(own.total_m, _LEAST_GUESS_M)
        for attempt in range(2):  # once more, farther out, if the noise was underrated
            size, guess_m = first_state, prior_m
            for index in range(start, stop):
                key = keys[index]
                is_sparse = keys[min(max(index, start + 1), stop - 1)].wait_s > _PRECIOUS_S
                noise_m = max(guess_m, _reported_m(fixes, key))
                count = _roads_near(tree, shapes, key, noise_m, is_sparse, weights, found)
                key.first_state, place = size, (index, index == start, heading)
                for road in range(count):
                    size = _add_road(
                        arcs, lanes, found, road, fixes, key, place, weights, states, size
                    )
                key.n_states = size - key.first_state
                if count and not attempt:
                    guess_m += (_NOISE_PER_NEAREST * key.nearest_m - guess_m) / _GUESS_KEYS
            seen_m = _seen_noise_m(keys[start:stop], sample)
            if seen_m < _UNDERRATED * prior_m:
                break
            prior_m = 1.3 * seen_m
        if not own.jitter_m >= 0:
            own.total_m = seen_m
        _score_distances(fixes, keys[start:stop], seen_m, own.jitter_m, weights, states)
    return states[:size]


@inlined
def _roads_near(
    tree: Tree,
    shapes: Shapes,
    key: Records,
    noise_m: float,
    is_sparse: bool,
    weights: Weights,
    found: Found,
) -> int:
    radius_m = min(weights.radius_m + weights.radius_sigmas * noise_m, FARTHEST_M)
    count = links_near(tree, shapes, key.lon, key.lat, radius_m, found)
    if is_sparse and not count:
        count = links_near(tree, shapes, key.lon, key.lat, 2 * radius_m, found)
    key.nearest_m = found.distance_m[0] if count else np.inf
    return count


@inlined
def _seen_noise_m(keys: Records, sample: Floats) -> float:
    """Return the noise that the keys' distances from their nearest roads suggest."""
    count = 0
    for key in keys:
        sample[count] = key.nearest_m
        count += key.n_states > 0
    seen_m = spread(sample, count)
    return seen_m * (1 + seen_m / _CROWDING_M)


@inlined
def _reported_m(fixes: Fixes, key: Records) -> float:
    accuracy_m = fixes.accuracy_m[key.first_fix + key.n_fixes // 2]
    return accuracy_m / _ACCURACY_SIGMAS if accuracy_m > 0 else 0.0


@inlined
def _headings_are_real(fixes: Fixes, keys: Records, start: int, stop: int) -> bool:
    """Check headings against the direction of travel: some receivers always write 0."""
    agreement, count = 0.0, 0
    for index in range(start, stop - 1, 1 + (stop - start) // 16):
        here, there = keys[index], keys[index + 1]
        angle = math.radians(fixes.heading_deg[here.first_fix])
        if not math.isnan(angle) and between_m(here, there) > 0:
            east, north = (there.lon - here.lon) * here.east_m, (there.lat - here.lat) * DEGREE_M
            agreement += (east * math.sin(angle) + north * math.cos(angle)) / between_m(here, there)
            count += 1
    return count == 0 or agreement > 0.3 * count


@inlined
def _add_road(
    arcs: Arcs,
    lanes: Ints,
    found: Found,
    road: int,
    fixes: Fixes,
    key: Records,
    place: tuple[int, bool, float],
    weights: Weights,
    states: Records,
    size: int,
) -> int:
    """Add a state for each direction of a road, scored on all but distance. Return the new size.

    `place` is the key's index, whether it starts a trip, and the weight of its heading.
    """
    index, starts_trip, heading = place
    link, offset_m = found.link[road], found.offset_m[road]
    forward = arcs.of_link[link]
    backward, length_m = arcs.arc[forward].reverse, arcs.arc[forward].length_m
    beyond = arcs.arc[backward if offset_m == 0 else forward]
    at_end = offset_m == 0 or offset_m >= length_m * (1 - 1e-6)
    if at_end and beyond.n_onward == 2 and _continues_nearer(arcs, beyond, found, road):
        return size

    fix = key.first_fix + key.n_fixes // 2
    speed_m_s, angle = fixes.speed_m_s[fix], math.radians(fixes.heading_deg[fix])
    left_m = found.east[road] * (key.lat - found.lat[road]) * DEGREE_M
    left_m -= found.north[road] * (key.lon - found.lon[road]) * key.east_m
    along = 0.0
    if math.isnan(angle) or speed_m_s < _MOVING_M_S:
        heading = 0.0
    else:
        along = found.east[road] * math.sin(angle) + found.north[road] * math.cos(angle)
    for arc, sense in ((forward, 1.0), (backward, -1.0)):
        state = states[np.uint32(size)]
        state.arc, state.key = arc, index
        state.offset_m = offset_m if sense > 0 else max(length_m - offset_m, 0.0)
        if at_end and state.offset_m < length_m / 2 and not starts_trip:
            continue  # the ends of the arcs that lead here stand for this place
        state.distance_m = max(found.distance_m[road] - _LANE_M / 2 * max(lanes[link] - 1, 0), 0)
        state.east, state.north = sense * found.east[road], sense * found.north[road]
        state.left_m = sense * left_m
        state.misfit = heading * min(1 - sense * along, 1.5)
        if speed_m_s > arcs.top_speed_m_s[arc]:
            state.misfit += weights.speeding * (speed_m_s / arcs.top_speed_m_s[arc] - 1)
        if arcs.arc[arc].link < 0:
            state.misfit += weights.wrong_way_fix
        size += 1
    return size


@inlined
def _continues_nearer(arcs: Arcs, arriving: Records, found: Found, road: int) -> bool:
    """Return whether the road goes on, past a node that is no junction, to a nearer point."""
    onward = arcs.arc[arriving.first_onward + (arriving.first_onward == arriving.reverse)]
    one, other = onward.link, arcs.arc[onward.reverse].link
    for nearer in range(road):  # noqa: SIM110 (numba has no generators)
        if found.link[nearer] == one or found.link[nearer] == other:
            return True
    return False


@inlined
def _score_distances(
    fixes: Fixes, keys: Records, seen_m: float, jitter_m: float, weights: Weights, states: Records
) -> None:
    """Settle the noise of one trip's keys, and add the cost of each state's distance."""
    drifts = max(1 - jitter_m / (seen_m + 1e-9), 0.0) if jitter_m >= 0 else 0.5
    independent_m = weights.independent_m + drifts * weights.drift_m
    for index, key in enumerate(keys):
        variance = max(weights.noise_gain * seen_m, _reported_m(fixes, key)) ** 2
        if jitter_m > 0:
            variance = max(variance, jitter_m**2 / key.n_fixes)
        variance += weights.noise_floor_m**2
        key.noise_m, key.drifts = math.sqrt(variance), drifts
        spacing_m = between_m(key, keys[index - 1]) if index else np.inf
        key.trust = min(_LEAST_TRUST + spacing_m / independent_m, 1.0)
        scale = np.float32(1 / (weights.tail * variance))
        for row in range(key.first_state, key.first_state + key.n_states):
            state = states[np.uint32(row)]
            misfit = math.log(np.float32(1) + scale * state.distance_m * state.distance_m)
            state.misfit = key.trust * (state.misfit + (weights.tail + 1) / 2 * misfit)
