"""One suite for both databases."""

import sqlite3
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from streamdrift.core.histogram.panes import Pane
from streamdrift.store.database import Database, StoreError
from streamdrift.store.offsets import ConflictError
from streamdrift.store.panes import Checkpoint, PaneStore, StreamProgress
from tests.support.build import batch, reference

LAYOUT = reference({"x": [1.0, 2.0], "c": ["a", "b"]}).layout
ONE = LAYOUT.count(batch(LAYOUT, {"x": [1.25], "c": ["b"]}))


@pytest.fixture
def open_store(url):
    model, opened = uuid.uuid4().hex, []

    def open_store(fingerprint="f", sizes=(1000,)):
        opened.append(Database.at(url))
        opened[-1].set_up()
        return PaneStore.open(opened[-1], model, fingerprint, "{}", sizes)

    yield open_store
    for database in opened:
        database.close()


def checkpoint(before, after, indices=(), **rest):
    return Checkpoint(
        "t", "id", before, after, [Pane(1000, index, ONE) for index in indices], **rest
    )


def events(store):
    with store.reader() as reader:
        return [counts.events for counts in reader.summaries(1000, 0, 99)]


def test_counts_add_and_outlive_the_connection(open_store):
    store = open_store()
    store.commit(checkpoint({}, {0: 5}, [1, 2], newest_ms=2500, arrived_ms=10))
    store.commit(checkpoint({0: 5}, {0: 2**40, 1: 3}, [1], newest_ms=1500, arrived_ms=20))
    reopened = open_store()
    assert reopened.offsets("t") == {"id": {0: 2**40, 1: 3}}
    with reopened.reader() as reader:
        first, _ = reader.summaries(1000, 0, 9)
        assert reader.progress == StreamProgress(newest_ms=2500, advanced_ms=10, arrived_ms=20)
        assert reader.versions(1000, 0, 9) == [(1, 2), (2, 1)]
    for part in ("cells", "sums", "squares"):
        stored, one = getattr(first.histograms, part), getattr(ONE.histograms, part)
        assert stored.tolist() == (2 * one).tolist()


def test_a_batch_from_stale_offsets_changes_nothing(open_store):
    store = open_store()
    store.commit(checkpoint({}, {0: 5, 1: 5}, [1]))
    with pytest.raises(ConflictError):
        store.commit(checkpoint({0: 5, 1: 0}, {0: 9, 1: 9}, [1]))
    assert (events(store), store.offsets("t")) == ([1], {"id": {0: 5, 1: 5}})


def test_a_failure_part_way_changes_nothing(open_store):
    def failing():
        yield Pane(1000, 1, ONE)
        raise MemoryError

    store = open_store()
    with pytest.raises(MemoryError):
        store.commit(Checkpoint("t", "id", {}, {0: 5}, failing()))
    assert (events(store), store.offsets("t")) == ([], {})


def test_writers_on_separate_connections_lose_no_addition(open_store):
    def write(partition, store):
        for offset in range(40):
            store.commit(
                checkpoint({partition: offset} if offset else {}, {partition: offset + 1}, [1])
            )

    streams = [open_store() for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, range(3), streams))
    assert events(streams[0]) == [120]


def test_a_view_does_not_see_later_commits(open_store):
    store = open_store()
    with store.reader() as reader:
        store.commit(checkpoint({}, {0: 1}, [1]))
        assert reader.versions(1000, 0, 9) == []


def test_old_panes_are_pruned_in_their_own_stream_only(open_store):
    old, new = open_store("old"), open_store("new")
    old.commit(checkpoint({}, {0: 1}, [1, 2]))
    new.commit(checkpoint({}, {0: 1}, [1, 2, 3], oldest={1000: 3}))
    assert (events(old), events(new)) == ([1, 1], [1])


def test_a_size_that_was_not_always_written_is_partial(open_store):
    open_store().commit(checkpoint({}, {0: 1}, newest_ms=777, arrived_ms=1))
    with open_store(sizes=(1000, 60_000)).reader() as reader:
        assert [reader.partial_until_ms(size) for size in (1000, 60_000)] == [None, 777]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (None, "not a database"),
        ("CREATE TABLE customers (name)", "another program's database"),
        ("CREATE TABLE streamdrift_format AS SELECT 99 AS version", "format version 99"),
    ],
)
def test_a_file_that_is_not_ours_is_refused_and_left_alone(tmp_path, script, message):
    path = tmp_path / "state.db"
    if script:
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(script)
    else:
        path.write_bytes(b"damaged " * 600)
    before = path.read_bytes()
    with pytest.raises(StoreError, match=message), closing(Database.at(path)) as database:
        database.set_up()
    assert path.read_bytes() == before
