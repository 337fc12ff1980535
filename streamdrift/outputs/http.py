"""The read-only HTTP server."""

import logging
import os
import socket
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import parse_qsl
from wsgiref.types import StartResponse, WSGIEnvironment

from waitress import wasyncore
from waitress.server import create_server

from streamdrift.config.fields import Address
from streamdrift.errors import StreamdriftError
from streamdrift.outputs.routes import Routes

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
    routes: Routes, request: WSGIEnvironment, start_response: StartResponse
) -> Iterable[bytes]:
    if request["REQUEST_METHOD"] not in ("GET", "HEAD"):
        start_response("405 Method Not Allowed", [("Allow", "GET, HEAD")])
        return []
    response = routes.answer(request["PATH_INFO"], dict(parse_qsl(request["QUERY_STRING"])))
    headers = {
        "Content-Type": f"{response.content_type}; charset=utf-8",
        "Content-Length": str(len(response.body)),
        "Cache-Control": response.cache,
        "Content-Security-Policy": _POLICY,
        "X-Content-Type-Options": "nosniff",
    }
    start_response(f"{response.status.value} {response.status.phrase}", list(headers.items()))
    return [response.body] if request["REQUEST_METHOD"] == "GET" else []


@contextmanager
def serving(listener: socket.socket, routes: Routes) -> Iterator[None]:
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    channels: dict[int, Any] = {}
    server: Any = create_server(
        partial(_application, routes),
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
