"""Several processes and one database: the lease, the lock on a file, and a writer that freezes."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from streamdrift.config.state import PostgresAddress
from streamdrift.core.outcomes.labels import Labels
from streamdrift.store import engines, tables
from streamdrift.store.database import Database, StoreError
from streamdrift.store.labels import LabelStore
from streamdrift.store.lease import Lease, LeaseLostError
from streamdrift.store.offsets import OffsetCommit
from streamdrift.store.panes import Checkpoint, PaneStore, increment_version
from tests.servers.postgres import PASSWORD
from tests.support.rig import expire_leases


@pytest.fixture
def connect(postgres):
    server = PostgresAddress.parse(postgres.new_database())
    with ExitStack() as stack:
        yield lambda: stack.enter_context(closing(Database.at(server)))


@pytest.fixture
def database(connect):
    opened = connect()
    opened.set_up()
    return opened


def test_replicas_that_start_together_make_one_of_everything(connect):
    def start(database):
        database.set_up()
        PaneStore.open(database, "m", "f", "{}", [1000])
        return LabelStore.open(database, "m", "bad", "fields", 0).id, Lease.open(database, "m").term

    with ThreadPoolExecutor(6) as pool:
        label_store_ids, terms = zip(*pool.map(start, [connect() for _ in range(6)]), strict=True)
    assert (len(set(label_store_ids)), sum(map(bool, terms))) == (1, 1)


def test_a_lease_passes_on_when_it_runs_out_or_is_released(database):
    first, second = Lease.open(database, "m"), Lease.open(database, "m")
    assert first.term and not second.term and Lease.open(database, "other").term
    second.release()
    second.renew()
    assert not second.term
    expire_leases(database)
    for each in (second, first):
        each.renew()
    assert second.term and not first.term
    second.release()
    first.renew()
    assert first.term


def test_work_of_an_earlier_term_is_refused_even_if_the_lease_has_come_back(database):
    first, second = Lease.open(database, "m"), Lease.open(database, "m")
    old = first.term
    for each in (second, first):
        expire_leases(database)
        each.renew()
        with pytest.raises(LeaseLostError), old.write():
            pass
    PaneStore.open(database, "m", "f", "{}", [1000]).save_alert_state(first.term, {})


def test_an_unhealthy_holder_keeps_the_lease_only_until_a_healthy_replica_wants_it(database):
    first, second = Lease.open(database, "m"), Lease.open(database, "m")
    expire_leases(database)
    for each in (second, first):
        each.renew(healthy=False)
    assert first.term and not second.term
    second.renew()
    assert second.term


def test_a_frozen_writer_loses_its_lock_and_its_changes(connect, monkeypatch):
    monkeypatch.setattr(engines, "MAX_WRITER_IDLE_S", 2)
    frozen, other = connect(), connect()
    other.set_up()
    store = PaneStore.open(other, "m", "f", "{}", [1000])
    with pytest.raises(StoreError), frozen.write() as connection:
        increment_version(connection, 1)
        store.commit(Checkpoint("t", "id", {}, {0: 5}))
    with frozen.read() as connection:
        assert connection.execute(tables.streams.select()).one().version == 1


def test_a_size_is_partial_for_as_long_as_any_replica_leaves_it_out(database):
    old, new = (PaneStore.open(database, "m", "f", "{}", sizes) for sizes in ([1], [1, 2]))
    for partition, (store, time) in enumerate([(new, 10), (old, 20), (new, 30)]):
        store.commit(Checkpoint("t", "id", {}, {partition: 1}, newest_ms=time, arrived_ms=1))
    with new.reader() as reader:
        assert [reader.partial_until_ms(size) for size in (1, 2)] == [None, 20]


def test_a_replica_with_the_old_label_fields_cannot_use_up_the_labels(database):
    old, new = (
        LabelStore.open(database, "m", "bad", fields, 0) for fields in ("misnamed", "fixed")
    )
    with pytest.raises(StoreError, match="same config"):
        old.commit(OffsetCommit("t", "id", {}, {0: 9}), Labels.none(), 0)
    assert new.offsets("t") == {}


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("CREATE TABLE customers (name text)", "another program's database"),
        ("CREATE TABLE streamdrift_format AS SELECT 99 AS version", "format version 99"),
    ],
)
def test_a_server_that_is_not_ours_is_refused(connect, statement, message):
    with connect().write() as connection:
        connection.exec_driver_sql(statement)
    with pytest.raises(StoreError, match=message):
        connect().set_up()


def test_a_wrong_password_is_told_and_not_shown(postgres):
    server = PostgresAddress.parse(postgres.new_database().replace(PASSWORD, "SECRET-wrong"))
    with pytest.raises(StoreError, match="password authentication failed") as raised:
        Database.at(server).set_up()
    assert "SECRET" not in str(raised.value)


def test_a_file_is_claimed_once_under_any_name_but_may_be_read(tmp_path):
    (tmp_path / "link.db").symlink_to(tmp_path / "state.db")
    with closing(Database.at(tmp_path / "link.db")) as second:
        with closing(Database.at(tmp_path / "state.db")) as first:
            first.claim()
            first.set_up()
            with pytest.raises(StoreError, match="Another monitor is using"):
                second.claim()
            assert second.verify() == tables.VERSION
        second.claim()


def test_an_empty_schema_beside_other_tables_will_do(postgres):
    url = postgres.new_database()
    with closing(Database.at(PostgresAddress.parse(url))) as theirs, theirs.write() as connection:
        connection.exec_driver_sql("CREATE TABLE customers (name text); CREATE SCHEMA drift")
    with closing(
        Database.at(PostgresAddress.parse(f"{url}?options=-csearch_path%3Ddrift"))
    ) as ours:
        ours.set_up()
        assert ours.verify() == tables.VERSION
