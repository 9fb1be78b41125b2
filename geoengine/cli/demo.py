"""The ``demo`` command: the whole engine on the sample, with nothing precomputed."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import geoengine as ge
from geoengine.cli.route import describe
from geoengine.progress import progress_bar
from geoengine.sample import sample_file

if TYPE_CHECKING:
    from geoengine.detectors.monitor import Snapshot
    from geoengine.network.network import Network

_ORIGIN, _DESTINATION = (24.938, 60.166), (24.951, 60.177)
_DEPART = "2024-09-02 08:15"  # the Monday after the sample ends
_HEAVY_RAIN_MM_H = 20.0
_NOTE = "Simulated traffic on a real map of central Helsinki."


def demo(
    out: Annotated[Path, typer.Option(help="The folder to write to.")] = Path("geoengine-demo"),
) -> None:
    """Build, match, train and route on the sample, and draw the results."""
    print(_NOTE, flush=True)
    with progress_bar("Building the network"):
        network = ge.Network.from_osm(sample_file("helsinki.osm.pbf"))
        network.save(out / "helsinki.net")
    matched = ge.match_files(
        network, sample_file("gps.parquet"), out / "helsinki-matched", progress=True
    )
    rain = ge.read_rain(sample_file("rain.csv"))
    model = ge.TravelTimeModel.fit(network, matched, rain=rain, progress=True)
    model.save(out / "helsinki.model")
    with progress_bar("Routing"):
        planner = ge.Planner(network, model)
        dry = planner.route(_ORIGIN, _DESTINATION, depart=_DEPART)
        wet = planner.route(_ORIGIN, _DESTINATION, depart=_DEPART, rain_mm_h=_HEAVY_RAIN_MM_H)
        reports = describe(dry), describe(wet)
    snapshot = _watch_detectors(network)
    with progress_bar("Drawing"):
        maps = {
            "Trip": dry.explore(compare=wet),
            "Congestion": planner.explore(),
            "Reach": planner.isochrones(_ORIGIN, minutes=[2, 4, 6], depart=_DEPART).explore(),
            "Bottlenecks": ge.studies.bottlenecks(matched).explore(),
            "Detectors": snapshot.explore(),
            "GPS": matched.explore(),
        }
        ge.combine(maps, title="geoengine demo", note=_NOTE).save(out / "demo.html")

    size = network.info()
    print(f"\nNetwork   {size.links:,} links, {size.road_km:.0f} km of road")
    print(f"Matching  {str(matched.summary).splitlines()[0]}")
    print(f"Detectors {snapshot.summary()}")
    print(f"\nOne trip, dry\n{reports[0]}\n\nThe same trip in heavy rain\n{reports[1]}")
    print(f"\nOpen {out / 'demo.html'} in a browser.")


def _watch_detectors(network: "Network") -> "Snapshot":
    """Train briefly on eight days, then repair, forecast and classify the next morning's peak."""
    files = sample_file("detector_sites.csv"), sample_file("detector_readings.parquet")
    detectors = ge.Detectors(*files, network=network)
    earlier = detectors.between("2024-08-22", "2024-08-30")
    monitor = ge.Monitor.fit(earlier, forecast=["flow"], effort=0.08, progress=True)
    return monitor.step(detectors, "2024-08-30 08:00")
