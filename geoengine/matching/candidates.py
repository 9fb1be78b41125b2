"""Find each key's *states* in the R-tree, the places where the vehicle may be, and score them."""

import math

import numpy as np

from geoengine.compiled import Floats, Ints, Records, kernel, step
from geoengine.matching.arcs import Arcs
from geoengine.matching.cleaning import DEGREE_M, Fixes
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
    for trip in range(len(noise)):
        start, stop = first_key[trip], first_key[trip + 1]
        heading = weights.heading * _headings_are_real(fixes, keys, start, stop)
        for index in range(start, stop):
            key = keys[index]
            wait_s = keys[min(max(index, start + 1), stop - 1)].wait_s
            radius_m = _radius_m(max(noise[trip].total_m, _reported_m(fixes, key)), wait_s)
            count = links_near(tree, shapes, key.lon, key.lat, radius_m, found)
            key.nearest_m = found.distance_m[0] if count else np.inf
            key.first_state = size
            for road in range(count):
                size = _add_road(
                    arcs, lanes, found, road, fixes, key, heading, weights, states, size
                )
            key.n_states = size - key.first_state
            for state in states[key.first_state : size]:
                state.key = index
        _score_distances(fixes, keys[start:stop], noise[trip].jitter_m, sample, weights, states)
    return states[:size]


@step
def _radius_m(noise_m: float, wait_s: float) -> float:
    """Look farther where fixes are sparse: their noise is less well known, and each is precious."""
    return min(20 + 3.5 * noise_m + 0.5 * min(wait_s, 120), 2 * FARTHEST_M)


@step
def _reported_m(fixes: Fixes, key: Records) -> float:
    accuracy_m = fixes.accuracy_m[key.first_fix + key.n_fixes // 2]
    return accuracy_m / _ACCURACY_SIGMAS if accuracy_m > 0 else 0.0


@step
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


@step
def _add_road(
    arcs: Arcs,
    lanes: Ints,
    found: Found,
    road: int,
    fixes: Fixes,
    key: Records,
    heading: float,
    weights: Weights,
    states: Records,
    size: int,
) -> int:
    """Add a state for each direction of a road, scored on all but distance. Return the new size."""
    link, offset_m = found.link[road], found.offset_m[road]
    forward = arcs.of_link[link]
    backward, length_m = arcs.arc[forward].reverse, arcs.arc[forward].length_m
    beyond = arcs.arc[backward if offset_m == 0 else forward]
    at_end = offset_m == 0 or offset_m >= length_m * (1 - 1e-6)
    if at_end and beyond.n_onward == 2 and _continues_nearer(arcs, beyond, found, road):
        return size

    fix = key.first_fix + key.n_fixes // 2
    speed_m_s, angle = fixes.speed_m_s[fix], math.radians(fixes.heading_deg[fix])
    along = 0.0
    if math.isnan(angle) or speed_m_s < _MOVING_M_S:
        heading = 0.0
    else:
        along = found.east[road] * math.sin(angle) + found.north[road] * math.cos(angle)
    for arc, sense in ((forward, 1.0), (backward, -1.0)):
        state = states[size]
        state.arc = arc
        state.offset_m = offset_m if sense > 0 else max(length_m - offset_m, 0.0)
        state.distance_m = max(found.distance_m[road] - _LANE_M / 2 * max(lanes[link] - 1, 0), 0)
        state.misfit = heading * min(1 - sense * along, 1.5)
        if speed_m_s > arcs.top_speed_m_s[arc]:
            state.misfit += weights.speeding * (speed_m_s / arcs.top_speed_m_s[arc] - 1)
        if arcs.arc[arc].link < 0:
            state.misfit += weights.wrong_way_fix
        size += 1
    return size


@step
def _continues_nearer(arcs: Arcs, arriving: Records, found: Found, road: int) -> bool:
    """Return whether the road goes on, past a node that is no junction, to a nearer point."""
    onward = arcs.arc[arriving.first_onward + (arriving.first_onward == arriving.reverse)]
    one, other = onward.link, arcs.arc[onward.reverse].link
    for nearer in range(road):  # noqa: SIM110 (numba has no generators)
        if found.link[nearer] == one or found.link[nearer] == other:
            return True
    return False


@step
def _score_distances(
    fixes: Fixes, keys: Records, jitter_m: float, sample: Floats, weights: Weights, states: Records
) -> None:
    """Settle the noise of one trip's keys, and add the cost of each state's distance."""
    count = 0
    for key in keys:
        if key.n_states:
            sample[count] = key.nearest_m
            count += 1
    seen_m = spread(sample, count)
    trip_m = weights.noise_gain * seen_m * (1 + seen_m / _CROWDING_M)
    for index, key in enumerate(keys):
        noise_m = max(trip_m, _reported_m(fixes, key))
        if jitter_m > 0:
            noise_m = max(noise_m, jitter_m / math.sqrt(key.n_fixes))
        key.noise_m = math.sqrt(noise_m**2 + weights.noise_floor_m**2)
        spacing_m = between_m(key, keys[index - 1]) if index else weights.independent_m
        trust = min(0.2 + spacing_m / weights.independent_m, 1.0)
        scale = 1 / (weights.tail * key.noise_m**2)
        for state in states[key.first_state : key.first_state + key.n_states]:
            misfit = (weights.tail + 1) / 2 * math.log(1 + scale * state.distance_m**2)
            state.misfit = trust * (state.misfit + misfit)
