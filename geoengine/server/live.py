"""Live data: the rows that may be posted, and the journal through which workers share them.

Every worker gives the same posts, in the same order, to a `Feed` of its own. A counter in shared
memory says how many there are, so a worker can tell before each answer that it is up to date.
"""

from __future__ import annotations

import logging
import mmap
import os
import time
from contextlib import suppress
from pathlib import Path
from types import GenericAlias
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from filelock import FileLock
from msgspec import Meta, Struct

from geoengine.errors import InputError
from geoengine.server.limits import MOST_LIVE_ROWS, RefusalError, at_most
from geoengine.server.options import Seconds
from geoengine.server.parsing import read_json
from geoengine.server.state import ServiceState
from geoengine.tables.moment import to_moment

if TYPE_CHECKING:
    import pandas as pd

    from geoengine.planner.feed import Feed

_Id = Annotated[str, Meta(max_length=200)] | int
_Amount = Annotated[float, Meta(ge=-1e6, le=1e6)] | None
_KEPT_S = {"fixes": 3 * 3600, "readings": 86_400, "rain": 2 * 86_400}  # for a restarted worker
_TRIM_EVERY = 256


class Fix(Struct, forbid_unknown_fields=True):
    """Where a vehicle was."""

    vehicle_id: _Id
    time: str | Seconds
    lon: float
    lat: float
    trip_id: _Id | None = None
    occupied: bool | None = None
    speed_kph: _Amount = None
    heading_deg: _Amount = None
    accuracy_m: _Amount = None


class Reading(Struct, forbid_unknown_fields=True):
    """What a detector measured in the period that starts at `time`."""

    detector_id: _Id
    time: str | Seconds
    flow: _Amount = None
    speed_kph: _Amount = None
    occupancy: _Amount = None


class RainReport(Struct, forbid_unknown_fields=True):
    """The rain, reported or forecast, in the period that ends at `time`."""

    time: str | Seconds
    rain_mm_h: _Amount = None
    rain_mm: _Amount = None
    gauge_id: _Id | None = None
    lon: Annotated[float, Meta(ge=-180, le=180)] | None = None
    lat: Annotated[float, Meta(ge=-90, le=90)] | None = None


ROWS: dict[str, Any] = {"fixes": Fix, "readings": Reading, "rain": RainReport}
_COLUMN_TYPES = {"occupied": "boolean", "time": "float64"}


def read_rows(kind: str, body: bytes, timezone: str) -> pd.DataFrame:
    """Return a JSON list of rows as a frame, with the columns that some row fills."""
    import pandas as pd

    rows = read_json(body, GenericAlias(list, ROWS[kind]))
    at_most(len(rows), MOST_LIVE_ROWS, "rows")
    if not rows:
        raise InputError(f"{kind}: the list has no rows")
    for index, row in enumerate(rows):
        if isinstance(row.time, str):
            row.time = to_moment(row.time, timezone, name=f"{kind}[{index}].time").timestamp()
    columns = {}
    for name in ROWS[kind].__struct_fields__:
        values = [getattr(row, name) for row in rows]
        if name.endswith("_id"):
            values = [None if each is None else str(each) for each in values]
        if values.count(None) < len(values):
            dtype = "str" if name.endswith("_id") else _COLUMN_TYPES.get(name, "float64")
            columns[name] = pd.Series(values, dtype=dtype)
    micros = (columns["time"] * 1e6).round().astype("int64")
    columns["time"] = pd.to_datetime(micros, unit="us", utc=True).dt.tz_convert(timezone)
    return pd.DataFrame(columns)


def start_journal(folder: Path) -> None:
    """Make an empty journal in a private folder."""
    (folder / "posts").mkdir()
    (folder / "count").write_bytes(bytes(8))


class Journal:
    """One worker's view of the posts. Call `post` and `catch_up` from one thread.

    Attributes
    ----------
    state
        What answers requests, as of the `applied` post.
    """

    def __init__(self, folder: Path, feed: Feed, state: ServiceState) -> None:
        self.state, self.applied = state, 0
        self._feed, self._posts, self._lock = feed, folder / "posts", FileLock(folder / "lock")
        with (folder / "count").open("r+b") as file:
            self._count = memoryview(mmap.mmap(file.fileno(), 0)).cast("q")

    @property
    def is_behind(self) -> bool:
        """Whether another worker has taken a post that this one has not applied."""
        return self._count[0] > self.applied

    def catch_up(self) -> None:
        """Apply the posts that other workers took."""
        count, numbers = self._count[0], range(self.applied + 1, self._count[0] + 1)
        if len(numbers) > _TRIM_EVERY:
            numbers = sorted(int(path.name) for path in self._posts.iterdir())  # type: ignore[assignment]
        for number in numbers:
            if self.applied < number <= count:
                try:
                    self._apply(*msgspec.msgpack.decode((self._posts / str(number)).read_bytes()))
                except (FileNotFoundError, InputError) as error:  # it, or one it built on, expired
                    logging.getLogger(__name__).warning("live post %d skipped: %s", number, error)
                self.applied = number
        self.applied = max(self.applied, count)

    def post(self, kind: str, body: bytes) -> dict[str, Any]:
        """Apply a post and share it. One that is refused is seen by no one."""
        with self._lock:
            self.catch_up()
            number, clock_s = self.applied + 1, time.time()
            path = self._posts / str(number)
            try:
                path.write_bytes(msgspec.msgpack.encode((kind, body, clock_s)))
                os.utime(path, (clock_s, clock_s + _KEPT_S[kind]))  # it is dated to its expiry
                report = self._apply(kind, body, clock_s)
            except InputError as error:
                path.unlink()
                if isinstance(error, RefusalError):
                    raise
                raise RefusalError("InvalidValue", str(error)) from None
            self.applied = self._count[0] = number
            if number % _TRIM_EVERY == 0:
                self._trim(clock_s)
        return {"code": "Ok", "version": number} | report

    def _apply(self, kind: str, body: bytes, clock_s: float) -> dict[str, Any]:
        rows = read_rows(kind, body, self.state.planner.network.timezone)
        report = getattr(self._feed, f"push_{kind}")(rows, clock_s=clock_s)
        planner, rain = self._feed.present
        self.state = ServiceState.of(planner, self.state.directions, rain)
        return {"rows": len(rows)} | report

    def _trim(self, clock_s: float) -> None:
        for path in self._posts.iterdir():
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < clock_s:
                    path.unlink()
