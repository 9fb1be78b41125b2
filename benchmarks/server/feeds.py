"""A simulated live feed: vehicles that drive random routes, detectors, and a client that posts."""

import http.client
import json
from typing import Any

import numpy as np
import pandas as pd
import shapely

from benchmarks.server.servers import HOST, Porto

TOKEN = "a token for the benchmark"
START = pd.Timestamp("2013-07-16", tz="Europe/Lisbon")
FIX_S, READING_S = 10, 300


class Simulation:
    """Vehicles that drive their routes again and again, and detectors with two weeks of past."""

    def __init__(self, porto: Porto, vehicles: int, detectors: int) -> None:
        self._generator, self._tracks = np.random.default_rng(0), []
        for pair in porto.pairs[:vehicles]:
            route = porto.planner.route(*pair)
            shares = np.linspace(0, 1, 2 + int(1.3 * route.duration_s / FIX_S))
            points = shapely.line_interpolate_point(route.geometry, shares, normalized=True)
            self._tracks.append(shapely.get_coordinates(points))
        places = np.array([track[len(track) // 2] for track in self._tracks[:detectors]])
        sites = pd.DataFrame(
            {"detector_id": range(detectors)} | dict(zip(("lon", "lat"), places.T, strict=True))
        )
        self._detectors, self.files = detectors, ["--sites", porto.folder / "sites.csv"]
        times_s = START.timestamp() + np.arange(-14 * 86_400, 0, READING_S)
        past = pd.concat(pd.DataFrame(self._measured(time_s)) for time_s in times_s)
        past["time"] = pd.to_datetime(past["time"], unit="s", utc=True)
        past.to_parquet(porto.folder / "past.parquet", index=False)
        sites.to_csv(porto.folder / "sites.csv", index=False)
        self.files += ["--readings", porto.folder / "past.parquet", "--token", TOKEN]

    def fixes(self, second: int) -> list[dict[str, Any]]:
        """Return the fixes of one second of the day: a tenth of the vehicles, with 4 m of noise."""
        vehicles, time_s = (
            range(second % FIX_S, len(self._tracks), FIX_S),
            START.timestamp() + second,
        )
        rows, noise = [], self._generator.normal(0, 4e-5, (len(vehicles), 2)).tolist()
        for vehicle, (east, north) in zip(vehicles, noise, strict=True):
            trip, at = divmod(second // FIX_S + 37 * vehicle, len(self._tracks[vehicle]))
            lon, lat = self._tracks[vehicle][at].tolist()
            row = {"vehicle_id": vehicle, "trip_id": trip, "time": time_s}
            rows.append(row | {"lon": round(lon + east, 6), "lat": round(lat + north, 6)})
        return rows

    def readings(self, second: int) -> list[dict[str, Any]]:
        """Return every detector's reading of the last period that is over by a second."""
        start_s = START.timestamp() + (second // READING_S - 1) * READING_S
        return pd.DataFrame(self._measured(start_s)).to_dict("records")

    def _measured(self, time_s: float) -> dict[str, Any]:
        flow = self._generator.poisson(60, self._detectors)
        speed_kph = self._generator.normal(50, 4, self._detectors).round(1)
        measures = {
            "flow": flow,
            "speed_kph": speed_kph,
            "occupancy": (7 * flow / speed_kph).round(1),
        }
        return {"detector_id": np.arange(self._detectors), "time": time_s} | measures


class Client:
    """One kept connection."""

    def __init__(self, port: int) -> None:
        self._connection = http.client.HTTPConnection(HOST, port, timeout=300)

    def send(self, target: str, rows: Any = None, *, post: bool = False) -> dict[str, Any]:
        """Return the reply to a GET or a POST; its code is "Broken" if the connection fails."""
        body, method = rows and json.dumps(rows).encode(), "POST" if rows or post else "GET"
        try:
            self._connection.request(method, target, body, {"Authorization": f"Bearer {TOKEN}"})
            return json.load(self._connection.getresponse())
        except (OSError, ValueError, http.client.HTTPException):
            self._connection.close()
            return {"code": "Broken"}

    def require(self, target: str, rows: Any = None) -> dict[str, Any]:
        """Return a reply that must be a success. An idle connection is opened again."""
        reply = self.send(target, rows)
        reply = self.send(target, rows) if reply["code"] == "Broken" else reply
        if reply["code"] != "Ok":
            raise SystemExit(f"{target:.60}: {reply}")
        return reply
