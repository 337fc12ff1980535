"""A cohort's figures against scikit-learn, scipy and sums over the raw rows."""

import json
import math

import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy import special, stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score, roc_curve

from benchmarks.diagnosis import SLOPES, book
from streamdrift.core.outcomes.calibration import binomial_pvalue, jeffreys_pvalue
from streamdrift.core.outcomes.cohort import measure_cohort
from streamdrift.core.outcomes.predictions import IN_DEFAULT, UNLABELLED
from streamdrift.core.schema.scope import Period
from streamdrift.core.schema.scorecard import Attribute, Characteristic
from tests.support import build

THEN = book(np.random.default_rng(1))
NOW = book(np.random.default_rng(2), 8000, shift=0.3, bad_rate=0.06, slopes=SLOPES * 0.8)
ROLES = {"score": "score", "label": "bad"}
BASE = build.reference(THEN, **ROLES)
COHORT = build.cohort(BASE, NOW)
SCALES = {
    "probability of bad": lambda pd: pd,
    "probability of good": lambda pd: 1 - pd,
    "points, high is good": lambda pd: 600 - 29 * special.logit(pd),
    "points, high is bad": lambda pd: 600 + 29 * special.logit(pd),
}


def rescaled(columns, scale):
    return columns | {"score": scale(columns["score"])}


def ks(bad, score):
    return stats.ks_2samp(score[bad == 1], score[bad == 0]).statistic


@pytest.mark.parametrize("scale", SCALES)
def test_figures_match_the_raw_rows_on_any_scale(scale):
    base = build.reference(rescaled(THEN, SCALES[scale]), **ROLES)
    cohort = build.cohort(base, rescaled(NOW, SCALES[scale]))
    found = cohort.overall
    for side, rows in (("cohort", NOW), ("baseline", THEN)):
        bad, pd = rows["bad"], rows["score"]
        assert found[f"{side}_bad_rate"] == approx(bad.mean())
        assert found[f"{side}_auc"] == approx(roc_auc_score(bad, pd), abs=2e-4)
        assert found[f"{side}_gini"] == approx(2 * roc_auc_score(bad, pd) - 1, abs=4e-4)
        assert found[f"{side}_ks"] == approx(ks(bad, pd), abs=0.004)
        wanted = [brier_score_loss(bad, pd), (bad - pd).mean()]
        assert [found[f"{side}_brier"], found[f"{side}_mean_residual"]] == approx(
            wanted if "probability" in scale else [math.nan] * 2, abs=1e-7, nan_ok=True
        )
    assert cohort.bands[0].baseline_bad_rate < 0.01 < 0.15 < cohort.bands[-1].baseline_bad_rate
    for name in ("intercept_shift", "slope_shift", "bad_rate_excess", "auc_drop"):
        assert found[name] == approx(COHORT.overall[name], abs=0.02)


def test_tied_scores_give_the_exact_curve_and_delongs_interval():
    then, now = (rescaled(rows, lambda pd: pd.round(2).clip(0, 0.12)) for rows in (THEN, NOW))
    cohort = build.cohort(build.reference(then, **ROLES), now)
    bad, score = now["bad"] == 1, now["score"]
    assert cohort.curves["cohort"] == approx(
        np.array(roc_curve(bad, score, drop_intermediate=False)[:2])
    )
    wins = (np.sign(score[bad, None] - score[~bad]) + 1) / 2
    area, error = wins.mean(), math.hypot(stats.sem(wins.mean(0)), stats.sem(wins.mean(1)))
    interval = stats.norm.interval(0.95, special.logit(area), error / (area * (1 - area)))
    found = [cohort.overall[f"cohort_auc{end}"] for end in ("", "_low", "_high")]
    assert found == approx([area, *special.expit(interval)])


def test_goods_scored_below_all_bads_give_an_auc_of_one():
    rows = {"score": [0.01] * 90 + [0.05] * 10, "bad": [0] * 90 + [1] * 10}
    assert build.cohort(build.reference(rows, **ROLES), rows).overall["cohort_auc"] == 1


def test_the_baselines_own_rows_meet_every_expectation():
    found = build.cohort(BASE, THEN).overall
    for name in ("bad_rate", "auc", "gini", "ks", "brier", "mean_residual"):
        assert found[f"cohort_expected_{name}"] == approx(found[f"cohort_{name}"], abs=1e-4)
    assert [found["intercept_shift"], found["slope_shift"]] == approx([0, 0], abs=1e-3)


def test_a_window_expects_what_a_shifted_book_then_shows():
    rng = np.random.default_rng(3)
    base, later = build.reference(book(rng, 200_000), **ROLES), book(rng, 200_000, shift=0.5)
    found = build.window(base, later).overall
    assert found["expected_bad_rate"] == approx(later["score"].mean(), rel=0.04)
    assert found["expected_auc"] == approx(roc_auc_score(later["bad"], later["score"]), abs=0.008)


def test_scores_beyond_the_baselines_expect_its_nearest_rate_and_missing_ones_nothing():
    riskiest = THEN["bad"][np.argsort(THEN["score"])[-50:]].mean()
    found = build.window(BASE, NOW | {"score": np.full(8000, 0.999)}).overall
    assert found["expected_bad_rate"] == approx(riskiest, abs=0.03)
    found = build.window(BASE, NOW | {"score": np.full(8000, np.nan)}).overall
    assert np.isnan([found["expected_bad_rate"], found["expected_auc"]]).all()


def test_the_textbook_band():
    band = np.array([[1000.0], [30], [0.02]])
    assert [jeffreys_pvalue(*band)[0], binomial_pvalue(*band)[0]] == approx(
        [0.0162, 0.0207], abs=5e-5
    )


def test_calibration_matches_scipy_band_by_band():
    edges = np.quantile(THEN["score"], np.arange(1, 20) / 20, method="inverted_cdf")
    place, statistic = edges.searchsorted(NOW["score"]), 0
    assert len(COHORT.bands) == 20
    for at, band in enumerate(COHORT.bands):
        bad, pd = NOW["bad"][place == at], NOW["score"][place == at].mean()
        n, d = bad.size, bad.sum()
        assert (band.count, band.bad, band.predicted_bad_rate) == (n, d, approx(pd))
        assert band.jeffreys_pvalue == approx(stats.beta.cdf(pd, d + 0.5, n - d + 0.5), rel=1e-4)
        assert band.binomial_pvalue == approx(stats.binom.sf(d - 1, n, pd), rel=1e-4)
        statistic += stats.chisquare([d, n - d], [n * pd, n - n * pd]).statistic
    assert COHORT.overall["hosmer_lemeshow"] == approx(statistic, rel=1e-5)
    assert COHORT.overall["hosmer_lemeshow_pvalue"] == approx(
        stats.chi2.sf(statistic, 20), rel=1e-3
    )


def test_points_are_not_miscalibrated_by_a_small_baselines_own_noise():
    rng, points = np.random.default_rng(4), SCALES["points, high is good"]
    then, now = (rescaled(book(rng, n, base_rate=0.2), points) for n in (3000, 60_000))
    cohort = build.cohort(build.reference(then, **ROLES), now)
    assert cohort.overall["hosmer_lemeshow_pvalue"] > 0.01


def test_information_value_is_the_sum_over_weights_of_evidence():
    edges = np.quantile(THEN["debt"], np.arange(1, 10) / 10, method="inverted_cdf")
    for metric, rows in (("information_value", NOW), ("baseline_information_value", THEN)):
        good, bad = (
            np.bincount(edges.searchsorted(rows["debt"][rows["bad"] == s])) for s in (0, 1)
        )
        wanted = stats.entropy(good, bad) + stats.entropy(bad, good)
        assert COHORT.by_feature[metric][BASE.rows["debt"]] == approx(wanted)


def test_level_and_slope_match_a_regression_on_the_raw_rows():
    rng = np.random.default_rng(5)
    then, now = book(rng, 100_000), book(rng, 100_000, bad_rate=0.07, slopes=SLOPES * 0.7)
    found = build.cohort(build.reference(then, **ROLES), now).overall
    before, after = (
        LogisticRegression(C=1e9).fit(special.logit(rows["score"])[:, None], rows["bad"])
        for rows in (then, now)
    )
    assert found["slope_shift"] == approx((after.coef_ / before.coef_).item() - 1, abs=0.02)
    level = build.cohort(BASE, book(rng, 100_000, bad_rate=0.08)).overall["intercept_shift"]
    assert level == approx(0.78, abs=0.08)  # the gap between the two books' intercepts


def test_days_add_up_to_their_cohort():
    days = [pl.DataFrame(NOW)[start:stop] for start, stop in ((0, 0), (0, 1), (1, 8000))]
    first, *rest = (build.outcomes(BASE, day) for day in days)
    added = measure_cohort(BASE, Period("all"), sum(rest, first))
    assert added.overall == approx(COHORT.overall)
    assert added.by_feature["residual_pvalue"] == approx(
        COHORT.by_feature["residual_pvalue"], nan_ok=True
    )


def test_only_labelled_predictions_are_judged_and_coverage_is_shown():
    outcome_codes = np.concatenate([NOW["bad"][:4000], [UNLABELLED] * 1000, [IN_DEFAULT] * 3000])
    cohort = build.cohort(BASE, NOW | {"bad": outcome_codes})
    assert (cohort.overall["labelled"], cohort.overall["label_coverage_ratio"]) == (4000, 0.8)
    assert cohort.overall["cohort_bad_rate"] == approx(outcome_codes[:4000].mean())
    assert "Only 80% of the predictions" in cohort.notes[0]


def test_unusable_scores_count_in_the_bad_rate_alone():
    score = NOW["score"].copy()
    score[:3000] = [np.nan, np.inf, -999] * 1000
    base = build.reference(THEN, special={"score": [-999]}, **ROLES)
    found = build.cohort(base, NOW | {"score": score}).overall
    rest = NOW["bad"][3000:], score[3000:]
    assert found["cohort_bad_rate"] == approx(NOW["bad"].mean())
    assert found["cohort_auc"] == approx(roc_auc_score(*rest), abs=3e-4)
    assert found["cohort_brier"] == approx(brier_score_loss(*rest))


@pytest.mark.parametrize(
    ("instead", "reason"),
    [
        ({"bad": [0] * 8000}, "every labelled loan is good"),
        ({"bad": [1] * 8000}, "every labelled loan is bad"),
        ({"bad": [UNLABELLED] * 8000}, "No prediction has an outcome"),
        ({"score": [np.nan] * 8000}, "usable score"),
    ],
)
def test_a_cohort_without_an_auc_says_why(instead, reason):
    cohort = build.cohort(BASE, NOW | instead)
    assert np.isnan([cohort.overall[name] for name in ("cohort_auc", "auc_drop")]).all()
    assert (reason in cohort.notes[0], cohort.effects) == (True, {})


def test_a_baseline_without_labels_or_score_gives_what_it_can():
    unlabelled = build.cohort(build.reference(THEN, score="score", exclude=["bad"]), NOW)
    assert unlabelled.overall["cohort_auc"] == approx(COHORT.overall["cohort_auc"])
    assert math.isnan(unlabelled.overall["cohort_expected_auc"])
    assert "has no labels" in unlabelled.untested
    unscored = build.cohort(build.reference(THEN, label="bad"), NOW)
    assert unscored.overall["baseline_bad_rate"] == approx(THEN["bad"].mean())
    assert unscored.by_feature["information_value"] == approx(
        COHORT.by_feature["information_value"]
    )
    assert ("has no score" in unscored.untested, unscored.bands) == (True, ())


def test_a_constant_score_has_a_level_and_no_slope():
    then, now = (rescaled(rows, lambda pd: 0 * pd + 0.04) for rows in (THEN, NOW))
    found = build.cohort(build.reference(then, **ROLES), now).overall
    odds = special.logit(now["bad"].mean()) - special.logit(then["bad"].mean())
    assert (found["cohort_auc"], found["intercept_shift"]) == approx((0.5, odds), abs=1e-3)
    assert math.isnan(found["slope_shift"])


def test_a_scorecards_bins_are_the_same_for_the_baseline_and_a_cohort():
    parts = (Attribute(10, (-np.inf, 0), missing=True), Attribute(0, (0, np.inf)))
    rows = THEN | {"debt": np.where(THEN["age"] > 1, np.nan, THEN["debt"])}
    base = build.reference(rows, scorecard=[Characteristic("debt", parts)], **ROLES)
    found, at = build.cohort(base, rows).by_feature, base.rows["debt"]
    good, bad = (np.bincount(rows["debt"][rows["bad"] == side] > 0) for side in (0, 1))
    wanted = stats.entropy(good, bad) + stats.entropy(bad, good)
    assert (found["information_value"][at], found["residual_pvalue"][at]) == approx((wanted, 1))


def test_car_loans_published_aucs_and_its_kinds_of_drift(data):
    folder = data / "car_loan"
    later = pl.read_csv(folder / "analysis.csv.gz").join(
        pl.read_csv(folder / "labels.csv"), on="id", maintain_order="left"
    )
    base = build.reference(
        pl.read_csv(folder / "reference.csv.gz"),
        score="y_pred_proba",
        label="repaid",
        bad=["0"],
        exclude=["y_pred"],
    )
    aucs, kinds = [], []
    for chunk in later.with_columns(bad=1 - pl.col("repaid")).iter_slices(5000):
        result = build.cohort_result(base, chunk)
        aucs.append(result.cohort.overall["cohort_auc"])
        kinds.append(result.diagnosis.kinds)
    published = json.loads((data / "published_values.json").read_text())["nannyml_car_loan"]
    assert aucs == approx(published["roc_auc"], abs=2e-4)
    assert kinds == [()] * 5 + [("covariate", "prior")] * 5
