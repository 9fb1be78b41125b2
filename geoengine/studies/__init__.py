"""Network studies. Each returns a GeoDataFrame that maps in one line; see docs/studies.md."""

from geoengine.studies.access import accessibility
from geoengine.studies.changes import compare
from geoengine.studies.corridors import Corridor, corridor
from geoengine.studies.exports import write_gmns, write_osrm_speeds, write_pgrouting
from geoengine.studies.junctions import junction_delays
from geoengine.studies.links import bottlenecks, link_speeds, reliability
from geoengine.studies.loads import closure_impact, critical_links, link_loads
from geoengine.studies.rain import rain_effect
from geoengine.studies.result import Study
from geoengine.studies.trips import od_table
from geoengine.studies.zones import grid_zones

__all__ = [
    "Corridor",
    "Study",
    "accessibility",
    "bottlenecks",
    "closure_impact",
    "compare",
    "corridor",
    "critical_links",
    "grid_zones",
    "junction_delays",
    "link_loads",
    "link_speeds",
    "od_table",
    "rain_effect",
    "reliability",
    "write_gmns",
    "write_osrm_speeds",
    "write_pgrouting",
]
