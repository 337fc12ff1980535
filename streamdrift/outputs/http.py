"""Serve the monitor's routes over HTTP, for reading only."""

import logging
import os
import socket
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager
from functools import partial
from io import BytesIO
from urllib.parse import parse_qsl
from wsgiref.types import StartResponse, WSGIEnvironment

from streamdrift.config.fields import Address
from streamdrift.errors import StackLog, StreamdriftError
from streamdrift.outputs import waitress_loop
from streamdrift.outputs.routes import Routes

log = logging.getLogger("streamdrift")

MAX_CONNECTIONS = 100
MAX_REQUEST_BYTES = 64 << 10

# The browser itself refuses anything from elsewhere. Plotly writes inline styles.
_CONTENT_SECURITY_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; base-uri 'none'"
)


def listen(address: Address) -> socket.socket:
    """Open the listening socket, or raise an error that says why it cannot be opened."""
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
    """Answer one WSGI request."""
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
        "Content-Security-Policy": _CONTENT_SECURITY_POLICY,
        "X-Content-Type-Options": "nosniff",
    }
    start_response(f"{response.status.value} {response.status.phrase}", list(headers.items()))
    # As a file, the body is shared by all who are slow to take it, and never spooled to disk.
    body: Iterable[bytes] = request["wsgi.file_wrapper"](BytesIO(response.body))
    return body if request["REQUEST_METHOD"] == "GET" else []


def serving(listener: socket.socket, routes: Routes) -> AbstractContextManager[None]:
    """Answer requests in background threads for as long as the `with` block lasts."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    stacks = StackLog("HTTP server", log.error)
    return waitress_loop.running(
        partial(_application, routes, stacks),
        MAX_CONNECTIONS,
        stacks,
        sockets=[listener],
        ident="streamdrift",
        max_request_header_size=MAX_REQUEST_BYTES,
        max_request_body_size=MAX_REQUEST_BYTES,
        outbuf_high_watermark=sys.maxsize,  # past it, a thread would wait for a slow client
        log_socket_errors=False,
    )
