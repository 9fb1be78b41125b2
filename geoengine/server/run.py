"""Starting and stopping: the socket, the workers, and what each loads."""

import gc
import signal
import socket
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.supervisors import Multiprocess

import geoengine as ge
from geoengine.errors import GeoEngineError, InputError
from geoengine.guidance.directions import Directions
from geoengine.server import limits
from geoengine.server.app import App
from geoengine.server.live import Journal, start_journal
from geoengine.server.openapi import example_points
from geoengine.server.parsing import from_url
from geoengine.server.state import ServiceState

_SWITCH_S = 2e-4  # the longest that the event loop waits for a thread that is running Python
_PATIENCE_S = 60  # with requests under way at a stop, and with a worker that seems hung
_SHORTEST_TOKEN = 16


@dataclass(frozen=True)
class Settings:
    """What a worker loads. Without a `token` it takes no live data."""

    network: Path
    model: Path | None = None
    snap_radius_m: float = 500.0
    token: str | None = field(default=None, repr=False)
    sites: Path | None = None
    readings: Path | None = None
    monitor: Path | None = None

    def __post_init__(self) -> None:
        if not 0 < self.snap_radius_m < float("inf"):
            raise InputError(
                f"--snap-radius-m: must be positive and finite, not {self.snap_radius_m}"
            )
        if self.token is not None and (
            len(self.token) < _SHORTEST_TOKEN or not self.token.isascii()
        ):
            raise InputError(f"--token: needs {_SHORTEST_TOKEN} ASCII characters at least")
        if (self.sites or self.monitor) and not self.readings:
            raise InputError("--sites and --monitor: go with --readings")
        if self.readings and not self.token:
            raise InputError("--readings: is the past of live readings, which need --token")


class _BoundedProtocol(HttpToolsProtocol):
    """Holds no more of a request's head than the limits allow."""

    _head_bytes = 0

    def on_url(self, url: bytes) -> None:
        self.url = (self.url + url)[: limits.MOST_URL_BYTES + 1]  # the application refuses it

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        is_in_head = self.cycle is None or self.cycle.scope is not self.scope
        self._head_bytes = self._head_bytes + len(data) if is_in_head else 0
        if self._head_bytes > limits.MOST_BODY_BYTES and not self.transport.is_closing():
            self.send_400_response("TooBig: the headers are over the limit.")


def make_app(settings: Settings, folder: Path) -> App:
    """Load one worker's application. Workers share live data through the journal in `folder`."""
    network = ge.Network.load(settings.network)
    model = None if settings.model is None else ge.TravelTimeModel.load(settings.model, network)
    planner = ge.Planner(network, model, snap_radius_m=settings.snap_radius_m)
    state = ServiceState.of(planner, Directions(network))
    points = ";".join(f"{lon},{lat}" for lon, lat in example_points(network))
    with suppress(limits.RefusalError):  # the event loop must not wait for a kernel to load
        for service, places, options in [
            from_url("route", points, b"steps=true&annotations=true"),
            from_url("nearest", points.partition(";")[0], b""),
            from_url("route", "0,0;90,0", b""),
        ]:
            service.answer(state, places, options)
    if settings.token is None:
        return App(state)

    from geoengine.planner.feed import Feed

    detectors = monitor = None
    if settings.readings is not None:
        tables = ge.read_detectors(settings.readings, sites=settings.sites)
        detectors = ge.Detectors(*tables, network=network)
        monitor = None if settings.monitor is None else ge.Monitor.load(settings.monitor)
    journal = Journal(folder, Feed(planner, detectors=detectors, monitor=monitor), state)
    return App(state, journal=journal, token=settings.token)


def serve(
    settings: Settings, *, host: str, port: int, workers: int, announce: Callable[[str], None]
) -> None:
    """Serve until interrupted or terminated, then finish the requests under way.

    `announce` is given the address, which names the port chosen if `port` is 0.
    """
    with (
        _bound(host, port) as listener,
        tempfile.TemporaryDirectory(prefix="geoengine-live-") as name,
        suppress(KeyboardInterrupt),
    ):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        start_journal(folder := Path(name))
        # Loading here shows a bad file as one line, and compiles once for all the workers.
        app: App | None = make_app(settings, folder)
        app = app if workers == 1 else None
        config = uvicorn.Config(
            partial(_worker_app, app, settings, folder), factory=True, workers=workers,
            http=_BoundedProtocol, ws="none", lifespan="on", log_level="warning", access_log=False,
            proxy_headers=False, server_header=False,
            timeout_graceful_shutdown=_PATIENCE_S, timeout_worker_healthcheck=_PATIENCE_S,
        )  # fmt: skip
        listener.listen(config.backlog)
        announce(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        if workers == 1:
            uvicorn.Server(config).run(sockets=[listener])
        else:
            Multiprocess(config, sockets=[listener]).run()


def _worker_app(app: App | None, settings: Settings, folder: Path) -> App:
    """Return the application of a process that does nothing but serve."""
    app = app or make_app(settings, folder)
    sys.setswitchinterval(_SWITCH_S)
    gc.freeze()  # numba's many objects would otherwise be walked again and again
    return app


def _bound(host: str, port: int) -> socket.socket:
    listener = socket.socket(
        socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP
    )
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except (OSError, TypeError) as error:
        listener.close()
        cause = getattr(error, "strerror", error)
        raise GeoEngineError(f"cannot listen on {host}, port {port}: {cause}") from None
    return listener
