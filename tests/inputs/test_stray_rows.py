"""What a CSV export holds besides its loans, and what it may lack."""

import polars as pl
import pytest

import streamdrift as sd
from streamdrift.inputs.files import text
from streamdrift.inputs.files.options import ReadOptions
from streamdrift.inputs.files.tables import read_tables
from tests.support.exports import ROLES, loans

BASELINE = sd.build_baseline(loans(), **ROLES)
HEADER, *ROWS = loans().to_csv(index=False).splitlines()


@pytest.fixture
def saved(tmp_path):
    def save(*lines):
        (tmp_path / "a.csv").write_text("\n".join([*lines, ""]), "utf-8")
        return tmp_path / "a.csv"

    return save


@pytest.mark.parametrize("block_characters", [600, 1 << 20])
@pytest.mark.parametrize(
    ("row", "position"),
    [
        ("Loans from the older programme,,,,", 20),
        ("Sum lent in group 1: 51000,,,,", 40),
        ("Subtotal,,51000.5,,0.15", 10),
        (",,,Second branch,", 30),
        ("以下为续贷,,,,", 5),
        (",,EUR,,-", 0),
        (",,-,,-", 0),
        ("text,date,EUR 000,text,%", 0),
    ],
)
def test_a_row_that_is_no_loan_is_refused_with_its_line(
    saved, monkeypatch, row, position, block_characters
):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", block_characters)
    path = saved(HEADER, "", *ROWS[:position], row, *ROWS[position:])
    with pytest.raises(sd.InputError, match=f"line {position + 3}: this row is no loan"):
        sd.compare(BASELINE, path)


@pytest.mark.parametrize("row", ["L-77,,,,", "L-77,,error,,", ",,,rent,", ",,NA,,", ",,,new,0.2"])
def test_a_loan_that_lost_its_values_is_still_a_loan(saved, row):
    path = saved(HEADER, row, *ROWS, row, ROWS[0])
    assert sd.compare(BASELINE, path).windows["window_events"][0] == 43


@pytest.mark.parametrize(
    "rows",
    [ROWS, [f"{row},{row.split(',')[3]}" for row in ROWS], ["own,A", "rent,B", "own,B", "rent,A"]],
)
def test_a_missing_header_is_named(saved, rows):
    with pytest.raises(sd.InputError, match=r"line 1: .* header is missing"):
        sd.build_baseline(saved(*rows))


def test_amounts_may_be_headed_by_their_month(saved):
    path = saved("home,2026-01", *["own,1.5", "rent,2.5"] * 5)
    assert sd.build_baseline(path).features == ["home", "2026-01"]


def test_many_rows_of_empty_cells_count_as_they_do_in_a_table(saved):
    table = loans(400)
    table.loc[::2] = None
    result = sd.compare(BASELINE, saved(table.to_csv(index=False)))
    assert result.bins.equals(sd.compare(BASELINE, pl.from_pandas(table)).bins)
    assert result.tier == "critical"
    assert "200 rows" in result.problems[0]


def test_empty_rows_after_the_last_loan_are_left_out_and_reported(saved):
    path = saved(HEADER, *ROWS, *[",,,,"] * 40)
    result = sd.compare(BASELINE, path)
    assert result.windows["window_events"][0] == 40
    assert "40 rows" in result.problems[0] and "left out" in result.problems[0]
    with pytest.warns(UserWarning, match="only empty cells"):
        sd.build_baseline(path)


@pytest.mark.parametrize("code", ["#NULL!", ".a", ".Z", "._"])
def test_the_missing_codes_of_statistical_packages_are_missing(saved, code):
    cells = ["1", "2", "3", code] * 10
    table = pl.DataFrame({"x": cells})
    expected = sd.build_baseline(pl.DataFrame({"x": [1, 2, 3, None] * 10}))
    for data in (saved("x", *cells), table, table.to_pandas()):
        assert sd.build_baseline(data).fingerprint == expected.fingerprint
        assert sd.compare(expected, data).features["missing_ratio"][0] == 0.25


def test_a_file_of_which_nothing_is_readable_is_refused(saved):
    with pytest.raises(sd.InputError, match=r"Nothing in .* can be read"):
        sd.compare(BASELINE, saved(HEADER, "L-1,2026-01-01,?,,high"))


def test_the_limit_on_columns_is_named_and_a_long_header_within_it_is_read(saved):
    def wide(columns, name):
        return saved(",".join(f"{name}{n}" for n in range(columns)), ",".join(["1"] * columns))

    with pytest.raises(sd.InputError, match="over 20,000 columns"):
        sd.build_baseline(wide(30_000, "column"))
    assert read_tables([wide(200, "x" * 1000)], ReadOptions()).shape == (1, 200)
