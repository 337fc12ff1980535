"""Exports that look odd and are right, or look right and are not, and what refusals may quote."""

import json
from datetime import UTC

import numpy as np
import pandas as pd
import polars as pl
import pytest

import streamdrift as sd
from streamdrift.inputs.files import text
from streamdrift.inputs.files.folders import parts_of
from streamdrift.inputs.files.options import ReadOptions
from streamdrift.inputs.files.outcomes import LabelOptions
from streamdrift.inputs.files.rows import FileEvents, RowSelection
from streamdrift.inputs.files.tables import read_tables
from tests.support.exports import ROLES, loans

TABLE = loans(400).assign(bad=[0, 0, 0, 1, 0] * 80)
BASELINE = sd.build_baseline(TABLE, **ROLES, label="bad")
HEADER, *ROWS = TABLE.to_csv(index=False).splitlines()
AMOUNTS = TABLE[["income", "pd"]].assign(limit=TABLE["income"] * 2, months=12)


@pytest.fixture
def saved(tmp_path):
    def save(content):
        is_table = isinstance(content, pd.DataFrame)
        lines = content.to_csv(index=False) if is_table else "\n".join([*content, ""])
        (tmp_path / "a.csv").write_text(lines, "utf-8")
        return tmp_path / "a.csv"

    return save


def changed(table, rows, **values):
    table = table.astype(object)
    for name, value in values.items():
        table.loc[rows, name] = value
    return table


def opening_with(values, table):
    return pd.concat([pd.Series(values, name="first"), table], axis=1)


RATINGS = opening_with(["Good", "Average", "Poor", "Good"] * 100, TABLE)
FIRMS = ["Firm A", "Firm B"] * 200
NO_HIT = {"income": None, "pd": None, "limit": None, "months": None}


@pytest.mark.parametrize(
    "table",
    [
        RATINGS.assign(bad=None),
        changed(RATINGS, RATINGS["first"] == "Average", pd=None, income=1e6),
        changed(opening_with(FIRMS, TABLE), [77], first="Total Energies", pd=None),
        changed(opening_with(FIRMS, AMOUNTS), [0, 399], first="Total Energies", pd=None),
        changed(AMOUNTS.assign(home="own"), range(0, 400, 20), home="NO HIT", **NO_HIT),
        changed(AMOUNTS, [0, 200, 399], **NO_HIT | {"income": "NO HIT"}),
        changed(AMOUNTS, [0, 200, 399], **dict.fromkeys(NO_HIT, "NO HIT")),
    ],
)
def test_loans_that_look_like_notes_or_totals_are_read(saved, table):
    assert read_tables([saved(table)], ReadOptions()).height == 400


def test_a_value_of_earlier_chunks_is_no_note_in_the_last(saved, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 2000)
    table = changed(AMOUNTS.assign(home="own"), [3, 5, 7, 300], home="NO HIT", **NO_HIT)
    assert read_tables([saved(table)], ReadOptions()).height == 400


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([f"All,,{TABLE['income'].sum():.2f},,0.17,", *ROWS], "under the header sums up"),
        (["Alle,,3300.5,,0.17,0.2", *ROWS], "under the header sums up"),
        ([*ROWS, "TRL,400,,,,"], "last row sums up"),
        ([*ROWS, "T,,400,,,"], "last row sums up"),
        ([*ROWS, "Mean,,3300.5,,0.17,0.2"], "last row sums up"),
        ([*ROWS, "Moyenne,,3300.5,,0.17,0.2"], "last row sums up"),
        ([*ROWS[:99], "Total north,,330000.5,,0.17,20", *ROWS[99:]], "line 101"),
        ([*ROWS[:30], "Subtotal,,9000,,0.17,6"] * 12, "line 32"),
    ],
)
def test_totals_and_trailers_are_refused(saved, lines, message):
    with pytest.raises(sd.InputError, match=message):
        sd.compare(BASELINE, saved([HEADER, *lines]))


@pytest.mark.parametrize("form", ["{}@example.com,{}", "{},{}"])
def test_text_columns_without_a_header_are_refused(saved, form):
    names = [first + second for first in "abcdefgh" for second in "abcdefgh"]
    rows = [form.format(name, ["RENT", "OWN"][at % 2]) for at, name in enumerate(names)]
    with pytest.raises(sd.InputError, match="header is missing"):
        sd.build_baseline(saved(rows))
    assert read_tables([saved(["customer,home", *rows])], ReadOptions()).height == 64


def test_a_column_may_be_named_as_one_of_its_values(saved):
    path = saved(["default,home", *["default,own", "paid,rent"] * 20])
    assert sd.build_baseline(path).features == ["default", "home"]


def months(data, **options):
    return list(sd.compare(BASELINE, data, by="month", **options).windows["window"])


def test_times_with_one_offset_are_put_in_its_days(saved, tmp_path):
    table = TABLE.assign(at="2026-02-01T00:00:00+05:30")
    table.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    table.to_parquet(tmp_path / "a.parquet")
    for data in (saved(table), tmp_path / "a.jsonl", tmp_path / "a.parquet", table):
        assert months(data) == ["2026-02"]
    assert months(saved(table), timezone="UTC") == ["2026-01"]
    assert months(saved(changed(table, [399], at="2026-02-01T00:00:00+08:00"))) == ["2026-01"]


def test_many_times_in_an_unknown_spelling_are_refused(saved):
    with pytest.raises(sd.InputError, match=r"21 of 400 .* '2026-04-01 00:00 EST' in row 101"):
        months(saved(changed(TABLE, range(100, 121), at="2026-04-01 00:00 EST")))
    varied = [f"2026-04-01 00:{minute:02} EST" for minute in range(30)]
    with pytest.raises(sd.InputError, match="shape '9999-99-99 99:99 xxx'"):
        months(saved(changed(TABLE, range(30), at=varied)))
    labels = changed(TABLE.assign(on="2026-03-01"), range(30), on=varied)
    with pytest.raises(sd.InputError, match="30 of 400 cells of 'on'"):
        months(TABLE, labels=labels, label_time="on")


@pytest.mark.parametrize(("rows", "cell"), [(20, "soon"), (100, None), (100, "9999-12-31")])
def test_a_few_unreadable_times_and_absent_ones_are_left_out(saved, rows, cell):
    result = sd.compare(BASELINE, saved(changed(TABLE, range(rows), at=cell)), by="month")
    assert f"{rows} of 400 rows have no readable time" in result.problems[0]


@pytest.mark.parametrize("digits", [16, 18])
def test_ids_that_excel_cut_to_15_digits_are_refused(saved, digits):
    step = 10 ** (digits - 15)
    ids = 2 * 10 ** (digits - 1) + np.random.default_rng(1).choice(500 * step, 400, replace=False)
    cut = TABLE.assign(loan_id=ids // step * step)
    for data in (cut, saved(cut)):
        with pytest.raises(sd.InputError, match=r"15th digit.* rounded them"):
            sd.compare(BASELINE, data)
    for exact in (ids, np.repeat(ids[:100], 4), ids[0] // step * step + np.arange(400) * step):
        assert sd.compare(BASELINE, TABLE.assign(loan_id=exact)).cohorts["bad"][0] == 80


@pytest.mark.parametrize(("key", "notes"), [("Home", 1), ("home", 0)])
def test_a_where_key_that_the_monitor_would_not_match_is_noted(key, notes):
    selection = RowSelection(UTC, "if readable", LabelOptions(2 * 10**12), where={key: bool})
    rows = FileEvents(pl.from_pandas(TABLE), BASELINE._reference, ReadOptions(), selection)
    assert sum(map(len, rows)) == 400
    assert sum("needs the exact spelling" in each for each in rows.source.problems) == notes


def test_a_one_off_cell_is_given_by_its_row_and_shape(saved, tmp_path):
    table = changed(changed(TABLE, [5], at="zxqvbn@example.com"), [9], bad="zxqvbn 0770")
    result = sd.compare(BASELINE, saved(table), by="month")
    result.save_html(tmp_path / "pack.html")
    assert "zxqvbn" not in json.dumps(result.to_dict()) + (tmp_path / "pack.html").read_text()
    assert "'xxxxxx 9999' in row 10" in result.problems[0]
    assert "'xxxxxx@xxxxxxx.xxx' in row 6" in result.problems[1]


def test_a_refusal_quotes_no_one_off_cell(saved):
    with pytest.raises(sd.InputError, match=r"line 12: .* shape 'xxxxxx 9999'"):
        sd.compare(BASELINE, saved([HEADER, *ROWS[:10], "secret 4111,,,,,", *ROWS[10:]]))
    unlabelled = sd.build_baseline(TABLE.drop(columns="bad"), **ROLES)
    with pytest.raises(sd.InputError, match=r"Choose from '0', '1'\.$"):
        sd.compare(unlabelled, changed(TABLE, [9], bad="secret"), label="bad", bad="late")


@pytest.mark.parametrize("unit", ["tc", "td", "tw", "tm", "tq", "th"])
def test_stata_dates_are_read_as_pandas_reads_them(tmp_path, unit):
    at = pd.to_datetime(["2023-02-11", "2024-12-31", None])
    pd.DataFrame({"at": at, "x": 1}).to_stata(tmp_path / "a.dta", convert_dates={"at": unit})
    found = read_tables([tmp_path / "a.dta"], ReadOptions())["at"].cast(pl.Date)
    assert found.to_list() == [*pd.read_stata(tmp_path / "a.dta")["at"].dt.date[:2], None]


@pytest.mark.parametrize("frequency", ["W", "W-WED", "W-SAT", "Q-MAR", "Y-JUN", "2M", "h", "min"])
def test_pandas_periods_in_parquet_are_read_as_their_starts(tmp_path, frequency):
    periods = pd.period_range("2023-02-01 05:00", periods=5, freq=frequency)
    pd.DataFrame({"at": periods}).to_parquet(tmp_path / "a.parquet")
    found = read_tables([tmp_path / "a.parquet"], ReadOptions())["at"].cast(pl.Datetime)
    assert found.to_list() == list(periods.start_time)


def test_only_icebergs_own_metadata_marks_an_iceberg_table(tmp_path):
    (tmp_path / "metadata").mkdir()
    TABLE.to_parquet(tmp_path / "part.parquet")
    assert sd.build_baseline(tmp_path).rows == 400
    (tmp_path / "metadata" / "v1.metadata.json").write_text("{}")
    with pytest.raises(sd.InputError, match="an Iceberg table"):
        sd.build_baseline(tmp_path)


def test_a_label_column_without_one_usable_value_is_refused(tmp_path):
    TABLE.to_stata(tmp_path / "a.dta", value_labels={"bad": {0: "good", 1: "default"}})
    with pytest.raises(sd.InputError, match=r"no usable label.*'good', 'default'.*bad is '1'"):
        sd.compare(BASELINE, tmp_path / "a.dta")


def test_parts_that_an_overwrite_replaced_are_not_read(tmp_path):
    for tid, rows in ((111, 400), (222, 300)):
        pl.DataFrame({"x": range(rows)}).write_parquet(tmp_path / f"part-0-tid-{tid}.parquet")
    log = '{"added":["part-0-tid-222.parquet"],"removed":["part-0-tid-111.parquet"]}'
    (tmp_path / "_committed_222").write_text(log)
    assert [part.name for part in parts_of(tmp_path)] == ["part-0-tid-222.parquet"]


def test_rows_inside_one_json_object_are_refused_for_that_reason(tmp_path):
    rows = ", ".join(f'{{"x": {number}}}' for number in range(50))
    (tmp_path / "answer.json").write_text(f'{{"count": 50, "data": [{rows}]}}')
    with pytest.raises(sd.InputError, match="with its rows under 'data'"):
        sd.build_baseline(tmp_path / "answer.json")
