"""The node-based graph: ways split into directed links at junctions, barriers and holes."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from geoengine.geodesy import continuous_longitudes, odometer_um
from geoengine.jit import Bools, Floats, Ints
from geoengine.network import arrays
from geoengine.network.arrays import NONE, Links, Nodes, Shapes, Signs
from geoengine.network.ragged import firsts, owners, ranges
from geoengine.network.rules.tags import NodeRules, TagSet, WayRules
from geoengine.network.turns import control_delay_s

_AREAS = {("area", "yes"), ("amenity", "parking"), ("railway", "platform")}
_SPLITTING = arrays.CHECKPOINT | arrays.TURNING_PLACE


class Labels(NamedTuple):
    """The texts of a way, each empty where it has none."""

    name: str = ""
    ref: str = ""
    junction: str = ""
    forward_destination: str = ""
    backward_destination: str = ""


class Ways(NamedTuple):
    """Lines and their rules, before splitting. Points with one label are one place."""

    first_point: Ints
    label: Ints
    lon: Floats  # NaN where the point is unknown
    lat: Floats
    rules: list[WayRules]
    labels: list[Labels]
    osm_way_id: Ints
    controls: dict[int, NodeRules]  # by label
    network_type: str


class NodeBasedGraph(NamedTuple):
    """Directed links, before turns are added."""

    nodes: Nodes
    links: Links
    shapes: Shapes
    signs: Signs
    names: list[str]
    way_tags: Ints  # by link; these index `tag_sets`
    backward: Bools
    node_tags: Ints
    tag_sets: dict[TagSet, int]


class Stretches(NamedTuple):
    """The stretch of a way that each link runs along, as points of `Ways`."""

    way: Ints
    start: Ints
    stop: Ints  # before `start` where the link runs against the way
    twin: Ints


def split_ways(ways: Ways, skipped: Counter[str]) -> NodeBasedGraph:
    """Return the links of all ways, each open direction once."""
    ways = ways._replace(label=_join_at_antimeridian(ways))
    ways, run = _known_points(ways, skipped)
    return make_links(ways, _directed(ways, *_between_junctions(ways, run)))


def _between_junctions(ways: Ways, run: Ints) -> tuple[Ints, Ints]:
    """Return the first and the last point of each stretch that becomes a road."""
    _, place, uses = np.unique(ways.label, return_inverse=True, return_counts=True)
    control, _ = _controls(ways)
    run_ends = (np.diff(run, prepend=-1) != 0) | (np.diff(run, append=-1) != 0)
    cuts = np.flatnonzero(run_ends | (uses[place] > 1) | (control & _SPLITTING > 0))
    within_run = run[cuts[:-1]] == run[cuts[1:]]
    start, stop = cuts[:-1][within_run], cuts[1:][within_run]
    once = ~_drawn_again_as_private(ways, place, start, stop)
    once &= ~_are_lone_areas(ways, place, uses, start, stop)
    return start[once], stop[once]


def make_links(ways: Ways, stretches: Stretches) -> NodeBasedGraph:
    """Return one link for each piece, with its shape, length, speed and delays."""
    counts = np.abs(stretches.stop - stretches.start) + 1
    sense = np.sign(stretches.stop - stretches.start)
    point = ranges(stretches.start, counts, sense).astype(np.int32)
    lon = continuous_longitudes(ways.lon)
    offset_m = _offsets_m(
        odometer_um(ways.first_point, lon, ways.lat), point, stretches.start, counts
    )
    shapes = Shapes(firsts(counts), lon[point], ways.lat[point], offset_m, ways.label[point])
    length_m = shapes.offset_m[shapes.first_point[1:] - 1]

    control, facing = _controls(ways)
    ends = np.concatenate([stretches.start, stretches.stop])
    label, seen_at, node = np.unique(ways.label[ends], return_index=True, return_inverse=True)
    at = ends[seen_at]
    nodes = Nodes(lon[at], ways.lat[at], label, np.where(facing[at] == 0, control[at], 0))
    tail, head = node.astype(np.int32).reshape(2, -1)

    speed_kph, lanes, flags = _by_direction(ways.rules)[stretches.way, (sense < 0).astype(int)].T
    speed_kph = _timetable_speeds(ways, stretches, length_m, speed_kph)
    delay_s, has_signal = _controls_passed(
        shapes, control[point], facing[point], sense, ways.network_type
    )
    names, (name, ref, junction, *destination) = _texts(ways, stretches.way)
    links = Links(
        tail=tail,
        head=head,
        twin=stretches.twin.astype(np.int32),
        length_m=length_m,
        speed_kph=speed_kph.astype(np.float32),
        cost_s=(3.6 * length_m / speed_kph + delay_s).astype(np.float32),
        road_class=np.array([rule.road_class for rule in ways.rules], np.uint8)[stretches.way],
        lanes=lanes.astype(np.uint8),
        flags=flags.astype(np.uint8) | has_signal * np.uint8(arrays.SIGNAL),
        name=name,
        osm_way_id=ways.osm_way_id[stretches.way],
    )
    signs = Signs(ref, np.where(sense > 0, *destination), junction)

    tag_sets: dict[TagSet, int] = {(): 0}
    way_tags = np.array([tag_sets.setdefault(r.tags, len(tag_sets)) for r in ways.rules], np.int32)
    node_tags = np.zeros(len(label), np.int32)
    for row in np.flatnonzero(nodes.control & arrays.CHECKPOINT):
        node_tags[row] = tag_sets.setdefault(ways.controls[label[row]].tags, len(tag_sets))
    rules = way_tags[stretches.way], sense < 0, node_tags, tag_sets
    return NodeBasedGraph(nodes, links, shapes, signs, names, *rules)


def _offsets_m(passed_um: Ints, point: Ints, start: Ints, counts: Ints) -> Floats:
    """Return how far each of the links' points lies from its link's `start`."""
    apart_um = passed_um[point]
    apart_um -= np.repeat(passed_um[start], counts)
    return np.abs(apart_um, out=apart_um) / 1e6


def _texts(ways: Ways, way: Ints) -> tuple[list[str], Ints]:
    """Return the distinct texts, and a row of indexes into them, by link, for each of `Labels`."""
    rows: dict[Labels, int] = {}
    row = np.array([rows.setdefault(each, len(rows)) for each in ways.labels], np.int32)
    names = sorted({text for each in rows for text in each} - {""})
    ids = {name: index for index, name in enumerate(names)}
    table = np.array([[ids.get(text, NONE) for text in each] for each in rows], np.int32)
    return names, table.reshape(-1, len(Labels._fields))[row[way]].T


def _join_at_antimeridian(ways: Ways) -> Ints:
    """Give one label to the two nodes with which OSM ends a road at +180 and -180 degrees."""
    label = ways.label.copy()
    edge = np.flatnonzero(np.abs(ways.lon) == 180)
    _, seen_at, place = np.unique(ways.lat[edge], return_index=True, return_inverse=True)
    label[edge] = label[edge[seen_at[place]]]
    return label


def _known_points(ways: Ways, skipped: Counter[str]) -> tuple[Ways, Ints]:
    """Drop unknown and repeated points. Also return the unbroken run that each point is in."""
    way = owners(ways.first_point)
    unknown = np.isnan(ways.lon)
    skipped["ways cut short by missing nodes"] += len(np.unique(way[unknown]))
    new_way = np.diff(way, prepend=-1) != 0
    run = np.cumsum(new_way | unknown)
    keep = ~unknown & (new_way | (ways.label != np.roll(ways.label, 1)))
    keep &= np.bincount(run, weights=keep)[run] > 1
    first_point = firsts(np.bincount(way[keep], minlength=len(ways.rules)))
    kept = ways._replace(
        first_point=first_point, label=ways.label[keep], lon=ways.lon[keep], lat=ways.lat[keep]
    )
    return kept, run[keep]


def _are_lone_areas(ways: Ways, place: Ints, uses: Ints, start: Ints, stop: Ints) -> Bools:
    """Find the outlines of car parks, platforms and squares that no other way touches."""
    lone = (place[start] == place[stop]) & (uses[place[start]] == 2)
    rules = (ways.rules[way] for way in owners(ways.first_point)[start[lone]].tolist())
    lone[lone] = [not _AREAS.isdisjoint(each.tags) for each in rules]
    return lone


def _drawn_again_as_private(ways: Ways, place: Ints, start: Ints, stop: Ints) -> Bools:
    """Find public stretches that a private way of the same class is drawn over. That one counts."""
    way = owners(ways.first_point)[start]
    is_private = np.array([r.forward.flags & arrays.RESTRICTED > 0 for r in ways.rules], bool)[way]
    road_class = np.array([rule.road_class for rule in ways.rules], np.int64)[way]
    low, high = np.sort([place[start], place[stop]], axis=0)
    segment = (low * len(place) + high) * len(arrays.ROAD_CLASSES) + road_class
    is_segment = stop - start == 1  # ways are split at every point that they share
    return is_segment & ~is_private & np.isin(segment, segment[is_segment & is_private])


def _controls(ways: Ways) -> tuple[Ints, Ints]:
    """Return each point's control bits and the direction that they face."""
    table = np.array(
        [(label, *rules[:2]) for label, rules in sorted(ways.controls.items())], np.int64
    )
    table = np.vstack([table.reshape(-1, 3), [np.iinfo(np.int64).max, 0, 0]])
    row = np.searchsorted(table[:, 0], ways.label)
    row[table[row, 0] != ways.label] = -1
    return table[:, 1].astype(np.uint8)[row], table[:, 2].astype(np.int8)[row]


def _by_direction(rules: list[WayRules]) -> Floats:
    """Return speed, lanes and flags as an array of (way, forward or backward, field)."""
    # Ways with the same tags share one object, and identity is far quicker to compare than value.
    ids = np.fromiter(map(id, rules), np.int64, len(rules))
    _, seen_at, row = np.unique(ids, return_index=True, return_inverse=True)
    distinct = [(rules[way].forward, rules[way].backward) for way in seen_at.tolist()]
    return np.array(distinct).reshape(-1, 2, 3)[row]


def _directed(ways: Ways, start: Ints, stop: Ints) -> Stretches:
    """Return each open direction of each stretch; twins get neighbouring ids."""
    way = owners(ways.first_point)[start]
    is_open = _by_direction(ways.rules)[way, :, 0] > 0
    stretch, backward = np.nonzero(is_open)
    twin = np.where(
        is_open[stretch, 1 - backward], np.arange(len(stretch)) + 1 - 2 * backward, NONE
    )
    ends = np.stack([start, stop])
    return Stretches(way[stretch], ends[backward, stretch], ends[1 - backward, stretch], twin)


def _timetable_speeds(
    ways: Ways, stretches: Stretches, length_m: Floats, speed_kph: Floats
) -> Floats:
    """Replace the speed on ways whose crossing time is tagged."""
    duration_s = np.array([rule.duration_s for rule in ways.rules])[stretches.way]
    once = np.where(stretches.twin == NONE, length_m, length_m / 2)
    way_m = np.bincount(stretches.way, weights=once)[stretches.way]
    return np.where(duration_s > 0, 3.6 * way_m / np.maximum(duration_s, 1), speed_kph)


def _controls_passed(
    shapes: Shapes, control: Ints, facing: Ints, sense: Ints, network_type: str
) -> tuple[Floats, Bools]:
    """Return each link's delay, and whether it meets signals, from the controls at its points.

    A control at the end node that faces every direction delays the turn instead.
    """
    first, last = shapes.first_point[:-1], shapes.first_point[1:] - 1
    met = np.where(
        facing * sense.astype(np.int8).repeat(np.diff(shapes.first_point)) >= 0, control, 0
    )
    met[first] = 0
    has_signal = np.bitwise_or.reduceat(met, first) & arrays.SIGNALS > 0
    met[last[facing[last] == 0]] = 0
    return np.add.reduceat(control_delay_s(met, network_type), first), has_signal
