from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamdrift.core.values.times import (
    ABSENT_TIME,
    HOUR,
    MINUTE,
    UNREADABLE_TIME,
    instant,
    local_days,
    resolve_event_times,
)

SHANGHAI = ZoneInfo("Asia/Shanghai")
MOMENT = 1_525_192_200_000  # 2018-05-01T16:30:00Z


@pytest.mark.parametrize(
    "value",
    [
        "2018-05-01T16:30Z",
        "2018-05-02T00:30+08:00",
        "2018-05-02 00:30:00.000",
        "2018-05-01T16:30:00.000000400Z",
        "2018/5/2 0:30",
        "2018-05-01 16:30:00 UTC",
        "201805020030",
        20180502003000,
        1_525_192_200,
        1_525_192_200.0,
        "1525192200",
        MOMENT,
        MOMENT * 1000,
        MOMENT * 1_000_000 + 999_999,
    ],
)
def test_one_instant_in_many_spellings(value):
    assert instant(value, SHANGHAI) == MOMENT


@pytest.mark.parametrize("value", ["2018-05-02", "2018/5/2", "20180502", 20180502, "2018年5月2日"])
def test_a_bare_date_is_its_local_midnight(value):
    assert instant(value, SHANGHAI) == MOMENT - 30 * MINUTE


@pytest.mark.parametrize(
    "value", [None, "", "soon", "03/04/2018", "2018-13-01", 0, -5, 43221, True, 1e30, "0001-01-01"]
)
def test_unreadable_times(value):
    assert instant(value, UTC) == UNREADABLE_TIME


@pytest.mark.parametrize(
    ("stated", "stamp", "used", "fate"),
    [
        (ABSENT_TIME, MOMENT - HOUR, MOMENT - HOUR, None),
        (ABSENT_TIME, -1, MOMENT, None),
        (MOMENT - 9000 * HOUR, MOMENT, MOMENT - 9000 * HOUR, None),
        (MOMENT + 5 * MINUTE, MOMENT, MOMENT + 5 * MINUTE, None),
        (MOMENT + 5 * MINUTE + 1, MOMENT, MOMENT, "corrected"),
        (MOMENT + 13 * HOUR, MOMENT - HOUR, MOMENT - HOUR, "corrected"),
        (MOMENT + 14 * HOUR + 1, MOMENT, None, "future"),
        (UNREADABLE_TIME, MOMENT, None, "unreadable"),
        # A producer whose clock is wrong sets both times wrong.
        (ABSENT_TIME, MOMENT + 9000 * HOUR, MOMENT, "corrected"),
        (MOMENT + 9000 * HOUR, MOMENT + 9000 * HOUR, None, "future"),
        (MOMENT - HOUR, MOMENT + 9000 * HOUR, MOMENT - HOUR, None),
    ],
)
def test_which_time_is_believed(stated, stamp, used, fate):
    settled = resolve_event_times(np.array([stated]), np.array([stamp]), MOMENT)
    outcome_codes = [
        name for name in ("corrected", "future", "unreadable") if getattr(settled, name)[0]
    ]
    assert outcome_codes == ([fate] if fate else [])
    assert used in (None, settled.times[0])


@given(
    st.lists(st.integers(1_400_000_000, 1_900_000_000), min_size=1),
    st.sampled_from(["America/Sao_Paulo", "Asia/Kathmandu", "Pacific/Kiritimati", "Europe/Oslo"]),
)
def test_local_days_agree_with_the_calendar(seconds, name):
    zone = ZoneInfo(name)
    days, _ = local_days(np.array(seconds) * 1000, zone)
    dates = [datetime.fromtimestamp(each, zone).date() for each in seconds]
    assert days.tolist() == [(each - date(1970, 1, 1)).days for each in dates]
