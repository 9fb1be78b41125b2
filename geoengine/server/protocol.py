"""One HTTP connection: uvicorn's protocol, with limits, deadlines and a fast path for GETs."""

import asyncio
import re
import time
from typing import Any, ClassVar
from urllib.parse import unquote

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from geoengine.server import limits

_POLYLINE = re.compile(rb"\A[^?]*/polyline6?(?:\(|%28)[?-~%0-9]*")
_SHORT_URL = 512
_SLOWEST_BYTES_S = 10_000  # a request that arrives faster than this is never cut off
_CHECK_S = 2.0


class Connection(HttpToolsProtocol):
    """Drops a client that keeps it waiting, and holds no more of a request than the limits allow.

    The scope's ``is_gone`` tells the application whether the client has left.
    """

    most: ClassVar[int] = 10_000  # at once; beyond that, those that waited longest are dropped

    app: Any
    _head_bytes = _unsent_bytes = 0
    _is_answered = _is_receiving = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]  # noqa: D102
        super().connection_made(transport)
        self._deadline_s = time.monotonic() + limits.PATIENCE_S
        self._timer = self.loop.call_later(_CHECK_S, self._check_deadline)
        if len(self.connections) > self.most:
            waiting = [each for each in self.connections if isinstance(each, Connection)]
            waiting = sorted((c for c in waiting if c._awaits_client), key=lambda c: c._deadline_s)
            for each in waiting[: self.most // 10]:
                self.connections.discard(each)
                each.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:  # noqa: D102
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:  # noqa: D102
        self._deadline_s += min(len(data) / _SLOWEST_BYTES_S, limits.PATIENCE_S)
        self._head_bytes += len(data)
        super().data_received(data)
        if self._is_receiving:
            self._head_bytes = 0
        elif self._head_bytes > limits.MOST_BODY_BYTES and not self.transport.is_closing():
            self.send_400_response("TooBig: the headers are over the limit.")

    def on_url(self, url: bytes) -> None:  # noqa: D102
        self.url = (self.url + url)[: limits.MOST_URL_BYTES + 1]  # the application refuses it

    def on_headers_complete(self) -> None:  # noqa: D102
        self._is_receiving = True
        self._is_answered = self._answer_now()
        if not self._is_answered:
            url, self.scope["is_gone"] = self.url, self.transport.is_closing  # type: ignore[typeddict-unknown-key]
            if line := _POLYLINE.match(url):  # OSRM reads a bare ? in one as part of it
                self.url = line[0].replace(b"?", b"@") + url[line.end() :]
            super().on_headers_complete()
            if line:
                raw_path = line[0] + self.scope["raw_path"][line.end() :]
                self.scope["path"] = unquote(raw_path.decode("latin-1"))

    def on_body(self, body: bytes) -> None:  # noqa: D102
        if not self._is_answered:
            super().on_body(body)

    def on_message_complete(self) -> None:  # noqa: D102
        self._is_receiving, self._head_bytes = False, 0
        if not self._is_answered:
            super().on_message_complete()

    def on_response_complete(self) -> None:  # noqa: D102
        self._deadline_s = time.monotonic() + limits.PATIENCE_S
        super().on_response_complete()

    def _answer_now(self) -> bool:
        """Answer a quick question without the task and the messages of ASGI, which take longer."""
        parser = self.parser
        if (
            len(self.url) > _SHORT_URL
            or parser.get_method() != b"GET"
            or not (self.cycle is None or self.cycle.response_complete)
            or not parser.should_keep_alive()
            or parser.get_http_version() != "1.1"
            or self.flow.write_paused
            or (reply := self.app.answer_now(self.url)) is None
        ):
            return False
        headers = [
            b"%b: %b\r\n" % each for each in self.server_state.default_headers + reply.headers
        ]
        size = b"content-length: %d\r\n\r\n" % len(reply.body)
        self.transport.write(b"".join([STATUS_LINE[reply.status], *headers, size, reply.body]))
        self._deadline_s = time.monotonic() + limits.PATIENCE_S
        return True

    @property
    def _awaits_client(self) -> bool:
        cycle = self.cycle
        is_sending = cycle is not None and cycle.more_body and not self.flow.read_paused
        return cycle is None or cycle.response_complete or is_sending or self.flow.write_paused

    def _check_deadline(self) -> None:
        now_s, unsent = time.monotonic(), self.transport.get_write_buffer_size()
        if unsent != self._unsent_bytes or not self._awaits_client:
            self._deadline_s = now_s + limits.PATIENCE_S
        self._deadline_s = min(self._deadline_s, now_s + limits.PATIENCE_S)
        self._unsent_bytes = unsent
        if now_s > self._deadline_s:
            self.transport.abort()
        else:
            self._timer = self.loop.call_later(_CHECK_S, self._check_deadline)
