"""The single writer of live data: it logs each post, feeds it in, and publishes the result.

A post only queues its rows. What they say is worked out when a request needs it, or on a tick, so
a burst of posts costs one publication. A *promised* version is one that every answer must reflect.
Under a feed so busy that requests would always be waiting, posts are not promised.
"""

import logging
import math
import pickle
import threading
import time
from contextlib import nullcontext
from typing import Any

from geoengine.errors import GeoEngineError, InputError
from geoengine.planner.feed import Feed
from geoengine.planner.probes import BATCH_ROWS
from geoengine.server.dataset import Files, Publication
from geoengine.server.journal import Journal, Post
from geoengine.server.limits import RefusalError
from geoengine.server.live import read_rows
from geoengine.server.replies import Json

_TICK_S = 1.0
_TICK_COSTS = 10  # where publishing is slow, ticks are this many publications apart
_PAUSE_S = 2.0  # without posts, a feed is no longer busy; without requests, none is kept waiting
_MOST_STRAIN_S = 2.0  # of CPU time spent publishing for single posts, with no pause between them


class Publisher:
    """Owns the feed. Threads may share it.

    Attributes
    ----------
    published
        The newest version.
    """

    def __init__(self, feed: Feed, files: Files, journal: Journal | None, counters: Any) -> None:
        self._feed, self._files, self._journal, self._counters = feed, files, journal, counters
        self._lock, self._waiting = threading.Lock(), set[int]()
        self._posted_s = self._strain_s = self._cost_s = 0.0
        self._parts: dict[str, Any] = {}
        self._pickled: dict[str, tuple[int, bytes]] = {}
        self._version = journal.recover(feed.restore, self._replay) if journal else 0
        self._publish()

    def post(self, kind: str, body: bytes) -> Json:
        """Take a post, and return the reply. One that is refused changes nothing."""
        if self._waiting and kind != "rain":  # posts come faster than they can be published
            self._strain_s = math.inf
        try:
            clock_s = time.time()
            rows = read_rows(kind, body, self._feed.timezone, clock_s)
            with self._lock:
                post = Post(self._version + 1, clock_s, kind, body)
                with self._journal.recording(post) if self._journal else nullcontext():
                    report = self._push(post, rows)
                self._version = post.version
                self._promise(post, len(rows["time"]))
        except RefusalError:
            raise
        except InputError as error:
            raise RefusalError("InvalidValue", str(error)) from None
        return {"code": "Ok", "version": post.version, "rows": len(rows["time"])} | report

    def keep_promise(self) -> None:
        """Publish the promised version, for a request that is waiting."""
        if self._counters.promised > self.published.version:
            self._waiting.add(threading.get_ident())
            try:
                with self._lock:
                    if self._counters.promised > self.published.version:
                        self._publish()
            finally:
                self._waiting.discard(threading.get_ident())

    def replace_feed(self, feed: Feed, files: Files) -> None:
        """Move the live data to a feed on other files, with no post in between."""
        with self._lock:
            feed.restore(self._feed.pack())
            _ = feed.present  # if this fails, the old feed goes on
            self._feed, self._files = feed, files
            self._publish()

    def run(self, stopped: threading.Event) -> None:
        """Publish and store on a tick, until `stopped`."""
        published_s = 0.0
        while not stopped.wait(_TICK_S):
            try:
                if time.monotonic() - published_s >= _TICK_COSTS * self._cost_s:
                    with self._lock:
                        if self._version > self.published.version:
                            published_s = time.monotonic()
                            self._publish()
                self._store()
            except (GeoEngineError, OSError) as error:
                logging.getLogger(__name__).error("live data: %s", error)
        self._store()

    def _store(self) -> None:
        if journal := self._journal:
            journal.sync()
            if journal.is_long:
                with self._lock:
                    journal.checkpoint(self._version, self._feed.pack())

    def _push(self, post: Post, rows: dict[str, Any]) -> Json:
        return getattr(self._feed, f"push_{post.kind}")(rows, clock_s=post.clock_s)

    def _replay(self, post: Post) -> None:
        try:
            self._push(post, read_rows(post.kind, post.body, self._feed.timezone, post.clock_s))
        except InputError as error:  # the server was started with other files
            logging.getLogger(__name__).warning("live post %d is left out: %s", post.version, error)

    def _promise(self, post: Post, count: int) -> None:
        if post.clock_s - self._posted_s > _PAUSE_S:
            self._strain_s = 0.0
        self._posted_s = time.time()
        if post.clock_s - self._counters.asked_s < _PAUSE_S:
            if post.kind != "rain" and self._strain_s > _MOST_STRAIN_S:
                return
            if count >= BATCH_ROWS:  # its sender waits, so that requests need not
                self._publish()
                self._strain_s += self._cost_s
        self._counters.promised = post.version

    def _publish(self) -> None:
        started_s = time.thread_time()
        try:
            planner, rain = self._feed.present
            recent = planner.recent and planner.recent._replace(
                log=None
            )  # only paths' ETAs read it
            parts = {"recent": recent, "rain": rain, "sources": self._feed.sources}
        except Exception:  # requests wait for this version, and must not all fail with it
            logging.getLogger(__name__).exception("live data: the last good state serves on")
            parts = self._parts
        for name, part in parts.items():
            if name not in self._parts or part is not self._parts[name]:
                number = self._pickled[name][0] + 1 if name in self._parts else 0
                self._pickled[name] = number, pickle.dumps(part, pickle.HIGHEST_PROTOCOL)
        self._parts = parts
        self.published = Publication(self._files, self._version, dict(self._pickled))
        self._counters.published, self._cost_s = self._version, time.thread_time() - started_s
