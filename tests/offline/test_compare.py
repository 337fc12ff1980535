import json
import re
import zipfile
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from pytest import approx

import streamdrift as sd
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.values.times import DAY
from streamdrift.inputs.baseline_file import read_baseline
from streamdrift.inputs.files import options, tables, text
from streamdrift.inputs.files.as_messages import read_events
from tests.support import oracle
from tests.support.rig import NOW, Rig


def untidy(rng, size, shift=0.0):
    def some(values, odd):
        return np.where(rng.random(size) < 0.03, rng.choice(odd, size), values.astype(str))

    return pl.DataFrame(
        {
            "loan": rng.integers(0, size // 2, size),
            "at": NOW - rng.integers(0, 20 * DAY, size),
            "pd": rng.beta(2, 30, size),
            "income": some(rng.lognormal(8 + shift, 1, size).round(2), ["", "NA", "n.a.", "-999"]),
            "rate": [f"{each:.2f}%" for each in rng.uniform(5, 20, size)],
            "grade": some(rng.choice(list("ABC"), size), ["", "D" if shift else "A", "1.0"]),
        }
    )


def window(result):
    return result.to_dict()["models"][0]["windows"][0]


def tiers(result):
    return {(r["window"], r["feature"]): r["tier"] for r in result.features.to_dicts()}


def test_a_file_and_its_messages_give_the_same_counts_and_statistics(tmp_path, rng):
    roles = {"score": "pd", "id": "loan", "time": "at"}
    base = sd.build_baseline(untidy(rng, 5000), **roles, special=-999)
    base.save(tmp_path / "baseline.json")
    untidy(rng, 4000, shift=0.5).write_csv(path := tmp_path / "now.csv")
    rig = Rig(
        tmp_path, CompiledBaseline.of(*read_baseline(tmp_path / "baseline.json")), windows=["30d"]
    )
    with read_events([path], options.ReadOptions()) as (_, messages):
        rig.send(messages)

    streamed, compared = rig.drain()["windows"][0], window(sd.compare(base, path))
    assert compared["window_events"] == streamed["window_events"] == 4000
    assert compared["features"].keys() == {"pd", "income", "rate", "grade"}
    for name, ours in compared["features"].items():
        theirs = streamed["features"][name] | {"recent_psi": None, "recent_fault": None}
        assert [ours.pop(k) for k in ("bins", "unseen")] == [
            theirs.pop(k) for k in ("bins", "unseen")
        ]
        defined = ({k: v for k, v in side.items() if v is not None} for side in (ours, theirs))
        assert next(defined) == approx(next(defined), rel=1e-12)


@pytest.mark.parametrize("by", [None, 700, "week"])
def test_the_size_of_chunks_changes_nothing(tmp_path, rng, monkeypatch, by):
    untidy(rng, 3000).write_csv(path := tmp_path / "a.csv")
    pl.read_csv(path, infer_schema=False).write_parquet(tmp_path / "a.parquet")

    def results(source):
        base = sd.build_baseline(source, score="pd", id="loan", time="at")
        return base.fingerprint, sd.compare(base, source, by=by).bins.to_dicts()

    whole = results(path)
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 9000)
    monkeypatch.setattr(tables, "CHUNK_CELLS", 1000)
    monkeypatch.setattr("streamdrift.inputs.files.options.CHUNK_CELLS", 1000)
    assert results(path) == whole
    assert results(tmp_path / "a.parquet") == whole


@pytest.mark.parametrize(
    ("by", "form"), [("day", "%F"), ("week", "%G-W%V"), ("month", "%Y-%m"), ("year", "%Y")]
)
def test_periods_follow_the_local_calendar(rng, by, form):
    before = rng.normal(size=2000)
    times = pl.Series(rng.integers(1_766_000_000, 1_769_000_000, 3000) * 1000).cast(
        pl.Datetime("ms", "UTC")
    )
    rows = pl.DataFrame({"x": rng.normal(size=3000), "at": times})
    base = sd.build_baseline(pl.DataFrame({"x": before}))
    found = sd.compare(base, rows, by=by, time="at", timezone="Asia/Shanghai").features
    groups = rows.group_by(pl.col("at").dt.convert_time_zone("Asia/Shanghai").dt.strftime(form))
    expected = {name: oracle.numeric_psi(before, each["x"]) for (name,), each in groups}
    assert found["window"].to_list() == sorted(expected)
    assert dict(zip(found["window"], found["psi"], strict=True)) == approx(expected, rel=1e-9)


def test_quarters_and_runs_of_rows_are_named_and_a_short_run_is_marked():
    days = [date(2026, month, 1) for month in (3, 4, 12, 12, 12)]
    rows = pl.DataFrame({"x": [0.5] * 5, "at": days})
    base = sd.build_baseline(rows, time="at")
    quarters = sd.compare(base, rows, by="quarter").windows["window", "window_events"].rows()
    assert quarters == [("2026-Q1", 1), ("2026-Q2", 1), ("2026-Q4", 3)]
    runs = sd.compare(base, rows, by=3).windows["window", "window_partial"].rows()
    assert runs == [("rows 1-3", False), ("rows 4-5", True)]


def test_one_instant_in_two_spellings_is_in_one_period():
    rows = pl.DataFrame(
        {"x": [0.5, 0.5], "at": ["2026-03-31T16:30:00Z", "2026-04-01T00:30:00+08:00"]}
    )
    base = sd.build_baseline(rows, time="at")
    for zone, month in [("UTC", "2026-03"), ("Asia/Shanghai", "2026-04")]:
        windows = sd.compare(base, rows, by="month", timezone=zone).windows
        assert windows["window", "window_events"].rows() == [(month, 2)]


def test_rows_without_a_date_are_told_and_never_dropped_silently():
    rows = pl.DataFrame({"x": [0.5] * 5, "at": ["2026-01-01"] * 3 + ["soon", None]})
    base = sd.build_baseline(rows, time="at")
    assert window(sd.compare(base, rows))["window_events"] == 5
    (problem,) = sd.compare(base, rows, by="month").problems
    assert "2 of 5 rows" in problem and "'xxxx' in row 4" in problem


@pytest.mark.parametrize(
    ("change", "alerts"),
    [
        (lambda x, at: np.where(at % 5 < 2, np.nan, x), {("data_fault", "critical")}),
        (lambda x, at: x * np.nan, {("data_fault", "critical")}),
        (lambda x, at: np.where(at % 2, 1e6, x), {("data_fault", "critical")}),
        (lambda x, at: x + 1, {("covariate", "critical")}),
        (lambda x, at: x, set()),
    ],
)
def test_a_broken_or_shifted_feature_alerts_and_the_others_do_not(rng, change, alerts):
    before, after = (pl.DataFrame(rng.normal(size=(5000, 3)), list("xyz")) for _ in range(2))
    after = after.with_columns(x=change(after["x"].to_numpy(), np.arange(5000)))
    result = sd.compare(sd.build_baseline(before), after)
    serious = result.alerts.filter(pl.col("tier") != "info")
    assert set(serious["kind", "tier"].rows()) == alerts
    assert set(result.alerts["feature"]) <= {"x"}
    assert result.features["psi"].null_count() == 0


def test_neither_a_tiny_sample_nor_a_tiny_shift_alerts(rng):
    base = sd.build_baseline(pl.DataFrame({"x": rng.normal(size=10**6)}))
    assert sd.compare(base, pl.DataFrame({"x": rng.normal(size=2000)}), by=10).tier is None
    huge = sd.compare(base, pl.DataFrame({"x": rng.normal(0.01, size=10**6)}))
    assert huge.tier is None and huge.features["ks_pvalue"][0] < 1e-4


def test_a_missing_column_is_named_with_its_nearest(rng):
    base = sd.build_baseline(pl.DataFrame({"Debt Ratio": rng.random(50), "income": rng.random(50)}))
    rows = pl.DataFrame({"debt_ratio ": [0.5], "incme": [0.5]})
    with pytest.raises(sd.InputError, match=r"'income' \(nearest: 'incme'\)"):
        sd.compare(base, rows)
    assert sd.compare(base, rows, exclude="income").features["feature"].to_list() == ["Debt Ratio"]


def test_too_many_periods_are_refused():
    rows = pl.DataFrame({"x": np.linspace(0, 1, 6000)})
    with pytest.raises(sd.InputError, match="over 5,000 periods"):
        sd.compare(sd.build_baseline(rows), rows, by=1)


def test_car_loan(data):
    folder = data / "car_loan"
    roles = {"score": "y_pred_proba", "label": "repaid", "bad": 0, "id": "id"}
    base = sd.build_baseline(folder / "reference.csv.gz", **roles, exclude="y_pred")
    result = sd.compare(base, folder / "analysis.csv.gz", by=5000, labels=folder / "labels.csv")
    found, names = tiers(result), result.windows["window"].to_list()
    assert result.windows["tier"].to_list() == [None] * 5 + ["critical"] * 5
    for chunk in names[5:]:
        for name in ("car_value", "loan_length", "repaid_loan_on_prev_car"):
            assert found[chunk, name] == "critical"
        assert {found[chunk, "salary_range"], found[chunk, "y_pred_proba"]} <= {
            "warning",
            "critical",
        }
        for name in ("debt_to_income_ratio", "size_of_downpayment", "driver_tenure"):
            assert found[chunk, name] is None

    published = json.loads((data / "published_values.json").read_text())["nannyml_car_loan"]
    assert result.cohorts["cohort_auc"].to_list() == approx(published["roc_auc"], abs=0.0002)
    assert result.cohorts["diagnosis"].to_list() == [None] * 5 + ["covariate, prior"] * 5


def test_lending_club_by_month(data):
    path = data / "lending_club" / "loans_2007_2011.csv.gz"
    loans = pl.read_csv(path, infer_schema=False)
    base = sd.build_baseline(
        loans.filter(pl.col("issue_d").str.starts_with("2009")), time="issue_d"
    )
    term = sd.compare(base, path, by="month").features.filter(feature="term")
    before, after = (term.filter((pl.col("window") < "2010-05") == side) for side in (True, False))
    assert (before.height, after.height) == (35, 20)
    assert set(before["psi", "tier"].rows()) == {(0, None)}
    assert set(after["tier"]) == {"critical"}


def test_hmeqs_quarters(data):
    base = sd.build_baseline(data / "hmeq" / "hmeq.csv", label="BAD")
    quarters = [sd.compare(base, path) for path in sorted((data / "hmeq").glob("*_Q?.csv"))]
    rates = [each.cohorts["cohort_bad_rate"][0] for each in quarters]
    assert rates == approx([0.107, 0.144, 0.167, 0.208], abs=0.0005)
    assert all(each.features["invalid_ratio"].max() == 0 for each in quarters)


def test_random_halves_of_taiwan_raise_nothing(data):
    path = data / "taiwan" / "taiwan_credit.csv.gz"
    accounts = pl.read_csv(path)
    whole = sd.compare(sd.build_baseline(path, label=accounts.columns[-1]), accounts)
    assert whole.cohorts["cohort_bad_rate"][0] == approx(0.2212)
    assert set(whole.features["psi"]) == {0}
    for seed in range(10):
        mixed = accounts.sample(fraction=1, shuffle=True, seed=seed)
        assert sd.compare(sd.build_baseline(mixed[:15_000]), mixed[15_000:]).tier is None


def test_tianchis_workbook_has_serial_dates(data):
    path = data / "tianchi" / "train_sample.xlsx"
    sheet = zipfile.ZipFile(path).read("xl/worksheets/sheet1.xml").decode()
    serials = re.findall(r'<c r="M(?!1")\d+"[^>]*><v>(\d+)</v>', sheet)
    years = pl.Series([(date(1899, 12, 30) + timedelta(int(day))).year for day in serials])
    years = years.value_counts().sort("")
    base = sd.build_baseline(path, time="issueDate", label="isDefault", id="id")
    windows = sd.compare(base, path, by="year").windows
    assert windows["window", "window_events"].rows() == [(str(y), n) for y, n in years.rows()]
    assert base.rows == 999 and {"loanAmnt", "grade", "dti"} <= set(base.features)
