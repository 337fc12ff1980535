"""A monitor whose real PostgreSQL server stops answering says so wherever it is asked."""

import json

import numpy as np
import psycopg

from streamdrift.config.state import PostgresAddress
from streamdrift.core.values.times import MINUTE
from streamdrift.models import load
from streamdrift.monitor.supervisor import clock_ms, running
from streamdrift.offline.baseline import save_baseline
from tests.servers.process import wait_for
from tests.support.build import frozen
from tests.support.commands import Monitor, fetch


def test_a_frozen_store_makes_the_page_and_the_gauges_stale(
    tmp_path, postgres, broker, topics, topic
):
    values = np.random.default_rng(0).normal(size=1000).tolist()
    save_baseline(frozen({"x": values}).baseline, tmp_path / "baseline.json")
    topics.send(topic, [json.dumps({"x": x}).encode() for x in values])
    state, skipped_ms = postgres.new_database(), 0
    monitor = Monitor(tmp_path, broker.address, [{"topic": topic}], state=state)

    def page():
        return fetch(monitor.port, "/")[1]

    with running(*load(monitor.config), clock_ms=lambda: clock_ms() + skipped_ms):
        wait_for(lambda: "No drift needs action" in page())
        with psycopg.connect(PostgresAddress.parse(state).url) as freezer:
            freezer.execute("LOCK TABLE streams")
            waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
            wait_for(lambda: freezer.execute(waiting).fetchone()[0])
            skipped_ms = 4 * MINUTE
            assert fetch(monitor.port, "/healthz")[0] == 503
            assert "These figures are stale" in page() and "No drift needs action" not in page()
            assert 'streamdrift_caught_up{model="m"} 0' in fetch(monitor.port, "/metrics")[1]
            assert "stale" in monitor.status()["problems"][0]
        wait_for(lambda: "No drift needs action" in page())
