import subprocess
import sys
from datetime import date, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streamdrift as sd

ROLES = {"score": "pd", "label": "bad", "id": "loan", "time": "at"}


def book(seed, size=3000):
    rng = np.random.default_rng(seed)
    columns = {
        "loan": np.arange(size),
        "at": np.datetime64("2026-01-01", "ms") + rng.integers(0, 90, size).astype("m8[D]"),
        "pd": (score := rng.beta(2, 20, size)),
        "bad": rng.random(size) < score,
        "income": rng.normal(seed, 1, size).round(3),
        "cards": rng.integers(0, 5, size),
        "owner": rng.random(size) < 0.5,
        "grade": rng.choice(["A", "B", "<b>"], size),
    }
    blank = pl.when(pl.col("loan") % 9 > 0).then(pl.col("cards", "grade", "owner"))
    return pl.DataFrame(columns).with_columns(blank)


KINDS = {
    "pandas": (lambda rows: rows.to_pandas(), pd.DataFrame),
    "nullable": (lambda rows: rows.to_pandas().convert_dtypes(), pd.DataFrame),
    "pandas on Arrow": (
        lambda rows: rows.to_pandas(use_pyarrow_extension_array=True),
        pd.DataFrame,
    ),
    "objects": (lambda rows: rows.to_pandas().astype(object), pd.DataFrame),
    "indexed": (
        lambda rows: rows.to_pandas().astype({"grade": "category"}).set_index(["loan", "at"]),
        pd.DataFrame,
    ),
    "Arrow": (lambda rows: rows.to_arrow(), pa.Table),
    "lazy": (lambda rows: rows.lazy(), pl.DataFrame),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_table_gives_the_same_result_in_its_own_kind(kind):
    convert, returned = KINDS[kind]
    base = sd.build_baseline(book(0), **ROLES)
    assert sd.build_baseline(convert(book(0)), **ROLES).fingerprint == base.fingerprint
    result, expected = (sd.compare(base, rows, by="month") for rows in (convert(book(1)), book(1)))
    assert result.to_dict() == expected.to_dict()
    for name in ("windows", "features", "bins", "alerts", "cohorts", "bands"):
        table = getattr(result, name)
        assert isinstance(table, returned)
        assert table.shape == getattr(expected, name).shape and table.shape[0] >= 3


def test_a_saved_baseline_is_the_commands_and_loads_again(tmp_path):
    book(0).write_csv(tmp_path / "a.csv")
    options = [word for role, name in ROLES.items() for word in (f"--{role}", name)]
    command = [sys.executable, "-m", "streamdrift", "baseline", "a.csv", *options]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    base = sd.build_baseline(book(0), **ROLES)
    base.save(tmp_path / "saved.json")
    assert (tmp_path / "saved.json").read_text() == (tmp_path / "baseline.json").read_text()
    loaded = sd.load_baseline(tmp_path / "saved.json")
    assert sd.compare(loaded, book(1)).to_dict() == sd.compare(base, book(1)).to_dict()


def test_mixed_cells_follow_the_value_rules():
    base = sd.build_baseline(pd.DataFrame({7: np.linspace(0, 1, 100)}))
    cells = [0.5, "0.5", Decimal("0.5"), "50%", np.float32(0.5), None, pd.NA, "x", [1], date.min]
    found = sd.compare(base, pd.DataFrame({7: cells})).features.iloc[0]
    assert (found["mean"], found["missing_ratio"], found["invalid_ratio"]) == (0.5, 0.2, 0.3)


@pytest.mark.parametrize("zone", ["Asia/Shanghai", timezone(timedelta(hours=8))])
def test_times_that_carry_a_zone_are_grouped_in_it(zone):
    rows = pd.DataFrame({"x": [0.5], "at": [pd.Timestamp("2025-02-01", tz=zone)]})
    result = sd.compare(sd.build_baseline(rows, time="at"), rows, by="month")
    assert result.windows["window"][0] == "2025-02"


def test_a_notebook_shows_the_verdict_and_keeps_names_as_text():
    before, after = (book(seed).rename({"income": "<i>"}) for seed in (0, 1))
    shown = sd.compare(sd.build_baseline(before, **ROLES), after, by="month")._repr_html_()
    assert "Critical in 2026-03" in shown and "Outcomes of" in shown
    assert "&lt;i&gt;" in shown and "<i>" not in shown and "<script" not in shown


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sd.build_baseline({"x": [1]}), "not dict"),
        (lambda: sd.build_baseline(book(0)[:0]), "has no rows"),
        (lambda: sd.build_baseline(pd.DataFrame([[1, 2]], columns=["x", "x"])), "two columns"),
        (lambda: sd.compare(book(0), book(1)), "Give a baseline first"),
        (lambda: sd.compare(sd.build_baseline(book(0)), book(1), by="month"), "needs dates"),
        (lambda: sd.compare(sd.build_baseline(book(0)), book(1), by="fortnight"), "is not day"),
    ],
)
def test_a_mistake_is_an_input_error(call, message):
    with pytest.raises(sd.InputError, match=message):
        call()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"higher_is": "bad"}, "`higher_is` needs `score`,"),
        ({"score": "--time"}, "`score`: there is no column '--time'."),
        ({"special": float("nan")}, "special=[-999, -9] or special={'COL': [-999]}."),
    ],
)
def test_errors_name_keywords_and_leave_the_users_text_alone(options, expected):
    with pytest.raises(sd.InputError) as raised:
        sd.build_baseline(book(0), **options)
    assert expected in str(raised.value)


def test_a_flag_with_a_value_becomes_an_argument():
    baseline = sd.build_baseline(book(0), **ROLES)
    with pytest.raises(sd.InputError, match=r'Add date_order="dmy" or date_order="mdy"\.'):
        sd.compare(baseline, book(1).with_columns(at=pl.lit("03/04/2026")), by="month")


def test_warnings_problems_and_skipped_name_keywords():
    rows = book(0).with_columns(raw=pl.lit(b"\xff"))
    with pytest.warns(UserWarning, match="their encoding with `encoding`") as warned:
        baseline = sd.build_baseline(rows, **ROLES, exclude="cards")
    assert warned[0].filename == __file__
    assert baseline.skipped["cards"] == "in `exclude`"
    assert "Name it with `id`." in " ".join(sd.compare(baseline, rows.drop("loan")).problems)


def test_times_in_another_encoding_still_give_their_offset(tmp_path):
    rows = book(1).with_columns(at=pl.lit("2026-02-01T00:00:00+05:30"))
    (tmp_path / "a.csv").write_text(rows.write_csv(), "utf-16")
    baseline = sd.build_baseline(book(0), **ROLES)
    result = sd.compare(baseline, tmp_path / "a.csv", by="month", encoding="utf-16")
    assert result.windows["window"].to_list() == ["2026-02"]
