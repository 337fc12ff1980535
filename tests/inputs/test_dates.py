from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamdrift as sd
from streamdrift.core.values.times import UNREADABLE_TIME, instant
from streamdrift.errors import InputError
from streamdrift.inputs.files import tables
from streamdrift.inputs.files.dates import DateReader
from streamdrift.inputs.files.options import ReadOptions


def read(cells, zone="UTC", **reading):
    table = pl.DataFrame({"at": cells})
    dates = DateReader(table, "at", ReadOptions(**reading))
    chunks = tables.read_chunks(table, ReadOptions())
    return [ms for chunk in chunks for ms in dates.instants(chunk["at"], ZoneInfo(zone)).tolist()]


def ms(*parts):
    return int(datetime(*parts, tzinfo=UTC).timestamp() * 1000)


@pytest.mark.parametrize(
    "cell",
    [
        *[
            "2018-05-01",
            "2018/5/1",
            "2018.05.01",
            "20180501",
            20180501,
            "2018年5月1日",
            "2018年5月",
        ],
        *["May-2018", "may 2018", "May-18", "2018-05", "201805", "05/2018", "1 May 2018"],
        *["01MAY2018", "01MAY2018:00:00:00", "May 1, 2018", 43221, "43221", 43221.0],
        *[1525132800, "2018-05-01T08:00:00+08:00", " 2018/5/1 0:00 ", "2018/5/1 12:00 AM"],
        *["2018-05-01 08:00:00.000 +0800", "2018-04-30 19:00:00 -05", "2018-05-01 00:00:00 UTC"],
        *["01-MAY-18 12.00.00.000000 AM", "01-MAY-18 05.30.00.000000000 AM +05:30", "2018m5"],
        *["2018-05-01-00.00.00.000000", "May  1 2018 12:00AM", "30/04/2018 22:00 -0200"],
    ],
)
def test_spellings_of_one_day(cell):
    assert read([cell]) == [ms(2018, 5, 1)]


@pytest.mark.parametrize("cell", ["2026Q2", "2026-Q2", "Q2 2026", "2026q2"])
def test_a_quarter_is_read_as_its_first_day(cell):
    assert read([cell]) == [ms(2026, 4, 1)]


def test_a_stated_offset_wins_over_the_zone():
    cells = ["2026-01-01 11:00:00.000 +0800", "01-JAN-26 11.00.00.000000 PM"]
    assert read(cells, "America/New_York") == [ms(2026, 1, 1, 3), ms(2026, 1, 2, 4)]


def by_month(times):
    table = pl.DataFrame({"x": [0.5, 1.5] * 10, "at": times})
    return sd.compare(sd.build_baseline(table, time="at"), table, by="month")


@pytest.mark.parametrize(
    ("cell", "message"),
    [(24107, "since 1960, as SAS .* '24107'"), ("week 5", "not known: see 'week 5'")],
)
def test_a_spelling_that_cannot_be_read_is_named(cell, message):
    with pytest.raises(InputError, match=message):
        by_month([cell] * 20)


def test_dates_in_the_future_are_questioned():
    seconds_since_1960 = (datetime.now(UTC) - datetime(1960, 1, 1, tzinfo=UTC)).total_seconds()
    (problem,) = by_month([int(seconds_since_1960)] * 20).problems
    assert "20 of 20 dates in 'at' lie in the future" in problem
    assert not by_month(["2020-01-01"] * 20).problems


def test_what_is_no_date_is_unreadable_and_harms_no_other():
    cells = ["", None, "soon", "2018-02-30", "9999-12-31", "1970-01-01", "12", "43221.75"]
    assert read(cells) == [UNREADABLE_TIME] * 7 + [ms(2018, 5, 1, 18)]


def test_day_and_month_are_told_apart_by_any_other_row_or_by_the_user(monkeypatch):
    monkeypatch.setattr(tables, "CHUNK_CELLS", 1)
    doubtful = ["03/04/2026"] * 9
    assert read([*doubtful, "13/04/2026"])[0] == ms(2026, 4, 3)
    assert read([*doubtful, "04/13/2026"])[0] == ms(2026, 3, 4)
    assert read(doubtful, date_order="mdy")[0] == ms(2026, 3, 4)
    with pytest.raises(InputError, match=r"'99/99/9999'.*--date-order dmy or --date-order mdy"):
        read(doubtful)
    with pytest.raises(InputError, match="different orders"):
        read(["13/04/2026", "04/13/2026"])


@given(
    st.datetimes(datetime(1972, 1, 1), datetime(2090, 1, 1)),  # noqa: DTZ001
    st.sampled_from(["%F", "%F %T", "%FT%T.%f", "%FT%TZ", "%FT%T-03:30", "%Y/%m/%d %H:%M"]),
    st.sampled_from(["UTC", "Asia/Shanghai", "America/New_York"]),
)
def test_a_cell_means_what_it_would_in_a_message(moment, form, zone):
    assert read([moment.strftime(form)], zone) == [instant(moment.strftime(form), ZoneInfo(zone))]


@pytest.mark.parametrize("cell", ["2026-03-08 02:30:00", "2026-11-01 01:30:00"])
def test_a_time_that_the_clocks_skip_or_repeat_is_read_as_in_a_message(cell):
    assert read([cell], "America/New_York") == [instant(cell, ZoneInfo("America/New_York"))]
