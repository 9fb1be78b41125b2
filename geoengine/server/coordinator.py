"""The coordinator, in the first process: it owns the files and the live data that workers serve.

Workers call it over a local socket. A reload is a two-phase commit: every worker loads the new
files while it serves the old, and then one shared counter switches them all.
"""

import ctypes
import gc
import logging
import multiprocessing
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Client, Connection, Listener
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from geoengine.errors import GeoEngineError
from geoengine.server.dataset import Dataset, Files, Publication
from geoengine.server.limits import RefusalError
from geoengine.server.replies import Json
from geoengine.server.settings import Settings
from geoengine.warm_up import warm_up

if TYPE_CHECKING:
    from geoengine.planner.feed import Feed
    from geoengine.server.publisher import Publisher

_LAST_REQUESTS_S = 1.0
_LOG = logging.getLogger(__name__)


class Counters(ctypes.Structure):
    """In shared memory, so that a worker can tell before each answer that it is up to date."""

    _fields_ = (
        ("generation", ctypes.c_int64),  # of the files to serve
        ("published", ctypes.c_int64),  # the newest version of the live data
        ("promised", ctypes.c_int64),  # the oldest version that an answer may use
        ("asked_s", ctypes.c_double),  # when a request last came
    )


class Channel(NamedTuple):
    """What a worker needs to reach the coordinator."""

    address: Any
    counters: Any

    def connect(self) -> Callable[..., Any]:
        """Return a function that calls the coordinator's methods by name, from one thread."""
        connection = Client(self.address, authkey=multiprocessing.current_process().authkey)

        def call(*request: Any) -> Any:
            try:
                connection.send(request)
                refusal, result = connection.recv()
            except (EOFError, OSError):
                refusal = "Unavailable", "the server is stopping", 503
            if refusal:
                raise RefusalError(refusal[0], refusal[1], status=refusal[2])
            return result

        return call


class Coordinator:
    """Loads and checks the files, with private copies in `folder`, and then answers workers."""

    def __init__(self, settings: Settings, folder: Path) -> None:
        self._settings, self._folder = settings, folder
        self._counters = multiprocessing.RawValue(Counters)
        self._changed, self._reloading = threading.Condition(), threading.Lock()
        self._loaded: dict[int, tuple[int, str | None]] = {}  # by worker: a generation, any error
        self._attempts, self._reloads, self._reload_error = 0, 0, ""
        self._files, feed = self._load()
        self._newest = self._files
        self._publisher: Publisher | None = None
        self._stopped, self._warming = threading.Event(), None
        if feed is not None:
            from geoengine.server import journal, publisher

            self._warming = in_background(_warm_up, self._files, settings.snap_radius_m)
            log = journal.Journal(settings.state_dir) if settings.state_dir else None
            self._publisher = publisher.Publisher(feed, self._files, log, self._counters)
            self._ticks = in_background(self._publisher.run, self._stopped)
        self._listener = Listener(backlog=128, authkey=multiprocessing.current_process().authkey)
        self.channel = Channel(self._listener.address, self._counters)
        in_background(self._accept)

    def close(self) -> None:
        """Store what is left to store."""
        self._stopped.set()
        if self._publisher:
            self._ticks.join()

    def await_workers(self, count: int) -> None:
        """Return once so many workers are ready to serve."""
        with self._changed:
            self._changed.wait_for(lambda: sum(g >= 0 for g, _ in self._loaded.values()) >= count)

    def current(self, known: dict[str, int], is_awaited: bool) -> Publication:
        """Return what to serve, less the parts `known`: if a request waits, all promised."""
        if self._publisher is None:
            return Publication(self._files)
        if is_awaited:
            self._publisher.keep_promise()
        files, version, parts = self._publisher.published
        news = {name: part for name, part in (parts or {}).items() if part[0] != known.get(name)}
        return Publication(files, version, news)

    def post(self, kind: str, body: bytes) -> Json:
        """Take live data."""
        assert self._publisher is not None
        return self._publisher.post(kind, body)

    def reloads(self) -> Json:
        """Return how many reloads there were, and why the last was refused, if it was."""
        return {"reloads": self._reloads, "reload_error": self._reload_error or None}

    def report_loaded(self, generation: int, error: str | None) -> None:
        """Note what a worker has loaded: -1 as it starts. From then on, reloads wait for it."""
        if self._warming and generation >= 0:
            self._warming.join()
        with self._changed:
            self._loaded[threading.get_ident()] = generation, error
            self._changed.notify_all()

    def newer_files(self, generation: int) -> Files:
        """Return the files of a later generation, once there are any."""
        with self._changed:
            self._changed.wait_for(lambda: self._newest.generation > generation)
            return self._newest

    def reload(self) -> Json:
        """Have every worker serve the files as they are now, or refuse them and serve on."""
        with self._reloading:
            self._attempts += 1
            try:
                self._switch(*self._load())
            except (GeoEngineError, OSError) as error:
                self._reload_error = str(error)
                _LOG.error("The reload was refused, and the old files serve on: %s", error)
                raise RefusalError("InvalidValue", str(error)) from None
            finally:
                in_background(free_old_files)
                with self._changed:
                    self._newest = self._files
                for folder in self._folder.glob("files-*"):
                    if folder != self._files.networks[0].path.parent:
                        shutil.rmtree(folder, ignore_errors=True)
            self._reloads, self._reload_error = self._reloads + 1, ""
            return {"code": "Ok", "files": self._files.described()}

    def _load(self) -> tuple[Files, "Feed | None"]:
        settings, folder = self._settings, self._folder / f"files-{self._attempts}"
        files = Files.copied(self._attempts, settings.networks, settings.models, folder)
        return files, settings.feed(Dataset(files, settings.snap_radius_m).main)

    def _switch(self, files: Files, feed: "Feed | None") -> None:
        with self._changed:
            self._newest = files
            self._changed.notify_all()
            self._changed.wait_for(
                lambda: all(each >= files.generation for each, _ in self._loaded.values())
            )
            for error in filter(None, (error for _, error in self._loaded.values())):
                raise GeoEngineError(error)
            if self._publisher and feed:
                self._publisher.replace_feed(feed, files)
            self._files, self._counters.generation = files, files.generation

    def _accept(self) -> None:
        while True:
            with suppress(multiprocessing.AuthenticationError, EOFError, ConnectionError):
                in_background(self._answer, self._listener.accept())

    def _answer(self, connection: Connection) -> None:
        with connection, suppress(EOFError, OSError):
            while True:
                name, *arguments = connection.recv()
                connection.send(self._outcome(getattr(self, name), arguments))
        with self._changed:
            self._loaded.pop(threading.get_ident(), None)
            self._changed.notify_all()

    @staticmethod
    def _outcome(method: Callable[..., Any], arguments: list[Any]) -> tuple[Any, Any]:
        try:
            return None, method(*arguments)
        except RefusalError as error:
            return (error.code, str(error), error.status), None
        except GeoEngineError as error:  # such as a full disk
            return ("Unavailable", str(error), 503), None
        except Exception:
            _LOG.exception("%s failed", method.__name__)
            return ("InternalError", "the server's log has the cause", 500), None


def _warm_up(files: Files, snap_radius_m: float) -> None:
    """Compile what live fixes run, on a planner whose indexes are then let go."""
    warm_up(Dataset(files, snap_radius_m).main)


def free_old_files() -> None:
    """Free the planners that a reload replaced, whose cycles a frozen collector would keep."""
    time.sleep(_LAST_REQUESTS_S)
    gc.unfreeze()
    gc.collect()
    gc.freeze()


def in_background(job: Callable[..., object], *arguments: Any) -> threading.Thread:
    """Start a job on a thread that does not keep the process from ending."""
    thread = threading.Thread(target=job, args=arguments, daemon=True)
    thread.start()
    return thread
