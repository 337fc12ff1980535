from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from pytest import approx
from sklearn import metrics

import streamdrift as sd
from benchmarks.diagnosis import SLOPES, book
from streamdrift.core.values.times import DAY
from tests.support import oracle


def loans(seed, size=20_000, **drift):
    rows = pl.DataFrame(book(np.random.default_rng(seed), size, **drift))
    return rows.with_columns(pl.col("bad").cast(int), loan=pl.format("L{}", pl.int_range(size)))


BASE = sd.build_baseline(loans(0), score="score", label="bad", id="loan")
ROWS = loans(1)


def cohort(rows=None, base=BASE, **options):
    result = sd.compare(base, ROWS.drop("bad") if rows is None else rows, **options)
    return result.cohorts.row(0, named=True) | {"problems": " ".join(result.problems)}


def test_figures_match_scikit_learn_from_a_column_or_a_file_in_any_order(tmp_path):
    labels = ROWS.select(Loan="loan", BAD="bad").sample(fraction=1, shuffle=True, seed=1)
    labels.write_csv(tmp_path / "labels.csv", separator=";")
    found = cohort(ROWS)
    assert cohort(labels=tmp_path / "labels.csv") == found
    assert found["cohort_auc"] == approx(
        metrics.roc_auc_score(ROWS["bad"], ROWS["score"]), abs=2e-4
    )
    assert found["cohort_brier"] == approx(metrics.brier_score_loss(ROWS["bad"], ROWS["score"]))
    assert (found["bad"], found["diagnosis"], found["problems"]) == (ROWS["bad"].sum(), None, "")


def test_rows_without_labels_have_no_cohort():
    for rows in (ROWS.drop("bad"), ROWS.with_columns(bad=None)):
        result = sd.compare(BASE, rows)
        assert (result.cohorts.height, result.bands.height) == (0, 0)
    assert "no column 'bad'" in sd.compare(BASE, ROWS.drop("bad")).problems[0]


def test_labels_that_are_all_good_are_a_fault_and_no_all_clear():
    result = sd.compare(BASE, ROWS.with_columns(bad=0))
    assert result.cohorts["diagnosis"][0] == "data_fault"
    assert "The labels look incomplete" in repr(result)


def test_ids_match_without_their_leading_zeros():
    padded = ROWS.with_columns(loan=pl.int_range(20_000).cast(str).str.zfill(6))
    plain = padded.with_columns(pl.col("loan").cast(int))
    for rows, labels in ((padded, plain), (plain, padded)):
        assert cohort(rows.drop("bad"), labels=labels)["labelled"] == 20_000


@pytest.mark.parametrize(
    ("ids", "message"), [("2.02501E+14", "has rounded them"), ("****", "1 different values")]
)
def test_spoiled_ids_are_refused_as_they_would_mute_every_alert(ids, message):
    rows = ROWS.with_columns(loan=pl.lit(ids))
    for call in (lambda: sd.compare(BASE, rows), lambda: sd.build_baseline(rows, id="loan")):
        with pytest.raises(sd.InputError, match=message):
            call()


def test_a_table_of_loans_dates_only_its_defaults_and_one_date_may_be_mistyped():
    rows = ROWS.with_columns(at=pl.date(2025, pl.int_range(20_000) % 12 + 1, 9))
    on = pl.col("at") + pl.duration(days=pl.int_range(20_000) % 80 + 1)
    table = rows.with_columns(on=pl.when(pl.col("bad") == 1, on < date(2026, 1, 1)).then(on))
    table = table.select("loan", "on", bad=pl.col("on").is_not_null())
    table[table["bad"].arg_max(), "on"] = date(2026, 12, 1)
    options = {"by": "month", "time": "at", "label_time": "on"}
    found = sd.compare(BASE, rows, labels=table, **options).cohorts
    assert found["window"][-1] == "2025-09"
    assert set(found["label_coverage_ratio"]) == {1} and set(found["tier"]) == {None}
    with pytest.raises(sd.InputError, match='if_absent="good"'):
        sd.compare(BASE, rows, labels=table.filter("bad"), **options)


@pytest.mark.parametrize("day", [lambda month: month, lambda month: month.dt.month_end()])
def test_monthly_outcomes_give_every_month_the_same_horizon(day):
    """Each month scores 8 loans, of which one defaults after 1 month, one after 2, and so on."""
    number = pl.int_range(96)
    month = pl.date(2024, number // 8 + 1, 1)
    rows = ROWS[:96].with_columns(at=day(month))
    later = day(month.dt.offset_by(pl.format("{}mo", number % 8 + 1)))
    labels = rows.select("loan", bad=1, on=later)
    options = {"time": "at", "labels": labels, "label_time": "on", "if_absent": "good"}
    assert sd.compare(BASE, rows, by="month", **options).cohorts["bad"].to_list() == [3] * 12


def test_a_finding_sets_the_tier_and_the_verdict():
    result = sd.compare(BASE, loans(2, slopes=[0.5 * each for each in SLOPES]))
    assert result.tier == result.windows["tier"][0] == "critical"
    assert "concept" in result.cohorts["diagnosis"][0]
    assert "Critical: the outcomes show concept drift" in repr(result)
    assert set(result.alerts["window"]) == {"all rows"} and set(result.features["tier"]) == {None}


def test_repayments_that_are_not_known_yet_raise_no_alert():
    early = ROWS.filter((pl.col("bad") == 1) | (pl.int_range(pl.len()) % 3 == 0))
    found = cohort(labels=early)
    assert found["cohort_bad_rate"] > 2.5 * found["cohort_expected_bad_rate"]
    assert (found["tier"], found["diagnosis"]) == (None, "undetermined")
    assert "The bad rate is not judged" in found["evidence"]


def test_a_rise_that_missing_outcomes_cannot_explain_is_found():
    worse = ROWS.with_columns(
        bad=np.random.default_rng(3).random(20_000) < 3 * ROWS["score"].to_numpy()
    )
    assert "prior" in cohort(labels=worse.sample(fraction=0.8, seed=1))["diagnosis"]


def test_a_list_of_defaults_needs_saying_so():
    defaults = ROWS.filter(bad=1)
    found = cohort(labels=defaults)
    assert (found["tier"], found["cohort_auc"]) == (None, None)
    assert 'if_absent="good"' in found["problems"]
    assert cohort(labels=defaults, if_absent="good") == cohort(ROWS)


def test_odd_labels_are_counted_by_reason_and_the_last_of_two_wins():
    labels = [
        ("L0", "1"),
        ("L0", "0"),
        ("L1", "1"),
        ("L2", "late"),
        ("L3", ""),
        (None, "1"),
        ("X", "1"),
    ]
    found = cohort(labels=pl.DataFrame(labels, ["loan", "bad"], orient="row"))
    assert (found["labelled"], found["bad"], found["unlabelled"]) == (2, 1, 19_998)
    for told in ("both a good and a bad", "has no id", "'xxxx' in row 4", "match no row"):
        assert told in found["problems"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": ROWS.with_columns(loan=pl.lit("other"))[:1]}, "spell ids alike"),
        ({"labels": ROWS.rename({"bad": "bads"})}, "Did you mean 'bads'"),
        ({"labels": ROWS.with_columns(bad=pl.lit("yes"))}, r"no usable label.*'yes'"),
        ({"labels": ROWS.with_columns(pl.col("loan").str.head(3))}, "`label_time`"),
        ({"label_time": "on"}, "`label_time` needs `labels`"),
        ({"horizon": 30}, "need `label_time`"),
        ({"horizon": "3 months"}, "not a number of days"),
        ({"label": "defaulted"}, "no column 'defaulted'"),
        ({"bad": "0"}, "part of this baseline"),
    ],
)
def test_a_mistake_is_refused(options, message):
    with pytest.raises(sd.InputError, match=message):
        cohort(**options)


def test_a_baseline_without_labels_still_gives_the_cohorts_own_figures():
    base = sd.build_baseline(loans(0).drop("bad"), score="score", id="loan")
    worded = ROWS.with_columns(status=pl.col("bad").replace_strict({0: "paid", 1: "written off"}))
    with pytest.raises(sd.InputError, match="Did you mean 'written off'"):
        cohort(worded, base, label="status", bad="Written off")
    found = cohort(worded, base, label="status", bad="written off")
    assert (found["cohort_auc"], found["cohort_expected_auc"]) == (
        approx(cohort(ROWS)["cohort_auc"], abs=2e-4),
        None,
    )


def test_goods_at_one_percent_and_bads_at_five_have_an_auc_of_one():
    rows = pl.DataFrame({"pd": [0.01] * 90 + [0.05] * 10, "y": [0] * 90 + [1] * 10})
    assert cohort(rows, sd.build_baseline(rows, score="pd", label="y"))["cohort_auc"] == 1


@pytest.mark.parametrize("if_absent", [None, "good"])
def test_dated_outcomes_give_the_brute_force_join_for_mature_days(rng, if_absent):
    def some(size, days):
        return [f"L{n}" for n in rng.integers(0, 300, size)], rng.integers(0, days, size).tolist()

    first = 20_000
    (scored, on), (told, dated) = some(3000, 60), some(900, 70)
    bad = (rng.random(900) < 0.2).tolist()
    rows = ROWS[:3000].with_columns(loan=pl.Series(scored), at=(first + np.array(on)) * DAY + 5000)
    days = [f"{date(1970, 1, 1) + timedelta(first + day):%d/%m/%Y}" for day in dated]
    labels = pl.DataFrame({"loan": told, "on": days, "bad": np.array(bad) * 1})
    options = {"label_time": "on", "horizon": "20d", "grace": 5, "if_absent": if_absent}
    result = sd.compare(BASE, rows, by="day", time="at", labels=labels, **options)

    ends = [(first + day + 1) * DAY - 1 for day in dated]
    expected = oracle.outcome_codes_by_day(
        zip(scored, rows["at"], strict=True),
        list(zip(told, ends, bad, strict=True)),
        20 * DAY,
        if_absent and 0,
    )
    found = result.cohorts.select(
        pl.col("labelled") - pl.col("bad"), "bad", "unlabelled", "in_default"
    )
    assert list(map(list, found.rows())) == [expected[first + day] for day in range(70 - 25)]
    assert "they take 25 days to mature" in result.problems[-1]
