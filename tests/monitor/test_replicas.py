"""Replicas on a real PostgreSQL, with a topic in memory and a group that the test deals out."""

import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamdrift.config.state import PostgresAddress
from streamdrift.monitor.lease_renewer import MAX_UNHEALTHY_MS, LeaseRenewer
from streamdrift.outputs.prometheus.metrics import exposition
from streamdrift.store import lease, tables
from tests.support.build import reference
from tests.support.fixtures import postgres  # noqa: F401
from tests.support.rig import Rig, expire_leases

BASE = reference({"x": np.linspace(0, 1, 500)})


class Dealt:
    def __init__(self, *partitions):
        self.partitions = frozenset(partitions)

    def assignment(self):
        return self.partitions

    def report(self, offsets):
        pass


class Replicas:
    def __init__(self, folder, url, count):
        self.logs, self.members = [[] for _ in range(count)], [Dealt(at) for at in range(count)]
        self.rigs = [
            Rig(
                folder,
                BASE,
                logs=self.logs,
                poll_size=400,
                state=PostgresAddress.parse(url),
                member=each,
            )
            for each in self.members
        ]

    def tick(self, times=1):
        for _ in range(times):
            for rig in self.rigs:
                rig.tick()

    def close(self):
        for rig in self.rigs:
            rig.database.close()


@pytest.fixture
def pair(tmp_path, postgres, monkeypatch):  # noqa: F811
    monkeypatch.setattr(lease, "LEASE_MS", 3_600_000)  # only the test lets it run out
    with closing(Replicas(tmp_path, postgres.new_database(), 2)) as replicas:
        yield replicas


@settings(max_examples=10)
@given(data=st.data())
def test_each_event_counts_once_however_wrongly_the_partitions_are_dealt(postgres, data):  # noqa: F811
    actions = st.tuples(st.sampled_from("sspptdr"), st.integers(0, 2), st.sets(st.integers(0, 2)))
    url = postgres.new_database()
    with tempfile.TemporaryDirectory() as folder, closing(Replicas(Path(folder), url, 3)) as group:
        for action, at, partitions in data.draw(st.lists(actions, min_size=25, max_size=40)):
            rig = group.rigs[at]
            if action == "s":
                rig.send([{"x": 0.5}] * 3, at)
            elif action == "d":
                group.members[at].partitions = frozenset(partitions)
            else:
                {"p": rig.step, "t": rig.tick, "r": rig.restart}[action]()
        for at, member in enumerate(group.members):
            member.partitions = frozenset([at])
        group.tick(3)
        assert {rig.events()["1d"] for rig in group.rigs} == {sum(map(len, group.logs))}
        assert {rig.status["errors_total"] + rig.status["gaps_total"] for rig in group.rigs} == {0}


def break_the_feed(pair):
    for partition in (0, 1):
        pair.rigs[0].send([{"x": None}] * 400, partition)
    pair.tick(3)


def test_one_replica_exports_the_statistics_and_every_one_shows_them(pair):
    break_the_feed(pair)
    first, second = pair.rigs
    assert first.alerts("critical") and second.alerts() == first.alerts()
    assert [(rig.status["events_total"], rig.events()["1h"]) for rig in pair.rigs] == [
        (400, 800)
    ] * 2
    for name in (b"_psi{", b"_alerting_features{", b"_evaluated_timestamp_seconds{"):
        assert [name in exposition([rig.model_loop.report]) for rig in pair.rigs] == [True, False]
    assert b'streamdrift_events_total{model="m"} 400' in exposition([second.model_loop.report])


def test_the_next_evaluator_carries_on_with_the_same_alerts(pair):
    break_the_feed(pair)
    first, second = pair.rigs
    before = first.model_loop.report.alerts
    expire_leases(first.database)
    second.model_loop.lease.renew()
    second.step()
    assert second.status["evaluator"] and second.model_loop.report.alerts == before

    def stored():
        with first.database.read() as connection:
            return connection.execute(tables.alert_state.select()).all()

    decided = stored()  # the first has not noticed, and sees cause to decide something else
    first.send([{"x": 0.5}] * 400)
    first.tick()
    assert (stored(), first.status["errors_total"]) == (decided, 0)


def test_tiers_wait_for_the_partitions_of_other_replicas(pair):
    first, second = pair.rigs
    first.send([{"x": 0.5}], partition=1)
    first.tick(60_000)
    first.send([{"x": None}] * 400)
    assert (first.tick()["caught_up"], first.status["consumer_lag_messages"]) == (False, 1)
    assert not first.alerts()
    second.drain()
    assert first.tick()["caught_up"] and first.alerts("critical")


def test_an_evaluator_that_is_cut_off_from_kafka_makes_way(pair):
    first, second = pair.rigs
    first.client.down = True
    for rig in pair.rigs:
        rig.tick(MAX_UNHEALTHY_MS + 1)
    expire_leases(first.database)
    for rig in (first, second, first):
        LeaseRenewer([rig.model_loop], lambda rig=rig: rig.now).step()
    assert [rig.tick()["evaluator"] for rig in pair.rigs] == [False, True]


def test_commits_that_the_database_has_lost_are_made_again(pair):
    """As after failing over to a standby server that was behind."""
    break_the_feed(pair)
    with pair.rigs[0].database.write() as connection:
        connection.execute(tables.panes.delete())
        connection.execute(tables.offsets.update().values(next_offset=0))
    pair.tick(4)
    assert [(r.status["events_total"], r.events()["1h"]) for r in pair.rigs] == [(800, 800)] * 2
