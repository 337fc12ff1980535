"""Edits to the config lose nothing, and a store in trouble is reported and left as it is."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
import sqlalchemy as sa

from streamdrift.errors import StreamdriftError
from streamdrift.monitor.consumers import EventConsumer
from streamdrift.outputs.prometheus.metrics import exposition
from streamdrift.store import tables
from streamdrift.store.database import Database, StoreError
from tests.support.build import reference
from tests.support.rig import Rig

BASE = reference({"x": np.linspace(0, 1, 500)})
BROKEN = [{"x": None}] * 400


@pytest.fixture
def rig(tmp_path):
    started = Rig(tmp_path, BASE)
    started.send(BROKEN)
    started.drain()
    assert started.alerts("critical")
    return started


def test_a_new_baseline_starts_afresh_and_the_old_one_can_come_back(rig):
    alerts = rig.alerts()
    rig.restart(reference({"x": [None] * 499 + [1.0]}, features=["x"]))
    assert (rig.alerts(), rig.events()["1d"]) == ({}, 0)
    rig.send(BROKEN[:50])
    rig.drain()
    assert (rig.alerts("warning"), rig.events()["1d"]) == ({}, 450)
    rig.restart(BASE)
    assert (rig.alerts(), rig.events()["1d"]) == (alerts, 400)
    assert (rig.drain()["events_total"], rig.events()["1d"]) == (50, 450)


def test_a_model_that_was_removed_resumes_where_it_stopped(rig):
    alerts = rig.alerts()
    rig.restart(name="other")
    rig.send(BROKEN[:50])
    rig.drain()
    assert b'model="m"' not in exposition([rig.model_loop.report])
    rig.restart(name="m")
    assert (rig.alerts(), rig.drain()["events_total"], rig.events()["1d"]) == (alerts, 50, 450)


def test_a_window_that_comes_back_is_partial_only_if_it_missed_events(rig):
    def hour_after(events):
        rig.restart(windows=["1d"])
        rig.send(BROKEN[:events])
        rig.drain()
        rig.restart(windows=["1h", "1d"])
        return [rig.status["windows"][0][key] for key in ("window_events", "window_partial")]

    assert (hour_after(0), hour_after(1)) == ([400, False], [400, True])


def test_a_gap_outlives_the_process_that_found_it(rig):
    del rig.client.logs[0][390:]
    rig.restart()
    rig.restart()
    assert (rig.status["gaps_total"], rig.status["last_gap_timestamp_seconds"]) == (
        0,
        rig.now / 1000,
    )


def test_a_full_disk_loses_nothing_and_is_ridden_out(rig):
    most_pages = [1]  # SQLite takes that to mean no more than it has

    @sa.event.listens_for(rig.database._engine.pool, "checkout")
    def limit(connection, *_):
        connection.execute(f"PRAGMA max_page_count={most_pages[0]}")

    for _ in range(20):
        rig.send([{"x": each} for each in np.random.default_rng(1).random(100)])
        rig.tick(60_000)
    assert "disk is full" in rig.status["problems"][0]
    assert rig.alerts("critical") and not rig.status["caught_up"]
    most_pages[0] = 10**6
    rig.drain()
    assert (rig.events()["1d"], rig.tick()["problems"]) == (2400, [])


def test_a_damaged_pane_is_reported_and_never_written_over(rig):
    def blobs():
        with rig.database.read() as connection:
            return connection.scalars(sa.select(tables.panes.c.counts)).all()

    with rig.database.write() as connection:
        blob = connection.scalar(sa.select(tables.panes.c.counts))
        connection.execute(tables.panes.update().values(counts=blob[:-1] + bytes([blob[-1] ^ 1])))
    damaged = blobs()
    rig.restart()
    rig.send(BROKEN)
    assert "is damaged" in rig.tick()["problems"][0]
    assert blobs() == damaged
    assert b"alerting_features" not in exposition([rig.model_loop.report])  # 0 would resolve them


@pytest.mark.parametrize("harm", ["cut short", "a page overwritten"])
def test_a_damaged_file_is_found_before_anything_is_written(rig, tmp_path, harm):
    rig.database.close()
    path = tmp_path / "state.db"
    with closing(sqlite3.connect(path)) as connection:
        ((page,),) = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = 'panes'")
    whole, at = path.read_bytes(), (page - 1) * 4096
    harmed = whole[:at] if harm == "cut short" else whole[:at] + b"x" * 4096 + whole[at + 4096 :]
    path.write_bytes(harmed)
    with closing(Database.at(path)) as database, pytest.raises(StoreError, match="is damaged"):
        database.check_integrity()
    assert path.read_bytes() == harmed


def test_while_the_store_is_away_the_last_figures_are_served_with_the_trouble(rig, monkeypatch):
    def away(*_):
        raise StoreError("It is away.")

    before = rig.status
    monkeypatch.setattr(Database, "_transaction", away)
    after = rig.tick(60_000)
    assert after["problems"] == ["It is away."]
    assert all(after[key] == before[key] for key in ("windows", "evaluated_timestamp_seconds"))


def test_a_batch_that_cannot_be_decoded_yet_is_one_trouble_until_it_is(rig, monkeypatch, caplog):
    def unavailable(*_):
        raise StreamdriftError("Not yet.")

    monkeypatch.setattr(EventConsumer, "_buffer", unavailable)
    rig.send(BROKEN)
    rig.tick()
    for _ in range(9):
        rig.now += 1500  # so that a commit sometimes follows straight on a connect
        rig.step()
        assert rig.status["problems"] == ["Not yet."]
    monkeypatch.undo()
    rig.drain()
    assert (rig.events()["1d"], rig.tick()["problems"], caplog.text.count("Not yet")) == (
        800,
        [],
        1,
    )
