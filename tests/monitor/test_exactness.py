"""Counts depend on the events alone."""

import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamdrift.core.values.times import DAY, HOUR, MINUTE
from streamdrift.monitor.model_loop import ModelLoop
from streamdrift.store.database import StoreError
from streamdrift.store.panes import PaneStore
from tests.support.build import reference
from tests.support.rig import INTERVAL, NOW, MemoryClient, Rig, model, stored_panes

BASE = reference({"x": np.linspace(0, 9, 500), "c": ["a", "b"] * 250, "at": [""] * 500}, time="at")
SETTINGS = {"windows": ["1h", "1d"], "history": "30d"}

ages = st.integers(0, 5 * HOUR) | st.integers(0, 40 * DAY)
events = st.fixed_dictionaries(
    {
        "x": st.floats(-5, 15) | st.sampled_from([None, "junk"]),
        "c": st.sampled_from(["a", "b", "new", None]),
        "at": ages.map(lambda age: NOW - age),
    }
)


def panes_after(play, **how):
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder), BASE, **how, **SETTINGS)
        with closing(rig.database):
            play(rig)
            rig.drain()
            return stored_panes(rig.database)


@settings(max_examples=40)
@given(st.lists(events | st.just(b"broken"), min_size=1, max_size=40), st.data())
def test_order_batching_partitioning_and_restarts_change_no_count(stream, data):
    partitions = data.draw(st.integers(1, 4))

    def eventful(rig):
        for event in data.draw(st.permutations(stream)):
            rig.send([event], data.draw(st.integers(0, partitions - 1)))
            for action in data.draw(st.lists(st.sampled_from("pcr"), max_size=2)):
                {"p": rig.model_loop.step, "c": rig.tick, "r": rig.restart}[action]()

    plain = panes_after(lambda rig: rig.send(stream))
    shaken = panes_after(eventful, partitions=partitions, poll_size=data.draw(st.integers(1, 9)))

    assert plain.keys() == shaken.keys()
    for key, counts in plain.items():
        assert counts.cells.tolist() == shaken[key].cells.tolist()
        np.testing.assert_allclose(counts.histograms.sums, shaken[key].histograms.sums, atol=1e-9)
        np.testing.assert_allclose(
            counts.histograms.squares, shaken[key].histograms.squares, atol=1e-9
        )

    times = [event["at"] for event in stream if isinstance(event, dict)]
    expected = Counter(
        (size, time // size)
        for size, kept in [(MINUTE, 240), (HOUR, 576), (DAY, 30)]
        for time in times
        if time // size >= max(times) // size - kept
    )
    assert {key: counts.events for key, counts in shaken.items()} == expected


@pytest.mark.parametrize("happened", [False, True])
def test_a_commit_whose_outcome_is_unknown_counts_once(tmp_path, monkeypatch, happened):
    rig, commit = Rig(tmp_path, BASE, **SETTINGS), PaneStore.commit

    def doubtful(stream, advance):
        monkeypatch.undo()
        if happened:
            commit(stream, advance)
        raise StoreError("The connection was lost.")

    rig.tick()
    monkeypatch.setattr(PaneStore, "commit", doubtful)
    rig.send([{"x": 1}] * 7)
    assert "The connection was lost." in rig.tick()["problems"]
    rig.drain()
    assert rig.events() == {"1h": 7, "1d": 7}


def test_a_broker_that_lost_its_newest_messages_is_not_read_again(tmp_path):
    rig = Rig(tmp_path, BASE, **SETTINGS)
    rig.send([{"x": 1}] * 50)
    rig.drain()
    del rig.client.logs[0][45:]
    rig.restart()
    rig.send([{"x": 1}] * 2)
    assert (rig.drain()["gaps_total"], rig.events()["1d"]) == (1, 52)


def test_two_monitors_on_one_store_count_each_event_once(tmp_path):
    rig = Rig(tmp_path, BASE, **SETTINGS)
    client = MemoryClient(rig.client.logs, poll_size=3)
    rival = ModelLoop.open(
        model(BASE, **SETTINGS), lambda: client, rig.database, INTERVAL, lambda: rig.now
    )
    for _ in range(20):
        rig.send([{"x": 1}] * 5)
        rival.step()
        rival.step()
        rig.tick()
    counted = rig.drain()["events_total"], rival.report.health.totals["events_total"]
    assert sum(counted) == 100 and all(counted)
    assert rig.events() == {"1h": 100, "1d": 100}
