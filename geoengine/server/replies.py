"""The planner's results as OSRM's objects."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
import orjson

from geoengine.guidance.directions import Directions, Junction, Step
from geoengine.guidance.instructions import instruction
from geoengine.guidance.legs import LegGeometry
from geoengine.jit import Floats
from geoengine.network.arrays import NONE
from geoengine.planner.route import Route
from geoengine.planner.snapped import Snapped, Waypoint
from geoengine.server.limits import MOST_LINKS, at_most
from geoengine.server.options import Annotation, DrawnOptions, GeneralOptions
from geoengine.server.polylines import encode, thinned

if TYPE_CHECKING:
    from geoengine.planner.trace import Drive

Json = dict[str, Any]

ETA_RANGE = ("p10_s", "p50_s", "p90_s")


def to_bytes(reply: Any) -> bytes:
    """Return JSON, with null for NaN."""
    return orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY)


def grid(values: Floats, decimals: int) -> list[orjson.Fragment]:
    """Return a matrix, written a row at a time so that other threads can run in between."""
    return [orjson.Fragment(to_bytes(row)) for row in values.round(decimals)]


def waypoint(point: Waypoint, options: GeneralOptions) -> Json:
    """Return where a place was put."""
    location = round(point.lon * 1e6) / 1e6, round(point.lat * 1e6) / 1e6
    return _waypoint(location, point.name, round(point.distance_m * 100) / 100, options)


def snapped_waypoints(
    places: Snapped, directions: Directions, options: GeneralOptions
) -> list[Json]:
    """Return where each place of a table was put. One that is off the roads stays where it is."""
    network, is_on = directions.network, places.link_ids >= 0
    return [
        _waypoint(location, None if name == NONE else network.names[name], away_m, options)
        for location, name, away_m in zip(
            np.where(is_on[:, None], places.snapped_lonlat, places.lonlat).round(6).tolist(),
            np.where(is_on, network.graph.links.name[places.link_ids], NONE).tolist(),
            np.where(is_on, places.distances_m, 0).round(2).tolist(),
            strict=True,
        )
    ]


def tracepoints(drive: "Drive", directions: Directions, options: GeneralOptions) -> list[Json]:
    """Return where each fix of a drive was put."""
    network = directions.network
    return [
        _waypoint(location, None if name == NONE else network.names[name], away_m, options)
        for location, name, away_m in zip(
            drive.lonlat.round(6).tolist(),
            network.graph.links.name[drive.link_ids].tolist(),
            drive.distance_m.round(2).tolist(),
            strict=True,
        )
    ]


def _waypoint(location: Any, name: str | None, away_m: float, options: GeneralOptions) -> Json:
    if location[0] > 180:  # a map across that meridian counts on past it
        location = round(location[0] - 360, 6), location[1]
    if options.generate_hints:
        return {"location": location, "name": name or "", "distance": away_m, "hint": ""}
    return {"location": location, "name": name or "", "distance": away_m}


def found_route(route: Route, directions: Directions, options: DrawnOptions) -> Json:
    """Return a route, with when it is driven and in what rain, and any ETA."""
    if _is_detailed(options) or options.waypoints:
        at_most(len(route.link_ids), MOST_LINKS, "links in a detailed reply")
        courses = [leg.leg_geometry for leg in route.legs]
        if stops := options.waypoints:
            courses = [LegGeometry.joined(courses[a:b]) for a, b in pairwise(stops)]
        legs = [_leg(course, directions, options) for course in courses]
    else:
        legs = [_bare_leg(each.distance_m, each.duration_s) for each in route.legs]
    reply = _measures(route.distance_m, route.duration_s)
    reply["weight_name"], reply["legs"], reply["rain"] = "duration", legs, route.rain
    if options.overview in ("simplified", "full"):
        reply["geometry"] = _overview(route.coordinates, options)
    if notes := route.notes:
        reply["notes"] = notes
    if route.wait_s:
        reply["wait_s"] = round(route.wait_s, 2)
    if (depart := route.depart) and (arrive := route.arrive):
        reply["depart"] = depart.isoformat(timespec="seconds")
        reply["arrive"] = arrive.isoformat(timespec="seconds")
        if eta := route.eta:
            reply["eta"] = {name: round(getattr(eta, name), 2) for name in ETA_RANGE}
            _, leaves, arrives = route.expected
            reply["eta"] |= {
                "depart": leaves and leaves.isoformat(timespec="seconds"),
                "arrive": arrives and arrives.isoformat(timespec="seconds"),
                "observed_share": round(eta.observed_share, 3),
                "rain_mm_h": round(eta.rain_mm_h, 2),
                "rain_note": eta.rain_note,
                "notes": eta.notes,
            }
    return reply


def driven_route(
    drive: "Drive", stops: list[int], directions: Directions, options: DrawnOptions
) -> Json:
    """Return the route of a matched trace, with legs between some of its fixes."""
    if _is_detailed(options):
        legs = [_leg(course, directions, options) for course in drive.legs(stops)]
    else:
        distances_m, durations_s = drive.measures(stops)
        legs = [
            {"distance": metres, "duration": seconds, "weight": seconds, "summary": "", "steps": ()}
            for metres, seconds in zip(
                distances_m.round(1).tolist(), durations_s.round(2).tolist(), strict=True
            )
        ]
    reply = _measures(drive.course.distance_m, float(drive.course.duration_s.sum()))
    reply["weight_name"], reply["legs"] = "duration", legs
    reply["confidence"] = round(float(drive.confidence.sum()) / len(drive.fixes), 4)
    if options.overview in ("simplified", "full"):
        reply["geometry"] = _overview(drive.course.line(directions.network)[0], options)
    return reply


def _is_detailed(options: DrawnOptions) -> bool:
    return bool(options.steps or options.annotations or options.overview == "by_legs")


def _leg(course: LegGeometry, directions: Directions, options: DrawnOptions) -> Json:
    reply = _bare_leg(course.distance_m, float(course.duration_s.sum()))
    if options.steps:
        steps = directions.steps(course)
        side = "left" if directions.network.drives_left else "right"
        reply["steps"] = [_step(step, side, options) for step in steps]
        reply["summary"] = _summary(steps)
    if options.annotations:
        names = get_args(Annotation) if options.annotations is True else options.annotations
        reply["annotation"] = _annotation(course, directions, names)
    if options.overview == "by_legs":
        reply["geometry"] = _geometry(course.line(directions.network)[0], options)
    return reply


def _measures(distance_m: float, duration_s: float) -> Json:
    duration_s = round(duration_s * 100) / 100  # several times as quick as rounding to places
    return {"distance": round(distance_m * 10) / 10, "duration": duration_s, "weight": duration_s}


def _bare_leg(distance_m: float, duration_s: float) -> Json:
    reply = _measures(distance_m, duration_s)
    reply["summary"], reply["steps"] = "", ()
    return reply


def _overview(lonlat: Floats, options: DrawnOptions) -> Any:
    return _geometry(thinned(lonlat) if options.overview == "simplified" else lonlat, options)


def _geometry(lonlat: Floats, options: DrawnOptions) -> Any:
    if options.geometries == "geojson":
        return {"type": "LineString", "coordinates": lonlat.round(6)}
    return encode(lonlat, 6 if options.geometries == "polyline6" else 5)


def _step(step: Step, side: str, options: DrawnOptions) -> Json:
    location, bearings, _, arm_in, arm_out = step.junctions[0]
    maneuver = {
        "location": location,
        "bearing_before": 0 if arm_in is None else (bearings[arm_in] + 180) % 360,
        "bearing_after": 0 if arm_out is None else bearings[arm_out],
        "type": step.manoeuvre,
        "instruction": instruction(step),
    }
    if step.direction:
        maneuver["modifier"] = step.direction
    if step.exit:
        maneuver["exit"] = step.exit
    reply = _measures(step.distance_m, step.duration_s)
    reply["geometry"], reply["name"] = _geometry(step.coordinates, options), step.name or ""
    reply["mode"], reply["driving_side"], reply["maneuver"] = step.mode, side, maneuver
    reply["intersections"] = [*map(_intersection, step.junctions)]
    if step.ref:
        reply["ref"] = step.ref
    if step.destinations:
        reply["destinations"] = step.destinations
    if step.roundabout:
        reply["rotary_name"] = step.roundabout
    return reply


def _intersection(junction: Junction) -> Json:
    location, bearings, entry, arm_in, arm_out = junction
    reply = {
        "location": location,
        "bearings": bearings,
        "entry": entry,
        "in": arm_in,
        "out": arm_out,
    }
    if arm_in is None or arm_out is None:
        del reply["in" if arm_in is None else "out"]
    return reply


def _summary(steps: list[Step]) -> str:
    """Return the two roads that are driven the farthest, in the order in which they are met."""
    driven_m: dict[str, float] = {}
    for step in steps:
        if step.name:
            driven_m[step.name] = driven_m.get(step.name, 0.0) + step.distance_m
    longest = sorted(driven_m, key=driven_m.__getitem__)[-2:]
    return ", ".join(name for name in driven_m if name in longest)


def _annotation(course: LegGeometry, directions: Directions, names: Sequence[str]) -> Json:
    distance_m, duration_s, nodes = course.segments(directions.network)
    columns = {
        "nodes": nodes,
        "distance": distance_m.round(2),
        "duration": duration_s.round(2),
        "weight": duration_s.round(2),
        "speed": (distance_m / np.maximum(duration_s, 1e-9)).round(1),
        "datasources": np.zeros(len(distance_m), np.int64),
    }
    reply: Json = {name: columns[name] for name in names}
    if "datasources" in names:
        reply["metadata"] = {"datasource_names": ["geoengine"]}
    return reply
