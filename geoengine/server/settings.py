"""What `geoengine serve` was asked to serve."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from geoengine.errors import InputError
from geoengine.planner import Planner

if TYPE_CHECKING:
    from geoengine.planner.feed import Feed
    from geoengine.tables.detectors import DetectorTables

_SHORTEST_TOKEN = 16


@dataclass(frozen=True)
class Settings:
    """The files and the options. Without a `token` the server takes no live data."""

    networks: list[Path]
    models: list[Path] = field(default_factory=list)
    snap_radius_m: float = 500.0
    token: str | None = field(default=None, repr=False)
    detectors: "DetectorTables | None" = field(default=None, repr=False)
    monitor: Path | None = None
    state_dir: Path | None = None

    def __post_init__(self) -> None:
        if not 0 < self.snap_radius_m < float("inf"):
            raise InputError(
                f"--snap-radius-m: must be positive and finite, not {self.snap_radius_m}"
            )
        if self.token is not None and (
            len(self.token) < _SHORTEST_TOKEN or not self.token.isascii()
        ):
            raise InputError(f"--token: needs {_SHORTEST_TOKEN} ASCII characters at least")
        if self.detectors and not self.token:
            raise InputError("--readings: is the past of live readings, which need --token")
        if self.state_dir and not self.token:
            raise InputError("--state-dir: keeps live data, which needs --token")

    def feed(self, planner: Planner) -> "Feed | None":
        """Return a feed that has had no post yet, or None if there is to be no live data."""
        if self.token is None:
            return None
        import geoengine as ge
        from geoengine.planner.feed import Feed

        detectors = self.detectors and ge.Detectors(*self.detectors, network=planner.network)
        monitor = ge.Monitor.load(self.monitor) if self.monitor else None
        feed = Feed(planner, detectors=detectors, monitor=monitor)
        if detectors:  # compile now what the first reading would wait for
            now = detectors.clock.part(0, detectors.clock.count + 1).times[-1]
            with suppress(InputError):
                planner.with_live(detectors=detectors, now=now)
                _ = monitor and monitor.step(detectors, now)
        return feed
