"""The read-only HTTP server."""

import logging
import os
import socket
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from operator import attrgetter
from typing import Any
from urllib.parse import parse_qsl
from wsgiref.types import StartResponse, WSGIEnvironment

from waitress import wasyncore
from waitress.server import create_server

from streamdrift.config.fields import Address
from streamdrift.errors import StackLog, StreamdriftError
from streamdrift.outputs.routes import Routes

log = logging.getLogger("streamdrift")

MAX_CONNECTIONS = 100
MAX_REQUEST_BYTES = 64 << 10
_RETRY_S = 0.1

# The browser itself refuses anything from elsewhere. Plotly writes inline styles.
_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; base-uri 'none'"
)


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


def _application(
    routes: Routes, stacks: StackLog, request: WSGIEnvironment, start_response: StartResponse
) -> Iterable[bytes]:
    if request["REQUEST_METHOD"] not in ("GET", "HEAD"):
        start_response("405 Method Not Allowed", [("Allow", "GET, HEAD")])
        return []
    try:
        response = routes.answer(request["PATH_INFO"], dict(parse_qsl(request["QUERY_STRING"])))
    except Exception as error:  # waitress would log its text, at every request
        stacks.log_once(error)
        start_response("500 Internal Server Error", [("Content-Length", "0")])
        return []
    headers = {
        "Content-Type": f"{response.content_type}; charset=utf-8",
        "Content-Length": str(len(response.body)),
        "Cache-Control": response.cache,
        "Content-Security-Policy": _POLICY,
        "X-Content-Type-Options": "nosniff",
    }
    start_response(f"{response.status.value} {response.status.phrase}", list(headers.items()))
    # As a file, the body is shared by all who are slow to take it, and never spooled to disk.
    body: Iterable[bytes] = request["wsgi.file_wrapper"](BytesIO(response.body))
    return body if request["REQUEST_METHOD"] == "GET" else []


def _serve(server: Any, channels: dict[int, Any], stacks: StackLog) -> None:
    """Make room for a new client at the cost of the idlest, where waitress would make it wait."""
    while channels:
        try:
            # It uses `select` where there is no `poll`, as on Windows.
            wasyncore.loop(timeout=1, use_poll=True, map=channels, count=1)
            if len(clients := server.active_channels.values()) > MAX_CONNECTIONS:
                min(clients, key=attrgetter("last_activity")).handle_close()
        except Exception as error:
            stacks.log_once(error)
            time.sleep(_RETRY_S)


@contextmanager
def serving(listener: socket.socket, routes: Routes) -> Iterator[None]:
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    channels: dict[int, Any] = {}
    stacks = StackLog("HTTP server", log.error)
    server: Any = create_server(
        partial(_application, routes, stacks),
        map=channels,
        sockets=[listener],
        ident="streamdrift",
        max_request_header_size=MAX_REQUEST_BYTES,
        max_request_body_size=MAX_REQUEST_BYTES,
        connection_limit=2 * MAX_CONNECTIONS,
        outbuf_high_watermark=sys.maxsize,  # past it, a thread would wait for a slow client
        log_socket_errors=False,
    )
    thread = threading.Thread(
        target=partial(_serve, server, channels, stacks), name="http", daemon=True
    )
    thread.start()
    try:
        yield
    finally:
        server.task_dispatcher.shutdown()
        server.trigger.pull_trigger(lambda: wasyncore.close_all(channels))
        thread.join()
