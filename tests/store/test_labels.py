"""Labels, predictions and outcomes, on both databases."""

import uuid
from contextlib import closing

import numpy as np
import pytest

from streamdrift.core.outcomes.labels import Labels
from streamdrift.core.outcomes.predictions import Predictions
from streamdrift.core.values.times import DAY
from streamdrift.store import tables
from streamdrift.store.database import Database
from streamdrift.store.labels import LabelStore
from streamdrift.store.lease import Lease
from streamdrift.store.offsets import ConflictError, OffsetCommit
from streamdrift.store.panes import Checkpoint, PaneStore
from streamdrift.store.predictions import open_prediction_stores
from tests.support.build import batch, outcomes, reference

COLUMNS = {"x": [0.1, 0.2, 0.7], "loan": ["a", "b", "c"], "bad": [0, 0, 1]}
BASE = reference(COLUMNS, score="x", id="loan", label="bad")
ROWS = Predictions.of(BASE, batch(BASE.layout, COLUMNS), np.array([5, 6, 7]))


@pytest.fixture
def database(url):
    with closing(Database.at(url)) as opened:
        opened.set_up()
        yield opened


@pytest.fixture
def name():
    return uuid.uuid4().hex


def labels(first, stop):
    at = np.arange(first, stop)
    return Labels(~at.astype(np.uint64), at, at % 3 == 0, at + 9, at.astype(np.uint64))


def offset_commit(offset):
    return OffsetCommit("t", "id", {0: offset} if offset else {}, {0: offset + 1})


def same(one, other):
    return all(np.array_equal(ours, vars(other)[key]) for key, ours in vars(one).items())


def test_labels_keep_their_order_and_a_trickle_shares_chunks(database, name):
    label_store = LabelStore.open(database, name, "bad", "fields", 1)
    for offset in range(30):
        label_store.commit(offset_commit(offset), labels(100 * offset, 100 * offset + 100), today=7)
    with pytest.raises(ConflictError):
        label_store.commit(offset_commit(3), labels(0, 5), today=7)
    label_store = LabelStore.open(database, name, "bad", "fields", 2)
    (chunks,) = label_store.labels.ranges()
    assert (chunks.last, label_store.offsets("t"), label_store.watermark().sent_ms) == (
        3,
        {"id": {0: 30}},
        3008,
    )
    assert same(label_store.labels.read(chunks), labels(0, 3000))
    assert label_store.labels.loans(chunks).tolist() == labels(0, 3000).loans.tolist()
    label_store.prune(Lease.open(database, name).term, chunks, labels(4, 6), whole_from_day=9)
    assert same(label_store.labels.read(*label_store.labels.ranges()), labels(4, 6))


def test_a_day_is_overwritten_until_it_is_final_and_then_kept_as_history(database, name):
    def stored():
        with pane_store.reader() as reader:
            return {day: each.outcome_codes.tolist() for day, each in reader.outcomes(0, 9)}

    pane_store = PaneStore.open(database, name, "old", "{}", [DAY])
    pane_store.commit(
        Checkpoint(**vars(offset_commit(0)), predictions=[(1, ROWS), (2, ROWS), (1, ROWS)])
    )
    PaneStore.open(database, name, "new", "{}", [DAY])
    _, prediction_store = open_prediction_stores(database, name, "new")
    assert same(
        prediction_store.predictions.read(prediction_store.predictions.ranges()[0]),
        Predictions.join([ROWS] * 2),
    )

    once, term = outcomes(BASE, COLUMNS), Lease.open(database, name).term
    prediction_store.save_outcomes(term, {1: once, 2: once, 3: once}, 90, now_ms=5)
    prediction_store.close_days(term, [1], last_mature_day=2)
    prediction_store.save_outcomes(term, {1: once + once, 2: once + once}, 90, now_ms=6)
    assert (stored(), prediction_store.open_since_by_day()) == (
        {1: [2, 1, 0, 0], 2: [4, 2, 0, 0]},
        {1: None, 2: 5},
    )
    pane_store.commit(Checkpoint(**vars(offset_commit(1)), oldest={DAY: 3}))
    prediction_store.close_days(term, [2], last_mature_day=2)
    assert (list(stored()), len(open_prediction_stores(database, name, "new"))) == ([2], 1)


def test_version_1_can_be_read_as_it_is_and_gains_the_tables_that_it_lacks(database, name):
    pane_store = PaneStore.open(database, name, "f", "{}", [DAY])
    pane_store.commit(Checkpoint(**vars(offset_commit(0))))
    with database.write() as connection:
        for table in reversed(list(tables.metadata.tables.values())[6:]):
            table.drop(connection)
        connection.execute(tables.format_version.update().values(version=1))
    with pane_store.reader() as reader:
        assert (database.verify(), list(reader.outcomes(0, 9))) == (1, [])
    database.set_up()
    pane_store.commit(Checkpoint(**vars(offset_commit(1)), predictions=[(1, ROWS)]))
    assert (database.verify(), pane_store.offsets("t")) == (tables.VERSION, {"id": {0: 2}})
