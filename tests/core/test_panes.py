from collections import Counter
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamdrift.core.histogram.panes import PaneSchedule, pane_size
from streamdrift.core.values.times import DAY, HOUR, MINUTE, SECOND
from tests.support.build import batch, reference
from tests.support.rig import NOW

GRID = reference({"x": [1.0, 2.0]}).layout


def split(schedule, times):
    events = batch(GRID, {"x": np.ones(len(times))})
    panes = list(schedule.split(GRID, events, np.array(times), max(times)))
    counted = {(pane.size_ms, pane.index): pane.counts.events for pane in panes}
    assert len(counted) == len(panes)
    return counted


@pytest.mark.parametrize(
    ("window", "size"),
    [
        (5 * SECOND, SECOND),
        (4 * MINUTE, 10 * SECOND),
        (HOUR, MINUTE),
        (4 * HOUR, 10 * MINUTE),
        (DAY, HOUR),
        (23 * DAY, HOUR),
        (24 * DAY, DAY),
    ],
)
def test_a_window_takes_the_coarsest_size_that_gives_24_panes(window, size):
    assert pane_size(window) == size


def test_a_window_is_its_complete_panes_and_the_open_one():
    span = PaneSchedule([HOUR], DAY, UTC).span(HOUR, NOW + 30 * SECOND, whole_days=False)
    assert (span.last - span.first + 1, span.start, span.end) == (61, NOW - HOUR, NOW + 30 * SECOND)


def test_a_window_of_dates_holds_exactly_that_many_even_across_a_clock_change():
    zone = ZoneInfo("Europe/Berlin")
    end = int(datetime(2026, 3, 30, tzinfo=zone).timestamp()) * 1000
    span = PaneSchedule([7 * DAY], DAY, zone).span(7 * DAY, end, whole_days=True)
    assert (span.last - span.first + 1, span.end - span.start) == (7, 7 * DAY - HOUR)


def test_expired_panes_are_never_built():
    counted = split(PaneSchedule([HOUR], 30 * DAY, UTC), [NOW, NOW - 2 * DAY, NOW - 40 * DAY])
    assert set(counted) == {(MINUTE, NOW // MINUTE), (DAY, NOW // DAY), (DAY, NOW // DAY - 2)}


@given(st.lists(st.integers(NOW - 3 * DAY, NOW), min_size=1))
def test_hours_that_straddle_a_local_midnight_are_split_between_days(times):
    zone = ZoneInfo("Asia/Kathmandu")
    dates = (datetime.fromtimestamp(each // 1000, zone).date() for each in times)
    expected = Counter((DAY, (each - date(1970, 1, 1)).days) for each in dates)
    expected += Counter((HOUR, each // HOUR) for each in times)
    assert split(PaneSchedule([DAY], 9 * DAY, zone), times) == expected
