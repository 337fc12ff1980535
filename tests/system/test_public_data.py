"""Public loan data through the commands and a real broker, against independent figures."""

import json

import polars as pl
import pytest
from pytest import approx
from scipy import stats

import streamdrift as sd
from tests.support import oracle
from tests.support.build import statistics
from tests.support.commands import Monitor, streamdrift

CAR_ROLES = ["--score", "y_pred_proba", "--label", "repaid", "--bad", "0", "--id", "id"]
CAR_DRIFTED = {
    "car_value",
    "loan_length",
    "salary_range",
    "repaid_loan_on_prev_car",
    "y_pred_proba",
}


# All that release 0.2.0 skipped in each file: row numbers and dates.
SKIPPED = {
    "car_loan/analysis.csv.gz": "id timestamp",
    "car_loan/reference.csv.gz": "id timestamp",
    "hmeq/hmeq.csv": "",
    **{f"hmeq/HMEQPERF_{quarter}_Q{quarter}.csv": "" for quarter in range(1, 5)},
    "lending_club/loans_2007_2011.csv.gz": (
        "issue_d earliest_cr_line last_pymnt_d last_credit_pull_d debt_settlement_flag_date "
        "settlement_date"
    ),
    "taiwan/taiwan_credit.csv.gz": "ID",
    "tianchi/train_sample.xlsx": "id issueDate earliesCreditLine",
}


@pytest.mark.parametrize("path", SKIPPED)
def test_no_feature_is_taken_for_personal_data(data, path):
    assert list(sd.build_baseline(data / path).skipped) == SKIPPED[path].split()


@pytest.mark.parametrize("id_column", [None, "loan"])
def test_no_feature_is_taken_for_personal_data_in_a_panel_without_telling_names(data, id_column):
    loans = pl.read_csv(data / "lending_club" / "loans_2007_2011.csv.gz", infer_schema=False)
    loans = loans.sample(600, seed=1).rename({n: f"v{at}" for at, n in enumerate(loans.columns)})
    panel = pl.concat([loans.with_row_index("loan")] * 12)
    skipped = sd.build_baseline(panel, id=id_column, exclude="loan").skipped
    assert set(skipped.values()) <= {"dates", "empty", "in `exclude`"}


def produce(path, topic, broker, client):
    where = ["--topic", topic, "--bootstrap-servers", broker.address, "--client", client]
    return streamdrift("produce", path, *where).stdout


@pytest.fixture(scope="module")
def car_loan(data):
    return [pl.read_csv(data / "car_loan" / f"{name}.csv.gz") for name in ("reference", "analysis")]


def test_car_loan(data, car_loan, broker, topic, client_name, tmp_path):
    before, later = car_loan
    source = data / "car_loan" / "reference.csv.gz"
    streamdrift(
        "baseline", source, *CAR_ROLES, "--time", "timestamp", "--exclude", "y_pred", cwd=tmp_path
    )
    model = {"topic": topic, "windows": ["150d", "400d"]}
    with Monitor(tmp_path, broker.address, [model], client_name).running() as monitor:
        assert "50,000" in produce(
            data / "car_loan" / "analysis.csv.gz", topic, broker, client_name
        )
        recent, whole = monitor.counted(50_000)["windows"]

    assert recent["start"] == "2019-04-01T00:00:00+00:00"
    assert {name for name, each in recent["features"].items() if each["psi"] > 0.1} == CAR_DRIFTED
    for window, after in [
        (recent, later.filter(pl.col("timestamp") >= "2019-04-01")),
        (whole, later),
    ]:
        assert (window["window_events"], len(window["features"])) == (after.height, 8)
        assert window["prediction_mean"] == approx(after["y_pred_proba"].mean())
        for name, found in window["features"].items():
            then, now = before[name], after[name]
            if name == "size_of_downpayment":
                then, now = (side.str.strip_suffix("%").cast(float) / 100 for side in (then, now))
            if not then.dtype.is_numeric():
                assert found["psi"] == approx(oracle.categorical_psi(then, now), rel=1e-9)
                continue
            assert found["psi"] == approx(oracle.numeric_psi(then, now), rel=1e-9)
            assert found["ks"] == approx(stats.ks_2samp(then, now).statistic, abs=0.003)
            assert found["wasserstein"] == approx(stats.wasserstein_distance(then, now), rel=0.01)
            assert (found["mean"], found["stddev"]) == approx((now.mean(), now.std()), rel=1e-9)


def test_car_loans_published_ks(data, car_loan):
    published = json.loads((data / "published_values.json").read_text())["nannyml_car_loan"]
    before, later = (side["debt_to_income_ratio"] for side in car_loan)
    found = [statistics(before, later[at : at + 5000])["ks"] for at in range(0, 50_000, 5000)]
    assert found == approx(published["ks_debt_to_income_ratio"], abs=0.003)
    assert found == approx(published["ks_exact_computed_here_scipy"], abs=0.003)


def test_lending_club(data, broker, topic, client_name, tmp_path):
    loans = pl.read_csv(data / "lending_club" / "loans_2007_2011.csv.gz", infer_schema=False)

    def issued(first, last):
        rows = loans.filter(
            pl.col("issue_d").is_between(pl.lit(f"{first}-01"), pl.lit(f"{last}-01"))
        )
        rows.write_csv(tmp_path / f"{first}.csv")
        return tmp_path / f"{first}.csv", rows

    path, rows = issued("2009-01", "2009-12")
    streamdrift("baseline", path, "--score", "int_rate", "--time", "issue_d", cwd=tmp_path)
    model = {"topic": topic, "windows": ["1d", "700d"]}
    with Monitor(tmp_path, broker.address, [model], client_name).running() as monitor:
        produce(path, topic, broker, client_name)
        features = monitor.counted(sent := rows.height)["windows"][1]["features"]
        assert len(features) > 45
        assert {each["psi"] for each in features.values()} == {0}

        term = {}
        for month in ("2010-03", "2010-04", "2010-05", "2010-06"):
            path, rows = issued(month, month)
            produce(path, topic, broker, client_name)
            latest = monitor.counted(sent := sent + rows.height)["windows"][0]
            term[month] = latest["features"]["term"]
            longer = {each["label"]: each["count"] for each in term[month]["bins"]}["(36, inf)"]
            assert (latest["window_events"], longer) == (rows.height, (rows["term"] == "60").sum())
    assert term["2010-03"]["psi"] == term["2010-04"]["psi"] == 0
    assert min(term["2010-05"]["psi"], term["2010-06"]["psi"]) > 0.25
