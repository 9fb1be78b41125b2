"""VROOM's and OSRM's side of each job. `peers.run` runs this file in their environment."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

Job = dict[str, Any]

_TICKS_PER_S = 10  # VROOM counts in whole numbers; this spares it the rounding to seconds


def vroom_tours(job: Job) -> Job:
    """Plan on one matrix, whose last place is the depot. A limit of 0 is none."""
    import vroom

    def ticks(*seconds: float) -> list[int]:
        return [round(each * _TICKS_PER_S) for each in seconds]

    started_s, problem = time.process_time(), vroom.Input()
    matrix_s = np.load(job["matrix"])
    problem.set_durations_matrix("car", np.ceil(matrix_s * _TICKS_PER_S))
    depot = len(matrix_s) - 1
    for number, (start_s, end_s, capacity) in enumerate(job["vehicles"]):
        shift = vroom.TimeWindow(*ticks(start_s, end_s)) if end_s else vroom.TimeWindow()
        room = [capacity] if capacity else []
        problem.add_vehicle(vroom.Vehicle(number, depot, depot, capacity=room, time_window=shift))
    for number, (service_s, earliest_s, latest_s, demand) in enumerate(job["stops"]):
        windows = [vroom.TimeWindow(*ticks(earliest_s, latest_s))] if latest_s else []
        load = [demand] if demand else []
        problem.add_job(
            vroom.Job(
                number, number, default_service=ticks(service_s)[0], delivery=load,
                time_windows=windows,
            )
        )  # fmt: skip
    steps = problem.solve(exploration_level=job["level"], nb_threads=1).routes
    visits = steps[steps["type"] == "job"]
    tours = {int(number): rows["id"].tolist() for number, rows in visits.groupby("vehicle_id")}
    return {"tours": list(tours.items()), "cpu_s": time.process_time() - started_s}


def osrm_trip(job: Job) -> Job:
    """Return OSRM's order of some places, and its own matrix."""
    import osrm

    engine = osrm.OSRM(storage_config=job["osrm"], algorithm="CH", use_shared_memory=False)
    places = [tuple(place) for place in job["places"]]
    trip = engine.Trip(osrm.TripParameters(coordinates=places))
    table = engine.Table(osrm.TableParameters(coordinates=places))
    return {
        "order": np.argsort([each["waypoint_index"] for each in trip["waypoints"]]).tolist(),
        "durations_s": [[float(cell) for cell in row] for row in table["durations"]],
    }


if __name__ == "__main__":
    asked = json.loads(Path(sys.argv[1]).read_text())
    Path(sys.argv[2]).write_text(json.dumps(globals()[asked["job"]](asked)))
