import socket

import pytest

from streamdrift.config.fields import Address
from streamdrift.outputs.http import listen, serving
from streamdrift.outputs.routes import Routes
from tests.support.build import reference
from tests.support.commands import fetch
from tests.support.rig import Rig


@pytest.fixture
def served(tmp_path):
    rig = Rig(tmp_path, reference({"x": [1.0, 2.0]}))
    rig.turning = True
    with (
        listen(Address("127.0.0.1", 0)) as listener,
        serving(listener, Routes(lambda: [rig.pipeline.snapshot], lambda: rig.turning)),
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


def test_only_reading_known_paths_is_allowed(served):
    _, port = served
    assert fetch(port, "/metrics", "POST")[0] == 405
    for path in ("/state.db", "/static/../views.py", "/feature", "/feature?model=m&name=y"):
        assert fetch(port, path)[0] == 404
    assert fetch(port, "/metrics", "HEAD") == (200, "")


def test_stuck_clients_do_not_block_a_scrape(served):
    _, port = served
    stuck = [socket.create_connection(("127.0.0.1", port)) for _ in range(20)]
    for connection in stuck:
        connection.sendall(b"GET /metr")
    assert fetch(port, "/metrics")[0] == 200
    for connection in stuck:
        connection.close()
