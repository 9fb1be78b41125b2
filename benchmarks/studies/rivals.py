"""pandana's and OSRM's side of each job. `peers.run` runs this file in their environment."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

Job = dict[str, Any]


def pandana_counts(job: Job) -> dict[str, Any]:
    """Time a sum over the nodes in range of every node, for each set of places and each limit."""
    import pandana
    import pandas as pd

    graph, start = np.load(job["graph"]), time.process_time()
    columns = [pd.Series(graph[name]) for name in ("lon", "lat", "tail", "head")]
    network = pandana.Network(*columns, pd.DataFrame({"cost": graph["cost_s"]}), twoway=False)
    result: dict[str, Any] = {"build_s": time.process_time() - start, "cases": []}

    def count(every: int, minutes: float) -> tuple[float, float]:
        network.set(pd.Series(network.node_ids[::every]))
        start = time.process_time()
        counts = network.aggregate(60 * minutes, type="sum", decay="flat")
        return time.process_time() - start, float(counts.mean())

    result["cases"] = [min(count(*case), count(*case)) for case in job["cases"]]
    start = time.process_time()
    network.precompute(60 * job["repeated"][1])
    result["precompute_s"] = time.process_time() - start
    result["repeated_s"] = count(*job["repeated"])[0]
    return result


def osrm_routes(job: Job) -> list[Any]:
    """Return each route's duration and, by segment, its nodes, metres, seconds and source."""
    import osrm

    engine = osrm.OSRM(storage_config=job["osrm"], algorithm="MLD", use_shared_memory=False)
    kinds = ["nodes", "distance", "duration", "datasources"]

    def route(pair: Any) -> Any:
        asked = osrm.RouteParameters(coordinates=[tuple(end) for end in pair], annotations=kinds)
        try:
            leg = engine.Route(asked)["routes"][0]["legs"][0]
        except RuntimeError:
            return None
        return leg["duration"], *([float(x) for x in leg["annotation"][kind]] for kind in kinds)

    return [route(pair) for pair in job["pairs"]]


if __name__ == "__main__":
    given = json.loads(Path(sys.argv[1]).read_text())
    Path(sys.argv[2]).write_text(json.dumps(globals()[given["job"]](given)))
