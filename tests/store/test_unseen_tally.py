"""An unseen category's name is stored from its tenth loan on, however thin the traffic."""

from contextlib import closing

import numpy as np
import pytest
import sqlalchemy as sa

from streamdrift.core.drift.window import measure
from streamdrift.core.histogram.panes import Pane
from streamdrift.core.schema.scope import Period
from streamdrift.core.values.times import DAY, MINUTE
from streamdrift.store import tables
from streamdrift.store.codec import unpack_tally
from streamdrift.store.database import Database
from streamdrift.store.panes import Checkpoint, PaneStore
from streamdrift.store.unseen_tally import MAX_TALLIED_CATEGORIES
from tests.support.build import batch, reference
from tests.support.rig import stored_panes

BASE = reference({"x": np.linspace(0, 1, 1000), "c": ["a", "b"] * 500})
SIZES = (MINUTE, DAY)


@pytest.fixture
def database(url):
    with closing(Database.at(url)) as opened:
        opened.set_up()
        yield opened


def commit(database, index, columns, oldest=None):
    """Each commit has a new `PaneStore`, as after a restart or from another replica."""
    counts = BASE.layout.count(batch(BASE.layout, columns))
    panes = [Pane(size, index, counts) for size in SIZES]
    store = PaneStore.open(database, "m", "f", "{}", SIZES)
    offsets = store.offsets("t").get("id", {})
    store.commit(
        Checkpoint("t", "id", offsets, {0: offsets.get(0, 0) + 1}, panes, oldest=oldest or {})
    )


def stored_names(database):
    panes = stored_panes(database).values()
    return {each.name for counts in panes for each in counts.unseen.values()} - {None}


def named(database, first, last):
    panes = stored_panes(database)
    counts = sum((panes[MINUTE, at] for at in range(first, last + 1)), BASE.layout.empty())
    return measure(BASE, Period("w"), counts).unseen_names(1)


def tallies(database):
    with database.read() as connection:
        return list(
            map(unpack_tally, connection.scalars(sa.select(tables.unseen_tallies.c.entries)))
        )


@pytest.mark.parametrize(
    "loan",
    [
        lambda at: {"x": [0.5], "loan": [at]},
        lambda at: {"x": [0.1234 + at / 1000]},
        lambda at: {"x": [None]},
    ],
    ids=["by id", "by values", "nothing to tell loans by"],
)
def test_a_name_is_stored_with_its_tenth_loan_and_shown_where_a_window_has_ten(database, loan):
    for at in range(9):
        commit(database, at, {"c": ["kiosk"], **loan(at)})
    assert stored_names(database) == set()
    for at in range(9, 12):
        commit(database, at, {"c": ["kiosk"], **loan(at)})
    assert named(database, 0, 9) == named(database, 2, 11) == {"kiosk": 10}
    assert named(database, 3, 11) == {}


def test_tallies_are_bounded_and_keep_a_category_that_goes_on_coming(database):
    for at in range(30):
        names = [f"junk {at} {each}" for each in range(19)] + ["kiosk" if at % 3 == 0 else "a"]
        commit(database, at, {"c": names, "x": [0.5] * 20, "loan": [at] * 20})
    assert [len(each) for each in tallies(database)] == [MAX_TALLIED_CATEGORIES] * len(SIZES)
    assert stored_names(database) == {"kiosk"}


def test_tallies_expire_with_the_history(database):
    commit(database, 0, {"c": ["kiosk"], "x": [0.5]})
    assert tallies(database)
    commit(database, 500, {"c": ["a"], "x": [0.5]}, oldest={DAY: 100})
    assert tallies(database) == []
