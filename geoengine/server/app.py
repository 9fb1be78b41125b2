"""The ASGI application: which request goes where, and on which thread.

A plain route takes less time than handing it to a thread, so the event loop answers it. Other small
jobs have one pool of threads and large jobs another, so neither waits for the other.
"""

import asyncio
import hmac
import os
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import unquote

from geoengine.server import api_page, front, limits, openapi
from geoengine.server.coordinator import Channel
from geoengine.server.dataset import Dataset
from geoengine.server.limits import RefusalError, at_most
from geoengine.server.live import ROWS
from geoengine.server.metrics import CONTENT_TYPE, Metrics
from geoengine.server.parsing import from_body, from_url, split_path
from geoengine.server.replica import Replica
from geoengine.server.replies import to_bytes
from geoengine.server.services import SERVICES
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
_METRICS = [(b"content-type", CONTENT_TYPE)]
_PAGES = ("/", "/docs", "/openapi.json", "/health", "/metrics")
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
    """One worker's application. It takes live data and reloads from whoever holds the `token`."""

    def __init__(
        self, replica: Replica, channel: Channel, metrics: Metrics, token: str | None
    ) -> None:
        self._replica, self._metrics, self._token = replica, metrics, token
        self._pools = {Workload.QUICK: Pool(1), Workload.SMALL: Pool(3), Workload.LARGE: Pool(2)}
        self._news = ThreadPoolExecutor(1)
        self._calls = {name: (Pool(1), channel.connect()) for name in ("post", "reload", "reloads")}

    def answer_now(self, url: bytes) -> Reply | None:
        """Return the reply to a GET if it is a quick success. Otherwise it takes the usual way."""
        started_s, replica = time.perf_counter(), self._replica
        path, _, query = url.partition(b"?")
        if replica.is_behind or b"(" in path or b"#" in url:
            return None
        try:
            name, profile, coordinates = split_path(unquote(path.decode("latin-1")))
            service, points, options = from_url(name, coordinates, query)
            state = self._state(profile, options)
            if service.workload(state, points, options) is not Workload.QUICK:
                return None
            if _index_key(state, options) not in state.dataset.warm:
                return None
            body = service.answer(state, points, options)
        except RefusalError:
            return None
        self._metrics.duration(name, "Ok").observe(time.perf_counter() - started_s)
        return Reply(body)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        """Answer one request, or run from start to stop."""
        if scope["type"] == "lifespan":
            return await self._lifespan(receive, send)
        started_s, code, path = time.perf_counter(), "Ok", scope["path"]
        is_private = path.startswith("/live/") or path == "/reload"
        try:
            body, headers, status = await (self._post if is_private else self._ask)(scope, receive)
        except RefusalError as error:
            code, message = error.code, str(error).encode(errors="replace").decode()
            body, status = to_bytes({"code": code, "message": message}), error.status
            headers = _PRIVATE_JSON if is_private else _JSON
            if error.header:
                headers = [*headers, (error.header[0].encode(), error.header[1].encode())]
        except Exception:
            code = "InternalError"
            raise
        finally:
            self._metrics.duration(_label(path), code).observe(time.perf_counter() - started_s)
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
        if path in _PAGES:
            _require_method(method, "GET")
            await self._keep_up()
            return await self._page(path)

        name, profile, coordinates = split_path(path)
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
                request = await self._pools[Workload.SMALL].run(from_body, name, body)

        await self._keep_up()
        service, points, options = request
        state = self._state(profile, options)
        workload, key = service.workload(state, points, options), _index_key(state, options)
        if workload is Workload.QUICK and key in state.dataset.warm:
            return Reply(service.answer(state, points, options))
        state = state._replace(is_gone=scope["is_gone"])
        body = await self._pools[workload].run(service.answer, state, points, options)
        if workload is Workload.QUICK and name == "route":
            state.dataset.warm.add(key)
        return Reply(body)

    def _state(self, profile: str, options: Any) -> ServiceState:
        replica = self._replica
        if self._token:
            replica.counters.asked_s = time.time()
        if (state := (states := replica.states).get(profile)) is None:
            raise RefusalError(
                "InvalidValue",
                f"profile: this server's networks have {', '.join(states)}, not {profile}",
            )
        return state if getattr(options, "live", True) else state._replace(live=None)

    async def _page(self, path: str) -> Reply:
        if path == "/health":
            return Reply(to_bytes(await self._health()))
        pool = self._pools[Workload.SMALL]
        if path == "/metrics":
            return Reply(await pool.run(self._metrics.text, await self._health()), _METRICS)
        dataset = self._replica.dataset
        return await pool.run(dataset.pages.get, path, _page_of, dataset, path)

    async def _health(self) -> Message:
        reloads = await self._call("reloads")
        state = next(iter(self._replica.states.values()))
        dataset, live = state.dataset, state.live_report()
        network, model, files = dataset.main.network, dataset.main.model, dataset.files.described()
        return {
            "code": "Ok",
            "network": network.fingerprint,
            "timezone": network.timezone,
            "profiles": dataset.profiles,
            "has_model": model is not None,
            "model": dataset.main_model,
            "files": files,
            "live_version": live and live["version"],
            "live": live,
            "worker": os.getpid(),
        } | reloads

    async def _post(self, scope: Message, receive: Receive) -> Reply:
        kind, headers = scope["path"].removeprefix("/live/"), dict(scope["headers"])
        if kind not in ROWS and scope["path"] != "/reload":
            raise RefusalError("InvalidUrl", f"live data goes to /live/{', /live/'.join(ROWS)}")
        _require_method(scope["method"], "POST")
        if self._token is None:
            raise RefusalError("Forbidden", "this is off: the server has no token", status=403)
        if b"origin" in headers:  # only browsers send it, and no page of ours posts
            raise RefusalError("Forbidden", "a web page may not post here", status=403)
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer" or not hmac.compare_digest(token, self._token.encode()):
            raise RefusalError(
                "Unauthorized",
                "send Authorization: Bearer TOKEN",
                status=401,
                header=("www-authenticate", "Bearer"),
            )
        _refuse_query(scope["query_string"])
        body = await _read_body(scope, receive)
        if kind in ROWS:
            report = await self._call("post", kind, body)
            self._metrics.count_post(kind, report)
        elif body.strip() in (b"", b"{}"):
            report = await self._call("reload")
        else:
            raise RefusalError("InvalidQuery", "a reload takes no body: it reads the same paths")
        return Reply(to_bytes(report), _PRIVATE_JSON)

    async def _call(self, name: str, *arguments: Any) -> Any:
        pool, call = self._calls[name]
        return await pool.run(call, name, *arguments)

    async def _keep_up(self, *, eagerly: bool = False) -> None:
        """Take up what an answer must reflect or, `eagerly`, all that there is."""
        replica = self._replica

        def is_due() -> bool:
            return replica.has_news if eagerly else replica.is_behind

        if is_due():
            await asyncio.get_running_loop().run_in_executor(
                self._news, lambda: replica.catch_up(eagerly=eagerly) if is_due() else None
            )

    async def _lifespan(self, receive: Receive, send: Send) -> None:
        """Keep up until told to stop, so that requests seldom have to."""
        await receive()
        await send({"type": "lifespan.startup.complete"})
        stopping = asyncio.ensure_future(receive())
        while not stopping.done():
            with suppress(RefusalError):  # the coordinator has gone, and this worker is stopping
                await self._keep_up(eagerly=True)
            await asyncio.wait([stopping], timeout=_POLL_S)
        for pool in self._pools.values():
            pool.threads.shutdown(wait=False, cancel_futures=True)
        await send({"type": "lifespan.shutdown.complete"})


def _page_of(dataset: Dataset, path: str) -> Reply:
    if path == "/":
        return Reply(front.page(dataset.main.network).encode(), _HTML)
    document = openapi.document(dataset)
    if path == "/docs":
        return Reply(api_page.page(document).encode(), _HTML)
    return Reply(to_bytes(document))


def _index_key(state: ServiceState, options: Any) -> tuple[str, bool]:
    """Return which indexes a quick request needs: its profile's, with or without a time."""
    time_given = getattr(options, "depart", None) or getattr(options, "arrive", None)
    return state.profile, state.is_live or time_given is not None


def _label(path: str) -> str:
    """Return one of a few names for a path, so that clients cannot add to the metrics' labels."""
    name = path.removeprefix("/").partition("/")[0]
    if name in SERVICES:
        return name
    return path[1:] if path in (*_PAGES[1:], "/reload", *(f"/live/{k}" for k in ROWS)) else "other"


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
