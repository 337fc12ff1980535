import select
import socket
import threading
from contextlib import ExitStack

import pytest

from streamdrift.config.fields import Address
from streamdrift.outputs.http import MAX_CONNECTIONS, MAX_REQUEST_BYTES, listen, serving
from streamdrift.outputs.routes import Routes
from tests.support.build import reference
from tests.support.commands import fetch
from tests.support.failing import assert_one_stack, fail_with_payload
from tests.support.rig import Rig


@pytest.fixture
def served(tmp_path):
    rig = Rig(tmp_path, reference({"x": [1.0, 2.0]}))
    rig.turning = True
    with (
        listen(Address("127.0.0.1", 0)) as listener,
        serving(listener, Routes(lambda: [rig.model_loop.report], lambda: rig.turning)),
    ):
        yield rig, listener.getsockname()[1]


def test_ready_from_the_first_request_and_healthy_while_the_loop_turns(served):
    rig, port = served
    assert [fetch(port, path)[0] for path in ("/readyz", "/healthz", "/metrics", "/")] == [200] * 4
    rig.turning = False
    assert [fetch(port, path)[0] for path in ("/readyz", "/healthz")] == [200, 503]


def test_each_new_snapshot_is_served(served):
    rig, port = served
    for events in (1, 2):
        rig.send([{"x": 1}])
        rig.drain()
        assert f'streamdrift_events_total{{model="m"}} {events}.0' in fetch(port, "/metrics")[1]
        assert f'"events_total":{events},' in fetch(port, "/api/v1/status")[1]


@pytest.fixture
def without_poll(monkeypatch):
    monkeypatch.delattr(select, "poll", raising=False)


def test_it_serves_where_there_is_no_poll_as_on_windows(without_poll, served, caplog):
    assert (fetch(served[1], "/metrics")[0], caplog.text) == (200, "")


def test_an_unexpected_error_is_a_500_and_logs_its_stack_once(served, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr(Routes, "answer", fail_with_payload)
        assert [fetch(served[1], "/metrics") for _ in range(3)] == [(500, "")] * 3
    assert fetch(served[1], "/metrics")[0] == 200
    assert_one_stack(caplog.text)


def test_only_reading_known_paths_is_allowed(served):
    _, port = served
    assert fetch(port, "/metrics", "POST")[0] == 405
    for path in ("/state.db", "/static/../views.py", "/feature", "/feature?model=m&name=y"):
        assert fetch(port, path)[0] == 404
    assert fetch(port, "/metrics", "HEAD") == (200, "")


@pytest.mark.parametrize(
    "request_bytes",
    [
        b"",
        b"GET /metr",
        b"POST /metrics HTTP/1.1\r\nContent-Length: 9\r\n\r\n",
        b"GET /static/plotly.min.js HTTP/1.1\r\n\r\n" * 8,
    ],
    ids=["silent", "half a request", "no body", "never reading"],
)
def test_any_number_of_stuck_clients_block_neither_scrapes_nor_ingest(served, request_bytes):
    rig, port = served
    with ExitStack() as stack:
        for _ in range(MAX_CONNECTIONS + 20):
            connection = stack.enter_context(socket.socket())
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            connection.connect(("127.0.0.1", port))
            connection.sendall(request_bytes)
        rig.send([{"x": 1}])
        rig.drain()
        assert 'streamdrift_events_total{model="m"} 1.0' in fetch(port, "/metrics")[1]


@pytest.mark.parametrize(
    ("request_bytes", "status"),
    [
        (b"GET /" + b"a" * MAX_REQUEST_BYTES, b"431"),
        (b"POST / HTTP/1.1\r\nContent-Length: 1000000000\r\n\r\n", b"413"),
        (b"\xff\x00 nonsense\r\n\r\n", b"400"),
        (b"GET /?model=%ff&window=%00 HTTP/1.1\r\n\r\n", b"200"),
    ],
    ids=["long", "large", "garbled", "odd query"],
)
def test_a_strange_request_is_answered_at_once(served, request_bytes, status):
    with socket.create_connection(("127.0.0.1", served[1])) as connection:
        connection.sendall(request_bytes)
        assert connection.recv(100).split()[1] == status


def test_the_idlest_connection_makes_room_for_a_new_one(served, caplog):
    with ExitStack() as stack:
        connections = []
        for _ in range(MAX_CONNECTIONS + 1):
            connection = socket.create_connection(("127.0.0.1", served[1]), timeout=30)
            connections.append(stack.enter_context(connection))
        assert connections[0].recv(1) == b""
        connections[1].sendall(b"GET /healthz HTTP/1.1\r\n\r\n")
        assert connections[1].recv(100).split()[1] == b"200"
    assert caplog.text == ""


def test_stopping_closes_open_connections_and_ends_the_thread(caplog):
    with listen(Address("127.0.0.1", 0)) as listener, socket.socket() as connection:
        with serving(listener, Routes(list, lambda: True)):
            connection.settimeout(30)
            connection.connect(listener.getsockname())
            connection.sendall(b"HEAD /healthz HTTP/1.1\r\n\r\n")
            assert connection.recv(1000).split()[1] == b"200"
        assert connection.recv(1) == b""
    assert "http" not in [thread.name for thread in threading.enumerate()]
    assert caplog.text == ""
