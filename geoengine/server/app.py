"""The ASGI application: which request goes where, and on which thread.

A plain route takes less time than handing it to a thread, so the event loop answers it. Other small
jobs have one pool of threads and large jobs another, so neither waits for the other.
"""

import asyncio
import hmac
import os
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, NamedTuple

from geoengine.server import api_page, front, limits, openapi
from geoengine.server.limits import RefusalError, at_most
from geoengine.server.live import ROWS, Journal
from geoengine.server.parsing import from_body, from_url, split_path
from geoengine.server.replies import to_bytes
from geoengine.server.services.service import Workload
from geoengine.server.state import ServiceState

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Headers = list[tuple[bytes, bytes]]

_PRIVATE_JSON = [(b"content-type", b"application/json; charset=UTF-8")]
_JSON = [*_PRIVATE_JSON, (b"access-control-allow-origin", b"*")]
_PREFLIGHT = [
    (b"access-control-allow-origin", b"*"),
    (b"access-control-allow-methods", b"GET, POST"),
    (b"access-control-allow-headers", b"content-type, x-requested-with"),
]
_HTML = [
    (b"content-type", b"text/html; charset=UTF-8"),
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
        b"img-src data:; connect-src 'self'",
    ),
]
_SOME_BYTES = 16_384
_POLL_S = 0.1


class Reply(NamedTuple):
    """What is sent back."""

    body: bytes
    headers: Headers = _JSON
    status: int = 200


class Pool:
    """Threads, and a bounded queue of jobs for them."""

    def __init__(self, threads: int) -> None:
        self.threads, self._waiting = ThreadPoolExecutor(threads), 0

    async def run(self, job: Callable[..., Any], *arguments: Any) -> Any:
        """Return a job's result, or refuse it if too many are waiting."""
        if self._waiting >= limits.MOST_WAITING:
            raise RefusalError(
                "Busy",
                "too many requests are waiting; try again",
                status=503,
                header=("retry-after", "1"),
            )
        self._waiting += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self.threads, job, *arguments)
        finally:
            self._waiting -= 1


class App:
    """Serves a planner. With a `journal` it takes live data from whoever holds the `token`."""

    def __init__(
        self, state: ServiceState, *, journal: Journal | None = None, token: str = ""
    ) -> None:
        self._city, self._journal, self._token = state, journal, token.encode()
        self._small, self._large, self._live = Pool(3), Pool(2), Pool(1)
        network, takes_live = state.planner.network, journal is not None
        document = cache(partial(openapi.document, network))
        self._pages = {
            "/": cache(lambda: Reply(front.page(network, takes_live=takes_live).encode(), _HTML)),
            "/docs": cache(lambda: Reply(api_page.page(document()).encode(), _HTML)),
            "/openapi.json": cache(lambda: Reply(to_bytes(document()))),
        }

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        """Answer one request, or run from start to stop."""
        if scope["type"] == "lifespan":
            return await self._lifespan(receive, send)
        is_live = scope["path"].startswith("/live/")
        try:
            body, headers, status = await (self._post if is_live else self._ask)(scope, receive)
        except RefusalError as error:
            message = str(error).encode(errors="replace").decode()
            body, status = to_bytes({"code": error.code, "message": message}), error.status
            headers = _PRIVATE_JSON if is_live else _JSON
            if error.header:
                headers = [*headers, (error.header[0].encode(), error.header[1].encode())]
        headers = [*headers, (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        return await send({"type": "http.response.body", "body": body})

    async def _ask(self, scope: Message, receive: Receive) -> Reply:
        path, method, query = scope["path"], scope["method"], scope["query_string"]
        if len(scope["raw_path"]) + len(query) >= limits.MOST_URL_BYTES:
            raise RefusalError(
                "TooBig", f"the URL is over the limit of {limits.MOST_URL_BYTES:,} bytes; POST it"
            )
        if method == "OPTIONS":
            return Reply(b"", _PREFLIGHT)
        if path in self._pages or path == "/health":
            _require_method(method, "GET")
            if path == "/health":
                return Reply(to_bytes(self._health()))
            return await self._small.run(self._pages[path])

        name, coordinates = split_path(path)
        if coordinates or method == "GET":
            _require_method(method, "GET")
            request = from_url(name, coordinates, query)
        else:
            _require_method(method, "POST")
            _refuse_query(query)
            body = await _read_body(scope, receive)
            if len(body) < _SOME_BYTES:
                request = from_body(name, body)
            else:
                request = await self._small.run(from_body, name, body)

        state = self._city
        if journal := self._journal:
            if journal.is_behind:
                await self._catch_up(journal)
            state = journal.state
        service, points, options = request
        workload = service.workload(state, points, options)
        if workload is Workload.QUICK:
            return Reply(service.answer(state, points, options))
        pool = self._small if workload is Workload.SMALL else self._large
        return Reply(await pool.run(service.answer, state, points, options))

    async def _post(self, scope: Message, receive: Receive) -> Reply:
        kind, headers, journal = (
            scope["path"].removeprefix("/live/"),
            dict(scope["headers"]),
            self._journal,
        )
        if kind not in ROWS:
            raise RefusalError("InvalidUrl", f"live data goes to /live/{', /live/'.join(ROWS)}")
        _require_method(scope["method"], "POST")
        if journal is None:
            raise RefusalError("Forbidden", "live data is off: the server has no token", status=403)
        if b"origin" in headers:  # only browsers send it, and no page of ours posts
            raise RefusalError("Forbidden", "a web page may not post live data", status=403)
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer" or not hmac.compare_digest(token, self._token):
            raise RefusalError(
                "Unauthorized",
                "send Authorization: Bearer TOKEN",
                status=401,
                header=("www-authenticate", "Bearer"),
            )
        _refuse_query(scope["query_string"])
        report = await self._live.run(journal.post, kind, await _read_body(scope, receive))
        return Reply(to_bytes(report), _PRIVATE_JSON)

    async def _catch_up(self, journal: Journal) -> None:
        await asyncio.get_running_loop().run_in_executor(self._live.threads, journal.catch_up)

    def _health(self) -> Message:
        planner = self._city.planner
        return {
            "code": "Ok",
            "network": planner.network.fingerprint,
            "timezone": planner.network.timezone,
            "has_model": planner.model is not None,
            "live_version": self._journal.applied if self._journal else None,
            "worker": os.getpid(),
        }

    async def _lifespan(self, receive: Receive, send: Send) -> None:
        """Keep up with other workers' posts until told to stop, so that an idle one never lags."""
        await receive()
        await send({"type": "lifespan.startup.complete"})
        stopping = asyncio.ensure_future(receive())
        while self._journal and not stopping.done():
            if self._journal.is_behind:
                await self._catch_up(self._journal)
            await asyncio.wait([stopping], timeout=_POLL_S)
        await stopping
        for pool in (self._small, self._large, self._live):
            pool.threads.shutdown(wait=False, cancel_futures=True)
        await send({"type": "lifespan.shutdown.complete"})


def _require_method(method: str, allowed: str) -> None:
    if method != allowed and (method, allowed) != ("HEAD", "GET"):
        raise RefusalError(
            "InvalidUrl",
            f"{method} does not work here; use {allowed}",
            status=405,
            header=("allow", allowed),
        )


def _refuse_query(query: bytes) -> None:
    if query:
        name = query.partition(b"=")[0].decode("latin-1")
        raise RefusalError("InvalidQuery", f"{name:.40}: a POST takes nothing in its query")


async def _read_body(scope: Message, receive: Receive) -> bytes:
    """Read a body, refusing one that is too big by its stated length, or as soon as it shows."""
    stated = int(dict(scope["headers"]).get(b"content-length", b"0").lstrip(b"0") or 0)
    message: Message = {"more_body": True}
    body = bytearray()
    while message.get("more_body"):
        at_most(max(stated, len(body)), limits.MOST_BODY_BYTES, "bytes")
        message = await receive()
        body += message.get("body", b"")
    at_most(len(body), limits.MOST_BODY_BYTES, "bytes")
    if message["type"] == "http.disconnect":
        raise RefusalError("InvalidQuery", "the body was cut short")
    return bytes(body)
