"""Starting and stopping: the socket, the folders, the signals and the workers."""

import gc
import multiprocessing
import shutil
import signal
import socket
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

import uvicorn
from filelock import FileLock, Timeout
from uvicorn.supervisors import Multiprocess

from geoengine.errors import GeoEngineError, StorageError
from geoengine.server import limits
from geoengine.server.app import App
from geoengine.server.coordinator import Channel, Coordinator, in_background
from geoengine.server.metrics import Metrics
from geoengine.server.protocol import Connection
from geoengine.server.replica import Replica
from geoengine.server.settings import Settings

_SWITCH_S = 2e-4  # the longest that the event loop waits for a thread that is running Python
_GRACE_S = 60  # for requests under way at a stop, and for a worker that seems hung
_SPARE_FILES = 128  # descriptors that connections leave for other uses
_PREFIX = "geoengine-serve-"


def serve(
    settings: Settings, *, host: str, port: int, workers: int, announce: Callable[[str], None]
) -> None:
    """Serve until interrupted or terminated, then finish the requests under way.

    `announce` is given the address once every worker is ready. It names the port chosen for 0.
    """
    with (
        _own_signals(),
        suppress(KeyboardInterrupt),
        _bound(host, port) as listener,
        _run_folder(settings.state_dir) as folder,
        closing(Coordinator(settings, folder)) as coordinator,
    ):
        make_app = partial(
            _make_app, coordinator.channel, settings.snap_radius_m, settings.token, folder
        )
        config = uvicorn.Config(
            make_app, factory=True, workers=workers, interface="asgi3",
            http=Connection, ws="none", lifespan="on", log_level="warning", access_log=False,
            proxy_headers=False, server_header=False, timeout_keep_alive=limits.PATIENCE_S,
            timeout_graceful_shutdown=_GRACE_S, timeout_worker_healthcheck=_GRACE_S,
        )  # fmt: skip

        def announce_when_ready() -> None:
            coordinator.await_workers(workers)
            listener.listen(config.backlog)
            announce(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")

        def reload() -> None:
            with suppress(limits.RefusalError):  # it has been logged
                coordinator.reload()

        # Live data is matched in this process, so its requests are answered in another.
        if workers > 1 or settings.token:
            run = Multiprocess(config, sockets=[listener]).run
        else:
            run = partial(uvicorn.Server(config).run, sockets=[listener])
        _on_hangup(lambda *_: in_background(reload))
        _tune_interpreter()
        in_background(announce_when_ready)
        run()


def _make_app(channel: Channel, snap_radius_m: float, token: str | None, folder: Path) -> App:
    """Return the application of a process that does nothing but serve."""
    if multiprocessing.parent_process():
        _on_hangup(signal.SIG_IGN)
    with suppress(ImportError):
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        most = Connection.most + _SPARE_FILES
        most = most if hard == resource.RLIM_INFINITY else min(most, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))
        Connection.most = max(most - _SPARE_FILES, most // 2)
    metrics = Metrics(folder / "metrics")
    app = App(Replica(channel, snap_radius_m), channel, metrics, token)
    _tune_interpreter()
    return app


def _tune_interpreter() -> None:
    sys.setswitchinterval(_SWITCH_S)
    gc.freeze()  # numba's many objects would otherwise be walked again and again


@contextmanager
def _own_signals() -> Iterator[None]:
    """Take SIGTERM as an interrupt and ignore SIGHUP, then give both back to the caller."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    before = {number: signal.getsignal(number) for number in numbers}
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _on_hangup(signal.SIG_IGN)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _on_hangup(handler: Any) -> None:
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, handler)


@contextmanager
def _run_folder(state_dir: Path | None) -> Iterator[Path]:
    """Yield a private folder for this run. Those that killed servers left are removed."""
    parent = state_dir or Path(tempfile.gettempdir())
    try:
        parent.mkdir(0o700, parents=True, exist_ok=True)
        state_lock = FileLock(state_dir / "lock").acquire(0) if state_dir else nullcontext()
        for stale in parent.glob(f"{_PREFIX}*/metrics"):
            with suppress(OSError), FileLock(stale.with_name("lock"), 0):
                shutil.rmtree(stale.parent)
        made = tempfile.TemporaryDirectory(prefix=_PREFIX, dir=parent, ignore_cleanup_errors=True)
    except Timeout:
        raise StorageError(f"--state-dir: {parent} is in use by another server") from None
    except OSError as error:
        raise StorageError(f"{parent}: cannot be written: {error.strerror}") from None
    with state_lock, made as name, FileLock(Path(name, "lock")):
        Path(name, "metrics").mkdir()
        yield Path(name)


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
