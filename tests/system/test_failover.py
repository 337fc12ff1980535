"""A PostgreSQL standby is promoted under a monitor that is not restarted."""

from contextlib import closing

import pytest

from streamdrift.config.state import PostgresAddress
from streamdrift.store.database import StoreError
from streamdrift.store.lease import LeaseLostError
from tests.servers.postgres import running_postgres
from tests.servers.process import wait_for
from tests.support.build import reference
from tests.support.commands import QUICK_GROUP, Monitor, streamdrift
from tests.support.rig import Rig

EVENT = {"income": 0.5, "channel": "app"}


@pytest.fixture
def servers(program):
    programs = program("initdb").parent
    with running_postgres(programs) as primary, running_postgres(programs, primary) as standby:
        yield primary, standby


def url_of(primary, *hosts):
    """The URL of a new database on the primary, through these servers in this order."""
    places = ",".join(f"127.0.0.1:{each.port}" for each in hosts)
    return primary.new_database().replace(f"127.0.0.1:{primary.port}", places)


def test_a_promotion_that_loses_commits_ends_with_exact_counts(folder, topics, topic, servers):
    """The old primary comes first in the URL, and stays there as a read-only server."""
    primary, standby = servers
    how = {"state": url_of(primary, primary, standby), "kafka": QUICK_GROUP | {"group": topic}}
    with Monitor(folder, topics.address, [{"topic": topic}], **how).embedded() as monitor:
        topics.send(topic, [EVENT] * 100)
        monitor.counted(100)
        standby.catch_up_with(primary)
        standby.stop_streaming()
        topics.send(topic, [EVENT] * 50)
        monitor.counted(150)

        primary.configure("default_transaction_read_only", "on")
        topics.send(topic, [EVENT] * 25)
        monitor.until(lambda s: "read-only" in str(s["problems"]))
        standby.promote()
        monitor.counted(175)
        status = monitor.until(lambda s: s["evaluator"] and not s["problems"])
    assert (status["windows"][-1]["window_events"], status["gaps_total"]) == (175, 0)


def test_report_and_check_can_read_a_standby(folder, topics, topic, servers):
    primary, standby = servers
    state = url_of(primary, standby, primary)
    topics.send(topic, [EVENT] * 100)
    with Monitor(folder, topics.address, [{"topic": topic}], state=state).embedded() as monitor:
        monitor.counted(100)
    standby.catch_up_with(primary)
    primary.stop()
    assert "ok  state" in streamdrift("check", "-c", monitor.config).stdout
    assert "100" in streamdrift("report", "-c", monitor.config, "--json").stdout


def test_nothing_that_was_remembered_from_lost_commits_is_used(tmp_path, servers):
    """The first commit on the standby would have the version of the one that was lost."""

    def renewed():
        try:
            rig.model_loop.lease.renew()
        except StoreError:
            return False
        return True

    primary, standby = servers
    state = PostgresAddress.parse(url_of(primary, primary, standby))
    rig = Rig(tmp_path, reference({"x": [1.0, 2.0] * 500}), state=state, windows=["1d"])
    with closing(rig.database):
        rig.feed({"x": [1.0, 2.0] * 50})
        standby.catch_up_with(primary)
        standby.stop_streaming()
        rig.feed({"x": [None] * 900})
        for _ in range(90):
            rig.tick()
        alerts, old_term = rig.alerts(), rig.model_loop.lease.term
        assert alerts and rig.events() == {"1d": 1000}

        primary.stop()
        standby.promote()
        wait_for(renewed)
        with pytest.raises(LeaseLostError), old_term.write():
            pass
        # Another replica reads the lost messages again, and more, before this one looks.
        rig.send([{"x": None}] * 100)
        other = Rig(tmp_path, rig.base, logs=rig.client.logs, state=state, windows=["1d"])
        with closing(other.database):
            other.client.poll_size = 1000
            other.drain()
            for _ in range(90):
                rig.tick()
            assert (rig.events(), rig.alerts()) == ({"1d": 1100}, alerts)
            other.tick()
            assert other.alerts() == alerts  # so they are in the store, and not only in memory
