"""Run waitress in a thread. This module holds every use of its private parts.

Its public `serve` cannot be stopped from another thread, and makes a new client wait once the
connections are used up, so a few stuck clients would block Prometheus. pyproject.toml pins its
minor version for this, and tests/outputs/test_http.py fails if these parts change.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from wsgiref.types import WSGIApplication

from waitress import wasyncore
from waitress.server import create_server

from streamdrift.errors import StackLog

_RETRY_S = 0.1


@contextmanager
def running(
    application: WSGIApplication, max_connections: int, stacks: StackLog, **settings: Any
) -> Iterator[None]:
    """Serve until the block ends. Past `max_connections`, the idlest connection is closed."""
    channels: dict[int, Any] = {}  # every open socket, by its file descriptor
    server: Any = create_server(
        application, map=channels, connection_limit=2 * max_connections, **settings
    )

    def serve() -> None:
        while channels:
            try:
                # It uses `select` where there is no `poll`, as on Windows.
                wasyncore.loop(timeout=1, use_poll=True, map=channels, count=1)
                clients = server.active_channels.values()
                if len(clients) > max_connections:
                    min(clients, key=lambda client: client.last_activity).handle_close()
            except Exception as error:
                stacks.log_once(error)
                time.sleep(_RETRY_S)

    thread = threading.Thread(target=serve, name="http", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.task_dispatcher.shutdown()
        server.trigger.pull_trigger(lambda: wasyncore.close_all(channels))  # runs in that thread
        thread.join()
