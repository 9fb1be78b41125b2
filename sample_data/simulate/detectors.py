"""What the loop detectors report, their true traffic states, and the closures near them."""

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from .day import World
from .demand import Floats
from .output import read_closure, read_journeys, read_loops
from .roadside import CLOSURE_S
from .scenario import DAY_S, DAYS, PERIOD_S, Stream, generator, local_times
from .streets import to_degrees

SLOW_FROM = 1.5
CONGESTED_FROM = 2.5
NIGHT_ENDS_S = 5 * 3600
LOST_READING_SHARE = 0.005
_PERIODS_PER_DAY = DAY_S // PERIOD_S
_PERIODS = DAYS * _PERIODS_PER_DAY
# Kinds of outage: how many there are, the detectors that each hits, and its range of hours.
_OUTAGES = ((200, 1, (0.5, 6)), (16, 1, (24, 72)), (8, 8, (1, 8)))


def detector_tables(world: World) -> dict[str, pd.DataFrame]:
    """Make the sites, readings and their truth, by file name."""
    sites = _site_table(world)
    readings = _readings(world)
    is_out = _outages(world).ravel()
    for name in ("flow", "speed_kph", "occupancy"):
        readings[name] = readings[name].mask(is_out)
    ratios = np.floor(_travel_time_ratios(world).ravel() * 100) / 100
    grade = np.digitize(np.nan_to_num(ratios), [SLOW_FROM, CONGESTED_FROM])
    states = readings[["detector_id", "time"]].assign(
        state=np.take(["free", "slow", "congested"], grade), travel_time_ratio=ratios
    )
    return {
        "detector_sites.csv": sites,
        "detector_readings.parquet": readings,
        "truth/detector_states.parquet": states,
        "truth/closures.csv": _closure_table(world),
    }


def _site_table(world: World) -> pd.DataFrame:
    rows = [
        {"detector_id": site.detector_id} | _place(world, site.edge, site.position_m)
        for site in world.sites
    ]
    return pd.DataFrame(rows)


def _closure_table(world: World) -> pd.DataFrame:
    rows = []
    for day, closure in world.closures.items():
        start_s, blocked = read_closure(world, day)
        start, end = local_times([start_s, start_s + CLOSURE_S])
        nodes = world.city.edges[closure.site.edge].link.nodes
        when = {"start": start, "end": end, "lane_blocked": blocked}
        link = {
            "detector_id": closure.site.detector_id,
            "from_osm_node_id": nodes[0],
            "to_osm_node_id": nodes[-1],
        }
        rows.append(when | link | _place(world, closure.site.edge, closure.position_m))
    return pd.DataFrame(rows)


def _place(world: World, number: int, position_m: float) -> dict[str, object]:
    """Describe a position on one of SUMO's edges by its point on the OSM line."""
    edge = world.city.edges[number]
    along_m = edge.along_link_m(position_m) + np.array([-1, 0, 1])
    behind, here, ahead = shapely.get_coordinates(edge.link.line.interpolate(along_m))
    bearing_deg = round(np.degrees(np.arctan2(*(ahead - behind)))) % 360
    street = {"bearing_deg": bearing_deg, "street": edge.link.road.name}
    return {**to_degrees(here, decimals=6), **street, "lanes": edge.link.road.lanes}


def _readings(world: World) -> pd.DataFrame:
    """Add up each detector's lanes. A period with no vehicle has no speed."""
    lanes = pd.concat(read_loops(world, day) for day in range(DAYS))
    lanes["speed_kph"] *= lanes["flow"]
    rules = {"flow": "sum", "speed_kph": "sum", "occupancy": "mean"}
    total = lanes.groupby(["detector_id", "time_s"], as_index=False).agg(rules)
    return pd.DataFrame(
        {
            "detector_id": total["detector_id"],
            "time": local_times(total["time_s"]),
            "flow": total["flow"].astype(float),
            "speed_kph": (total["speed_kph"] / total["flow"]).round(1),
            "occupancy": total["occupancy"].round(3),
        }
    )


def _outages(world: World) -> NDArray[np.bool_]:
    """Mark lost readings, detectors out for hours or days, and neighbours out together."""
    rng = generator(Stream.DETECTORS)
    centres = np.array([world.city.edges[site.edge].link.line.centroid for site in world.sites])
    is_out = rng.random((len(centres), _PERIODS)) < LOST_READING_SHARE
    for count, detectors, hours in _OUTAGES:
        for _ in range(count):
            nearest = np.argsort(shapely.distance(rng.choice(centres), centres))[:detectors]
            first = rng.integers(_PERIODS)
            is_out[nearest, first : first + round(rng.uniform(*hours) * 3600 / PERIOD_S)] = True
    return is_out


def _travel_time_ratios(world: World) -> Floats:
    """Give each detector's link travel time in each period, over that link's mean at night.

    A period's travel time is the mean of all the vehicles that were on the link during it.
    """
    passes = pd.concat(_link_passes(world, day) for day in range(DAYS))
    ratios = np.full((len(world.sites), _PERIODS), np.nan)
    for row, site in enumerate(world.sites):
        here = passes[passes["edge"] == site.edge]
        night_s = here.loc[here["period"] * PERIOD_S % DAY_S < NIGHT_ENDS_S, "travel_s"].mean()
        means_s = here.groupby("period")["travel_s"].mean()
        ratios[row, means_s.index] = means_s / night_s
    return ratios


def _link_passes(world: World, day: int) -> pd.DataFrame:
    """Time vehicles from the stop line before a detector's edge to that edge's own stop line.

    A vehicle gets a row for each period of this day that it spent on the edge. One that starts or
    stops at the edge's kerb gets none.
    """
    watched = {site.edge for site in world.sites}
    entered = {second for _, second in world.city.turns}
    rows = []
    for _, _, route, depart_s, exits_s in read_journeys(world, day).itertuples():
        edges = world.pool.routes[route]
        enters_s = [np.nan if edges[0] in entered else depart_s, *exits_s]
        for edge, enter_s, exit_s in zip(edges[:-1], enters_s, exits_s, strict=False):
            if edge in watched:
                rows.append((edge, enter_s, exit_s))
    passes = pd.DataFrame(rows, columns=["edge", "enter_s", "exit_s"]).dropna()
    passes["travel_s"] = passes["exit_s"] - passes["enter_s"]
    first, last = (passes[name].astype(int) // PERIOD_S for name in ("enter_s", "exit_s"))
    passes = passes.assign(period=first).loc[passes.index.repeat(last - first + 1)]
    passes["period"] += passes.groupby(level=0).cumcount()
    return passes.loc[passes["period"] // _PERIODS_PER_DAY == day, ["edge", "period", "travel_s"]]
