"""A table's own types and time zone hold, in memory and in the files that keep them."""

import json
from datetime import UTC, datetime, time, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from dateutil import tz

import streamdrift as sd
from streamdrift.inputs.files.options import ReadOptions
from streamdrift.inputs.files.outcomes import LabelOptions
from streamdrift.inputs.files.rows import FileEvents, RowSelection
from tests.support.build import reference
from tests.support.commands import streamdrift
from tests.support.exports import ROLES, loans, produced


@pytest.fixture(params=["pandas", "arrow", "parquet", "feather"])
def held(request, tmp_path):
    """Turn a pandas table into one of the things that keep its types."""

    def hold(table):
        if request.param in ("pandas", "arrow"):
            return table if request.param == "pandas" else pa.Table.from_pandas(table)
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.{request.param}"
        getattr(table, f"to_{request.param}")(path)
        return path

    return hold


def column(table, name):
    return pl.DataFrame(table)[name].to_list()


def test_the_index_of_a_filtered_table_is_no_feature(tmp_path):
    filtered = loans(400).query("income > 3000")
    filtered.to_parquet(tmp_path / "filtered.parquet")
    loans().to_parquet(tmp_path / "whole.parquet")
    baseline = sd.build_baseline(tmp_path / "filtered.parquet", **ROLES)
    assert baseline.features == ["income", "home", "pd"]
    assert list(baseline.skipped) == ["__index_level_0__"]
    both = sd.compare(baseline, sorted(tmp_path.iterdir()))
    assert both.windows["window_events"][0] == len(filtered) + 40
    assert list(produced(tmp_path / "filtered.parquet")[0]) == list(filtered.columns)


def test_categories_of_numbers_are_categories(held):
    def branches(codes):
        drawn = np.random.default_rng(1).choice(codes, 20_000)
        return held(pd.DataFrame({"branch": pd.Categorical(drawn)}))

    baseline = sd.build_baseline(branches(np.arange(100, 300)))
    assert sd.compare(baseline, branches(np.arange(100, 300))).tier is None
    assert sd.compare(baseline, branches(np.arange(100, 300, 2))).tier == "critical"


def test_text_that_holds_numbers_is_not_taken_for_categories():
    table = pd.DataFrame({"x": np.arange(400) % 50 / 4})
    assert sd.build_baseline(table.astype(str)).fingerprint == sd.build_baseline(table).fingerprint


@pytest.mark.parametrize(
    "zone",
    [timezone(timedelta(hours=5.5)), timezone(-timedelta(hours=3.5)), tz.gettz("Asia/Tokyo")],
)
def test_rows_fall_in_the_months_of_the_tables_zone(held, zone):
    moments = pd.to_datetime(["2026-02-01 00:10", "2026-02-28 23:50"]).tz_localize(zone)
    table = held(pd.DataFrame({"x": [0.5, 1.5], "at": moments}))
    baseline = sd.build_baseline(table, time="at")
    assert column(sd.compare(baseline, table, by="month").windows, "window") == ["2026-02"]
    in_utc = sd.compare(baseline, table, by="month", timezone="UTC")
    assert len(in_utc.windows) == 2


def test_the_commands_keep_a_files_zone(tmp_path):
    moment = pd.Timestamp("2026-02-01T00:10+05:30")
    pd.DataFrame({"x": [0.5], "at": [moment]}).to_parquet(path := tmp_path / "a.parquet")
    done = streamdrift("compare", path, path, "--time", "at", "--by", "month", "--json")
    (window,) = json.loads(done.stdout)["models"][0]["windows"]
    assert window["start"] == "2026-02-01T00:00:00+05:30"
    for named in (None, "at"):
        assert datetime.fromisoformat(produced(path, named)[0]["at"]) == moment


def test_periods_are_read_as_their_first_days(held):
    table = held(
        pd.DataFrame({"x": [0.5, 1.5], "at": pd.period_range("2026Q1", "2026Q2", freq="Q")})
    )
    result = sd.compare(sd.build_baseline(table, time="at"), table, by="month")
    assert column(result.windows, "window") == ["2026-01", "2026-04"]


def test_bytes_are_text(held):
    table = loans().replace({"own": "Köln"})
    in_bytes = held(table.assign(home=table["home"].str.encode("cp1252")))
    expected = sd.build_baseline(table, **ROLES)
    assert (
        sd.build_baseline(in_bytes, **ROLES, encoding="cp1252").fingerprint == expected.fingerprint
    )
    assert column(sd.compare(expected, in_bytes, encoding="cp1252").features, "psi") == [0, 0, 0]
    assert "`encoding`" in sd.compare(expected, in_bytes).problems[0]


def test_columns_may_be_named_by_numbers():
    table = loans().set_axis(range(5), axis=1)
    baseline = sd.build_baseline(table, id=0, time=1, score=4, categorical=3, special={2: -1})
    assert baseline.features == ["2", "3", "4"]
    result = sd.compare(baseline, table, id=0, time=1, score=4, exclude=2, by="month")
    assert set(result.features["feature"]) == {"3", "4"}


ODD_COLUMNS = {
    "float16": np.array([1, 2], "f2"),
    "longdouble": np.array([1, 2], np.longdouble),
    "big-endian": np.array([1, 2], ">f8"),
    "complex": np.array([1j, 2]),
    "seconds": np.array([1, 2], "m8[s]"),
    "far dates": np.array(["0001-01-01", "9999-12-31"], "M8[s]"),
    "fixed bytes": np.array([b"a", b"\xff"]),
    "sparse": pd.arrays.SparseArray([0, 1]),
    "intervals": pd.cut([1, 2], 2),
    "empty category": pd.Categorical([None, None]),
    "mixed category": pd.Categorical([1, "a"]),
    "huge": [10**30, 1],
    "uint64": np.array([2**64 - 1, 1], "u8"),
    "surrogate": pd.Series(["\ud800", "a"], dtype=object),
    "objects": [object(), {"a": 1}],
    "clock": [time(1), time(2)],
    "mixed zones": [datetime(2026, 1, 1, tzinfo=UTC), pd.Timestamp("2026-01-01T00:00+05:30")],
    "arrow list": pd.array([[1], [2]], pd.ArrowDtype(pa.list_(pa.int8()))),
    "arrow decimal": pd.array([Decimal(1), None], pd.ArrowDtype(pa.decimal128(5, 2))),
    "arrow date": pd.array([1, None], pd.ArrowDtype(pa.date32())),
    "arrow zone": pd.array([10**9, None], pd.ArrowDtype(pa.timestamp("s", "+05:30"))),
    "arrow duration": pd.array([1, None], pd.ArrowDtype(pa.duration("s"))),
    "arrow dictionary": pd.arrays.ArrowExtensionArray(pa.array([1, None]).dictionary_encode()),
}


@pytest.mark.parametrize("kind", ODD_COLUMNS)
def test_a_column_of_any_type_harms_no_other(kind):
    table = pd.DataFrame({"x": [0.5, 1.5], "odd": ODD_COLUMNS[kind]})
    for role in ({}, {"id": "odd"}, {"time": "odd"}):
        result = sd.compare(sd.build_baseline(table, **role), table)
        assert result.features.set_index("feature")["mean"]["x"] == 1


@pytest.mark.parametrize("zone", [None, "dateutil/Asia/Tokyo"])
def test_a_time_beyond_the_calendar_is_no_time(zone):
    times = pa.array([2**62, 1768435200000, 1768435200000], pa.timestamp("ms", zone))
    table = pa.table({"x": [0.5, 1.5, 2.5], "at": times})
    result = sd.compare(sd.build_baseline(table), table, time="at", by="month")
    assert column(result.windows, "window_events") == [2]


@pytest.mark.parametrize(
    "rounded",
    [
        lambda ids: ids.astype(float),
        lambda ids: ids.astype(float).map(repr),
        lambda ids: (ids % 10**9 + 10**8).astype("f4"),
    ],
)
def test_ids_that_floats_have_rounded_are_refused(rounded):
    ids = pd.Series(202601010000000001 + 20 * np.arange(40))
    table = loans().assign(loan_id=ids, bad=[0, 1] * 20)
    baseline = sd.build_baseline(table, **ROLES, label="bad")
    damaged = table.assign(loan_id=rounded(ids))
    with pytest.raises(sd.InputError, match="rounded them"):
        sd.compare(baseline, damaged.drop(columns="bad"), labels=damaged[["loan_id", "bad"]])


@pytest.mark.parametrize(
    ("known", "new", "expected"),
    [
        (["rent", "own"], ["RENT", "own"], "'rent' (letter case), so they count as unseen"),
        (pd.Categorical(["02134", "10001"]), [2134, 10001], "'02134' (leading zeros)"),
        (["full time", "no"], ["Full_Time", "no"], "'full time' (spacing,"),
        ([True, False], [1, 0], "'false', 'true' (true and false"),
        (
            [1, 0],
            [True, False],
            "'0', '1' (true and false, yes and no, or 1 and 0), so they count as invalid",
        ),
    ],
)
def test_a_difference_in_spelling_is_explained(known, new, expected):
    def table(values):
        return pd.concat([pd.DataFrame({"x": values, "y": [0.5, 1.5]})] * 100)

    baseline = sd.build_baseline(table(known))
    result = sd.compare(baseline, table(new))
    (problem,) = result.problems
    assert result.tier == "critical"
    assert problem.startswith("Only the spelling differs") and expected in problem
    assert not sd.compare(baseline, table(known)).problems
    assert not sd.compare(baseline, table(["lease", "21340"])).problems


def test_a_rare_category_that_looks_like_an_amount_still_matches(tmp_path):
    codes = [*map(str, range(40))] * 20 + ["$500"]
    pl.DataFrame({"band": codes}).write_csv(path := tmp_path / "a.csv")
    result = sd.compare(sd.build_baseline(path, categorical="band"), path)
    assert result.features["unseen_ratio"][0] == 0


def test_a_field_of_where_that_the_data_lack_is_named():
    table = pl.DataFrame({"x": [0.5, 1.5], "product": ["card", "car"]})
    selection = RowSelection(UTC, "if readable", LabelOptions(0), where={"prodcut": bool})
    with pytest.raises(sd.InputError, match=r"field 'prodcut' \(nearest: 'product'\)"):
        list(FileEvents(table, reference(table), ReadOptions(), selection))
