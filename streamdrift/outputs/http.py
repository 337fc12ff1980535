"""The read-only HTTP server."""

import logging
import os
import socket
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from waitress import wasyncore
from waitress.server import create_server

from streamdrift.config import Address
from streamdrift.core.snapshot import Snapshot
from streamdrift.errors import StreamdriftError
from streamdrift.outputs.metrics import exposition
from streamdrift.outputs.status import status_json

Snapshots = Callable[[], Sequence[Snapshot | None]]

_TEXT = "text/plain; charset=utf-8"
_METRICS = "text/plain; version=0.0.4; charset=utf-8"
_INDEX = b"streamdrift\n\n/metrics\n/api/v1/status\n/healthz\n/readyz\n"
_UNAVAILABLE = "503 Service Unavailable"


def listen(address: Address) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        return socket.create_server(address, family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise StreamdriftError(
            f"Cannot listen on {address}: {cause}. Stop the program that has the port, or "
            "choose another address with `listen`."
        ) from None


def application(snapshots: Snapshots, turning: Callable[[], bool]) -> WSGIApplication:
    process = CollectorRegistry()
    ProcessCollector(registry=process)
    # Each is rendered at most once for a set of snapshots, however often it is asked for.
    metrics, status = lru_cache(1)(exposition), lru_cache(1)(status_json)

    def answer(path: str) -> tuple[str, str, bytes]:
        latest = snapshots()
        ready = tuple(filter(None, latest))
        match path:
            case "/metrics":
                return "200 OK", _METRICS, metrics(ready) + generate_latest(process)
            case "/api/v1/status":
                return "200 OK", "application/json", status(ready)
            case "/healthz" if not turning():
                return _UNAVAILABLE, _TEXT, b"A model's loop is stuck.\n"
            case "/readyz" if len(ready) < len(latest):
                return _UNAVAILABLE, _TEXT, b"A model has not been evaluated yet.\n"
            case "/healthz" | "/readyz":
                return "200 OK", _TEXT, b"ok\n"
            case "/":
                return "200 OK", _TEXT, _INDEX
        return "404 Not Found", _TEXT, _INDEX

    def app(request: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if request["REQUEST_METHOD"] not in ("GET", "HEAD"):
            start_response("405 Method Not Allowed", [("Allow", "GET, HEAD")])
            return []
        code, content_type, body = answer(request["PATH_INFO"])
        headers = {
            "Content-Type": content_type,
            "Content-Length": str(len(body)),
            "Cache-Control": "no-store",
            "X-Content-Type-Options": "nosniff",
        }
        start_response(code, list(headers.items()))
        return [body] if request["REQUEST_METHOD"] == "GET" else []

    return app


@contextmanager
def serving(
    listener: socket.socket, snapshots: Snapshots, turning: Callable[[], bool]
) -> Iterator[None]:
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    channels: dict[int, Any] = {}
    server: Any = create_server(
        application(snapshots, turning),
        map=channels,
        sockets=[listener],
        ident="streamdrift",
        max_request_body_size=1 << 16,
        asyncore_use_poll=True,
    )
    thread = threading.Thread(target=server.run, name="http", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.task_dispatcher.shutdown()
        server.trigger.pull_trigger(lambda: wasyncore.close_all(channels))
        thread.join()
